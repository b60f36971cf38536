//! The scheduler's counts for this process's threads.
//!
//! They are read around every timed run. So each file is opened by its path: procfs's `Task` would
//! open and close each thread's folder as well.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;

use procfs::FromRead;
use procfs::process::{Schedstat, Stat};

const THREADS: &str = "/proc/self/task";
/// More than three counts need. Without a limit, reading asks for the file's size first.
const SCHEDSTAT_BYTES: u64 = 128;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Thread(u32);

/// A thread's totals since it started.
#[derive(Clone, Copy, Default)]
pub struct CoreTime {
    pub ran_ns: u64,
    /// Ready to run, and without a core. A wait is counted only when it ends.
    pub waited_ns: u64,
}

/// Returns no threads on a kernel that keeps no such counts.
pub fn core_times() -> HashMap<Thread, CoreTime> {
    let read = |entry: fs::DirEntry| {
        let thread = Thread(entry.file_name().to_str()?.parse().ok()?);
        let file = File::open(entry.path().join("schedstat")).ok()?;
        let counts = Schedstat::from_read(file.take(SCHEDSTAT_BYTES)).ok()?;
        Some((thread, CoreTime { ran_ns: counts.sum_exec_runtime, waited_ns: counts.run_delay }))
    };
    fs::read_dir(THREADS).into_iter().flatten().flatten().filter_map(read).collect()
}

impl Thread {
    pub fn is_main(self) -> bool {
        self.0 == std::process::id()
    }

    pub fn is_runnable(self) -> bool {
        Stat::from_file(format!("{THREADS}/{}/stat", self.0)).is_ok_and(|stat| stat.state == 'R')
    }
}
