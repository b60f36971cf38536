//! A run's report: what changed, who was absent, and what each job found.

use std::collections::BTreeMap;

use farm_workload::model::{ClassReport, Job, JobState, RunJob, SweepRun};
use farm_workload::text::{date, milliseconds, plain};
use farm_workload::value::describe;

use crate::store::{Store, StoreError};

pub struct Report {
    pub run: SweepRun,
    pub rows: Vec<Row>,
}

/// One job on one device model.
pub struct Row {
    pub job: RunJob,
    pub device: String,
    pub driver: String,
    /// `None` where the device was absent.
    pub state: Option<JobState>,
    pub result: String,
}

impl Row {
    pub fn state_name(&self) -> String {
        self.state.map_or("absent".into(), |state| state.to_string())
    }
}

/// What a class came to, in a line.
pub fn outcome(class: &ClassReport) -> String {
    let tally = |counts: &BTreeMap<String, u64>| {
        counts.iter().map(|(name, n)| format!("{n} {name}")).collect::<Vec<_>>().join(", ")
    };
    let winners = class.shapes().iter().filter_map(|shape| shape.winner.as_ref()).map(|winner| {
        let gflops = winner.gflops.map_or(String::new(), |gflops| format!(", {gflops:.1} GFLOPS"));
        let label = if class.is_unverified() { " (unverified)" } else { "" };
        format!(
            "{}{gflops}{label} with {}",
            milliseconds(winner.timing.median_ms),
            describe(&winner.parameters)
        )
    });
    let mut parts: Vec<_> = winners.collect();
    if parts.is_empty() {
        parts.push(tally(class.tests().map_or(&class.counts, |tests| &tests.verdicts)));
    }
    if class.tests().is_none() || class.trials() == 0 {
        parts.push(class.note.clone());
    }
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}

impl Report {
    pub fn of(store: &Store, run: SweepRun) -> Result<Self, StoreError> {
        let mut rows = Vec::new();
        for own in &run.jobs {
            let Job { classes, .. } = store.job_with_id(&own.job)?.unwrap_or_default();
            let row = |device, driver, state, result| Row {
                job: own.clone(),
                device,
                driver,
                state,
                result,
            };
            if classes.is_empty() {
                rows.push(row(String::new(), String::new(), Some(own.state), own.refusal.clone()));
            }
            for class in &classes {
                let has_run = !class.devices.is_empty() || class.state == JobState::Running;
                rows.push(row(
                    class.info.label(),
                    class.info.driver.clone(),
                    has_run.then_some(class.state),
                    outcome(class),
                ));
            }
        }
        Ok(Self { run, rows })
    }

    pub fn markdown(&self) -> String {
        let run = &self.run;
        let mut text = format!(
            "# {}: {}\n\nStarted {}. {}\n",
            escape(&run.night()),
            escape(&run.headline()),
            date(run.started_at),
            escape(&run.note)
        );
        if let Some(diff) = run.diff.as_ref().filter(|diff| !diff.changes.is_empty()) {
            let rows = diff.changes.iter().map(|c| {
                [
                    c.kind.words(),
                    c.name.clone(),
                    c.subject.clone(),
                    c.device.clone(),
                    c.detail.clone(),
                    c.context.join("; "),
                ]
            });
            text += &table(
                &format!("Changes since {}", diff.before),
                ["Change", "Job", "What", "Device", "Detail", "Also changed"],
                rows,
            );
            if diff.unlisted() > 0 {
                text += &format!("\nAnd {} more.\n", diff.unlisted());
            }
        }
        let absent =
            run.absent.iter().map(|a| [a.device.to_string(), a.model.clone(), a.reason.clone()]);
        text += &table("Absent", ["Device", "Model", "Why"], absent);
        let jobs = self.rows.iter().map(|r| {
            [
                r.job.entry.clone(),
                r.job.job.short().into(),
                r.device.clone(),
                r.driver.clone(),
                r.state_name(),
                r.result.clone(),
            ]
        });
        text += &table("Jobs", ["Job", "Id", "Device", "Driver", "State", "Result"], jobs);
        if let Some(delivery) = run.webhook.as_ref().filter(|delivery| delivery.tries > 0) {
            text += &format!("\nWebhook, try {}: {}\n", delivery.tries, escape(&delivery.outcome));
        }
        text
    }
}

/// Text that Markdown shows as it is, on one line.
fn escape(text: &str) -> String {
    let one = |c: char| match c {
        '\\' | '`' | '*' | '[' | ']' | '|' | '~' | '_' | '<' | '>' | '&' => format!("\\{c}"),
        '\n' | '\t' => " ".into(),
        _ => c.into(),
    };
    plain(text).chars().map(one).collect()
}

/// Nothing, if there are no rows.
fn table<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let body: String =
        rows.map(|row| format!("| {} |\n", row.map(|cell| escape(&cell)).join(" | "))).collect();
    if body.is_empty() {
        body
    } else {
        format!(
            "\n## {}\n\n| {} |\n|{}\n{body}",
            escape(title),
            header.join(" | "),
            "---|".repeat(N)
        )
    }
}
