//! The seam between what is tuned and the general plans and reports.

use farm_expr::Bindings;
use farm_model::{Bundle, CaptureTuning, DeviceInfo, ExportFormat, Task};
use farm_spec::suite::captured;
use farm_spec::{CannotRun, Spec, SpecError, rewrites};

use crate::library::{Library, LibraryKernel};

pub type Part = (Bundle, Option<LibraryKernel>);

/// What a job tunes.
pub trait Workload {
    /// The spec that it means on a device.
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun>;

    /// The spec that one of its problems has within that, and the library's kernel that is its source.
    fn part(&self, whole: &Bundle, _problem: &Bindings) -> Result<Part, SpecError> {
        Ok((whole.clone(), self.library_kernel()))
    }

    /// The task and the shape that tune one of its problems alone, if a request does not list those.
    fn narrowed_to(&self, _problem: &Bindings) -> Option<(Task, Bindings)> {
        None
    }

    /// The formats that its winners have, beside those of every tuning job.
    fn formats(&self) -> &'static [ExportFormat];

    /// The options that change its spec. Jobs that differ in them do not replace each other.
    fn variant(&self) -> String;

    /// Refuses a problem in the terms of the command, since its user has never seen the spec.
    fn check(&self, _problem: &Bindings) -> Result<(), SpecError> {
        Ok(())
    }

    /// Its one kernel, if each host takes that from an installed library.
    fn library_kernel(&self) -> Option<LibraryKernel> {
        None
    }

    /// The installed library that it tunes, in whole or in part.
    fn library(&self) -> Option<&'static Library> {
        Some(self.library_kernel()?.family.library)
    }

    /// The problem under which its spec is one launch, if applications launch it so whatever won.
    fn plain_problem(&self, _spec: &Spec, _problem: &Bindings) -> Option<Bindings> {
        None
    }
}

/// A user's own spec.
impl Workload for Bundle {
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        Ok(rewrites::expand(self, device, &[])?)
    }

    fn formats(&self) -> &'static [ExportFormat] {
        if rewrites::are_wanted(self) { &[] } else { &[ExportFormat::Header] }
    }

    fn variant(&self) -> String {
        String::new()
    }
}

impl Workload for CaptureTuning {
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        Ok(captured::specs(self, device)?)
    }

    fn part(&self, whole: &Bundle, problem: &Bindings) -> Result<Part, SpecError> {
        Ok((captured::Captured::spec_for(whole, problem)?, None))
    }

    fn narrowed_to(&self, problem: &Bindings) -> Option<(Task, Bindings)> {
        Some((Task::Capture(self.clone()), problem.clone()))
    }

    fn formats(&self) -> &'static [ExportFormat] {
        &[]
    }

    fn variant(&self) -> String {
        format!("{} {}", self.kernels, farm_expr::describe(&self.tolerance))
    }
}
