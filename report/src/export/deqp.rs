//! A conformance job's tests as deqp-runner's two lists.

use farm_model::{ClassReport, TrialResult, Verdict};
use farm_spec::baseline::{Known, entry_name};

use super::names::class_stem;
use crate::error::Error;
use crate::file::File;
use crate::result::verdict;
use crate::stored::StoredJob;

/// `results.csv` and `failures.csv`, which have a line for each subtest too.
pub fn files(stored: &StoredJob, class: &ClassReport) -> Result<Vec<File>, Error> {
    let baseline = stored.baseline(class)?;
    let mut results = String::new();
    let mut failures = String::new();
    for TrialResult { trial, outcome, .. } in stored.tests(class) {
        let own = match verdict(outcome) {
            Verdict::NeedlessSkip => Verdict::NeedlessSkip,
            gravest => baseline.verdict(&trial.key, outcome.status).min(gravest),
        };
        let subtests = outcome.subtests().iter();
        let subtests =
            subtests.map(|s| (format!("{}@{}", trial.key, s.name), s.status, s.verdict, 0));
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
    let file =
        |name, text: String| File::new(format!("{}/{name}.csv", class_stem(stored, class)), text);
    Ok(vec![file("results", results), file("failures", failures)])
}
