//! CLBlast's families for routines that take vectors.

use farm_data::blas::Routine::*;

use super::{A_TRANSPOSED, CLBLAST, COLUMNS, ROWS};
use crate::library::{Call, Family, Kernel, Method};

pub static XAXPY: Family = Family {
    library: &CLBLAST,
    name: "xaxpy",
    table: "Xaxpy",
    built_by: Axpy,
    routines: &[Axpy],
    shared_with: &[Copy, Scal, Swap, Had, AxpyBatched],
    parameters: &["WGS", "WPT", "VW"],
    sizes: &[("N", 1 << 22, 1 << 17)],
    timed_calls: |size| {
        [size[0] / 16, size[0] - 1, size[0]].map(|n| Call(Axpy, vec![n], COLUMNS)).into()
    },
    checked_calls: &[(Axpy, &[4099], COLUMNS), (Axpy, &[4160], COLUMNS), (Axpy, &[1], COLUMNS)],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["XaxpyFastest"],
        signature: "N, alpha, x[N], y[N]",
        reference: (Axpy, "sizes = ['N']"),
        space: include_str!("../../../kernels/clblast/xaxpy.toml"),
        weight: 1.0,
    }),
};

pub static XDOT: Family = Family {
    library: &CLBLAST,
    name: "xdot",
    table: "Xdot",
    built_by: Dot,
    routines: &[Dot],
    shared_with: &[Dotc, Nrm2, Asum, Sum, Amax, Amin, Max, Min],
    parameters: &["WGS1", "WGS2"],
    sizes: &[("N", 1 << 21, 1 << 12)],
    timed_calls: |size| [size[0] / 32 + 1, size[0]].map(|n| Call(Dot, vec![n], COLUMNS)).into(),
    checked_calls: &[(Dot, &[1009], COLUMNS), (Dot, &[1], COLUMNS)],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["Xdot", "XdotEpilogue"],
        signature: "N, x[N], 0, 1, y[N], sums[4096], dot[1]",
        reference: (Dot, "sizes = ['N']"),
        space: include_str!("../../../kernels/clblast/xdot.toml"),
        weight: 1.0,
    }),
};

pub static XGEMV: Family = Family {
    library: &CLBLAST,
    name: "xgemv",
    table: "Xgemv",
    built_by: Gemv,
    routines: &[Gemv, Trsv],
    shared_with: &[Gbmv, Symv, Sbmv, Spmv, Hemv, Hbmv, Hpmv, Trmv, Tbmv, Tpmv],
    parameters: &["WGS1", "WPT1"],
    sizes: &[("M", 2048, 1024), ("N", 2048, 256)],
    timed_calls: |size| {
        [COLUMNS, ROWS].map(|storage| Call(Gemv, vec![size[0] - 1, size[1] - 1], storage)).into()
    },
    checked_calls: &[
        (Gemv, &[131, 67], COLUMNS),
        (Gemv, &[67, 515], A_TRANSPOSED),
        (Gemv, &[1, 1], ROWS),
    ],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["Xgemv"],
        signature: "M, N, alpha, beta, 0, a[M * N], 0, M, x[N], 0, 1, y[M], 0, 1, 0, 0, 0, 0",
        reference: (Gemv, "sizes = ['M', 'N']"),
        space: include_str!("../../../kernels/clblast/xgemv.toml"),
        weight: 1.5,
    }),
};

pub static XGEMV_FAST: Family = Family {
    library: &CLBLAST,
    name: "xgemv_fast",
    table: "XgemvFast",
    built_by: Gemv,
    routines: &[Gemv, Trsv],
    shared_with: &[],
    parameters: &["WGS2", "WPT2", "VW2"],
    sizes: &[("M", 2048, 1024), ("N", 2048, 256)],
    timed_calls: |size| {
        [4, 1].map(|by| Call(Gemv, vec![size[0] / by, size[1] / by], COLUMNS)).into()
    },
    checked_calls: &[(Gemv, &[3072, 768], COLUMNS), (Gemv, &[131, 67], COLUMNS)],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["XgemvFast"],
        signature: "M, N, alpha, beta, 0, a[M * N], 0, M, x[N], 0, 1, y[M], 0, 1, 0, 0, 0, 0",
        reference: (Gemv, "sizes = ['M', 'N']"),
        space: include_str!("../../../kernels/clblast/xgemv_fast.toml"),
        weight: 1.5,
    }),
};

pub static XGEMV_FAST_ROT: Family = Family {
    library: &CLBLAST,
    name: "xgemv_fast_rot",
    table: "XgemvFastRot",
    built_by: Gemv,
    routines: &[Gemv, Trsv],
    shared_with: &[],
    parameters: &["WGS3", "WPT3", "VW3"],
    sizes: &[("M", 2048, 1024), ("N", 2048, 256)],
    timed_calls: |size| [4, 1].map(|by| Call(Gemv, vec![size[0] / by, size[1] / by], ROWS)).into(),
    checked_calls: &[
        (Gemv, &[4096, 384], ROWS),
        (Gemv, &[4096, 384], A_TRANSPOSED),
        (Gemv, &[131, 67], ROWS),
    ],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["XgemvFastRot"],
        signature: "M, N, alpha, beta, 1, a[M * N], 0, N, x[N], 0, 1, y[M], 0, 1, 0, 0, 0, 0",
        reference: (Gemv, "sizes = ['M', 'N'], by_rows = 1"),
        space: include_str!("../../../kernels/clblast/xgemv_fast_rot.toml"),
        weight: 1.5,
    }),
};

pub static XGER: Family = Family {
    library: &CLBLAST,
    name: "xger",
    table: "Xger",
    built_by: Ger,
    routines: &[Ger],
    shared_with: &[Gerc, Syr, Spr, Syr2, Spr2, Her, Hpr, Her2, Hpr2],
    parameters: &["WGS1", "WGS2", "WPT"],
    sizes: &[("M", 1024, 64), ("N", 1024, 64)],
    timed_calls: |size| {
        vec![
            Call(Ger, vec![size[0] / 2 - 1, size[1] / 2 + 1], ROWS),
            Call(Ger, size.into(), COLUMNS),
        ]
    },
    checked_calls: &[(Ger, &[131, 67], COLUMNS), (Ger, &[1, 1], ROWS)],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["Xger"],
        signature: "M, N, alpha, x[M], 0, 1, y[N], 0, 1, a[M * N], 0, M, 0",
        reference: (Ger, "sizes = ['M', 'N']"),
        space: include_str!("../../../kernels/clblast/xger.toml"),
        weight: 1.0,
    }),
};

pub static TRSV_ROUTINE: Family = Family {
    library: &CLBLAST,
    name: "trsv_routine",
    table: "TrsvRoutine",
    built_by: Trsv,
    routines: &[Trsv],
    shared_with: &[],
    parameters: &["TRSV_BLOCK_SIZE"],
    sizes: &[("N", 1024, 32)],
    timed_calls: |size| [size[0] / 4 - 1, size[0]].map(|n| Call(Trsv, vec![n], ROWS)).into(),
    checked_calls: &[(Trsv, &[67], COLUMNS), (Trsv, &[1], ROWS)],
    forcing: &[],
    method: Method::Choice(&[8, 16, 24, 32]),
};
