//! `tune-xgemm`, written out as an ordinary spec.

mod builtin;
mod layout;

use std::iter::zip;

use farm_data::Element;
use farm_expr::{Bindings, Value};
use farm_model::{Bundle, DeviceInfo, ExportFormat, GemmKernel, GemmLayout, Xgemm};
use farm_spec::{CannotRun, Spec, SpecError};

pub use self::builtin::{Builtin, Geometry};
pub use self::layout::Layout;
use crate::Workload;
use crate::library::{LibraryKernel, clblast};

/// A library pads and transposes around its kernel, so these go through real calls of it.
const LIBRARY_CHECKS: &str = "checks = [
    { M = 256, N = 256, K = 256 },
    { M = 257, N = 129, K = 67, ALPHA = -0.75, BETA = 0.0 },
    { M = 31, N = 520, K = 300, ALPHA = 1.0, BETA = 1.25 },
]
";

fn name_of(task: &Xgemm) -> String {
    let routine = format!("{}gemm", task.precision.letter()).to_lowercase();
    let letter = |is_transposed| if is_transposed { 't' } else { 'n' };
    let GemmLayout { transpose_a, transpose_b, .. } = task.layout;
    match task.library_kernel() {
        None if transpose_a || transpose_b => {
            format!("{routine}-{}{}", letter(transpose_a), letter(transpose_b))
        }
        None => routine,
        Some(kernel) => format!("{}-{routine}", kernel.family.library.id),
    }
}

impl Workload for Xgemm {
    fn library_kernel(&self) -> Option<LibraryKernel> {
        let family = match self.kernel {
            GemmKernel::Builtin => return None,
            GemmKernel::Clblast => &clblast::XGEMM,
        };
        Some(LibraryKernel { family, precision: self.precision })
    }

