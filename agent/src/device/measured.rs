//! A device's latest passes, by what they ran, so that the same code is not timed twice in a job.

use std::collections::HashMap;
use std::sync::Mutex;

use farm_model::{Digest, JobId, Outcome, Reason, ReasonKind};

use crate::mutex::locked;

const MAX_KEPT: usize = 2048;

#[derive(Default)]
pub struct Measured(Mutex<HashMap<(JobId, Digest), Outcome>>);

impl Measured {
    pub fn get(&self, job: &JobId, identity: &Digest) -> Option<Outcome> {
        let outcome = locked(&self.0).get(&(job.clone(), identity.clone()))?.clone();
        Some(Outcome { detail: Reason::new(ReasonKind::SameCode, ""), ..outcome })
    }

    pub fn add(&self, job: &JobId, identity: Digest, outcome: &Outcome) {
        let mut all = locked(&self.0);
        if all.len() >= MAX_KEPT {
            all.clear();
        }
        if outcome.timing().is_some_and(|timing| !timing.is_disturbed()) {
            all.insert((job.clone(), identity), outcome.clone());
        }
    }
}
