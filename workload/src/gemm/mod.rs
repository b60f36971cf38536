//! `tune-xgemm`, written out as an ordinary spec.

pub mod clblast;
pub mod reference;

use crate::data::Element;
use crate::model::{Bundle, DeviceInfo, DeviceKind, GemmKernel, Precision, Xgemm};
use crate::spec::Unfit;

/// Problems that the built-in winner must also get right: tiny, prime, thin, and one element past
/// a tile's edge, with and without reading C.
const BUILTIN_CHECKS: &str = "checks = [
    { M = 1, N = 1, K = 1 },
    { M = 37, N = 131, K = 67, ALPHA = -0.75, BETA = 0.0 },
    { M = 257, N = 129, K = 513, ALPHA = 1.0, BETA = 1.25 },
    { M = 260, N = 516, K = 36, ALPHA = 0.5, BETA = -1.0 },
    { M = 3, N = 1001, K = 2 },
    { M = 512, N = 256, K = 384, ALPHA = 1.0, BETA = 0.0 },
]";

/// The library pads and transposes around the kernel, so these go through real calls of it.
const CLBLAST_CHECKS: &str = "checks = [
    { M = 256, N = 256, K = 256 },
    { M = 257, N = 129, K = 67, ALPHA = -0.75, BETA = 0.0 },
    { M = 31, N = 520, K = 300, ALPHA = 1.0, BETA = 1.25 },
]";

impl Precision {
    /// The number by which kernels, and CLBlast, know the precision.
    pub fn code(self) -> u32 {
        match self {
            Self::Half => 16,
            Self::Single => 32,
            Self::Double => 64,
            Self::ComplexSingle => 3232,
            Self::ComplexDouble => 6464,
        }
    }

    pub fn element(self) -> Element {
        match self {
            Self::Half => Element::Half,
            Self::Single | Self::ComplexSingle => Element::Float,
            Self::Double | Self::ComplexDouble => Element::Double,
        }
    }

    pub fn is_complex(self) -> bool {
        matches!(self, Self::ComplexSingle | Self::ComplexDouble)
    }

    /// The letter that BLAS puts before `gemm`.
    pub fn letter(self) -> char {
        match self {
            Self::Half => 'H',
            Self::Single => 'S',
            Self::Double => 'D',
            Self::ComplexSingle => 'C',
            Self::ComplexDouble => 'Z',
        }
    }
}

impl Xgemm {
    pub fn name(&self) -> String {
        let routine = format!("{}gemm", self.precision.letter()).to_lowercase();
        match self.kernel {
            GemmKernel::Builtin => routine,
            GemmKernel::Clblast => format!("clblast-{routine}"),
        }
    }

