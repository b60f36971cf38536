//! CLBlast's families for routines that take only matrices.

use farm_data::blas::Routine::{self, *};

use super::{A_TRANSPOSED, B_TRANSPOSED, CLBLAST, COLUMNS, ROWS};
use crate::library::{Call, Family, Kernel, Method, Storage};

const THRESHOLD: &str = "GemmRoutine.XGEMM_MIN_INDIRECT_SIZE";
const ALWAYS_INDIRECT: &[(&str, i64)] = &[(THRESHOLD, 0)];
const MATRIX: &[(&str, i64, i64)] = &[("M", 1024, 256), ("N", 1024, 256)];
/// GEMM copies and pads around its main kernel, and TRSM is made of GEMMs.
const COPYING: &[Routine] = &[Omatcopy, Gemm, Trsm];
const MADE_OF_GEMM: &[Routine] =
    &[Symm, Hemm, Trmm, Syrk, Syr2k, Herk, Her2k, GemmBatched, GemmStridedBatched];
/// Like GEMM, these take the direct kernel below its threshold.
const MAY_BE_DIRECT: &[Routine] = &[Symm, Hemm, Trmm, GemmBatched, GemmStridedBatched];

fn with_a_quarter(size: &[usize], storage: Storage) -> Vec<Call> {
    [4, 1].map(|by| Call(Omatcopy, vec![size[0] / by, size[size.len() - 1] / by], storage)).into()
}

fn one_short(routine: Routine, size: &[usize], storage: Storage) -> Call {
    Call(routine, size.iter().map(|side| side - 1).collect(), storage)
}

pub static COPY: Family = Family {
    library: &CLBLAST,
    name: "copy",
    table: "Copy",
    built_by: Omatcopy,
    routines: COPYING,
    shared_with: &[Symm, Hemm, Trmm, Syrk, Syr2k, Herk, Her2k, Im2col, Col2im],
    parameters: &["COPY_DIMX", "COPY_DIMY", "COPY_VW", "COPY_WPT"],
    sizes: MATRIX,
    timed_calls: |size| with_a_quarter(size, COLUMNS),
    checked_calls: &[(Omatcopy, &[768, 256], ROWS), (Omatcopy, &[131, 67], COLUMNS)],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["CopyMatrixFast"],
        signature: "M, a[M * N], b[M * N], alpha",
        reference: (Omatcopy, "sizes = ['M', 'N']"),
        space: include_str!("../../../kernels/clblast/copy.toml"),
        weight: 0.5,
    }),
};

/// Only GEMM launches the kernel that is searched. OMATCOPY has its twin, with the same parameters.
pub static PAD: Family = Family {
    library: &CLBLAST,
    name: "pad",
    table: "Pad",
    built_by: Omatcopy,
    routines: COPYING,
    shared_with: MADE_OF_GEMM,
    parameters: &["PAD_DIMX", "PAD_DIMY", "PAD_WPTX", "PAD_WPTY"],
    sizes: MATRIX,
    timed_calls: |size| vec![one_short(Omatcopy, size, COLUMNS)],
    checked_calls: &[
        (Gemm, &[131, 67, 45], B_TRANSPOSED),
        (Gemm, &[67, 131, 45], ROWS),
        (Omatcopy, &[1, 1], ROWS),
    ],
    forcing: ALWAYS_INDIRECT,
    method: Method::Search(Kernel {
        names: &["CopyPadMatrix"],
        signature: "M, N, M, 0, a[M * N], M, N, M, 0, b[M * N], alpha, 0",
        reference: (Omatcopy, "sizes = ['M', 'N']"),
        space: include_str!("../../../kernels/clblast/pad.toml"),
        weight: 1.0,
    }),
};

