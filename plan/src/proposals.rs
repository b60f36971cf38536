//! The trials that a session's caller has asked for. Each key runs once.

use std::collections::{HashMap, HashSet, VecDeque};

use farm_expr::Bindings;
use farm_model::{Proposal, Trial, TrialKey, TrialKind, TuningStep, TuningTrial};

use super::Next;

#[derive(Default)]
pub struct Proposals {
    /// Of all that are waiting, running or done.
    known: HashSet<TrialKey>,
    waiting: VecDeque<Trial>,
    running: HashMap<TrialKey, Trial>,
}

impl Proposals {
    pub fn add(&mut self, proposal: &Proposal, problem: &Bindings, step: TuningStep) {
        let Proposal { key, asked, .. } = proposal;
        if self.known.insert(key.clone()) {
            let asked = Some(asked.clone().into());
            let trial = TuningTrial { shape: 0, problem: problem.clone(), step, asked };
            self.waiting.push_back(Trial { key: key.clone(), kind: TrialKind::Tuning(trial) });
        }
    }

    pub fn next(&mut self) -> Next {
        let trial = self.waiting.pop_front();
        self.running.extend(trial.iter().map(|trial| (trial.key.clone(), trial.clone())));
        trial.into()
    }

    pub fn claim(&mut self, trial: &Trial) -> bool {
        let position = self.waiting.iter().position(|waiting| waiting == trial);
        let is_free = position.and_then(|at| self.waiting.remove(at)).is_some()
            || self.known.insert(trial.key.clone());
        self.running.extend(is_free.then(|| (trial.key.clone(), trial.clone())));
        is_free
    }

    pub fn is_running(&self, trial: &Trial) -> bool {
        self.running.get(&trial.key) == Some(trial)
    }

    pub fn finish(&mut self, trial: &Trial) {
        self.known.insert(trial.key.clone());
        self.running.remove(&trial.key);
    }

    pub fn in_words(&self) -> &'static str {
        let is_idle = self.waiting.is_empty() && self.running.is_empty();
        if is_idle { "waiting for its caller" } else { "measuring" }
    }
}
