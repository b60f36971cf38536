//! Gives the CPU to one worker while it is being timed.
//!
//! The others are suspended, not waited for, so a slow compile never delays a
//! measurement. Their deadlines do not run meanwhile.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::linux::child::ProcessGroup;
use crate::mutex::locked;

#[derive(Default)]
pub struct Gate {
    turn: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    owner: Option<ProcessGroup>,
    members: HashMap<ProcessGroup, Stoppage>,
}

#[derive(Default)]
struct Stoppage {
    since: Option<Instant>,
    total: Duration,
}

impl Stoppage {
    fn begin(&mut self, group: ProcessGroup) {
        group.suspend();
        self.since.get_or_insert_with(Instant::now);
    }

    fn end(&mut self, group: ProcessGroup) {
        if let Some(since) = self.since.take() {
            group.resume();
            self.total += since.elapsed();
        }
    }
}

/// A process group that is using the CPU, and may be stopped at any moment.
pub struct Member<'a> {
    gate: &'a Gate,
    group: ProcessGroup,
}

/// While this lives, every other member is stopped.
pub struct Alone<'a> {
    gate: &'a Gate,
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

impl Gate {
    pub fn join(&self, group: ProcessGroup) -> Member<'_> {
        let mut state = locked(&self.state);
        let mut stoppage = Stoppage::default();
        if state.owner.is_some_and(|owner| owner != group) {
            stoppage.begin(group);
        }
        state.members.insert(group, stoppage);
        Member { gate: self, group }
    }

    pub async fn claim(&self, group: ProcessGroup) -> Alone<'_> {
        let turn = self.turn.lock().await;
        let mut state = locked(&self.state);
        state.owner = Some(group);
        for (other, stoppage) in state.members.iter_mut().filter(|(other, _)| **other != group) {
            stoppage.begin(*other);
        }
        Alone { gate: self, _turn: turn }
    }
}

impl Member<'_> {
    pub fn stopped_for(&self) -> Duration {
        let state = locked(&self.gate.state);
        let total = |stoppage: &Stoppage| {
            stoppage.total + stoppage.since.map_or(Duration::ZERO, |since| since.elapsed())
        };
        state.members.get(&self.group).map_or(Duration::ZERO, total)
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        if let Some(mut stoppage) = locked(&self.gate.state).members.remove(&self.group) {
            stoppage.end(self.group);
        }
    }
}

impl Drop for Alone<'_> {
    fn drop(&mut self) {
        let mut state = locked(&self.gate.state);
        state.owner = None;
        state.members.iter_mut().for_each(|(group, stoppage)| stoppage.end(*group));
    }
}