/// This family's kernel takes only squares.
pub static TRANSPOSE: Family = Family {
    library: &CLBLAST,
    name: "transpose",
    table: "Transpose",
    built_by: Omatcopy,
    routines: COPYING,
    shared_with: MADE_OF_GEMM,
    parameters: &["TRA_DIM", "TRA_PAD", "TRA_SHUFFLE", "TRA_WPT"],
    sizes: &[("M", 1024, 256)],
    timed_calls: |size| with_a_quarter(size, A_TRANSPOSED),
    checked_calls: &[(Omatcopy, &[768, 768], A_TRANSPOSED), (Omatcopy, &[131, 67], A_TRANSPOSED)],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["TransposeMatrixFast"],
        signature: "M, a[M * M], b[M * M], alpha",
        reference: (Omatcopy, "sizes = ['M', 'M'], transpose_a = 1"),
        space: include_str!("../../../kernels/clblast/transpose.toml"),
        weight: 1.0,
    }),
};

pub static PADTRANSPOSE: Family = Family {
    library: &CLBLAST,
    name: "padtranspose",
    table: "Padtranspose",
    built_by: Omatcopy,
    routines: COPYING,
    shared_with: MADE_OF_GEMM,
    parameters: &["PADTRA_PAD", "PADTRA_TILE", "PADTRA_WPT"],
    sizes: MATRIX,
    timed_calls: |size| vec![one_short(Omatcopy, size, A_TRANSPOSED)],
    checked_calls: &[
        (Gemm, &[131, 67, 45], A_TRANSPOSED),
        (Gemm, &[67, 131, 45], COLUMNS),
        (Omatcopy, &[1, 3], A_TRANSPOSED),
    ],
    forcing: ALWAYS_INDIRECT,
    method: Method::Search(Kernel {
        names: &["TransposePadMatrix"],
        signature: "M, N, M, 0, a[M * N], N, M, N, 0, b[M * N], alpha, 0",
        reference: (Omatcopy, "sizes = ['M', 'N'], transpose_a = 1"),
        space: include_str!("../../../kernels/clblast/padtranspose.toml"),
        weight: 1.0,
    }),
};

pub static XGEMM: Family = Family {
    library: &CLBLAST,
    name: "xgemm",
    table: "Xgemm",
    built_by: Gemm,
    routines: &[Gemm, Trsm],
    shared_with: MADE_OF_GEMM,
    parameters: &[
        "GEMMK", "KREG", "KWG", "KWI", "MDIMA", "MDIMC", "MWG", "NDIMB", "NDIMC", "NWG", "SA",
        "SB", "STRM", "STRN", "VWM", "VWN",
    ],
    sizes: &[("M", 1024, 128), ("N", 1024, 128), ("K", 1024, 32)],
    timed_calls: |size| vec![one_short(Gemm, size, COLUMNS), Call(Gemm, size.into(), ROWS)],
    checked_calls: &[
        (Gemm, &[257, 129, 67], ROWS),
        (Gemm, &[31, 520, 300], COLUMNS),
        (Gemm, &[256, 384, 64], B_TRANSPOSED),
    ],
    forcing: ALWAYS_INDIRECT,
    method: Method::Search(Kernel {
        names: &["Xgemm"],
        signature: "M, N, K, alpha, beta, a[M * K], b[K * N], c[M * N], 0, 0",
        reference: (Gemm, "sizes = ['M', 'N', 'K'], by_rows = 'GEMMK', transpose_b = '!GEMMK'"),
        space: include_str!("../../../kernels/clblast/xgemm.toml"),
        weight: 16.0,
    }),
};

/// Four kernels share its parameters, one for each way of transposing. The checks run them all.
pub static XGEMM_DIRECT: Family = Family {
    library: &CLBLAST,
    name: "xgemm_direct",
    table: "XgemmDirect",
    built_by: Gemm,
    routines: &[Gemm, Trsm],
    shared_with: MAY_BE_DIRECT,
    parameters: &[
        "KWID", "MDIMAD", "MDIMCD", "NDIMBD", "NDIMCD", "PADA", "PADB", "VWMD", "VWND", "WGD",
    ],
    sizes: &[("M", 256, 64), ("N", 256, 64), ("K", 256, 64)],
    timed_calls: |size| {
        let quarter = Call(Gemm, size.iter().map(|side| side / 4).collect(), ROWS);
        vec![quarter, one_short(Gemm, size, COLUMNS), Call(Gemm, size.into(), ROWS)]
    },
    checked_calls: &[
        (Gemm, &[131, 67, 77], A_TRANSPOSED),
        (Gemm, &[67, 131, 130], B_TRANSPOSED),
        (Gemm, &[1, 70, 3], ROWS),
    ],
    forcing: &[(THRESHOLD, Family::NEVER)],
    method: Method::Search(Kernel {
        names: &["XgemmDirectTN"],
        signature: "M, N, K, alpha, beta, a[M * K], 0, K, b[K * N], 0, N, c[M * N], 0, N, 1, 0, 0",
        reference: (Gemm, "sizes = ['M', 'N', 'K'], by_rows = 1"),
        space: include_str!("../../../kernels/clblast/xgemm_direct.toml"),
        weight: 6.0,
    }),
};

