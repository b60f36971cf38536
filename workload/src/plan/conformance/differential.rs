//! Differential tests: each class's output is held against the others'.

use std::collections::{BTreeMap, HashMap};

use crate::model::{ClassId, Outcome, Stage, Status, TrialKey, TrialResult};
use crate::suite::TestCase;

/// What the job's other classes have given.
#[derive(Default)]
pub struct Peers {
    /// Those that may still have outputs to come.
    pub running: Vec<ClassId>,
    /// `None` where the test ended without an output.
    samples: HashMap<TrialKey, BTreeMap<ClassId, Option<Sample>>>,
}

struct Sample {
    device: String,
    output: String,
}

impl Peers {
    pub fn hear(&mut self, result: &TrialResult) {
        let sample = (result.trial.stage == Stage::Sample).then(|| Sample {
            device: format!("{} ({})", result.model, result.driver),
            output: result.outcome.output.clone(),
        });
        let samples = self.samples.entry(result.trial.key.clone()).or_default();
        samples.entry(result.class.clone()).or_insert(sample);
    }

    pub fn have_answered(&self, test: &TrialKey) -> bool {
        let samples = self.samples.get(test);
        self.running.iter().all(|class| samples.is_some_and(|known| known.contains_key(class)))
    }

    /// The outcome for `device`, which gave `output`.
    pub fn compare(&self, test: &TrialKey, case: &TestCase, device: &str, output: &str) -> Outcome {
        let others = self.samples.get(test).into_iter().flat_map(BTreeMap::values).flatten();
        let (devices, outputs): (Vec<_>, Vec<_>) = [(device, output)]
            .into_iter()
            .chain(others.map(|other| (other.device.as_str(), other.output.as_str())))
            .unzip();
        if devices.len() == 1 {
            return Outcome::new(
                Status::Skip,
                "no other device class gave an output to compare with",
            );
        }
        let odd = case.odd_ones_out(&outputs);
        let is_odd = |index: usize| odd.iter().any(|(odd, _)| *odd == index);
        let others = |wanted: bool| {
            let indices = (1..devices.len()).filter(|index| is_odd(*index) == wanted);
            indices.map(|index| devices[index]).collect::<Vec<_>>().join(", ")
        };
        let (status, detail) = match odd.iter().find(|(index, _)| *index == 0) {
            None if odd.is_empty() => (Status::Pass, String::new()),
            None => (Status::Pass, format!("the odd one out is {}", others(true))),
            Some((_, difference)) if odd.len() == devices.len() => (
                Status::Fail,
                format!("differs from {}, and there is no majority: {difference}", others(true)),
            ),
            Some((_, difference)) => (
                Status::Fail,
                format!("{device} is the odd one out, against {}: {difference}", others(false)),
            ),
        };
        Outcome::new(status, detail)
    }
}
