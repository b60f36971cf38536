//! `tune-xgemm`, written out as an ordinary spec.

pub mod all_shapes;
mod builtin;
mod cover;
mod layout;
mod rule;
mod spec;

use farm_data::Element;
use farm_expr::{Bindings, Value};
use farm_model::{Bundle, DeviceInfo, ExportFormat, GemmKernel, GemmLayout, Xgemm};
use farm_spec::{CannotRun, Spec, SpecError};

pub use self::builtin::{Builtin, Geometry};
pub use self::cover::{Surveyed, choose_set};
pub use self::layout::Layout;
pub use self::rule::Call;
use crate::Workload;
use crate::library::{LibraryKernel, clblast};

/// The library's kernel for what no tuned one can do. It needs `PRECISION`.
pub const PORTABLE: &str = concat!(
    "#define VEC 1\n",
    include_str!("../../kernels/gemm_problem.cl"),
    "\n",
    include_str!("../../kernels/gemm_portable.cl")
);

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
            return Layout::from(self.layout).check(problem);
        };
        Err(SpecError::new("tune-xgemm", cause))
    }

    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        spec::bundle(self, name_of(self), self.layout.into(), device)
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