pub static INVERT: Family = Family {
    library: &CLBLAST,
    name: "invert",
    table: "Invert",
    built_by: Trsm,
    routines: &[Trsm],
    shared_with: &[],
    parameters: &["INTERNAL_BLOCK_SIZE", "LOCALPAD", "TMMWGSX", "TMMWGSY"],
    sizes: &[("ORDER", 128, 64)],
    timed_calls: |size| {
        [1, 4].map(|by| Call(Trsm, vec![size[0] * by, size[0] * by], COLUMNS)).into()
    },
    checked_calls: &[(Trsm, &[37, 19], COLUMNS)],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["TripleMatMul16Part1Lower"],
        signature: "ORDER, a[ORDER * ORDER], 0, ORDER, b[ORDER * 64], 16, ORDER / 32, 64",
        reference: (InverseStep, "sizes = ['ORDER']"),
        space: include_str!("../../../kernels/clblast/invert.toml"),
        weight: 0.5,
    }),
};

pub static XCONVGEMM: Family = Family {
    library: &CLBLAST,
    name: "xconvgemm",
    table: "Xconvgemm",
    built_by: Convgemm,
    routines: &[Convgemm],
    shared_with: &[],
    parameters: &[
        "KWID", "MDIMAD", "MDIMCD", "NDIMBD", "NDIMCD", "PADA", "PADB", "VWMD", "VWND", "WGD",
    ],
    sizes: &[
        ("CHANNELS", 32, 1),
        ("HEIGHT", 66, 3),
        ("WIDTH", 66, 3),
        ("FILTERS", 32, 1),
        ("BATCH", 16, 1),
    ],
    timed_calls: |size| {
        [vec![size[0], 31, 29, size[3] + 1, 2], size.into()]
            .map(|sizes| Call(Convgemm, sizes, ROWS))
            .into()
    },
    checked_calls: &[(Convgemm, &[3, 13, 9, 5, 3], ROWS), (Convgemm, &[1, 3, 3, 1, 1], ROWS)],
    forcing: &[],
    method: Method::Search(Kernel {
        names: &["XconvgemmNormal"],
        signature: "(HEIGHT - 2) * (WIDTH - 2), FILTERS, 9 * CHANNELS, filters[FILTERS * 9 * CHANNELS], 0, \
            results[BATCH * FILTERS * (HEIGHT - 2) * (WIDTH - 2)], 0, FILTERS * (HEIGHT - 2) * (WIDTH - 2), \
            images[BATCH * CHANNELS * HEIGHT * WIDTH], 0, HEIGHT, WIDTH, CHANNELS, 3, 3, 0, 0, 1, 1, 1, 1, \
            HEIGHT - 2, WIDTH - 2",
        reference: (Convgemm, "sizes = ['CHANNELS', 'HEIGHT', 'WIDTH', 'FILTERS', 'BATCH']"),
        space: include_str!("../../../kernels/clblast/xconvgemm.toml"),
        weight: 2.0,
    }),
};

pub static GEMM_ROUTINE: Family = Family {
    library: &CLBLAST,
    name: "gemm_routine",
    table: "GemmRoutine",
    built_by: Gemm,
    routines: &[Gemm, Trsm],
    shared_with: MAY_BE_DIRECT,
    parameters: &["XGEMM_MIN_INDIRECT_SIZE"],
    sizes: &[("LARGEST", 2048, 128)],
    timed_calls: |size| vec![Call(Gemm, vec![size[0] / 4; 3], ROWS)],
    checked_calls: &[],
    forcing: &[],
    method: Method::Crossover,
};
