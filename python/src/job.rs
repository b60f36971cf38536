//! A job as the package reads it.

use farm_model::text::plain;
use farm_model::{ClassReport, Job, JobState};
use farm_report::job::{progress_line, result_line};

use crate::errors::to_json;

/// The job as `--json` gives it, with each class's label, progress and state in words.
pub fn job_json(job: &Job) -> String {
    let in_words = |class: &ClassReport| {
        plain(&if class.state == JobState::Running {
            progress_line(class)
        } else {
            result_line(class)
        })
    };
    let lines: Vec<_> = job
        .classes
        .iter()
        .map(|class| (plain(&class.label()), class.progress(), in_words(class)))
        .collect();
    to_json(&(farm_report::job::json(job), lines))
}
