//! CLBlast, and the sixteen families of its database.

mod level3;
mod vectors;

use farm_data::blas::Routine::{self, *};
use farm_model::{ExportFormat, Precision};

use self::level3::*;
pub use self::level3::{GEMM_ROUTINE, XGEMM};
use self::vectors::*;
use super::{Call, Library, Restriction, Storage};

pub static CLBLAST: Library = Library {
    id: "clblast",
    name: "CLBlast",
    package: "libclblast1",
    oldest_version: "1.4",
    formats: &[ExportFormat::Clblast, ExportFormat::ClblastOverride],
    values_for_calls: &[("GEMMK", 1), ("MWG", 1), ("NWG", 1)],
    build_options: |device| match device.has_extension("cl_intel_subgroups") {
        true => "-cl-std=CL1.2",
        false => "-cl-std=CL1.1",
    },
    families: &[
        &XAXPY,
        &XDOT,
        &XGEMV,
        &XGEMV_FAST,
        &XGEMV_FAST_ROT,
        &XGER,
        &COPY,
        &PAD,
        &TRANSPOSE,
        &PADTRANSPOSE,
        &XGEMM,
        &XGEMM_DIRECT,
        &INVERT,
        &XCONVGEMM,
        &GEMM_ROUTINE,
        &TRSV_ROUTINE,
    ],
    has: |routine, precision| match routine {
        Trsv | Trsm => precision != Precision::Half,
        Convgemm | Symv | Sbmv | Spmv | Syr | Spr | Syr2 | Spr2 => !precision.is_complex(),
        Dotc | Gerc | Hemv | Hbmv | Hpmv | Her | Hpr | Her2 | Hpr2 | Hemm | Herk | Her2k => {
            precision.is_complex()
        }
        _ => true,
    },
    further_calls,
    restrictions: &[Restriction {
        family: "xgemm",
        fixed_in: [1, 6, 3],
        constraint: "GEMMK == 0 || MWG == NWG",
    }],
};

/// Large work-groups and tiles win at a family's own sizes, and are mostly idle at this one.
const SMALL: usize = 64;

fn further_calls(routine: Routine) -> Vec<Call> {
    let call = |side, storage| Call(routine, vec![side; routine.sizes().len()], storage);
    match routine {
        Axpy | Dot | Ger | Trsv | Gemm | Trsm => vec![call(SMALL, COLUMNS)],
        Gemv => vec![call(SMALL, COLUMNS), call(SMALL, ROWS)],
        Omatcopy => vec![call(SMALL, COLUMNS), call(SMALL, A_TRANSPOSED)],
        Convgemm => vec![Call(Convgemm, vec![3, 10, 10, 8, 1], ROWS)],
        _ if routine.takes_only_vectors() => vec![call(SMALL, COLUMNS), call(1 << 18, COLUMNS)],
        _ => vec![call(SMALL, COLUMNS), call(512, COLUMNS)],
    }
}

/// The release in a file's name, such as `libclblast.so.1.6.3`. The library has no call that tells it.
pub fn version_of(file_name: &str) -> Vec<u32> {
    let numbers = file_name.split_once(".so.").map_or("", |(_, numbers)| numbers);
    numbers.split('.').map_while(|number| number.parse().ok()).collect()
}

/// A device's type, vendor, architecture and name, with the library's changes to their spelling.
pub fn common_names([kind, vendor, architecture, name]: [&str; 4]) -> [String; 4] {
    let vendor = match vendor {
        "Intel(R) Corporation" | "GenuineIntel" => "Intel",
        "Advanced Micro Devices, Inc." => "AMD",
        "NVIDIA Corporation" => "NVIDIA",
        other => other,
    };
    let architecture = match architecture {
        "gfx803" => "Fiji",
        "gfx900" => "Vega",
        other => other,
    };
    [kind.into(), vendor.into(), architecture.into(), name.replacen("pthread-", "", 1)]
}

const ROWS: Storage = Storage { by_rows: true, transposed: [false; 2] };
const COLUMNS: Storage = Storage { by_rows: false, transposed: [false; 2] };
const A_TRANSPOSED: Storage = Storage { by_rows: false, transposed: [true, false] };
const B_TRANSPOSED: Storage = Storage { by_rows: false, transposed: [false, true] };

#[cfg(test)]
mod tests {
    use farm_model::{Digest, GemmKernel, Xgemm};
    use farm_search::space::Step;
    use farm_spec::Spec;
    use farm_spec::fixtures::device;
    use farm_spec::launch::Source;

    use crate::Workload;

    #[test]
    fn xgemm_is_restricted_unless_the_files_name_shows_a_fixed_release() {
        let restrictions =
            ["so.1.5.3", "so.1.6.2", "so.1", "so", "so.1.6.3", "so.1.10.0"].map(|ending| {
                super::XGEMM
                    .restrictions(&super::version_of(&format!("libclblast.{ending}")))
                    .count()
            });
        assert_eq!(restrictions, [1, 1, 1, 1, 0, 0]);
    }

    /// The counts are those that CLBlast's own tuner prints for a device with these limits.
    #[test]
    fn xgemm_space_is_the_tuners() {
        let task = Xgemm { kernel: GemmKernel::Clblast, ..Xgemm::default() };
        let (bundle, build) = (task.bundle(&device()).unwrap(), Digest::default());
        let library = Some((Source::Library(task.library_kernel().unwrap().id()), &build));
        let spec = Spec::compile(&bundle, &device(), &[], library).unwrap();
        let space = spec.space(&spec.problem);
        let (mut cursor, mut counts) = (space.cursor(), [0, 0]);
        while let Step::Found(point) = space.advance(&mut cursor, &mut { u64::MAX }) {
            counts[usize::from(space.bindings(&point)["GEMMK"].is_true())] += 1;
        }
        assert_eq!(counts, [120_800, 16_566]);
    }
}
