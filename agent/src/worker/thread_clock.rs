//! How long this process's threads have run, and waited for a core, by the kernel's own count.

use std::collections::HashMap;

use crate::linux::threads::{self, CoreTime, Thread};
use crate::timing::ThreadTimes;

#[derive(Clone, Default)]
pub struct ThreadClock(HashMap<Thread, CoreTime>);

impl ThreadClock {
    pub fn read() -> Self {
        Self(threads::core_times())
    }

    pub fn total_ms(&self) -> f64 {
        self.0.values().map(|time| time.ran_ns as f64 / 1e6).sum()
    }

    /// The threads' times in a run that began when this clock was read, and has lasted `run_ms`.
    pub fn since(&self, run_ms: f64) -> ThreadTimes {
        let mut main = ThreadTimes::default();
        let mut others = ThreadTimes::default();
        for (thread, now) in threads::core_times() {
            let before = self.0.get(&thread).copied().unwrap_or_default();
            let ran_ms = now.ran_ns.saturating_sub(before.ran_ns) as f64 / 1e6;
            let mut waited_ms = now.waited_ns.saturating_sub(before.waited_ns) as f64 / 1e6;
            // A wait is counted only when it ends.
            if ran_ms == 0.0 && thread.is_runnable() {
                waited_ms = run_ms;
            }
            let own = if thread.is_main() { &mut main } else { &mut others };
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
