//! Gives types to what store formats 1 and 2, and repro folders up to format 5, hold only as
//! sentences and keys. The patterns are those releases' words, and never change with today's.

use std::sync::LazyLock;

use farm_proto::v1 as api;
use regex::Regex;

use crate::ReasonKind::{CallFailed, Compiler, Constraint, Lacking, Sanitizer};
use crate::wire::Wire;
use crate::{
    CircumstanceKind, Finding, Phase, Place, Reason, ReasonKind, Status, Topic, Verification,
    VerificationLevel,
};

const PHASES: [(&str, Phase); 6] = [
    ("driver start-up", Phase::Startup),
    ("compile", Phase::Compile),
    ("transfer", Phase::Transfer),
    ("run", Phase::Run),
    ("host reference", Phase::Reference),
    ("teardown", Phase::Teardown),
];
/// Linux's, from number 1 on.
const SIGNALS: &str = "SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 \
                       SIGSEGV SIGUSR2 SIGPIPE SIGALRM SIGTERM";

/// Outermost first. `inner` is the sentence that the circumstance was added to.
static CIRCUMSTANCES: LazyLock<Vec<(CircumstanceKind, Regex)>> = LazyLock::new(|| {
    use CircumstanceKind::*;
    compile(&[
        (Skipped, r"skipped: (?<inner>.*)"),
        (
            ReferenceFailed,
            r"the reference failed, so nothing can be checked \((?<words>[a-z-]+): (?<inner>.*)\)",
        ),
        (InEarlierJob, r"in job (?<words>\w+), (?<inner>.*)"),
        (GivenUp, r"given up after (?<words>\d+ attempts); the last: (?<inner>.*)"),
        (
            OnDevices,
            r"on (?<words>\S+(?:, with no twin to try|(?: and|, but not) on its twin \S+)): (?<inner>.*)",
        ),
        (Explained, r"(?<inner>.*)(?<words>\. One that is wrong for any shape wins none)"),
        (ForProblem, r"(?<inner>.*), for (?<words>(?:\w+=\S+ ?)+)"),
        (MakingAnswer, r"while the right answer was made: (?<inner>.*)"),
        (WrongOnce, r"wrong once and right once: (?<inner>.*)"),
        (ProbeFailed, r"the probe failed: (?<inner>.*)"),
        (OtherInputs, r"(?<inner>.*), with other random inputs"),
        (InStep, r"(?<inner>.*), in (?<words>step (?<step>[\d.]+).*|a run with extreme.*)"),
        (Explained, r"(?<inner>killed by \w+|exited with status \d+)(?<words>(?:: | before ).*)"),
    ])
});

/// Without a group `words`, a kind that has no sentence of its own has the whole as its words.
static KINDS: LazyLock<Vec<(ReasonKind, Regex)>> = LazyLock::new(|| {
    use ReasonKind::*;
    compile(&[
        (Signal, r"killed by (?<words>SIG\w+|signal (?<code>\d+))(?: during (?<phase>.*))?"),
        (Exit, r"exited with status (?<code>-?\d+)(?<words>)(?: during (?<phase>.*))?"),
        (Deadline, r"(?<phase>.*) did not end within (?<words>.*)"),
        (MemoryCap, r".* passed its memory cap of (?<words>\d+ MiB)(?: during (?<phase>.*))?"),
        (Corrupted, r"the kernel corrupted its worker, where the probe then failed: (?<words>.*)"),
        (CallFailed, r"(?<call>cl[A-Z]\w*)[^:]*: \w+ \((?<code>-?\d+)\).*"),
        (
            Sanitizer,
            r"Oclgrind: (?<words>.*), in kernel `(?<kernel>\w*)`(?: at line (?<line>\d+))?",
        ),
        (StrayRead, r"it reads outside `(?<buffer>\w+)`.*"),
        (StrayWrite, r"a write .* of the buffer, at (?<buffer>\w+)\[(?<index>-?\d+)\]"),
        (Unwritten, r"(?<buffer>\w+)(?:\[(?<index>\d+)\]|\W.*)? was not written(?:, .*)?"),
        (NotANumber, r"(?<buffer>\w+)(?:\[(?<index>\d+)\]|\W.*) is NaN, .* are wrong\)"),
        (Infinite, r"(?<buffer>\w+)(?:\[(?<index>\d+)\]|\W.*) is -?inf, .* are wrong\)"),
        (WrongAnswer, r"(?<buffer>\w+)(?:\[(?<index>\d+)\]|\W.*) is \S+, .* are wrong\)"),
        (Lacking, r"the device lacks (?<words>.*)"),
        (NoMeter, r"the device has no energy meter: (?<words>.*)"),
        (SkipList, r"listed in (?<words>.*)"),
        (Constraint, r"it breaks a constraint: (?<words>.*)"),
        (BudgetSpent, r"the session's budget is spent(?<words>)"),
        (HostClock, r"timed by the host clock.*(?<words>)"),
        (SameCode, r"not timed again.*(?<words>)"),
        (Unverified, r"unverified: (?<words>.*)"),
    ])
});

