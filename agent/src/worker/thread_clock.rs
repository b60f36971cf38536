//! How long this process's threads have run, and waited for a core, by the kernel's own count.

use std::collections::HashMap;
use std::fs;

use crate::timing::ThreadTimes;

/// By thread id: nanoseconds on a core, and waiting for one.
#[derive(Clone, Default)]
pub struct ThreadClock(HashMap<u32, [u64; 2]>);

impl ThreadClock {
    /// Empty on a kernel that keeps no such counts.
    pub fn read() -> Self {
        let thread = |entry: fs::DirEntry| {
            let counts = fs::read_to_string(entry.path().join("schedstat")).ok()?;
            let mut counts = counts.split(' ').map_while(|count| count.parse().ok());
            Some((entry.file_name().to_str()?.parse().ok()?, [counts.next()?, counts.next()?]))
        };
        Self(
            fs::read_dir("/proc/self/task")
                .into_iter()
                .flatten()
                .flatten()
                .filter_map(thread)
                .collect(),
        )
    }

    pub fn total_ms(&self) -> f64 {
        self.0.values().map(|[ran, _]| *ran as f64 / 1e6).sum()
    }

    /// For a run that began when this was read, and has lasted `run_ms`.
    pub fn since(&self, run_ms: f64) -> ThreadTimes {
        let (mut main, mut others) = (ThreadTimes::default(), ThreadTimes::default());
        for (id, now) in Self::read().0 {
            let before = self.0.get(&id).copied().unwrap_or_default();
            let [ran_ms, mut waited_ms] =
                [0, 1].map(|at| now[at].saturating_sub(before[at]) as f64 / 1e6);
            // A wait is counted only when it ends.
            if ran_ms == 0.0 && is_runnable(id) {
                waited_ms = run_ms;
            }
            let own = if id == std::process::id() { &mut main } else { &mut others };
            own.ran_ms += ran_ms;
            own.busiest_ms = own.busiest_ms.max(ran_ms);
            own.waited_ms += waited_ms;
        }
        // The main thread only enqueues and waits, unless the driver runs kernels on it.
        if main.ran_ms > others.ran_ms {
            return ThreadTimes { ran_ms: main.ran_ms + others.ran_ms, ..main };
        }
        others
    }
}

fn is_runnable(thread: u32) -> bool {
    let stat = fs::read_to_string(format!("/proc/self/task/{thread}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('R'))
}
