//! Runs C-Vise, and answers its questions. Its test is the `farm` command, which only passes a
//! candidate on through a socket, so that the sessions stay open.

use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use farm_files::TemporaryFolder;
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;
use tokio::task::JoinSet;

use super::reducer::Reducer;
use crate::error::Error;

const KERNEL: &str = "kernel.cl";
const SOCKET: &str = "socket";
/// Few enough of its passes for several rounds in minutes, the boldest first.
pub const SHRINK: &str = include_str!("passes.json");
pub const DROP_LINES: &str = include_str!("first-passes.json");
pub const TIDY: &str = r#"{ "first": [{ "pass": "blank" }], "main": [], "last": [{ "pass": "indent", "arg": "final" }] }"#;

/// Through the folder's descriptor, since a socket's path must be short.
fn socket_in(folder: &std::fs::File) -> String {
    format!("/proc/self/fd/{}/{SOCKET}", folder.as_raw_fd())
}

/// C-Vise's test: whether the kernel in the working folder still fails.
pub fn ask(folder: &Path) -> std::io::Result<bool> {
    let source = std::fs::read(KERNEL)?;
    let mut answer = [0];
    let mut reducer =
        std::os::unix::net::UnixStream::connect(socket_in(&std::fs::File::open(folder)?))?;
    reducer.write_all(&[&(source.len() as u64).to_be_bytes(), &source[..]].concat())?;
    reducer.read_exact(&mut answer)?;
    Ok(answer == [1])
}

pub async fn require() -> Result<(), Error> {
    let found = Command::new("cvise").arg("--version").output().await;
    found.map(drop).map_err(|error| {
        Error::Setting(format!("cannot run `cvise` ({error}); install the package of that name"))
    })
}

/// C-Vise's working folder. Its processes end when this is dropped.
pub struct Run {
    folder: TemporaryFolder,
    group: Option<Pid>,
}

impl Drop for Run {
    fn drop(&mut self) {
        self.group.map(|group| kill_process_group(group, Signal::KILL));
    }
}

impl Run {
    pub fn new() -> Result<Self, Error> {
        Ok(Self { folder: TemporaryFolder::new()?, group: None })
    }

    /// The last candidate that it has kept.
    pub fn source(&self) -> Option<String> {
        std::fs::read_to_string(self.folder.path().join(KERNEL)).ok()
    }

    pub async fn run(
        &mut self,
        reducer: &Arc<Reducer>,
        source: &str,
        passes: &str,
        at_once: usize,
    ) -> Result<(), Error> {
        let path = |name: &str| self.folder.path().join(name);
        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
        let program = quoted(&reducer.judge.client.program).unwrap_or_default();
        let folder = quoted(self.folder.path()).unwrap_or_default();
        let test = format!("#!/bin/sh\nexec {program} ask-reducer {folder}\n");
        for (name, text) in [(KERNEL, source), ("passes.json", passes), ("test", &test)] {
            std::fs::write(path(name), text)?;
        }
        std::fs::set_permissions(path("test"), std::fs::Permissions::from_mode(0o700))?;
        let listener = UnixListener::bind(socket_in(&std::fs::File::open(self.folder.path())?))?;
        let log = std::fs::File::create(path("log"))?;
        let mut cvise = Command::new("cvise");
        cvise.args(["--tidy", "--shaddap", "--skip-key-off", "--timeout", "3600"]);
        cvise.args(["--pass-group-file", "passes.json", "--n", &at_once.to_string()]);
        cvise.args(["./test", KERNEL]);
        cvise.current_dir(self.folder.path()).env("TMPDIR", self.folder.path()).process_group(0);
        let mut cvise = cvise.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn()?;
        self.group = cvise.id().and_then(|id| Pid::from_raw(id as i32));
        let mut questions = JoinSet::new();
        let status = loop {
            tokio::select! {
                status = cvise.wait() => break status?,
                asked = listener.accept() => drop(questions.spawn(answer(reducer.clone(), asked?.0))),
                Some(answered) = questions.join_next() => answered.map_err(std::io::Error::from)??,
            }
        };
        self.group = None;
        let log = std::fs::read_to_string(path("log"))?;
        let failure =
            Error::NotReduced(format!("C-Vise failed: {}", log.lines().tail(5).join("\n")));
        if status.success() { Ok(()) } else { Err(failure) }
    }
}

/// C-Vise ends the tests whose answers it no longer needs, so a broken socket is no error.
async fn answer(reducer: Arc<Reducer>, mut asker: UnixStream) -> Result<(), Error> {
    let Ok(length) = asker.read_u64().await else { return Ok(()) };
    let mut source = String::new();
    if (&mut asker).take(length).read_to_string(&mut source).await.ok() != Some(length as usize) {
        return Ok(());
    }
    let still_fails = tokio::select! {
        verdict = reducer.try_source(source) => verdict?,
        _ = asker.read_u8() => return Ok(()),
    };
    drop(asker.write_u8(still_fails.into()).await);
    Ok(())
}
