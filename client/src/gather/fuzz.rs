//! The options of a fuzzing job.

use clap::builder::PossibleValuesParser;
use farm_generate::Feature;
use farm_model::{Fuzzing, SearchOptions, Task};
use strum::VariantNames;

use super::job::{JobOptions, PreparedJob};
use crate::error::Error;
use crate::values::Time;

#[derive(Default, clap::Args, serde::Deserialize)]
#[serde(default)]
pub struct FuzzOptions {
    /// Time for new kernels on each device class. Shrinking the last ones comes on top [default: 10m]
    #[arg(long, value_name = "TIME")]
    budget: Option<Time>,
    /// How many new kernels to check on each class. With 0, only earlier findings run
    #[arg(long, value_name = "COUNT")]
    cases: Option<u64>,
    /// The same seed gives the same kernels [default: another for each job]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Neither run nor avoid the findings of earlier jobs
    #[arg(long)]
    fresh: bool,
    /// Parts of the language that no kernel is to use, with commas between them
    #[arg(long, value_name = "FEATURE", value_delimiter = ',', ignore_case = true,
        value_parser = PossibleValuesParser::new(Feature::VARIANTS))]
    without: Vec<String>,
}

impl FuzzOptions {
    pub fn prepare(self, job: JobOptions) -> Result<PreparedJob, Error> {
        let Self { budget, cases, seed, fresh, without } = self;
        let budget_ms = budget.map(|time| time.milliseconds);
        let task = Fuzzing { budget_ms, cases, ends_at: None, seed, fresh, without };
        PreparedJob::new(Task::Fuzz(task), Vec::new(), SearchOptions::default(), job)
    }
}
