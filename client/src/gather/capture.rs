//! Jobs that tune a capture.

use std::path::Path;

use farm_expr::{Bindings, Value};
use farm_model::{CaptureTuning, SearchOptions, Task};
use farm_spec::SpecError;
use farm_spec::bundle::Gathered;
use farm_spec::suite::{self, Suite};

use super::conformance::suite_in_folder;
use super::job::{JobOptions, PreparedJob};
use crate::disk::{Disk, read_text};
use crate::error::Error;
use crate::values::values;

#[derive(Default, clap::Args, serde::Deserialize)]
#[serde(default)]
#[command(next_help_heading = "For a capture")]
pub struct CaptureOptions {
    /// Tune only kernels whose names match
    #[arg(long, value_name = "REGEX")]
    kernel: Option<String>,
    /// Let reals differ from the original's, and so try fast math: relative=1e-5,absolute=1e-7 or ulp=4
    /// [default: every bit stays]
    #[arg(long, value_name = "NAME=VALUE,...", value_parser = values)]
    tolerance: Option<Bindings>,
}

impl CaptureOptions {
    pub fn refuse_for_a_spec(&self) -> Result<(), Error> {
        let cause =
            "they are for a capture's folder. A spec names its kernel and its tolerance itself";
        match self.kernel.is_some() || self.tolerance.is_some() {
            true => Err(SpecError::new("--kernel and --tolerance", cause).into()),
            false => Ok(()),
        }
    }

    pub(super) fn prepare(
        self,
        folder: &Path,
        search: SearchOptions,
        job: JobOptions,
    ) -> Result<PreparedJob, Error> {
        farm_plan::check_capture_job(&search)?;
        let tolerance = self.tolerance.unwrap_or_default();
        let is_bound = |(name, value): (&String, &Value)| match &**name {
            "absolute" | "relative" => value.as_f64().is_some_and(|bound| bound >= 0.0),
            "ulp" => value.as_i64().is_some_and(|steps| steps >= 0),
            _ => false,
        };
        if !tolerance.iter().all(is_bound) {
            let cause =
                "it takes `absolute`, `relative` and a whole number `ulp`, none of them negative";
            return Err(SpecError::new("--tolerance", cause).into());
        }
        let path = suite_in_folder(Path::new(".").join(folder))?;
        let Gathered { bundle, arrays } = suite::gather(&path, read_text(&path)?, &Disk)?;
        Suite::compile(&bundle)?;
        let task =
            CaptureTuning { suite: bundle, kernels: self.kernel.unwrap_or_default(), tolerance };
        PreparedJob::new(Task::Capture(task), arrays, search, job)
    }
}
