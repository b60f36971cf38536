//! A job as the package reads it.

use farm_model::text::plain;
use farm_model::{ClassReport, Job, JobState};
use farm_report::job::{progress_line, result_line};

use crate::errors::to_json;

/// The job as `--json` gives it, with each class's label, progress and state in words.
pub fn job_json(job: &Job) -> String {
    let line = |class: &ClassReport| {
        let in_words = if class.state == JobState::Running { progress_line } else { result_line };
        (plain(&class.label()), class.progress(), plain(&in_words(class)))
    };
    let lines: Vec<_> = job.classes.iter().map(line).collect();
    to_json(&(farm_report::job::json(job), lines))
}
