//! Each device's drivers and health over time.

use farm_model::{DeviceEvent, DeviceId, DeviceRecord, DeviceState, Host, HostName};

use super::batch::Batch;
use super::record::{Record, decode};
use super::{Store, StoreError, keys};
use crate::clock::wall_clock;

const EVENTS_KEPT: usize = 100;

/// An event that says nothing of the driver.
fn event(state: DeviceState, reason: &str) -> DeviceEvent {
    DeviceEvent { at: wall_clock(), state, reason: reason.into(), driver: String::new() }
}

impl Store {
    pub fn device_record(&self, device: &DeviceId) -> Result<DeviceRecord, StoreError> {
        decode(&self.db.get(keys::named(keys::DEVICE, device))?.unwrap_or_default())
    }

    /// As it will be once the batch is applied. Empty if there is none.
    fn pending<T: Record>(&self, batch: &Batch, key: &[u8]) -> Result<T, StoreError> {
        decode(&batch.0.get(key).cloned().map_or_else(|| self.db.get(key), Ok)?.unwrap_or_default())
    }

    /// Adds it unless it says what the last did. An empty driver is the last one.
    fn note(&self, batch: &mut Batch, id: &DeviceId, event: DeviceEvent) -> Result<(), StoreError> {
        let key = keys::named(keys::DEVICE, id);
        let mut record: DeviceRecord = self.pending(batch, &key)?;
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
            batch.put(key, record);
        }
        Ok(())
    }

    /// For what an agent has said of its devices, before that is stored.
    pub(super) fn note_host(&self, batch: &mut Batch, host: &Host) -> Result<(), StoreError> {
        let stored: Host = self.pending(batch, &keys::named(keys::HOST, &host.name))?;
        for gone in stored.devices {
            if host.devices.iter().all(|device| device.id != gone.id) {
                let offline = event(DeviceState::Offline, "its agent no longer lists it");
                self.note(batch, &gone.id, offline)?;
            }
        }
        host.devices.iter().try_for_each(|device| {
            let key = keys::named(keys::DRAINED, &device.id);
            let is_drained = batch.0.get(&*key).map(Option::is_some);
            let is_drained = is_drained.map_or_else(|| self.db.contains_key(key), Ok)?;
            let state = match device.state {
                DeviceState::Ready | DeviceState::Busy if is_drained => DeviceState::Drained,
                DeviceState::Busy => DeviceState::Ready,
                other => other,
            };
            let driver = device.info.driver_label();
            self.note(batch, &device.id, DeviceEvent { driver, ..event(state, &device.reason) })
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
        let offline = DeviceEvent { at, ..event(DeviceState::Offline, reason) };
        let stored: Host = self.pending(batch, &keys::named(keys::HOST, name))?;
        stored.devices.iter().try_for_each(|device| self.note(batch, &device.id, offline.clone()))
    }

    /// A device that is sick or offline stays so, whatever an operator does.
    pub(super) fn note_drained(
        &self,
        batch: &mut Batch,
        device: &DeviceId,
        is_drained: bool,
    ) -> Result<(), StoreError> {
        let record: DeviceRecord = self.pending(batch, &keys::named(keys::DEVICE, device))?;
        let state = record.health.last().map_or(DeviceState::Ready, |last| last.state);
        if !matches!(state, DeviceState::Ready | DeviceState::Drained) {
            return Ok(());
        }
        let change = match is_drained {
            true => event(DeviceState::Drained, "an operator took it out of service"),
            false => event(DeviceState::Ready, "an operator resumed it"),
        };
        self.note(batch, device, change)
    }
}
