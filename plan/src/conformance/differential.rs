//! Differential tests: each class's output is held against the others'.

use std::collections::{BTreeMap, HashMap};

use farm_model::CircumstanceKind::Introduced;
use farm_model::{ClassId, DeviceId, Outcome, Status, TestStep, TrialKey, TrialResult};
use farm_spec::suite::TestCase;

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
    output: Vec<Vec<u8>>,
}

impl Peers {
    pub fn record(&mut self, result: &TrialResult) {
        let reply = result.outcome.test();
        let only = Some(&result.device).filter(|_| result.class.is_for_one());
        let sample = (result.trial.test_step() == Some(TestStep::Sample)).then(|| Sample {
            device: label(only, &result.model, &result.driver_label()),
            output: reply.map(|reply| reply.sample.clone()).unwrap_or_default(),
        });
        let samples = self.samples.entry(result.trial.key.clone()).or_default();
        samples.entry(result.class.clone()).or_insert(sample);
    }

    /// For a test that has its result.
    pub fn forget(&mut self, test: &TrialKey) {
        self.samples.remove(test);
    }

    pub fn have_answered(&self, test: &TrialKey) -> bool {
        let samples = self.samples.get(test);
        self.running.iter().all(|class| samples.is_some_and(|known| known.contains_key(class)))
    }

    /// The outcome for a class, which gave `output`.
    pub fn compare(
        &self,
        test: &TrialKey,
        case: &TestCase,
        (class, label): (&ClassId, &str),
        output: &[Vec<u8>],
    ) -> Outcome {
        let others = self.samples.get(test).into_iter().flatten();
        // Every class compares the outputs in the same order, so all find the same odd one.
        let others = others.filter_map(|(class, sample)| Some((class, sample.as_ref()?)));
        let mut all: BTreeMap<_, _> =
            others.map(|(class, sample)| (class, (&*sample.device, &*sample.output))).collect();
        all.insert(class, (label, output));
        let own = all.keys().take_while(|other| **other < class).count();
        let (devices, outputs): (Vec<_>, Vec<_>) = all.into_values().unzip();
        if devices.len() == 1 {
            let why = "no other device class gave an output to compare with";
            return Outcome::new(Status::Skip, why);
        }
        let odd: BTreeMap<_, _> = case.odd_ones_out(&outputs).into_iter().collect();
        let others = |are_odd: bool| {
            let indices =
                (0..devices.len()).filter(|i| *i != own && odd.contains_key(i) == are_odd);
            indices.map(|index| devices[index]).collect::<Vec<_>>().join(", ")
        };
        let failure = |how: &farm_model::Reason, who| {
            Outcome::new(Status::Fail, how.clone().with(Introduced, who))
        };
        match odd.get(&own) {
            None if odd.is_empty() => Outcome::new(Status::Pass, ""),
            None => Outcome::new(Status::Pass, format!("the odd one out is {}", others(true))),
            Some(how) if odd.len() == devices.len() => {
                failure(how, format!("against {}, ", others(true)))
            }
            Some(how) => failure(how, format!("{label} is the odd one out; it ")),
        }
    }
}

/// `device` is named in a job that runs on each.
pub fn label(device: Option<&DeviceId>, model: &str, driver: &str) -> String {
    device.map_or_else(|| format!("{model} ({driver})"), ToString::to_string)
}
