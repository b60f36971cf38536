//! A conformance job's results as files: JUnit XML, CSV, and deqp-runner's two lists.

use std::path::PathBuf;
use std::time::Duration;

use farm_workload::baseline::{Baseline, Known, entry_name};
use farm_workload::model::{
    ClassReport, JobId, JobState, Stage, Status, Task, TrialResult, Verdict,
};
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};

use super::matrix::{explain, verdict};
use crate::args::Format;
use crate::client::Client;
use crate::error::{Error, at};
use crate::export::tables::text;
use crate::export::{File, Stored, slug};
use crate::follow::ResultsFile;

#[derive(Default, clap::Args)]
pub struct Reports {
    /// Write the results to this file as JUnit XML
    #[arg(long, value_name = "FILE", conflicts_with = "detach")]
    junit: Option<PathBuf>,
    /// Write the results to this file as CSV
    #[arg(long, value_name = "FILE", conflicts_with = "detach")]
    csv: Option<PathBuf>,
}

impl Reports {
    /// Finds out before the job whether the files can be written.
    pub fn prepare(self) -> Result<Self, Error> {
        ResultsFile::prepare(self.junit.clone())?;
        ResultsFile::prepare(self.csv.clone()).map(|_| self)
    }

    pub async fn write(&self, client: &Client<'_>, job: &JobId) -> Result<(), Error> {
        if self.junit.is_none() && self.csv.is_none() {
            return Ok(());
        }
        let stored = Stored::fetch(client, job, true).await?;
        if let Some(path) = &self.junit {
            std::fs::write(path, junit(&stored)?).map_err(at(path))?;
        }
        if let Some(path) = &self.csv {
            std::fs::write(path, csv(&stored)?).map_err(at(path))?;
        }
        Ok(())
    }
}

pub async fn export(
    client: &Client<'_>,
    stored: &Stored,
    format: Format,
) -> Result<Vec<File>, Error> {
    let name = format!("{:.40}", slug(&stored.job.name));
    match format {
        Format::Junit => {
            let with_logs = Stored::fetch(client, &stored.job.id, true).await?;
            Ok(vec![(name + ".xml", junit(&with_logs)?)])
        }
        Format::Csv => Ok(vec![(name + ".csv", csv(stored)?)]),
        Format::Deqp => {
            let files = stored.job.classes.iter().map(|class| deqp(stored, class));
            Ok(files.collect::<Result<Vec<_>, _>>()?.concat())
        }
        _ => Err(Error::Usage(
            "a conformance job is exported with --format junit, csv or deqp".into(),
        )),
    }
}

/// A class's tests, by name.
pub fn tests<'a>(stored: &'a Stored, class: &ClassReport) -> Vec<&'a TrialResult> {
    let own =
        stored.results.iter().filter(|r| r.class == class.class && r.trial.stage() == Stage::Test);
    let mut tests: Vec<_> = own.collect();
    tests.sort_by_key(|result| &result.trial.key);
    tests
}

/// The baseline that the job held a class's results against.
pub fn baseline_of(stored: &Stored, class: &ClassReport) -> Result<Baseline, Error> {
    let Task::Conformance(task) = &stored.definition.request.task else {
        return Ok(Baseline::default());
    };
    Ok(Baseline::new(&task.baselines, &class.info)?)
}

fn junit(stored: &Stored) -> Result<Vec<u8>, Error> {
    let (job, mut report) = (&stored.job, Report::new(xml(&stored.job.name)));
    for class in &job.classes {
        let info = &class.info;
        let device = xml(&format!("{} ({} {})", info.name, info.platform, info.driver));
        let mut suite = TestSuite::new(&device);
        suite.add_properties([("class", &*class.class), ("job", &*job.id)]);
        let tests = tests(stored, class);
        // CI must not take a class that stopped early for one that had nothing to report.
        if class.total != Some(tests.len() as u64) {
            let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
            let state = if class.state == JobState::Running { job.state } else { class.state };
            status.set_message(xml(&format!("not every test ran ({state}): {}", class.note)));
            suite.add_test_case(TestCase::new("farm", status));
        }
        for result in tests {
            let mut case = TestCase::new(xml(&result.trial.key), junit_status(result));
            case.set_classname(&device)
                .set_time(Duration::from_millis(result.outcome.duration_ms()));
            suite.add_test_case(case);
        }
        report.add_test_suite(suite);
    }
    Ok(report.to_string().map_err(std::io::Error::other)?.into_bytes())
}

