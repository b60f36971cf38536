//! A night's report as Markdown.

use farm_model::text::date;
use farm_model::{Absence, Change, Omission, SweepProblem};

use super::problems::{age, detail};
use super::{JobRow, NightReport};
use crate::diff::kind_in_words;
use crate::markdown::{escape, table};

impl NightReport {
    pub fn markdown(&self) -> String {
        let run = &self.run;
        let summary = self.summary();
        let title = escape(&summary.title());
        let note = escape(&run.note);
        let verdict = summary.verdict();
        let started = date(run.started_at);
        let mut text = format!("# {title}\n\nVerdict: **{verdict}**. Started {started}. {note}\n");
        text.extend(summary.later_note().map(|later| format!("\n{later}\n")));
        if let Some(diff) = &summary.diff {
            let header = ["Change", "Job", "What", "Device", "Detail", "Also changed"];
            let title = format!("Changes since {}", diff.before);
            text += &table(&title, header, diff.changes.iter().map(change_row));
            if diff.unlisted > 0 {
                text += &format!("\nAnd {} more.\n", diff.unlisted);
            }
            let header = ["Job", "What", "Device", "Why"];
            text += &table("Not compared", header, diff.omissions().iter().map(omission_row));
        }
        let row = |problem: &SweepProblem| {
            let SweepProblem { id, kind, name, subject, device, .. } = problem.clone();
            let age = age(run, problem);
            [id, kind.to_string(), name, subject, device.to_string(), age, detail(problem)]
        };
        let header = ["Id", "Problem", "Job", "What", "Device", "When", "Detail"];
        let (accepted, open): (Vec<_>, Vec<_>) =
            run.problems.iter().partition(|problem| problem.is_accepted());
        text += &table("What is wrong", header, open.iter().copied().map(row));
        if run.unlisted_problems > 0 {
            text += &format!("\nAnd {} more.\n", run.unlisted_problems);
        }
        if !open.is_empty() {
            text += &format!(
                "\nEach is listed until it is fixed, or accepted with `farm sweep accept {} ID`.\n",
                run.sweep
            );
        }
        text += &table("Accepted", header, accepted.into_iter().map(row));
        text +=
            &table("Absent", ["Device", "Model", "Why"], summary.other_absences().map(absence_row));
        let header = ["Job", "Id", "Device", "Driver", "State", "Result"];
        text += &table("Jobs", header, self.rows.iter().map(job_row));
        if let Some(delivery) = summary.delivery() {
            text += &format!("\nWebhook, try {}: {}\n", delivery.tries, escape(&delivery.outcome));
        }
        text
    }
}

fn change_row(change: &Change) -> [String; 6] {
    let Change { kind, name, subject, device, detail, context, .. } = change.clone();
    [kind_in_words(kind), name, subject, device, detail, context.join("; ")]
}

fn omission_row(Omission { name, subject, device, detail, .. }: &Omission) -> [String; 4] {
    [name, subject, device, detail].map(String::clone)
}

fn absence_row(Absence { device, model, reason, .. }: &Absence) -> [String; 3] {
    [&**device, model, reason].map(str::to_owned)
}

fn job_row(JobRow { job, device, driver, state, result }: &JobRow) -> [String; 6] {
    [&*job.entry, job.job.short(), device, driver, state, result].map(str::to_owned)
}
