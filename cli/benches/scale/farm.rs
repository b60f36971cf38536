//! The coordinator under test, driven through the `farm` command.

use std::fs;
use std::process::Stdio;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::task::JoinSet;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint};

use crate::Fallible;
use crate::agent::Agent;

const POLL: Duration = Duration::from_millis(100);

pub struct Farm {
    coordinator: Option<Child>,
    address: String,
    agent_token: String,
    folder: TempDir,
}

impl Farm {
    pub async fn start() -> Fallible<Self> {
        // Not in /tmp, which may be memory: syncs must reach a disk.
        let folder = TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?;
        let parameters =
            (0..8).map(|n| format!("PARAM{n} = [1, 2, 4, 8, 16]\n")).collect::<String>();
        let spec = include_str!("../../../tests/fixtures/shift.toml");
        fs::write(
            folder.path().join("shift.toml"),
            spec.replace("MARK = [0, 1, 2, 3]", &parameters),
        )?;
        fs::write(
            folder.path().join("shift.cl"),
            include_str!("../../../tests/fixtures/shift.cl"),
        )?;
        fs::write(folder.path().join("config.toml"), "")?;
        let mut farm = Self {
            coordinator: None,
            address: "127.0.0.1:0".into(),
            agent_token: String::new(),
            folder,
        };
        let init = farm.json("init --address 127.0.0.1").await?;
        farm.agent_token = init["agent_token"].as_str().ok_or("no token")?.into();
        farm.restart().await.map(|()| farm)
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command =
            Command::new(std::env::var("FARM_BINARY").unwrap_or(env!("CARGO_BIN_EXE_farm").into()));
        command
            .args(arguments.split(' '))
            .arg("--json")
            .current_dir(&self.folder)
            .kill_on_drop(true);
        command
            .env("FARM_CONFIG", "config.toml")
            .env("FARM_DATA_DIR", "data")
            .env("FARM_LOG", "warn");
        command.env("FARM_COORDINATOR", &self.address).env_remove("FARM_TOKEN");
        command
    }

    pub async fn json(&self, arguments: &str) -> Fallible<Value> {
        let output = self.command(arguments).output().await?;
        match output.status.success() {
            true => Ok(serde_json::from_slice(&output.stdout)?),
            false => {
                Err(format!("{arguments}: {}", String::from_utf8_lossy(&output.stderr)).into())
            }
        }
    }

    /// `kill -9`, and a new coordinator on the same port and data.
    pub async fn restart(&mut self) -> Fallible<()> {
        if let Some(mut old) = self.coordinator.take() {
            old.kill().await?;
        }
        let mut command = self.command(&format!("coordinator --listen {}", self.address));
        let child = self.coordinator.insert(command.stdout(Stdio::piped()).spawn()?);
        let line =
            BufReader::new(child.stdout.take().ok_or("no pipe")?).lines().next_line().await?;
        let said: Value = serde_json::from_str(&line.ok_or("the coordinator did not start")?)?;
        self.address = said["url"].as_str().ok_or("no url")?.replace("https://", "");
        Ok(())
    }

    pub fn write(&self, name: &str, text: &str) -> Fallible<()> {
        Ok(fs::write(self.folder.path().join(name), text)?)
    }

    fn endpoint(&self) -> Fallible<Endpoint> {
        let certificate = fs::read(self.folder.path().join("data/coordinator/tls/cert.pem"))?;
        let endpoint = Endpoint::from_shared(format!("https://{}", self.address))?
            .tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(certificate)))?
            .http2_keep_alive_interval(Duration::from_millis(2500))
            .keep_alive_timeout(Duration::from_secs(5));
        Ok(endpoint)
    }

    pub fn admin_connection(&self) -> Fallible<farm_proto::Connection> {
        let token = fs::read_to_string(self.folder.path().join("token"))?;
        Ok(farm_proto::connection(self.endpoint()?.connect_lazy(), Some(token.trim())))
    }

    /// They run until the set is dropped.
    pub async fn add_agents(
        &self,
        count: usize,
        devices: usize,
        trial_time: Duration,
    ) -> Fallible<JoinSet<()>> {
        let endpoint = self.endpoint()?;
        let agent = |index| {
            let connection =
                farm_proto::connection(endpoint.connect_lazy(), Some(&self.agent_token));
            Agent { name: format!("node{index}"), devices, trial_time, connection }.run()
        };
        let agents = (0..count).map(agent).collect();
        while self.json("devices").await?.as_array().map(Vec::len) != Some(count * devices) {
            tokio::time::sleep(POLL).await;
        }
        Ok(agents)
    }

    fn submit(trials: u64) -> String {
        format!("submit tune shift.toml --fresh --strategy exhaustive --trials {trials}")
    }

    /// How long `farm submit` takes, from its start to its end.
    pub async fn tune(&self, trials: u64) -> Fallible<Duration> {
        let began = Instant::now();
        expect_passes(&self.json(&Self::submit(trials)).await?, trials).map(|()| began.elapsed())
    }

    pub async fn start_tuning(&self, trials: u64) -> Fallible<String> {
        let job = self.json(&(Self::submit(trials) + " --detach")).await?;
        Ok(job["id"].as_str().ok_or("no id")?.into())
    }

    pub async fn wait_for_trials(&self, job: &str, count: u64) -> Fallible<u64> {
        loop {
            match passes(&self.json(&format!("status {job}")).await?) {
                passed if passed >= count => return Ok(passed),
                _ => tokio::time::sleep(POLL).await,
            }
        }
    }

    pub async fn finish(&self, job: &str, trials: u64) -> Fallible<()> {
        expect_passes(&self.json(&format!("wait {job}")).await?, trials)
    }

    fn proc_file(&self, name: &str) -> Fallible<String> {
        let pid = self.coordinator.as_ref().and_then(Child::id).ok_or("it has ended")?;
        Ok(fs::read_to_string(format!("/proc/{pid}/{name}"))?)
    }

    pub fn peak_mb(&self) -> Fallible<u64> {
        let status = self.proc_file("status")?;
        let kib = status.split("VmHWM:").nth(1).and_then(|rest| rest.split_whitespace().next());
        Ok(kib.ok_or("no VmHWM")?.parse::<u64>()? * 1024 / 1_000_000)
    }

    pub fn cpu_seconds(&self) -> Fallible<f64> {
        let stat = self.proc_file("stat")?;
        let ticks: Result<u64, _> = stat.split(' ').skip(13).take(2).map(str::parse::<u64>).sum();
        Ok(ticks? as f64 / rustix::param::clock_ticks_per_second() as f64)
    }

    pub async fn disk_mb(&self) -> Fallible<String> {
        let output = Command::new("du")
            .args(["-sB1000000", "data"])
            .current_dir(&self.folder)
            .output()
            .await?;
        Ok(String::from_utf8(output.stdout)?.replace("\tdata\n", ""))
    }
}

fn passes(job: &Value) -> u64 {
    job["classes"][0]["counts"]["pass"].as_u64().unwrap_or(0)
}

pub fn expect_passes(job: &Value, trials: u64) -> Fallible<()> {
    match passes(job) {
        passed if passed == trials => Ok(()),
        passed => Err(format!("{trials} trials gave {passed} results").into()),
    }
}