/// What fails the job fails here. A failure that the baseline excuses counts as skipped.
fn junit_status(result: &TrialResult) -> TestCaseStatus {
    let (outcome, verdict) = (&result.outcome, verdict(&result.outcome));
    let mut status = match verdict {
        Verdict::Missing => TestCaseStatus::non_success(NonSuccessKind::Error),
        _ if verdict.is_unexpected() => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ if outcome.status == Status::Pass => return TestCaseStatus::success(),
        _ if outcome.status == Status::Flake => {
            let (mut status, mut rerun) =
                (TestCaseStatus::success(), TestRerun::new(NonSuccessKind::Failure));
            rerun.set_type(verdict.to_string()).set_message(xml(&outcome.detail));
            status.add_rerun(rerun);
            return status;
        }
        _ => TestCaseStatus::skipped(),
    };
    status.set_message(xml(&explain(outcome)));
    if verdict.is_unexpected() {
        status.set_type(verdict.to_string()).set_description(xml(&crate::results::history(result)));
    }
    status
}

/// Text without the characters that XML cannot hold, even escaped.
fn xml(text: &str) -> String {
    crate::show::plain(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn csv(stored: &Stored) -> Result<Vec<u8>, Error> {
    let header = [
        "name",
        "class",
        "model",
        "driver",
        "device",
        "status",
        "verdict",
        "attempts",
        "duration_ms",
        "detail",
    ];
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(header).map_err(std::io::Error::from)?;
    for result in stored.job.classes.iter().flat_map(|class| tests(stored, class)) {
        let outcome = &result.outcome;
        let cells = [
            text(&result.trial.key),
            result.class.to_string(),
            text(&result.model),
            text(&result.driver),
            text(&result.device),
            outcome.status.to_string(),
            verdict(outcome).to_string(),
            outcome.attempts.len().to_string(),
            outcome.duration_ms().to_string(),
            text(&outcome.detail),
        ];
        table.write_record(cells).map_err(std::io::Error::from)?;
    }
    Ok(table.into_inner().map_err(|error| error.into_error())?)
}

/// `results.csv` and `failures.csv`, which have a line for each subtest too.
fn deqp(stored: &Stored, class: &ClassReport) -> Result<Vec<File>, Error> {
    let baseline = baseline_of(stored, class)?;
    let (mut results, mut failures) = (String::new(), String::new());
    for TrialResult { trial, outcome, .. } in tests(stored, class) {
        let own = match verdict(outcome) {
            Verdict::NeedlessSkip => Verdict::NeedlessSkip,
            gravest => baseline.verdict(&trial.key, outcome.status).min(gravest),
        };
        let subtests = outcome
            .subtests()
            .iter()
            .map(|s| (format!("{}@{}", trial.key, s.name), s.status, s.verdict, 0));
        let test = (trial.key.to_string(), outcome.status, own, outcome.duration_ms());
        for (name, status, verdict, ms) in [test].into_iter().chain(subtests) {
            let word = match verdict {
                Verdict::Regression => Known::of(status).to_string(),
                Verdict::Improvement | Verdict::NeedlessSkip => {
                    format!("UnexpectedImprovement({})", Known::of(status))
                }
                same_name => format!("{same_name:?}"),
            };
            results += &format!("{},{word},{}\n", entry_name(&name), ms as f64 / 1e3);
            if verdict.is_unexpected() {
                failures += &format!("{},{word}\n", entry_name(&name));
            }
        }
    }
    let file = |name, text: String| (format!("{}/{name}.csv", stored.stem(class)), text.into());
    Ok(vec![file("results", results), file("failures", failures)])
}
