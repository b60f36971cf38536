//! The store: what a coordinator's death leaves.

use std::collections::BTreeMap;
use std::convert::Infallible;

use farm_coordinator::change::Change;
use farm_coordinator::planner::Planner;
use farm_model::*;

#[derive(Default)]
pub struct Disk {
    pub jobs: BTreeMap<u64, Job>,
    pub definitions: BTreeMap<u64, (JobDefinition, JobPriors)>,
    results: BTreeMap<u64, Vec<TrialResult>>,
    unfinished: BTreeMap<(u64, ClassId, TrialKey), TrialResult>,
}

impl Disk {
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Job(job) => {
                self.check_counts(&job);
                self.jobs.insert(job.number, job);
            }
            Change::Definition { job, definition, priors } => {
                self.definitions.insert(job, (*definition, priors));
            }
            Change::Result { job, result } => {
                let results = self.results.entry(job).or_default();
                assert_eq!(result.number, results.len() as u64 + 1, "results have a gap");
                let is_same =
                    |old: &TrialResult| old.class == result.class && old.trial == result.trial;
                assert!(!results.iter().any(is_same), "a trial was recorded twice");
                results.push(*result);
            }
            Change::Attempts { job, unfinished } => {
                let key = (job, unfinished.class.clone(), unfinished.trial.key.clone());
                self.unfinished.insert(key, *unfinished);
            }
            Change::Host(_)
            | Change::HostLeft { .. }
            | Change::HostForgotten(_)
            | Change::Drained(..) => {}
        }
    }

    pub fn results(&self, job: u64) -> &[TrialResult] {
        self.results.get(&job).map_or(&[], Vec::as_slice)
    }

    pub fn counted_results(&self, job: u64) -> u64 {
        self.results(job).iter().filter(|result| result.trial.is_counted()).count() as u64
    }

    fn check_counts(&self, job: &Job) {
        let counted: u64 = job.classes.iter().map(ClassReport::trials).sum();
        assert_eq!(counted, self.counted_results(job.number), "a job's record miscounts");
    }

    pub fn restore(&self, job: &Job) -> Planner {
        let (definition, priors) = &self.definitions[&job.number];
        let results = self.results(job.number).iter().cloned().map(Ok::<_, Infallible>);
        let unfinished = self.unfinished.iter().filter(|((own, ..), _)| *own == job.number);
        let unfinished = unfinished.map(|(_, trial)| trial.clone()).collect();
        let Ok(planner) = Planner::restore(job, definition, priors, results, unfinished);
        planner
    }
}
