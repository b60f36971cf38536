//! This process's ledger, and its exit.

use std::fs::File;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use super::recorder;
use crate::driver::system;
use crate::ledger::{Ledger, WORDS};
use crate::protocol::{LAUNCH_VARIABLE, Request};
use crate::running::Running;

/// How long an exit waits for drivers' late callbacks, and for contents that are on their way.
const CALLBACKS_WITHIN: Duration = Duration::from_millis(50);
const CONTENTS_WITHIN: Duration = Duration::from_secs(5);

pub struct Process {
    pub id: u64,
    pub ledger: &'static Ledger,
    pub started: Instant,
    /// The number of a launch that the user has asked for.
    pub asked_for: Option<u64>,
    launches: AtomicU64,
    /// How many threads are sending contents.
    pub senders: AtomicUsize,
    pid: u32,
    pub running: Mutex<Running>,
}

static PROCESS: OnceLock<Option<Process>> = OnceLock::new();

/// Returns `None` if there is no recorder.
pub fn this() -> Option<&'static Process> {
    PROCESS.get_or_init(Process::start).as_ref()
}

/// Returns `None` before the first launch.
pub fn if_started() -> Option<&'static Process> {
    PROCESS.get()?.as_ref()
}

extern "C" fn at_exit() {
    // A forked child shares the ledger, and has none of the threads.
    let Some(process) = this().filter(|process| process.pid == std::process::id()) else { return };
    let began = Instant::now();
    let is_sending = || process.senders.load(Ordering::Acquire) > 0;
    // A signal handler may exit while its own thread holds the lock.
    let is_running =
        || process.running.try_lock().map_or(true, |running| running.awaits_callbacks());
    while began.elapsed() < CONTENTS_WITHIN && is_sending()
        || began.elapsed() < CALLBACKS_WITHIN && is_running()
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    process.ledger.set_exited();
}

impl Process {
    /// Gives a launch its number.
    pub fn count_launch(&self) -> u64 {
        self.launches.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub fn last_launch(&self) -> u64 {
        self.launches.load(Ordering::Relaxed)
    }

    fn start() -> Option<Self> {
        let id = recorder::ask(Request::Start);
        let path = recorder::folder()?.join(id.to_string());
        let words = system::map(&File::options().read(true).write(true).open(path).ok()?)?;
        let ledger = &*Box::leak(Ledger::new(words.get(..WORDS)?).into());
        system::atexit(at_exit);
        Some(Self {
            id,
            ledger,
            started: Instant::now(),
            asked_for: std::env::var(LAUNCH_VARIABLE).ok().and_then(|number| number.parse().ok()),
            launches: AtomicU64::new(0),
            senders: AtomicUsize::new(0),
            pid: std::process::id(),
            running: Running::new(ledger).into(),
        })
    }
}
