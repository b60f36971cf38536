//! Each device's drivers and health over time.

use farm_model::{DeviceEvent, DeviceId, DeviceRecord, DeviceState, Host, HostName};
use farm_proto::v1 as api;

use super::batch::Batch;
use super::read::decode;
use super::write::encode;
use super::{Store, StoreError, keys};
use crate::clock::wall_clock;

const EVENTS_KEPT: usize = 100;

impl Store {
    pub fn device_record(&self, device: &DeviceId) -> Result<DeviceRecord, StoreError> {
        decode::<api::DeviceRecord, _>(
            &self.db.get(keys::named(keys::DEVICE, device))?.unwrap_or_default(),
        )
    }

    /// As it will be once the batch is applied. Empty if there is none.
    fn pending(&self, batch: &Batch, key: &[u8]) -> Result<sled::IVec, StoreError> {
        Ok(batch.0.get(key).cloned().map_or_else(|| self.db.get(key), Ok)?.unwrap_or_default())
    }

    /// Adds it unless it says what the last did. An empty driver is the last one.
    fn note(
        &self,
        batch: &mut Batch,
        device: &DeviceId,
        event: DeviceEvent,
    ) -> Result<(), StoreError> {
        let key = keys::named(keys::DEVICE, device);
        let mut record: DeviceRecord = decode::<api::DeviceRecord, _>(&self.pending(batch, &key)?)?;
        let known = record.drivers.last().map_or("", |last| &last.driver).to_owned();
        let has_new_driver = !event.driver.is_empty() && event.driver != known;
        let driver = if has_new_driver { event.driver } else { known };
        let event = DeviceEvent { driver, reason: format!("{:.500}", event.reason), ..event };
        let is_news = record.health.last().is_none_or(|last| last.state != event.state);
        for (list, is_added) in
            [(&mut record.health, is_news), (&mut record.drivers, has_new_driver)]
        {
            list.extend(is_added.then(|| event.clone()));
            list.drain(..list.len().saturating_sub(EVENTS_KEPT));
        }
        if is_news || has_new_driver {
            batch.insert(key, encode::<api::DeviceRecord>(record));
        }
        Ok(())
    }

    fn stored_host(&self, batch: &Batch, name: &str) -> Result<Host, StoreError> {
        decode::<api::Host, _>(&self.pending(batch, &keys::named(keys::HOST, name))?)
    }

    /// For what an agent has said of its devices, before that is stored.
    pub(super) fn note_host(&self, batch: &mut Batch, host: &Host) -> Result<(), StoreError> {
        let at = wall_clock();
        for gone in self.stored_host(batch, &host.name)?.devices {
            if host.devices.iter().all(|device| device.id != gone.id) {
                let reason = "its agent no longer lists it".into();
                self.note(
                    batch,
                    &gone.id,
                    DeviceEvent { at, state: DeviceState::Offline, reason, driver: String::new() },
                )?;
            }
        }
        host.devices.iter().try_for_each(|device| {
            let is_drained =
                batch.0.get(&*keys::named(keys::DRAINED, &device.id)).map(Option::is_some);
            let is_drained = is_drained
                .map_or_else(|| self.db.contains_key(keys::named(keys::DRAINED, &device.id)), Ok)?;
            let state = match device.state {
                DeviceState::Ready | DeviceState::Busy if is_drained => DeviceState::Drained,
                DeviceState::Busy => DeviceState::Ready,
                other => other,
            };
            self.note(
                batch,
                &device.id,
                DeviceEvent {
                    at,
                    state,
                    reason: device.reason.clone(),
                    driver: device.info.driver_label(),
                },
            )
        })
    }

    pub(super) fn note_host_left(
        &self,
        batch: &mut Batch,
        name: &HostName,
        reason: &str,
        silent_ms: u64,
    ) -> Result<(), StoreError> {
        let at = wall_clock().saturating_sub(silent_ms);
        let event = DeviceEvent {
            at,
            state: DeviceState::Offline,
            reason: reason.into(),
            driver: String::new(),
        };
        self.stored_host(batch, name)?
            .devices
            .iter()
            .try_for_each(|device| self.note(batch, &device.id, event.clone()))
    }

    /// A device that is sick or offline stays so, whatever an operator does.
    pub(super) fn note_drained(
        &self,
        batch: &mut Batch,
        device: &DeviceId,
        is_drained: bool,
    ) -> Result<(), StoreError> {
        let record: DeviceRecord = decode::<api::DeviceRecord, _>(
            &self.pending(batch, &keys::named(keys::DEVICE, device))?,
        )?;
        if record
            .health
            .last()
            .is_some_and(|last| !matches!(last.state, DeviceState::Ready | DeviceState::Drained))
        {
            return Ok(());
        }
        let (state, reason) = match is_drained {
            true => (DeviceState::Drained, "an operator took it out of service"),
            false => (DeviceState::Ready, "an operator resumed it"),
        };
        self.note(
            batch,
            device,
            DeviceEvent { at: wall_clock(), state, reason: reason.into(), driver: String::new() },
        )
    }

    pub(super) fn forget_devices_of(
        &self,
        batch: &mut Batch,
        host: &HostName,
    ) -> Result<(), StoreError> {
        for key in self.db.scan_prefix(keys::named(keys::DEVICE, &format!("{host}/"))).keys() {
            batch.remove(key?);
        }
        Ok(())
    }
}
