//! Hosts and their devices.

use std::time::Duration;

use farm_model::wire::Wire;
use farm_model::{Device, DeviceAction, Host};
use farm_proto::v1::{ControlDeviceRequest, ListHostsRequest};

use super::decode;
use crate::client::Client;
use crate::error::Error;

const POLL_HOSTS_EVERY: Duration = Duration::from_millis(15);

impl Client {
    /// On the embedded farm, waits until its agent has looked at this host.
    pub async fn hosts(&self) -> Result<Vec<Host>, Error> {
        loop {
            let answer = self.farm_api().list_hosts(ListHostsRequest {}).await?;
            let mut hosts: Vec<Host> = decode(answer.map(|answer| answer.hosts))?;
            hosts.retain(|host| host.connected || !self.is_embedded());
            if !hosts.is_empty() || !self.is_embedded() {
                return Ok(hosts);
            }
            tokio::time::sleep(POLL_HOSTS_EVERY).await;
        }
    }

    /// The embedded farm loads no driver until it is asked for its hosts.
    pub(super) async fn wait_for_embedded_devices(&self) -> Result<(), Error> {
        if self.is_embedded() {
            self.hosts().await?;
        }
        Ok(())
    }

    /// `device` is a device's id or a unique prefix of it, or a host's name.
    pub async fn control_device(
        &self,
        device: String,
        action: DeviceAction,
    ) -> Result<Vec<Device>, Error> {
        self.wait_for_embedded_devices().await?;
        let request = ControlDeviceRequest { device, action: action.to_wire() };
        decode(self.farm_api().control_device(request).await?.map(|answer| answer.devices))
    }
}