/// By how a remark starts.
const TOPICS: [(&str, api::Topic); 12] = [
    ("Oclgrind", api::Topic::Races),
    ("the winner was not run on", api::Topic::OtherProblems),
    ("the reference is the tuned kernel", api::Topic::SelfReference),
    ("it changes the input", api::Topic::ChangedInput),
    ("the reference writes", api::Topic::ChangedInput),
    ("other values around", api::Topic::Guards),
    ("other random inputs", api::Topic::OtherInputs),
    ("the finalists' times", api::Topic::Timing),
    ("the device has no energy meter", api::Topic::EnergyMeter),
    ("the right answer for", api::Topic::Answer),
    ("the `tolerance` is so wide", api::Topic::Answer),
    ("", api::Topic::Other),
];

fn compile<K: Copy>(patterns: &[(K, &str)]) -> Vec<(K, Regex)> {
    let whole = |pattern| Regex::new(&format!("(?s)^(?:{pattern})$")).expect("it is valid");
    patterns.iter().map(|(kind, pattern)| (*kind, whole(pattern))).collect()
}

/// The value that `sentence` stands for. It always reads as that very sentence.
pub fn reason_in(sentence: &str, status: Status) -> Reason {
    let reason = parse(sentence, status);
    if reason.to_string() == sentence { reason } else { sentence.into() }
}

fn parse(sentence: &str, status: Status) -> Reason {
    for (kind, pattern) in CIRCUMSTANCES.iter() {
        let Some(found) = pattern.captures(sentence) else { continue };
        let words = found.name("words").map_or("", |words| words.as_str());
        let mut reason = parse(&found["inner"], words.parse().unwrap_or(status));
        if let Some(step) = found.name("step") {
            reason.place_mut().step = Some(step.as_str().into());
        }
        return reason.with(*kind, words);
    }
    let matched =
        KINDS.iter().find_map(|(kind, pattern)| Some((*kind, pattern.captures(sentence)?)));
    let Some((kind, found)) = matched else {
        return match status {
            Status::BuildError if !sentence.is_empty() => Reason::quoting(Compiler, sentence),
            _ => sentence.into(),
        };
    };
    let group = |name| found.name(name).map(|found| found.as_str());
    let words = group("words").unwrap_or(sentence);
    let code = group("code").and_then(|code| code.parse().ok());
    let mut reason = match kind {
        CallFailed => {
            let call = group("call").unwrap_or_default();
            return Reason::call_failed(call, code.unwrap_or_default(), words.into());
        }
        Sanitizer | Lacking | Constraint => Reason::quoting(kind, words),
        _ => Reason::new(kind, words),
    };
    let signal = (1..).zip(SIGNALS.split(' ')).find(|(_, name)| *name == words);
    reason.code = code.or(signal.map(|(number, _)| number));
    let named = PHASES.iter().find(|(name, _)| Some(*name) == group("phase"));
    reason.phase = reason.phase.or(named.map(|(_, phase)| *phase));
    let place = Place {
        kernel: group("kernel").map(Into::into),
        line: group("line").and_then(|line| line.parse().ok()),
        buffer: group("buffer").map(Into::into),
        index: group("index").and_then(|index| index.parse().ok()),
        ..Place::default()
    };
    reason.place = (place != Place::default()).then(|| place.into());
    reason
}

fn add_reason(reason: &mut Option<api::Reason>, sentence: &str, status: i32) {
    if reason.is_none() {
        *reason = reason_in(sentence, Status::from_wire(status).unwrap_or_default()).unless_empty();
    }
}

fn topic_of(text: &str) -> api::Topic {
    let known = TOPICS.iter().find(|(start, _)| text.starts_with(start));
    known.map_or(api::Topic::Other, |(_, topic)| *topic)
}

fn add_topics(remarks: &mut [api::Remark]) {
    for remark in remarks.iter_mut().filter(|remark| remark.topic == 0) {
        remark.set_topic(topic_of(&remark.text));
    }
}

/// Gives each winner the record of what its report says, and no more.
fn add_verifications(class: &mut api::ClassReport) {
    class.self_reference |=
        class.remarks.iter().any(|remark| topic_of(remark) == api::Topic::SelfReference);
    let level = match (class.unverified, class.self_reference) {
        (true, _) => VerificationLevel::Unverified,
        (false, true) => VerificationLevel::Unchanged,
        (false, false) => VerificationLevel::Verified,
    };
    let finding = |text: &String, otherwise| match Topic::from_wire(topic_of(text) as i32) {
        Ok(Topic::Other) | Err(_) => Finding::new(otherwise, text),
        Ok(topic) => Finding::new(topic, text),
    };
    let unsanitized = class.note.strip_prefix("the winner was not sanitized: ");
    for shape in &mut class.shapes {
        let Some(winner) = shape.winner.as_mut().filter(|winner| winner.verification.is_none())
        else {
            continue;
        };
        let mut record = Verification::new(level);
        record.checked.extend(shape.checks.iter().map(|text| finding(text, Topic::OtherProblems)));
        let remarks = shape.remarks.iter().map(|text| finding(text, Topic::Other));
        record.not_checked.extend(remarks.filter(|remark| remark.topic == Topic::OtherProblems));
        let unsanitized = unsanitized.filter(|_| !record.has_passed(Topic::Races));
        record.not_checked.extend(unsanitized.map(|why| Finding::new(Topic::Races, why)));
        let dropped = Vec::<crate::Dropped>::from_wire(shape.dropped.clone()).unwrap_or_default();
        record.not_checked.extend(dropped.iter().filter_map(crate::Dropped::as_given_up));
        winner.verification = record.to_wire();
        for finalist in &mut shape.finalists {
            finalist.verification = Verification::new(level).to_wire();
        }
        shape.finalists.iter_mut().take(1).for_each(|first| *first = winner.clone());
    }
}

