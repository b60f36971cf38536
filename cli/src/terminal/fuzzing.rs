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
        let id = job.id.short();
        let repro =
            (!job.pruned).then(|| format!(" `farm repro {id} TRIAL` writes one as a C program."));
        let export = format!("`farm export {id} --format suite` writes the findings as tests.");
        parts.push(export + &repro.unwrap_or_default());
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
    lines.extend(finding.right_on_in_words().map(|drivers| format!("right on {drivers}")));
    lines.join("\n    ")
}
