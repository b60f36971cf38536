//! `tune-xgemm`, written out as an ordinary spec.

use crate::data::Element;
use crate::model::{Bundle, DeviceInfo, DeviceKind, Xgemm};
use crate::spec::CannotRun;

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

impl Xgemm {
    pub fn name(&self) -> String {
        let routine = format!("{}gemm", self.precision.letter()).to_lowercase();
        match self.library_kernel() {
            None => routine,
            Some(kernel) => format!("{}-{routine}", kernel.family.library.id),
        }
    }

    pub fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        let (precision, element) = (self.precision, self.precision.element());
        let family = self.library_kernel().map(|kernel| kernel.family);
        let builtin = |space, source| (format!("{BUILTIN_CHECKS}\n{space}"), Some(source));
        let (space, source) = match (family, device.kind) {
            (Some(family), _) => (family.spec.to_owned(), None),
            _ if precision.is_complex() => {
                return Err(CannotRun::Device("complex precisions need --kernel clblast".into()));
            }
            (_, DeviceKind::Cpu) => builtin(
                include_str!("../kernels/gemm_cpu.toml"),
                include_str!("../kernels/gemm_cpu.cl"),
            ),
            (_, DeviceKind::Gpu | DeviceKind::Accelerator) => builtin(
                include_str!("../kernels/gemm_gpu.toml"),
                include_str!("../kernels/gemm_gpu.cl"),
            ),
        };
        // The built-in kernel only stores halves, which every device can.
        let computes_in =
            if element == Element::Half && family.is_none() { Element::Float } else { element };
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
        let (kernel, options, column_major) = match family {
            Some(family) => {
                let offsets = family.offsets.iter();
                args.extend(offsets.map(|n| format!("name = '{n}', type = 'int', value = 0")));
                (family.kernel, (family.library.build_options)(device), family.column_major)
            }
            None => ("gemm", "", "false"),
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
    use crate::model::Precision;
    use crate::spec::Spec;
    use crate::spec::tests::device;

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
}
