//! The smallest form so far that still fails, and the tries at a smaller one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use farm_plan::reduce::Sizes;

use super::judge::{Candidate, Evidence, Judge};
use crate::error::Error;
use crate::notice::Notice;

const TELL_EVERY: Duration = Duration::from_secs(5);

pub struct Reducer {
    pub judge: Judge,
    state: Mutex<State>,
}

struct State {
    best: Candidate,
    evidence: Arc<Evidence>,
    /// Every source that has been tried with the best's sizes.
    verdicts: HashMap<Arc<str>, Option<Arc<Evidence>>>,
    tried: u64,
    told: Instant,
}

pub fn lines_in(source: &str) -> usize {
    source.lines().filter(|line| !line.trim().is_empty()).count()
}

/// C-Vise lays code out anew as it goes.
fn weight(source: &str) -> usize {
    source.chars().filter(|c| !c.is_whitespace() && *c != '\\').count()
}

impl Reducer {
    pub fn new(judge: Judge, best: Candidate, evidence: Evidence) -> Self {
        let evidence = Arc::new(evidence);
        let state =
            State { best, evidence, verdicts: HashMap::new(), tried: 0, told: Instant::now() };
        Self { judge, state: state.into() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn best(&self) -> Candidate {
        self.state().best.clone()
    }

    pub fn evidence(&self) -> Evidence {
        Evidence::clone(&self.state().evidence)
    }

    pub fn tried(&self) -> u64 {
        self.state().tried
    }

    /// Whether the kernel still fails with this source.
    pub async fn try_source(&self, source: String) -> Result<bool, Error> {
        let candidate = Candidate { source: source.into(), ..self.best() };
        if let Some(known) = self.state().verdicts.get(&candidate.source) {
            return Ok(known.is_some());
        }
        let evidence = self.judge.judge(&candidate).await?.map(Arc::new);
        let mut state = self.state();
        state.tried += 1;
        state.verdicts.insert(candidate.source.clone(), evidence.clone());
        let still_fails = evidence.is_some();
        let is_smaller = weight(&candidate.source) < weight(&state.best.source);
        if let Some(evidence) = evidence.filter(|_| is_smaller) {
            state.best = candidate;
            state.evidence = evidence;
        }
        if state.told.elapsed() >= TELL_EVERY {
            state.told = Instant::now();
            let bytes = state.best.source.len();
            (self.judge.client.on_notice)(Notice::Reducing { bytes, tried: state.tried });
        }
        Ok(still_fails)
    }

    /// Takes a source that is laid out better, if it is known to fail and is no larger.
    pub fn prefer(&self, source: Option<String>) {
        let mut state = self.state();
        if let Some(source) = source
            && weight(&source) <= weight(&state.best.source)
            && let Some(evidence) = state.verdicts.get(&*source).cloned().flatten()
        {
            state.best.source = source.into();
            state.evidence = evidence;
        }
    }

    /// A form that has once stopped the failure is not tried again.
    pub async fn shrink_sizes(&self) -> Result<(), Error> {
        let mut refused = Vec::new();
        loop {
            let best = self.best();
            let change = |form: &Sizes| {
                let changed =
                    form.0.iter().filter(|(name, new)| best.sizes.0.get(*name) != Some(*new));
                Vec::from_iter(changed.map(|(name, new)| (name.clone(), new.clone())))
            };
            let forms =
                best.sizes.smaller(&self.judge.launch(&best)?, self.judge.sanitizer.is_some());
            let Some(sizes) = forms.into_iter().find(|form| !refused.contains(&change(form)))
            else {
                return Ok(());
            };
            refused.push(change(&sizes));
            let candidate = Candidate { sizes, source: best.source.clone() };
            let evidence = self.judge.judge(&candidate).await?;
            let mut state = self.state();
            state.tried += 1;
            if let Some(evidence) = evidence {
                state.best = candidate;
                state.evidence = evidence.into();
                state.verdicts.clear();
            }
        }
    }
}
