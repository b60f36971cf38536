//! Processes that a test starts. Each is ended by its id when the test ends.

use std::fs;
use std::net::SocketAddr;
use std::ops::Deref;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use farm_model::Credential;
use farm_proto::Connection;
use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use super::{Output, Sandbox, wait_for};

const CERTIFICATE: &str = "data/coordinator/tls/cert.pem";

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

    /// All that it has printed so far.
    pub fn printed(&self) -> Output {
        self.output(None)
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

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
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

pub fn secret_of(token: &str) -> String {
    token.parse::<Credential>().unwrap().secret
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

/// Its port is below those that the kernel hands out, since any connection may take one of those
/// while a coordinator restarts.
pub(super) fn free_address() -> SocketAddr {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| rand::random::<u32>().into());
    let next_port = || 10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16;
    let mut addresses = std::iter::repeat_with(|| ([127, 0, 0, 1], next_port()).into());
    // Closing a socket does not free its port while a child that another test forks holds a copy.
    // So this looks at the kernel's list, and binds nothing.
    let taken = fs::read_to_string("/proc/net/tcp").unwrap()
        + &fs::read_to_string("/proc/net/tcp6").unwrap_or_default();
    addresses.find(|it: &SocketAddr| !taken.contains(&format!(":{:04X} ", it.port()))).unwrap()
}

/// A sandbox whose commands go to a coordinator of its own.
pub struct Cluster {
    pub coordinator: Service,
    pub url: String,
    pub dashboard: String,
    pub sandbox: Sandbox,
}

impl Cluster {
    pub fn new(mut sandbox: Sandbox) -> Self {
        let (listen, http) = (free_address(), free_address());
        let mut coordinator =
            sandbox.start(&format!("coordinator --listen {listen} --http {http}"));
        let url = coordinator.wait_for_output("listening on ");
        let dashboard = coordinator.wait_for_output("dashboard at ");
        sandbox.set_env("FARM_COORDINATOR", &url);
        Self { coordinator, url, dashboard, sandbox }
    }

    /// After `farm init`. Commands run as its admin, and agents have joined.
    pub fn secured(sandbox: Sandbox) -> Self {
        let init = sandbox.json("init --address 127.0.0.1");
        let farm = Self::new(sandbox);
        farm.run(&format!("join {}", init["agent_token"])).exits(0);
        farm
    }

    /// Makes a token, and keeps it in the file of its name.
    pub fn token(&self, name: &str, options: &str) -> String {
        let token = self.run(&format!("token create {name} {options}")).exits(0).stdout;
        self.write(name, &token);
        token.trim().into()
    }

    /// As another program would connect: with the certificate's file, not the token's pin.
    pub fn connection(&self, token: Option<&str>) -> Connection {
        let mut endpoint = Endpoint::from_shared(self.url.clone()).unwrap();
        if self.url.starts_with("https") {
            let certificate = Certificate::from_pem(self.read(CERTIFICATE));
            endpoint =
                endpoint.tls_config(ClientTlsConfig::new().ca_certificate(certificate)).unwrap();
        }
        farm_proto::connection(endpoint.connect_lazy(), token.map(str::trim))
    }

    /// A dashboard page's status code and text. `options` are curl's.
    pub fn get(&self, path: &str, options: &str) -> (u16, String) {
        let curl =
            format!("curl -sS --noproxy '*' --cacert {CERTIFICATE} -w '%{{http_code}}' {options}");
        let mut page =
            self.run_program(&format!("{curl} '{}{path}'", self.dashboard)).exits(0).stdout;
        (page.split_off(page.len() - 3).parse().unwrap(), page)
    }

    /// `kill -9`, and a new coordinator on the same ports and data.
    pub fn restart_coordinator(&mut self) {
        self.coordinator.kill();
        let [listen, http] = [&self.url, &self.dashboard].map(|url| url.split('/').nth(2).unwrap());
        self.coordinator = self.start(&format!("coordinator --listen {listen} --http {http}"));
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
