//! A conformance job's tests as JUnit XML.

use std::time::Duration;

use farm_model::text::plain;
use farm_model::{ClassReport, JobState, Status, TrialResult, Verdict};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use crate::error::Error;
use crate::result::{explain_test, log, verdict};
use crate::stored::StoredJob;

/// The job's results must have their logs.
pub fn junit(stored: &StoredJob) -> Result<Vec<u8>, Error> {
    let job = &stored.job;
    let mut report = Report::new(xml(&stored.job.name));
    for class in &job.classes {
        let info = &class.info;
        // CI follows a test by this name, so it holds the build only where two would be alike.
        let is_twin = |other: &&ClassReport| {
            (&other.info.name, &other.info.driver) == (&info.name, &info.driver)
                && other.info.build != info.build
        };
        let driver =
            job.classes.iter().find(is_twin).map_or(info.driver.clone(), |_| info.driver_label());
        let device = xml(&format!("{} ({} {driver})", class.short_label(), info.platform));
        let mut suite = TestSuite::new(&device);
        let build = xml(&info.build);
        suite.add_properties([("class", &*class.class), ("job", &*job.id), ("build", &*build)]);
        let tests = stored.tests(class);
        // CI must not take a class that stopped early for one that had nothing to report.
        if class.total != Some(tests.len() as u64) && !class.skipped {
            let state = if class.state == JobState::Running { job.state } else { class.state };
            suite.add_test_case(error(&format!("not every test ran ({state}): {}", class.note)));
        }
        for result in tests {
            let mut case = TestCase::new(xml(&result.trial.key), junit_status(result));
            case.set_classname(&device)
                .set_time(Duration::from_millis(result.outcome.duration_ms()));
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string()?.into_bytes())
}

/// For a job that could not start, since its driver does not work.
pub fn junit_of_refusal(cause: &str) -> Result<Vec<u8>, Error> {
    let mut suite = TestSuite::new("farm");
    suite.add_test_case(error(cause));
    Ok(Report::new("farm").add_test_suite(suite).to_string()?.into_bytes())
}

/// Stands for the tests that did not run.
fn error(cause: &str) -> TestCase {
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_message(xml(cause));
    TestCase::new("farm", status)
}

/// What fails the job fails here. A failure that the baseline excuses counts as skipped.
fn junit_status(result: &TrialResult) -> TestCaseStatus {
    let outcome = &result.outcome;
    let verdict = verdict(&result.outcome);
    let mut status = match verdict {
        Verdict::Missing => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ if verdict.is_unexpected() => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ if outcome.status == Status::Pass => return TestCaseStatus::success(),
        _ if outcome.status == Status::Flake => {
            let mut status = TestCaseStatus::success();
            let mut rerun = TestRerun::new(NonSuccessKind::Failure);
            rerun.set_type(verdict.to_string()).set_message(xml(&outcome.detail.to_string()));
            status.add_rerun(rerun);
            return status;
        }
        _ => TestCaseStatus::skipped(),
    };
    status.set_message(xml(&explain_test(outcome)));
    if verdict.is_unexpected() {
        status.set_type(verdict.to_string()).set_description(xml(&log(result)));
    }
    status
}

/// Text without the characters that XML cannot hold, even escaped.
fn xml(text: &str) -> String {
    plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
