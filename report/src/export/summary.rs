//! A conformance job in Markdown, short enough for a comment on a merge request.

use std::collections::HashMap;

use farm_model::{ClassReport, JobState, Status, TrialResult};

use crate::job::statuses;
use crate::markdown::{escape, table};
use crate::result::{explain_test, verdict};
use crate::stored::StoredJob;

const ROWS_SHOWN: usize = 100;

pub fn markdown(stored: &StoredJob) -> String {
    let job = &stored.job;
    let against = &stored.definition.request.against;
    let mut unexpected = Vec::new();
    let mut better = Vec::new();
    for class in &job.classes {
        let others = job.classes.iter().filter(|other| other.class != class.class);
        let before: HashMap<_, _> = others
            .filter(|other| other.class == class.against)
            .flat_map(|other| stored.tests(other))
            .map(|result| (&result.trial.key, result.outcome.status))
            .collect();
        for TrialResult { number, trial, outcome, .. } in stored.tests(class) {
            let was = before.get(&trial.key);
            let now = was.map_or(String::new(), |was| format!("{was} on {against}, and here "))
                + &explain_test(outcome);
            let now = format!("{now:.300}");
            let row = [trial.key.to_string(), class.short_label(), number.to_string(), now];
            if verdict(outcome).is_unexpected() {
                unexpected.push(row);
            } else if outcome.status == Status::Pass && was.is_some_and(|was| was.is_failure()) {
                better.push(row);
            }
        }
    }
    let headline = match job.state {
        JobState::Succeeded if !against.is_empty() => {
            format!("no test does worse than on {against}")
        }
        JobState::Succeeded => "no unexpected result".into(),
        other => other.to_string(),
    };
    let mut text =
        format!("# {}: {}\n\nJob `{}`.\n", escape(&job.name), escape(&headline), job.id.short());
    let row = |class: &ClassReport| {
        [class.label(), class.info.driver_label(), statuses(class), class.note.to_string()]
    };
    text += &table("Devices", ["Device", "Driver", "Tests", "Note"], job.classes.iter().map(row));
    for (title, rows) in [("Unexpected", unexpected), ("Fixed", better)] {
        let more = rows.len().saturating_sub(ROWS_SHOWN);
        text +=
            &table(title, ["Test", "Device", "Trial", "Result"], rows.into_iter().take(ROWS_SHOWN));
        text.extend((more > 0).then(|| format!("\nAnd {more} more.\n")));
    }
    text
}

/// For a job that could not start, since its driver does not work.
pub fn markdown_of_refusal(cause: &str) -> String {
    format!("# No test ran\n\n{}\n", escape(cause))
}
