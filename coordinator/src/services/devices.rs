//! Looking at devices, and operating them.

use std::collections::BTreeMap;
use std::time::Duration;

use farm_model::{Device, DeviceAction, DeviceState, Host};
use futures_util::future::try_join_all;
use tokio::sync::watch;

use super::Storage;
use crate::engine::{Command, Event};
use crate::error::{RequestError, refuse};
use crate::runtime::EngineHandle;

/// Longer than a probe's own deadlines, so that it only ends the wait for an agent that is gone.
const PROBE_WITHIN: Duration = Duration::from_secs(180);

#[derive(Clone)]
pub struct Devices {
    engine: EngineHandle,
    storage: Storage,
    /// The embedded farm starts its agent only once this is true.
    are_wanted: watch::Sender<bool>,
}

impl Devices {
    pub fn new(engine: EngineHandle, storage: Storage) -> Self {
        Self { engine, storage, are_wanted: watch::Sender::new(false) }
    }

    pub fn mark_wanted(&self) {
        self.are_wanted.send_replace(true);
    }

    pub async fn wait_until_wanted(&self) {
        drop(self.are_wanted.subscribe().wait_for(|are_wanted| *are_wanted).await);
    }

    pub async fn hosts(&self) -> Result<Vec<Host>, RequestError> {
        Ok(self.hosts_with_uploads().await?.into_iter().map(Host::as_installed).collect())
    }

    /// Also with the devices of drivers that jobs have brought.
    pub async fn hosts_with_uploads(&self) -> Result<Vec<Host>, RequestError> {
        self.mark_wanted();
        self.engine.ask(Event::ListHosts).await
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.engine.host_changes()
    }

    /// Those on record, for a question about the past, which needs no agent.
    pub async fn known(&self) -> Result<Vec<Device>, RequestError> {
        let hosts = self.engine.ask(Event::ListHosts).await?;
        Ok(hosts.into_iter().flat_map(|host| host.as_installed().devices).collect())
    }

    /// How many agents are connected, and how many devices are in each state.
    pub async fn count(&self) -> Result<(usize, BTreeMap<DeviceState, usize>), RequestError> {
        self.engine.ask(Event::CountDevices).await
    }

    async fn named(&self, name: &str) -> Result<Vec<Device>, RequestError> {
        self.mark_wanted();
        let mut devices = self.known().await?;
        let is_exact = |device: &Device| *device.id == *name || *device.host == *name;
        if devices.iter().any(is_exact) {
            devices.retain(is_exact);
            return Ok(devices);
        }
        devices.retain(|device| device.id.starts_with(name));
        match devices.len() {
            1 => Ok(devices),
            0 => refuse!(NotFound, "no device or host `{name:.300}`; see `farm devices`"),
            many => refuse!(Invalid, "`{name}` starts the ids of {many} devices"),
        }
    }

    /// Answers with the devices that are gone.
    async fn forget(&self, name: &str) -> Result<Vec<Device>, RequestError> {
        let mut hosts = self.engine.ask(Event::ListHosts).await?;
        hosts.retain(|host| match name.strip_suffix('*') {
            Some(start) => host.name.starts_with(start) && !host.connected,
            None => *host.name == *name,
        });
        if hosts.is_empty() && name.ends_with('*') {
            return Ok(Vec::new());
        }
        let devices = match hosts.is_empty() {
            true => self.named(name).await?,
            false => hosts.iter().flat_map(|host| host.devices.clone()).collect(),
        };
        if hosts.iter().any(|host| host.connected)
            || devices.iter().any(|device| device.state != DeviceState::Offline)
        {
            refuse!(WrongState, "`{name}` is connected; stop its agent first, or drain it");
        }
        let commands = match hosts.is_empty() {
            true => devices
                .iter()
                .map(|device| Command::ControlDevice(device.id.clone(), DeviceAction::Forget))
                .collect(),
            false => hosts.into_iter().map(|host| Command::ForgetHost(host.name)).collect(),
        };
        self.engine.commit(commands).await.map(|()| devices)
    }

    pub async fn control(
        &self,
        name: &str,
        action: DeviceAction,
    ) -> Result<Vec<Device>, RequestError> {
        self.storage.refuse_if_full()?;
        if action == DeviceAction::Forget {
            return self.forget(name).await;
        }
        let devices = self.named(name).await?.into_iter();
        if action == DeviceAction::Probe {
            let online = devices.filter(|device| device.state != DeviceState::Offline);
            let probes =
                online.map(|device| self.engine.ask(|reply| Event::Probe(device.id, reply)));
            let late = |_| RequestError::TimedOut("the agent did not finish the probe".into());
            tokio::time::timeout(PROBE_WITHIN, try_join_all(probes)).await.map_err(late)??;
        } else {
            let commands = devices.map(|device| Command::ControlDevice(device.id, action));
            self.engine.commit(commands.collect()).await?;
        }
        self.named(name).await
    }
}
