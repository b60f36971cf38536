//! Looking at devices, and operating them.

use std::time::Duration;

use farm_workload::model::{Device, DeviceAction, DeviceState, Host};
use tokio::sync::oneshot;
use tonic::Status;

use crate::Coordinator;

/// Longer than a probe's own deadlines, so that it only ends the wait for an agent that is gone.
const PROBE_WITHIN: Duration = Duration::from_secs(180);

impl Coordinator {
    pub(crate) async fn hosts(&self) -> Result<Vec<Host>, Status> {
        self.board.demand.cancel();
        self.engine.ask(|core| core.scheduler.hosts()).await
    }

    async fn devices_named(&self, name: &str) -> Result<Vec<Device>, Status> {
        let mut devices: Vec<_> =
            self.hosts().await?.into_iter().flat_map(|host| host.devices).collect();
        let is_exact = |device: &Device| *device.id == *name || *device.host == *name;
        if devices.iter().any(is_exact) {
            devices.retain(is_exact);
            return Ok(devices);
        }
        devices.retain(|device| device.id.starts_with(name));
        match devices.len() {
            1 => Ok(devices),
            0 => Err(Status::not_found(format!(
                "no device or host `{name:.300}`; see `farm devices`"
            ))),
            many => {
                Err(Status::invalid_argument(format!("`{name}` starts the ids of {many} devices")))
            }
        }
    }

    pub(super) async fn control(
        &self,
        name: &str,
        action: DeviceAction,
    ) -> Result<Vec<Device>, Status> {
        self.refuse_if_disk_is_full()?;
        let mut probes = Vec::new();
        for Device { id, state, .. } in self.devices_named(name).await? {
            if action == DeviceAction::Probe && state != DeviceState::Offline {
                let (waiter, probed) = oneshot::channel();
                let id = id.clone();
                self.engine
                    .tell(move |core| core.probes.entry(id).or_default().push(waiter))
                    .await?;
                probes.push(probed);
            }
            self.engine.commit(move |scheduler| scheduler.control_device(&id, action)).await?;
        }
        for probed in probes {
            // The waiter is dropped, not sent to, when the probe ends.
            let ended = tokio::time::timeout(PROBE_WITHIN, probed).await;
            drop(
                ended
                    .map_err(|_| Status::deadline_exceeded("the agent did not finish the probe"))?,
            );
        }
        self.devices_named(name).await
    }
}
