//! CLBlast, and its kernels that can be tuned.

use super::{Family, Library};

pub static CLBLAST: Library = Library {
    id: "clblast",
    name: "CLBlast",
    package: "libclblast1",
    oldest_version: "1.4",
    build_options: |device| match device.has_extension("cl_intel_subgroups") {
        true => "-cl-std=CL1.2",
        false => "-cl-std=CL1.1",
    },
};

pub static XGEMM: Family = Family {
    library: &CLBLAST,
    routine: "GEMM",
    kernel: "Xgemm",
    tuner_name: "xgemm_1",
    parameters: &[
        "GEMMK", "KREG", "KWG", "KWI", "MDIMA", "MDIMC", "MWG", "NDIMB", "NDIMC", "NWG", "SA",
        "SB", "STRM", "STRN", "VWM", "VWN",
    ],
    // The library pads and transposes around the kernel, so the checks go through real calls of it.
    spec: concat!(
        "checks = [
    { M = 256, N = 256, K = 256 },
    { M = 257, N = 129, K = 67, ALPHA = -0.75, BETA = 0.0 },
    { M = 31, N = 520, K = 300, ALPHA = 1.0, BETA = 1.25 },
]
",
        include_str!("../../kernels/clblast.toml")
    ),
    offsets: &["b_offset", "c_offset"],
    column_major: "GEMMK == 0",
    largest_tiles: &[("M", 128), ("N", 128), ("K", 32)],
    // Matrices by rows, and tiles that fit any size.
    values_for_calls: &[("GEMMK", 1), ("MWG", 1), ("NWG", 1)],
    forcing: &[("GemmRoutine", "XGEMM_MIN_INDIRECT_SIZE", 0)],
};

#[cfg(test)]
mod tests {
    use crate::launch::Source;
    use crate::model::{Digest, GemmKernel, Xgemm};
    use crate::space::Step;
    use crate::spec::Spec;
    use crate::spec::tests::device;

    /// The counts are those that CLBlast's own tuner prints for a device with these limits.
    #[test]
    fn xgemm_space_is_the_tuners() {
        let task = Xgemm { kernel: GemmKernel::Clblast, ..Xgemm::default() };
        let (bundle, build) = (task.bundle(&device()).unwrap(), Digest::default());
        let library = Some((Source::Library(task.library_kernel().unwrap()), &build));
        let spec = Spec::compile(&bundle, &device(), &[], library).unwrap();
        let space = spec.space(&spec.problem);
        let (mut cursor, mut counts) = (space.cursor(), [0, 0]);
        while let Step::Found(point) = space.advance(&mut cursor, &mut { u64::MAX }) {
            counts[usize::from(space.bindings(&point)["GEMMK"].is_true())] += 1;
        }
        assert_eq!(counts, [120_800, 16_566]);
    }
}
