//! Exit codes for `git bisect run`, which takes every code below 125 for a bad commit.

use farm_model::{ClassDetails, ClassReport, Job, JobState, Status, Verdict};

use crate::error::{Error, Exit, complain};

/// A commit is good or bad only if something ran on it.
pub fn exit_of(job: &Job) -> Exit {
    let regression = Verdict::Regression.to_string();
    let has_failed = |class: &ClassReport| class.state == JobState::Failed && class.has_run();
    let has_gone_wrong = |class: &ClassReport| match &class.details {
        ClassDetails::Conformance(tests) | ClassDetails::Fuzzing(tests, _) => {
            tests.verdicts.contains_key(&regression)
        }
        ClassDetails::Tuning(_) => has_failed(class) && !class.is_unverified() && is_whole(class),
        ClassDetails::Unplanned => false,
    };
    let tested = || job.classes.iter().filter(|class| !class.skipped);
    let has_only_skips = tested()
        .filter(|class| class.against != class.class)
        .all(|class| class.counts.keys().all(|status| *status == Status::Skip.to_string()));
    let has_run_all_tests = |class: &ClassReport| {
        matches!(class.details, ClassDetails::Conformance(_)) && class.has_run() && is_whole(class)
    };
    match job.state {
        JobState::Succeeded if has_only_skips => Exit::Untestable,
        JobState::Succeeded => Exit::Done,
        JobState::Failed if job.classes.iter().any(has_gone_wrong) => Exit::Unsuccessful,
        // The job only did better than its baseline says.
        JobState::Failed if tested().all(has_run_all_tests) => Exit::Done,
        JobState::Failed => Exit::Untestable,
        _ => Exit::StopBisecting,
    }
}

fn is_whole(class: &ClassReport) -> bool {
    !class.counts.contains_key(&Status::NotRun.to_string())
}

pub fn exit_after(error: &Error) -> Exit {
    complain(error);
    match error {
        Error::Client(farm_client::Error::DriverUnusable(_)) => Exit::Untestable,
        _ => Exit::StopBisecting,
    }
}
