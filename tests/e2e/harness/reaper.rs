//! Ends every process that a test started, whether the test passes, fails, hangs or is killed.

#![allow(unsafe_code, reason = "it prepares child processes")]

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Resource, Rlimit, setrlimit};

/// A process that watches a pipe from the test. The kernel closes the pipe however the test ends.
///
/// The test's processes carry a random tag as their limit on file locks, which Linux does not
/// enforce. Unlike a process group or a variable, a limit stays with a child that starts a session
/// or clears its environment, and it can be read from an agent, which hides its memory.
pub struct Reaper {
    process: Child,
    tag: u64,
}

impl Reaper {
    /// The processes also end at the deadline, which fails any call or read that waits for one.
    pub fn start(deadline: Duration) -> Self {
        let tag = rand::random_range(1 << 32..1 << 62);
        let process = Command::new("bash")
            .args(["-c", include_str!("reaper.sh"), "reaper"])
            .args([tag, deadline.as_secs()].map(|number| number.to_string()))
            .stdin(Stdio::piped())
            // Ctrl-C must not end the reaper along with the test.
            .process_group(0)
            .spawn()
            .unwrap();
        Self { process, tag }
    }

    /// Tags the command, and gives its signals their default actions. Under `nohup … &` it would
    /// otherwise inherit that SIGINT and SIGHUP are ignored.
    pub fn adopt(&self, command: &mut Command) {
        let tag = Rlimit { current: Some(self.tag), maximum: None };
        let prepare = move || {
            for signal in 1..=libc::SIGSYS {
                // SAFETY: the default action runs none of this process's code.
                unsafe { libc::signal(signal, libc::SIG_DFL) };
            }
            Ok(setrlimit(Resource::Locks, tag)?)
        };
        // SAFETY: `prepare` makes only async-signal-safe calls.
        unsafe { command.pre_exec(prepare) };
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // `wait` closes the pipe first.
        self.process.wait().unwrap();
    }
}
