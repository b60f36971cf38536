//! Processes that a test starts. Each is ended by its id when the test ends.

use std::fs;
use std::ops::Deref;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use super::{Output, Sandbox, wait_for};

pub struct Service {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Service {
    pub fn start(mut command: Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command
            .stdin(Stdio::null())
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap());
        let child =
            command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}; see .ci/run"));
        Self { child, stdout, stderr }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn output(&self, code: Option<i32>) -> Output {
        let read =
            |file: &NamedTempFile| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Output { code, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }

    /// Waits until it has printed this, and returns the rest of that line.
    pub fn wait_for_output(&mut self, text: &str) -> String {
        wait_for(text, || {
            let ended = self.child.try_wait().unwrap();
            let Output { stdout, stderr, .. } = self.output(None);
            let printed = stdout + &stderr;
            let rest = printed.split_once(text).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(
                rest.is_some() || ended.is_none(),
                "it ended without printing `{text}`:\n{printed}"
            );
            rest.map(|(line, _)| line.to_owned())
        })
    }

    pub fn finish(mut self) -> Output {
        let status = wait_for("a command to end", || self.child.try_wait().unwrap());
        self.output(status.code())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- process {} printed:\n{}", self.pid(), self.output(None).stderr);
        }
    }
}

/// False if the process is gone.
pub fn signal(pid: u32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).is_ok()
}

/// A process's state letter and its parent.
fn stat(pid: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.into(), fields.next()?.parse().ok()?))
}

pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|(state, _)| state != "Z")
}

pub fn children_of(parent: u32) -> Vec<u32> {
    let pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter(|&pid| stat(pid).is_some_and(|(state, of)| of == parent && state != "Z")).collect()
}

/// A sandbox whose commands go to a coordinator of its own.
pub struct Cluster {
    pub coordinator: Service,
    pub url: String,
    pub sandbox: Sandbox,
}

impl Cluster {
    pub fn new(mut sandbox: Sandbox) -> Self {
        let mut coordinator = sandbox.start("coordinator --listen 127.0.0.1:0");
        let url = coordinator.wait_for_output("listening on ");
        sandbox.set_env("FARM_COORDINATOR", &url);
        Self { coordinator, url, sandbox }
    }

    /// `kill -9`, and a new coordinator on the same port and data.
    pub fn restart_coordinator(&mut self) {
        self.coordinator.kill();
        self.coordinator = self
            .sandbox
            .start(&format!("coordinator --listen {}", self.url.replace("http://", "")));
        self.coordinator.wait_for_output("listening on ");
    }

    /// Starts an agent, named by the first word, and waits until it is connected.
    pub fn agent(&self, arguments: &str) -> Service {
        let mut agent = self.start(&format!("agent --name {arguments}"));
        agent.wait_for_output("connected to the coordinator");
        agent
    }
}

impl Deref for Cluster {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}
