//! A fuzzing job: what each class has checked, and each finding with its small kernel.

use farm_model::Job;
use farm_report::findings::{self, Finding};
use maud::{Markup, html};

use super::parts::{badge, cells, class_heading, history_path, table, trial_path};

pub fn body(job: &Job) -> Markup {
    let row = |class: &farm_model::ClassReport| {
        let lines = class.fuzzing().map(findings::class_lines).unwrap_or_default();
        (
            class.class.clone(),
            cells! { { (class_heading(class)) } { @for line in &lines { div { (line) } } } },
        )
    };
    html! {
        section #fuzzing { (table(["Device", "Fuzzing"], job.classes.iter().map(row))) }
        @for finding in Finding::all(job) { (section(job, &finding)) }
    }
}

fn section(job: &Job, finding: &Finding) -> Markup {
    let bug = finding.bug;
    let rows = finding.wrong_on.iter().map(|(class, own)| {
        let path = trial_path(&job.id, own.trial);
        let repro = html! { @if !job.pruned { a href={ (path) "/repro" } { "Repro folder" } " · " a href=(path) { "Trial " (own.trial) } } };
        (&class.class, cells! { { (class_heading(class)) } { (badge(&own.status)) " " (own.detail) } { (repro) } })
    });
    html! { section data-key=(bug.name) {
        h2 { a href=(history_path(&bug.name)) { (bug.name) } small { (finding.standing()) } }
        pre.log { (bug.test.source) }
        @for line in finding.launch_lines() { p { code { (line) } } }
        (table(["Wrong on", "Result", "Run it again"], rows))
        @if let Some(drivers) = finding.right_on_in_words() { p { "Right on: " (drivers) "." } }
    } }
}
