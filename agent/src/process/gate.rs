//! Gives the CPU to one worker while it is being timed.
//!
//! The others are stopped with SIGSTOP, not waited for, so a slow compile never delays a
//! measurement. Their deadlines do not run while they are stopped.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::mutex::locked;

#[derive(Default)]
pub struct Gate {
    turn: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    owner: Option<Pid>,
    members: HashMap<Pid, Stoppage>,
}

#[derive(Default)]
struct Stoppage {
    since: Option<Instant>,
    total: Duration,
}

impl Stoppage {
    fn begin(&mut self, pid: Pid) {
        kill_process_group(pid, Signal::STOP).unwrap_or_default();
        self.since.get_or_insert_with(Instant::now);
    }

    fn end(&mut self, pid: Pid) {
        if let Some(since) = self.since.take() {
            kill_process_group(pid, Signal::CONT).unwrap_or_default();
            self.total += since.elapsed();
        }
    }
}

/// A process group that is using the CPU, and may be stopped at any moment.
pub struct Member<'a> {
    gate: &'a Gate,
    pid: Pid,
}

/// While this lives, every other member is stopped.
pub struct Alone<'a> {
    gate: &'a Gate,
    _turn: tokio::sync::MutexGuard<'a, ()>,
}

impl Gate {
    pub fn join(&self, pid: Pid) -> Member<'_> {
        let (mut state, mut stoppage) = (locked(&self.state), Stoppage::default());
        if state.owner.is_some_and(|owner| owner != pid) {
            stoppage.begin(pid);
        }
        state.members.insert(pid, stoppage);
        Member { gate: self, pid }
    }

    pub async fn claim(&self, pid: Pid) -> Alone<'_> {
        let turn = self.turn.lock().await;
        let mut state = locked(&self.state);
        state.owner = Some(pid);
        for (other, stoppage) in state.members.iter_mut().filter(|(other, _)| **other != pid) {
            stoppage.begin(*other);
        }
        Alone { gate: self, _turn: turn }
    }
}

impl Member<'_> {
    pub fn stopped_for(&self) -> Duration {
        let state = locked(&self.gate.state);
        let total =
            |s: &Stoppage| s.total + s.since.map_or(Duration::ZERO, |since| since.elapsed());
        state.members.get(&self.pid).map_or(Duration::ZERO, total)
    }
}

impl Drop for Member<'_> {
    fn drop(&mut self) {
        if let Some(mut stoppage) = locked(&self.gate.state).members.remove(&self.pid) {
            stoppage.end(self.pid);
        }
    }
}

impl Drop for Alone<'_> {
    fn drop(&mut self) {
        let mut state = locked(&self.gate.state);
        state.owner = None;
        state.members.iter_mut().for_each(|(pid, stoppage)| stoppage.end(*pid));
    }
}
