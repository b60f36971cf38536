//! A fuzzing job's report: each class, and then each finding with its small kernel.

use farm_model::{ClassReport, Job};
use farm_report::findings::{Finding, class_lines, driver};
use farm_report::job::failure;

use super::heading;

pub fn report(job: &Job) -> String {
    let findings = Finding::all(job);
    let mut parts = vec![heading::of_job(job)];
    parts.extend(job.classes.iter().map(class_report));
    parts.extend(findings.iter().map(finding_report));
    if !findings.is_empty() {
        let job = job.id.short();
        parts.push(format!(
            "`farm repro {job} TRIAL` writes a finding as a C program, and `farm export {job} --format suite` all as tests."
        ));
    }
    parts.join("\n\n")
}

fn class_report(class: &ClassReport) -> String {
    let mut lines = vec![heading::of_class(class)];
    lines.extend(class.fuzzing().into_iter().flat_map(class_lines));
    lines.extend(class.is_reference().then(|| "the reference for the other drivers".into()));
    lines.extend(class.skipped.then(|| class.note.to_string()));
    lines.extend(failure(class).map(|why| format!("FAILED: {why}")));
    lines.join("\n    ")
}

fn finding_report(finding: &Finding) -> String {
    let mut lines = vec![format!("{} ({})", finding.bug.name, finding.standing())];
    lines.extend(finding.bug.test.source.lines().map(|line| format!("| {line}")));
    lines.extend(finding.launch_lines());
    for (class, own) in &finding.wrong_on {
        lines.push(format!(
            "{} on {}, trial {}: {}",
            own.status,
            driver(class),
            own.trial,
            own.detail
        ));
    }
    lines.push(format!("right on {}", finding.right_on_in_words()));
    lines.join("\n    ")
}
