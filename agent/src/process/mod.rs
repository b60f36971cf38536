//! A supervised child: its own process group, bounded output, confinement, and an end when its agent ends.

mod capture;
mod confinement;
mod environment;
pub mod gate;
mod home;
mod sockets;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::process::{Child, Command};

pub use self::capture::{Capture, printable};
pub use self::confinement::{Confinement, confinement_gaps, has_landlock};
use self::home::Home;
pub use self::home::remove_folder;

/// A process that outlives SIGKILL by this long is stuck inside a kernel driver.
const KILL_GRACE: Duration = Duration::from_secs(2);

pub struct Process {
    pub pid: Pid,
    pub stdout: Capture,
    pub stderr: Capture,
    child: Child,
    /// Set once the child is reaped, after which its id may be another process's.
    status: Option<ExitStatus>,
    folder: TempDir,
    home: Arc<Home>,
}

impl Process {
    /// Keeps up to `output_limit` bytes of each stream. Call it from a runtime thread, never a
    /// blocking one: the child is killed when the thread that spawned it ends.
    pub fn spawn(
        command: Command,
        output_limit: usize,
        confinement: &Confinement,
    ) -> io::Result<Self> {
        Self::spawn_in(confinement.new_folder()?, command, output_limit, confinement)
    }

    /// For a command that must be told of its own folder, which goes when this value does.
    pub fn spawn_in(
        folder: TempDir,
        mut command: Command,
        output_limit: usize,
        confinement: &Confinement,
    ) -> io::Result<Self> {
        let home = confinement.homes.current()?;
        let rules = confinement.enclose(command.as_std_mut(), folder.path(), &home.path)?;
        let parent = rustix::process::getpid();
        command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        // SAFETY: the closure only makes system calls, and neither allocates nor locks.
        #[allow(unsafe_code, reason = "the boundary to a child process")]
        unsafe {
            command.pre_exec(move || {
                rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
                // Dumping a driver's gigabytes after every crash would stall the recovery.
                let none = rustix::process::Rlimit { current: Some(0), maximum: Some(0) };
                rustix::process::setrlimit(rustix::process::Resource::Core, none)?;
                rules.iter().try_for_each(confinement::Rules::enforce)?;
                match rustix::process::getppid() == Some(parent) {
                    true => Ok(()),
                    false => Err(io::ErrorKind::BrokenPipe.into()),
                }
            });
        }
        let mut child = command.spawn()?;
        let gone = || io::Error::other("the child has no id or pipes");
        let pid = child.id().and_then(|id| Pid::from_raw(id as i32)).ok_or_else(gone)?;
        let stdout =
            Capture::new(child.stdout.take().ok_or_else(gone)?.into_owned_fd()?, output_limit)?;
        let stderr =
            Capture::new(child.stderr.take().ok_or_else(gone)?.into_owned_fd()?, output_limit)?;
        Ok(Self { pid, stdout, stderr, child, status: None, folder, home })
    }

    /// Waits for the child to end, reading its output meanwhile. It may be cancelled and repeated.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            tokio::select! {
                status = self.child.wait() => {
                    // Whatever it started goes with it.
                    self.signal_group();
                    return Ok(*self.status.insert(status?));
                }
                () = self.stdout.read_some() => {}
                () = self.stderr.read_some() => {}
            }
        }
    }

    /// Kills the whole group. There is no SIGTERM first, since a deadlocked driver ignores it.
    /// `None` if the child is still there after the grace period.
    pub async fn kill(&mut self) -> Option<ExitStatus> {
        self.signal_group();
        tokio::time::timeout(KILL_GRACE, self.wait()).await.ok()?.ok()
    }

    pub fn has_ended(&mut self) -> bool {
        if let Ok(Some(status)) = self.child.try_wait() {
            self.signal_group();
            self.status = Some(status);
        }
        self.status.is_some()
    }

    /// Its rules name the folders that it started with, so it can use no others.
    pub fn has_its_folders(&self) -> bool {
        !self.home.is_retired() && self.home.path.exists() && self.folder.path().exists()
    }

    fn signal_group(&self) {
        if self.status.is_none() {
            kill_process_group(self.pid, Signal::KILL).unwrap_or_default();
        }
    }

    /// Memory that is the child's own, which leaves out mapped files.
    pub fn private_bytes(&self) -> u64 {
        let statm = std::fs::read_to_string(format!("/proc/{}/statm", self.pid.as_raw_nonzero()))
            .unwrap_or_default();
        let pages =
            |field| statm.split(' ').nth(field).and_then(|n| n.parse::<u64>().ok()).unwrap_or(0);
        pages(1).saturating_sub(pages(2)) * rustix::param::page_size() as u64
    }

    /// Both streams' output since the last call.
    pub fn take_log(&mut self) -> String {
        printable(&[self.stdout.take(), self.stderr.take()].concat())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal_group();
    }
}

/// "killed by SIGSEGV", or "exited with status 0".
pub fn describe_exit(status: ExitStatus) -> String {
    match status.signal() {
        None => format!("exited with status {}", status.code().unwrap_or_default()),
        Some(signal) => match signal_hook::low_level::signal_name(signal) {
            Some(name) => format!("killed by {name}"),
            None => format!("killed by signal {signal}"),
        },
    }
}