    pub fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, Unfit> {
        let (precision, element) = (self.precision, self.precision.element());
        let library = self.kernel == GemmKernel::Clblast;
        let (space, source) = match device.kind {
            _ if library => (include_str!("../../kernels/clblast.toml"), None),
            _ if precision.is_complex() => {
                return Err(Unfit::Device("complex precisions need --kernel clblast".into()));
            }
            DeviceKind::Cpu => (
                include_str!("../../kernels/gemm_cpu.toml"),
                Some(include_str!("../../kernels/gemm_cpu.cl")),
            ),
            _ => (
                include_str!("../../kernels/gemm_gpu.toml"),
                Some(include_str!("../../kernels/gemm_gpu.cl")),
            ),
        };
        // The built-in kernel only stores halves, which every device can.
        let computes_in =
            if element == Element::Half && !library { Element::Float } else { element };
        let scalar = if element == Element::Half { Element::Float } else { element };
        let (parts, flops) = if precision.is_complex() { (2, 8) } else { (1, 2) };
        let scale = |name: &str| match precision.is_complex() {
            true => format!("['{name}', '{name} / 4.0']"),
            false => format!("'{name}'"),
        };
        let (alpha, beta) = (scale("ALPHA"), scale("BETA"));

        // Rounding errors of a sum of K products of size 1 stay far below K * epsilon, while a
        // single wrong term does not. The slack is dropped for half sums, where the gap is narrow.
        let slack = if computes_in == Element::Half { 1.0 } else { 4.0 };
        let sum_error = slack * f64::from(parts) * computes_in.epsilon();
        let store_error = 4.0 * element.epsilon();
        let absolute = format!(
            "{sum_error:e} * K * max(ALPHA, -ALPHA) + {store_error:e} * max(BETA, -BETA, 1e-3)"
        );

        let mut args: Vec<_> = ["m", "n", "k"]
            .map(|n| format!("name = '{n}', type = 'int', value = '{}'", n.to_uppercase()))
            .into();
        for (name, value) in [("alpha", &alpha), ("beta", &beta)] {
            args.push(format!("name = '{name}', type = '{scalar}', value = {value}"));
        }
        for (name, size) in [("a", "M * K"), ("b", "K * N"), ("c", "M * N")] {
            args.push(format!(
                "name = '{name}', type = '{element}', size = '{parts} * {size}', fill = 'random', output = {}",
                name == "c"
            ));
        }
        let (kernel, options, column_major, checks) = if library {
            args.extend(
                ["b_offset", "c_offset"].map(|n| format!("name = '{n}', type = 'int', value = 0")),
            );
            ("Xgemm", clblast::build_options(device), "GEMMK == 0", CLBLAST_CHECKS)
        } else {
            ("gemm", "", "false", BUILTIN_CHECKS)
        };
        let args: String = args.iter().map(|arg| format!("    {{ {arg} }},\n")).collect();
        let text = format!(
            "name = '{name}'
source = 'gemm.cl'
kernel = '{kernel}'
options = '{options}'
requires = {requires:?}
flops = '{flops}.0 * M * N * K'
run_time = ['M', 'N', 'K', 'ALPHA', 'BETA']
problem = {{ M = 1024, N = 1024, K = 1024, ALPHA = {alpha_value:?}, BETA = {beta_value:?}, PRECISION = {code} }}
tolerance = {{ absolute = '{absolute}', relative = {store_error:e} }}
reference.gemm = {{ m = 'M', n = 'N', k = 'K', alpha = {alpha}, beta = {beta}, column_major = '{column_major}' }}
args = [\n{args}]
{checks}
{space}",
            name = self.name(),
            requires = computes_in.extension().as_slice(),
            alpha_value = self.alpha.unwrap_or(2.0),
            beta_value = self.beta.unwrap_or(2.0),
            code = precision.code(),
        );
        let sources = source.map(|source| ("gemm.cl".to_owned(), source.to_owned()));
        Ok(Bundle {
            name: "tune-xgemm".into(),
            text,
            sources: sources.into_iter().collect(),
            ..Bundle::default()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Digest;
    use crate::space::Step;
    use crate::spec::Spec;
    use crate::spec::tests::device;
    use crate::work::Source;

    #[test]
    fn builtin_start_is_allowed_on_every_problem_kind_and_precision() {
        for kind in [DeviceKind::Cpu, DeviceKind::Gpu] {
            for precision in [Precision::Half, Precision::Single, Precision::Double] {
                let device =
                    DeviceInfo { kind, extensions: vec!["cl_khr_fp64".into()], ..device() };
                let bundle = Xgemm { precision, ..Xgemm::default() }.bundle(&device).unwrap();
                let spec = Spec::compile(&bundle, &device, &[], None).unwrap();
                let start = spec.validate(&spec.problem, &spec.space(&spec.problem)).unwrap();
                for check in &spec.checks {
                    assert!(spec.allows(&spec.problem_with(check).unwrap(), &start));
                }
            }
        }
    }

    /// The counts are those that CLBlast's own tuner prints for a device with these limits.
    #[test]
    fn clblast_space_is_the_tuners() {
        let bundle =
            Xgemm { kernel: GemmKernel::Clblast, ..Xgemm::default() }.bundle(&device()).unwrap();
        let library = Some((Source::Clblast(Precision::Single), &Digest::default()));
        let spec = Spec::compile(&bundle, &device(), &[], library).unwrap();
        let space = spec.space(&spec.problem);
        let (mut cursor, mut counts) = (space.cursor(), [0, 0]);
        while let Step::Found(point) = space.advance(&mut cursor, &mut { u64::MAX }) {
            counts[usize::from(space.bindings(&point)["GEMMK"].is_true())] += 1;
        }
        assert_eq!(counts, [120_800, 16_566]);
    }
}
