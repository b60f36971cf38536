//! A job, and each of its device classes, in brief.

use std::collections::BTreeMap;

use farm_model::text::{date, milliseconds};
use farm_model::{ClassDetails, ClassReport, Job, JobState, Reason, VerificationLevel};
use itertools::Itertools;
use serde_json::Value;

use crate::winner::{Standing, level_suffix, speed, verifications};
use crate::{capture, findings, library};

/// A job as `--json` gives it.
pub fn json(job: &Job) -> Value {
    let mut json = serde_json::json!(job);
    json["submitted_at"] = date(job.submitted_at).into();
    json["finished_at"] = job.finished_at.map(date).into();
    for (index, class) in job.classes.iter().enumerate() {
        for (shape, report) in class.shapes().iter().enumerate() {
            json["classes"][index]["shapes"][shape]["gain"] = report.gain().into();
        }
        if let Some(report) = class.capture_report() {
            let own = &mut json["classes"][index]["capture"];
            own["gain"] = capture::program_gain(class, report).into();
            for (at, kernel) in report.kernels.iter().enumerate() {
                own["kernels"][at]["gain"] = capture::gain(class, kernel).into();
            }
        }
        if let Some(library) = class.library_report() {
            let own = &mut json["classes"][index]["library"];
            own["gain"] = library::mean_gain(library).into();
            for (at, call) in library.calls.iter().enumerate() {
                own["calls"][at]["gain"] = call.gain().into();
            }
        }
    }
    if job.kind() == Some(farm_model::JobKind::Fuzzing) {
        json["findings"] =
            findings::Finding::all(job).iter().map(findings::Finding::json).collect();
    }
    json
}

/// How long a finished job took.
pub fn duration(job: &Job) -> Option<String> {
    job.finished_at.map(|end| milliseconds(end.saturating_sub(job.submitted_at) as f64))
}

/// The least that any of its classes or winners has.
pub fn verification_level(job: &Job) -> VerificationLevel {
    let of_winners = job.classes.iter().flat_map(verifications).map(|(_, record)| record.level);
    let of_classes = job.classes.iter().map(ClassReport::verification_level);
    of_winners.chain(of_classes).max().unwrap_or_default()
}

pub fn trials(job: &Job) -> u64 {
    job.classes.iter().map(ClassReport::trials).sum()
}

/// A class's trials by what they mean: tests by verdict, and configurations by status.
pub fn tally(class: &ClassReport) -> &BTreeMap<String, u64> {
    match &class.details {
        ClassDetails::Conformance(tests) | ClassDetails::Fuzzing(tests, _) => &tests.verdicts,
        ClassDetails::Tuning(_) | ClassDetails::Unplanned => &class.counts,
    }
}

/// "3 pass, 1 fail".
pub fn in_words<'a>(counts: impl IntoIterator<Item = (&'a String, &'a u64)>) -> String {
    counts.into_iter().map(|(word, n)| format!("{n} {word}")).join(", ")
}

/// A class's trials by status, passes first.
pub fn statuses(class: &ClassReport) -> String {
    let mut counts: Vec<_> = class.counts.iter().collect();
    counts.sort_by_key(|(status, _)| *status != "pass");
    match (counts.is_empty(), class.reused) {
        (true, _) => "no trials".into(),
        (false, 0) => in_words(counts),
        (false, reused) => format!("{} ({reused} from earlier jobs)", in_words(counts)),
    }
}

/// Why a class failed.
pub fn failure(class: &ClassReport) -> Option<&Reason> {
    (class.state == JobState::Failed).then_some(&class.note)
}

/// What a class that has not failed says of itself. In a paused job that is out of date.
pub fn current_note<'a>(job: &Job, class: &'a ClassReport) -> Option<&'a Reason> {
    let is_current = class.state != JobState::Failed && job.state != JobState::Paused;
    (is_current && !class.note.is_empty()).then_some(&class.note)
}

/// What a running class is doing, and how far it has come.
pub fn progress_line(class: &ClassReport) -> String {
    let shape = class.shapes().first().filter(|_| !class.has_many_kernels());
    let leader = shape.and_then(|shape| shape.leader.as_ref());
    let label = level_suffix(class.verification_level());
    let best = leader.map_or(String::new(), |leader| format!("; best {}{label}", speed(leader)));
    let doing =
        if class.note.is_empty() { class.state.to_string() } else { class.note.to_string() };
    format!("{doing}; {}{best}", class.fuzzing().map_or(statuses(class), findings::summary))
}

/// For a class that has tuned or checked many kernels.
pub fn summary_of_kernels(class: &ClassReport) -> Option<String> {
    let of_capture = class.capture_report().map(|report| capture::summary(class, report));
    let of_library = class.library_report().map(library::summary);
    let sets = class.gemm_sets().iter().map(crate::gemm_library::summary).join("; ");
    of_capture
        .or(of_library)
        .or((!sets.is_empty()).then_some(sets))
        .or(class.fuzzing().map(findings::summary))
}

/// What a class came to.
pub fn result_line(class: &ClassReport) -> String {
    let winners = Standing::all(class).filter(|standing| standing.has_winner);
    let mut parts: Vec<_> = match summary_of_kernels(class) {
        Some(summary) => vec![summary],
        None => winners.map(|standing| standing.one_line()).collect(),
    };
    if parts.is_empty() {
        parts.push(in_words(tally(class)));
    }
    let note_adds_something = match &class.details {
        ClassDetails::Conformance(_) => class.trials() == 0,
        ClassDetails::Fuzzing(_, fuzzing) => fuzzing.findings.is_empty(),
        ClassDetails::Tuning(_) | ClassDetails::Unplanned => true,
    };
    if note_adds_something {
        parts.push(class.note.to_string());
    }
    parts.retain(|part| !part.is_empty());
    parts.join("; ")
}