fn add_to_dropped(all: &mut [api::Dropped]) {
    for dropped in all {
        add_reason(&mut dropped.reason, &dropped.detail, dropped.status);
    }
}

/// Like those below, it leaves alone what has its types already.
pub fn type_result(result: &mut api::TrialResult) {
    use api::{Purpose, Stage};
    result.outcome.iter_mut().for_each(type_outcome);
    let Some(trial) = result.trial.as_mut().filter(|trial| trial.purpose == 0) else { return };
    let purpose = match (trial.stage(), trial.key.split('/').next().unwrap_or_default()) {
        (Stage::Setup, "list of tests") => Purpose::ListTests,
        (Stage::Setup, _) => Purpose::ReadLibrary,
        (Stage::Check, "calls") => Purpose::TimeCalls,
        (Stage::Check, "shape") => Purpose::OtherShape,
        (Stage::Check, "sanitize") => Purpose::Sanitize,
        (Stage::Check, _) => Purpose::OtherProblems,
        _ => Purpose::Unspecified,
    };
    trial.set_purpose(purpose);
}

pub fn type_outcome(outcome: &mut api::Outcome) {
    add_reason(&mut outcome.reason, &outcome.detail, outcome.status);
    add_topics(&mut outcome.remarks);
    for attempt in &mut outcome.attempts {
        add_reason(&mut attempt.reason, &attempt.detail, attempt.status);
    }
}

pub fn type_job(job: &mut api::Job) {
    for class in &mut job.classes {
        add_reason(&mut class.reason, &class.note, 0);
        class.shapes.iter_mut().for_each(|shape| add_to_dropped(&mut shape.dropped));
        for group in &mut class.failures {
            add_reason(&mut group.reason, &group.detail, group.status);
        }
        add_verifications(class);
    }
}

pub fn type_priors(priors: &mut api::JobPriors) {
    for class in priors.classes.values_mut() {
        add_topics(&mut class.remarks);
        add_to_dropped(&mut class.dropped);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_old_sentence_gets_its_facts_and_keeps_its_words() {
        for (sentence, facts) in [
            (
                "killed by SIGSEGV during run, in step 2.1 (blur), iteration t=3",
                json!({"kind": "signal", "code": 11, "phase": "run", "place": {"step": "2.1"}}),
            ),
            ("exited with status 3: no platform", json!({"kind": "exit", "code": 3})),
            (
                "host reference did not end within 1h",
                json!({"kind": "deadline", "phase": "reference"}),
            ),
            (
                "clFinish: CL_OUT_OF_RESOURCES (-5)",
                json!({"kind": "call-failed", "code": -5, "place": {"call": "clFinish"}}),
            ),
            (
                "wrong once and right once: y[7] is 1.5, expected 2.0 (1 of 8 elements are wrong)",
                json!({"kind": "wrong-answer", "place": {"buffer": "y", "index": 7}}),
            ),
            (
                "in job 1a2b3c4d, Oclgrind: Read-write data race, in kernel `sum` at line 9, for N=64",
                json!({"kind": "sanitizer", "place": {"kernel": "sum", "line": 9}}),
            ),
            (
                "the reference failed, so nothing can be checked (build-error: k.cl:1: no)",
                json!({"kind": "compiler", "circumstances": [{"kind": "reference-failed", "words": "build-error"}]}),
            ),
            (
                "y[0] is NaN, expected 1.0 (1 of 1 elements are wrong), with other random inputs",
                json!({"kind": "not-a-number", "circumstances": [{"kind": "other-inputs", "words": ""}]}),
            ),
            (
                "clCreateKernel `k`: CL_INVALID_KERNEL_NAME (-46)",
                json!({"phase": "compile", "place": {"call": "clCreateKernel"}}),
            ),
            (
                "y[3] is -inf, expected 1.0 (1 of 4 elements are wrong)",
                json!({"kind": "infinite", "phase": "run"}),
            ),
            ("listed in skips.txt", json!({"kind": "skip-list"})),
            ("the cat did not end within a day", json!({"kind": "other"})),
        ] {
            let reason = reason_in(sentence, Status::NotRun);
            assert_eq!(reason.to_string(), sentence);
            let found = serde_json::to_value(reason).unwrap();
            for (name, fact) in facts.as_object().unwrap() {
                assert_eq!(found[name], *fact, "{sentence}");
            }
        }
    }
}
