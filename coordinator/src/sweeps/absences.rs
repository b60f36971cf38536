//! The devices that a night should have had, and did not.

use farm_model::selector::Selector;
use farm_model::{Absence, Device, DeviceState, Sweep, SweepRun};

use super::Sweeps;
use crate::error::RequestError;
use crate::history;
use crate::store::{Store, StoreError};

impl Sweeps {
    /// Selected devices that cannot work now, and those of this run or the last that no host lists any more.
    pub(super) async fn absences(
        &self,
        sweep: &Sweep,
        run: &SweepRun,
    ) -> Result<Vec<Absence>, RequestError> {
        let requests = sweep.entries.iter().filter_map(|entry| entry.request.as_ref());
        let selectors: Vec<_> =
            requests.filter_map(|request| Selector::parse(&request.selectors).ok()).collect();
        let hosts = self.devices.hosts().await?;
        let devices: Vec<_> = hosts.iter().flat_map(|host| &host.devices).collect();
        let unusable = devices
            .iter()
            .filter(|device| !matches!(device.state, DeviceState::Ready | DeviceState::Busy));
        let selected =
            unusable.filter(|device| selectors.iter().any(|selector| selector.matches(device)));
        let absence = |device: &&Device| {
            let reason =
                format!("{}: {}", device.state, device.reason.lines().next().unwrap_or_default());
            let reason = reason.trim_end_matches(": ").into();
            Absence {
                device: device.id.clone(),
                model: device.info.name.clone(),
                reason,
                is_new: false,
            }
        };
        let mut absent: Vec<_> = selected.map(absence).collect();

        let run = run.clone();
        let updated_at = sweep.updated_at;
        let expected = self.storage.with(move |store| expected_devices(store, &run, updated_at));
        for known in expected.await? {
            // An offline host's devices stay listed, unless an admin has had them forgotten.
            if hosts.iter().any(|host| host.connected && *host.name == *known.device.host())
                && devices.iter().all(|device| device.id != known.device)
                && absent.iter().all(|other| other.device != known.device)
            {
                absent.push(known);
            }
        }
        Ok(absent)
    }

    /// Adds the devices that have been lost since the run began.
    pub(super) async fn add_late_absences(
        &self,
        sweep: &Sweep,
        run: &mut SweepRun,
    ) -> Result<(), RequestError> {
        for absence in self.absences(sweep, run).await? {
            if !run.has_missed(&absence.device) {
                let reason = format!("lost during the night: {}", absence.reason);
                run.absent.push(Absence { reason, ..absence });
            }
        }
        Ok(())
    }
}

/// The devices that this run and the last used or missed. Adding the sweep again forgets the last
/// run's, which is one way for a retired device to stop being absent.
fn expected_devices(
    store: &Store,
    run: &SweepRun,
    updated_at: u64,
) -> Result<Vec<Absence>, StoreError> {
    let earlier = history::earlier_runs(store, &run.sweep, run.number)?;
    let gone = |device, model| Absence {
        device,
        model,
        reason: "its host no longer lists it".into(),
        is_new: false,
    };
    let mut expected = Vec::new();
    for run in earlier.first().filter(|last| last.started_at >= updated_at).into_iter().chain([run])
    {
        // A broken driver is listed under an id of its own, which is not missed when it is mended.
        let devices = run.absent.iter().filter(|absence| absence.device.matches('/').count() > 1);
        expected.extend(devices.map(|absence| gone(absence.device.clone(), absence.model.clone())));
        for own in &run.jobs {
            // No host lists a build's devices after its job.
            let classes = store.job_with_id(&own.job)?.unwrap_or_default().classes.into_iter();
            for class in classes.filter(|class| class.upload.is_empty()) {
                let devices = class.members.into_iter().chain(class.devices);
                expected.extend(devices.map(|device| gone(device, class.info.name.clone())));
            }
        }
    }
    Ok(expected)
}
