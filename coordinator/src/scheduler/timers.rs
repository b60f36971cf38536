//! What the scheduler waits for.

use std::collections::{BTreeSet, HashMap};

use super::{LaneId, SessionId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Timer {
    /// The agent is lost, unless it has spoken since this was set.
    Silence(SessionId),
    /// One of the lane's waits is over: for its budget's end, for devices, or for its planner.
    Lane(LaneId),
    /// The job's watchers may be due an update.
    Publish(u64),
    /// Handing out work was cut short, to let other events in.
    Dispatch,
}

/// Each timer is set at most once. One whose subject is gone fires to no effect.
#[derive(Default)]
pub(super) struct Timers {
    by_time: BTreeSet<(u64, Timer)>,
    times: HashMap<Timer, u64>,
}

impl Timers {
    /// Makes it fire at `time` or before.
    pub fn set_by(&mut self, timer: Timer, time: u64) {
        match self.times.get(&timer) {
            Some(earlier) if *earlier <= time => return,
            Some(later) => drop(self.by_time.remove(&(*later, timer.clone()))),
            None => {}
        }
        self.times.insert(timer.clone(), time);
        self.by_time.insert((time, timer));
    }

    pub fn earliest(&self) -> Option<u64> {
        self.by_time.first().map(|(time, _)| *time)
    }

    pub fn pop_due(&mut self, now: u64) -> Option<Timer> {
        self.earliest().filter(|time| *time <= now)?;
        let (_, timer) = self.by_time.pop_first()?;
        self.times.remove(&timer);
        Some(timer)
    }
}