    fn formats(&self) -> &'static [ExportFormat] {
        self.library().map_or(&[ExportFormat::C], |library| library.formats)
    }

    fn variant(&self) -> String {
        format!("{self:?}")
    }

    /// That of the kernel `gemm` alone. Its program has the other kernels too.
    fn plain_problem(&self, spec: &Spec, problem: &Bindings) -> Option<Bindings> {
        let mut plain = problem.clone();
        plain.extend(spec.problem.contains_key("PLAIN").then(|| ("PLAIN".into(), 1.into())));
        self.library_kernel().is_none().then_some(plain)
    }

    fn check(&self, problem: &Bindings) -> Result<(), SpecError> {
        let value = |name: &str| problem.get(name).and_then(Value::as_f64);
        let is_double = self.precision.element() == Element::Double;
        let largest = if is_double { f64::MAX } else { f32::MAX.into() };
        let is_too_large = |name: &&str| value(name).is_some_and(|number| number.abs() > largest);
        let cause = if let Some(name) = ["M", "N", "K"].iter().find(|size| value(size) < Some(1.0))
        {
            format!("{name} must be 1 or more")
        } else if let Some(name) = ["ALPHA", "BETA"].into_iter().find(is_too_large) {
            format!("{name} is too large for this precision")
        } else if value("PRECISION") != Some(self.precision.code() as f64) {
            "give the precision with --precision".into()
        } else if problem.contains_key("PLAIN") {
            "the problem has no `PLAIN`".into()
        } else {
            return self.layout.check(problem);
        };
        Err(SpecError::new("tune-xgemm", cause))
    }

    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        let precision = self.precision;
        let element = self.precision.element();
        let family = self.library_kernel().map(|kernel| kernel.family);
        let layout = &self.layout;
        let builtin = family.is_none().then(|| Builtin::new(self, device));
        if family.is_none() && precision.is_complex() {
            return Err(CannotRun::Device("complex precisions need --kernel clblast".into()));
        }
        if family.is_some() && *layout != GemmLayout::default() {
            let cause =
                "CLBlast transposes and pads around its kernel, so a layout needs --kernel builtin";
            return Err(CannotRun::Device(cause.into()));
        }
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
        let matrices = layout.matrices();
        let mut of_reference = String::new();
        for (name, matrix) in ["a", "b", "c"].into_iter().zip(&matrices) {
            args.push(format!(
                "name = '{name}', type = '{element}', size = '{parts} * {}', fill = 'random', output = {}",
                layout.length_of(matrix),
                name == "c"
            ));
        }
        if layout.is_strided() {
            let pitches = zip(["lda", "ldb", "ldc"], &matrices)
                .map(|(name, matrix)| (name, "int", matrix.pitch()));
            let strides = zip(["stride_a", "stride_b", "stride_c"], &matrices)
                .map(|(name, matrix)| (name, "long", matrix.stride()));
            let batch = ("batch", "int", layout.batch().into());
            for (name, of_type, value) in pitches.chain(strides).chain([batch]) {
                args.push(format!("name = '{name}', type = '{of_type}', value = '{value}'"));
                of_reference += &format!(", {name} = '{value}'");
            }
        }
        of_reference.extend(layout.transpose_a.then_some(", transpose_a = true"));
        of_reference.extend(layout.transpose_b.then_some(", transpose_b = true"));
        let values = layout.values();
        let run_time: String = values.iter().map(|(name, _)| format!(", '{name}'")).collect();
        let mut values: String =
            values.iter().map(|(name, value)| format!(", {name} = {value}")).collect();
        let mut head = "options = ''".to_owned();
        let mut space = String::new();
        let mut column_major = "false";
        if let Some((family, kernel)) = family.and_then(|family| Some((family, family.kernel()?))) {
            args.extend(
                ["b_offset", "c_offset"].map(|n| format!("name = '{n}', type = 'int', value = 0")),
            );
            let options = (family.library.build_options)(device);
            head = format!("kernel = '{}'\noptions = '{options}'", kernel.names[0]);
            space = LIBRARY_CHECKS.to_owned() + kernel.space;
            column_major = "GEMMK == 0";
        }
        if let Some(builtin) = &builtin {
            let names: Vec<_> =
                args.iter().filter_map(|arg| arg.split([' ', ',']).nth(2)).collect();
            space = builtin.launches_and_space(&names.join(", "));
            args.extend(builtin.own_arguments(scalar));
            values.extend(builtin.has_steps().then_some(", PLAIN = 0"));
        }
        let args: String = args.iter().map(|arg| format!("    {{ {arg} }},\n")).collect();
        let text = format!(
            "name = '{name}'
source = 'gemm.cl'
{head}
requires = {requires:?}
flops = '{flops}.0 * M * N * K{times_batch}'
run_time = ['M', 'N', 'K', 'ALPHA', 'BETA'{run_time}]
problem = {{ M = 1024, N = 1024, K = 1024, ALPHA = {alpha_value:?}, BETA = {beta_value:?}, PRECISION = {code}{values} }}
tolerance = {{ absolute = '{absolute}', relative = {store_error:e} }}
reference.gemm = {{ m = 'M', n = 'N', k = 'K', alpha = {alpha}, beta = {beta}, column_major = '{column_major}'{of_reference} }}
args = [\n{args}]
{space}",
            name = name_of(self),
            requires = computes_in.extension().as_slice(),
            times_batch = layout.batch.map_or("", |_| " * BATCH"),
            alpha_value = self.alpha.unwrap_or(2.0),
            beta_value = self.beta.unwrap_or(2.0),
            code = precision.code(),
        );
        let sources = builtin.iter().map(|builtin| ("gemm.cl".into(), builtin.source())).collect();
        Ok(Bundle { name: "tune-xgemm".into(), text, sources, ..Bundle::default() })
    }
}

#[cfg(test)]
mod tests {
    use farm_model::{DeviceKind, Precision};
    use farm_spec::fixtures::device;

    use super::*;

    #[test]
    fn builtin_start_is_allowed_on_every_problem_kind_and_precision() {
        for kind in [DeviceKind::Cpu, DeviceKind::Gpu] {
            for precision in [Precision::Half, Precision::Single, Precision::Double] {
                let device = DeviceInfo {
                    kind,
                    architecture: "SM9.0".into(),
                    extensions: vec!["cl_khr_fp64".into()],
                    ..device()
                };
                let bundle = Xgemm { precision, ..Xgemm::default() }.bundle(&device).unwrap();
                let spec = Spec::compile(&bundle, &device, &[], None).unwrap();
                let start = spec.validate(&spec.problem, &spec.space(&spec.problem)).unwrap();
                for check in &spec.checks {
                    assert!(spec.allows(&spec.problem_with(check).unwrap(), &start));
                }
            }
        }
    }

    #[test]
    fn a_librarys_tiles_need_not_fit_its_checks() {
        let task = Xgemm { kernel: GemmKernel::Clblast, ..Xgemm::default() };
        let source = farm_spec::launch::Source::Library(task.library_kernel().unwrap().id());
        let library = Some((source, &farm_model::Digest::default()));
        let narrowing = ["MWG >= 32".into()];
        let spec = Spec::compile(&task.bundle(&device()).unwrap(), &device(), &narrowing, library)
            .unwrap();
        let start = spec.validate(&spec.problem, &spec.space(&spec.problem)).unwrap();
        assert!(start["MWG"].as_i64() >= Some(32));
    }
}
