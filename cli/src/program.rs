//! Runs a user's program so that it is none the wiser, and ends as it has ended.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use futures_util::StreamExt;
use futures_util::stream::{self, select_all};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::error::{Error, at};
use crate::sigpipe;

const PASSED_ON: [Signal; 6] =
    [Signal::TERM, Signal::HUP, Signal::INT, Signal::QUIT, Signal::USR1, Signal::USR2];

pub struct Ended {
    pub status: ExitStatus,
    /// Whoever has sent that signal will not wait long.
    pub was_told_to_stop: bool,
}

/// A signal that is sent to this process goes to the program.
pub async fn run(command: &[OsString], variables: &[(&str, OsString)]) -> Result<Ended, Error> {
    let mut program = tokio::process::Command::new(&command[0]);
    program.args(&command[1..]).envs(variables.iter().cloned());
    sigpipe::restore_in(&mut program);
    let mut child = program.spawn().map_err(at(Path::new(&command[0])))?;
    let pid = child.id().and_then(|id| Pid::from_raw(id as i32));
    // Only now, so that the program inherits the signals that were ignored, as under nohup.
    let listen = |which: Signal| {
        let mut arrivals = signal(SignalKind::from_raw(which.as_raw())).ok()?;
        Some(stream::poll_fn(move |context| arrivals.poll_recv(context)).map(move |()| which))
    };
    let mut signals = select_all(PASSED_ON.into_iter().filter_map(listen));
    let mut was_told_to_stop = false;
    loop {
        let which = tokio::select! {
            status = child.wait() => return Ok(Ended { status: status?, was_told_to_stop }),
            Some(which) = signals.next() => which,
        };
        was_told_to_stop |= which == Signal::TERM;
        let program_has_it = [Signal::INT, Signal::QUIT].contains(&which) && is_in_foreground();
        if let Some(pid) = pid.filter(|_| !program_has_it) {
            kill_process(pid, which).unwrap_or_default();
        }
    }
}

/// A terminal sends its keys' signals to every process in the foreground.
fn is_in_foreground() -> bool {
    let group = std::fs::File::open("/dev/tty").map(rustix::termios::tcgetpgrp);
    group.is_ok_and(|group| group == Ok(rustix::process::getpgrp()))
}

impl Ended {
    pub fn exit_alike(self) -> ! {
        if let Some(number) = self.status.signal() {
            // This process's core would replace the program's.
            setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })
                .unwrap_or_default();
            drop(signal_hook::low_level::emulate_default_handler(number));
            drop(signal_hook::low_level::raise(number));
        }
        std::process::exit(self.status.code().unwrap_or(1))
    }
}
