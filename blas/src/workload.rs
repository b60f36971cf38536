//! The seam between what is tuned and the general plans and reports.

use farm_expr::Bindings;
use farm_model::{Bundle, CaptureTuning, DeviceInfo, ExportFormat};
use farm_spec::suite::captured;
use farm_spec::{CannotRun, Spec, SpecError, rewrites};

use crate::library::{Library, LibraryKernel};

/// What a job tunes.
pub trait Workload {
    /// The spec that it means on a device.
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun>;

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

    fn formats(&self) -> &'static [ExportFormat] {
        &[]
    }

    fn variant(&self) -> String {
        format!("{} {}", self.kernels, farm_expr::describe(&self.tolerance))
    }
}
