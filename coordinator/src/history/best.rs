//! The best winners on record.

use farm_model::selector::Selector;
use farm_model::{Best, Bundle, ClassReport, Device, DeviceId};
use farm_report::best::BestWinners;

use super::JOBS_SEARCHED;
use super::nights::without_rechecks;
use super::review::reviewed;
use crate::store::{Store, StoreError};

/// For each class and problem, the fastest trusted winner of the kernel's latest spec.
pub fn best(
    store: &Store,
    kernel: &str,
    selector: &Selector,
    devices: &[Device],
) -> Result<Vec<Best>, StoreError> {
    let mut winners = BestWinners::default();
    let jobs = without_rechecks(store, store.jobs_named(kernel, u64::MAX, JOBS_SEARCHED)?)?;
    for job in reviewed(store, jobs)? {
        let is_selected = |class: &&ClassReport| {
            // A class may be on record long after its devices have gone.
            let stand_in = |id: &DeviceId| Device {
                id: id.clone(),
                host: id.split('/').next().unwrap_or_default().into(),
                class: class.class.clone(),
                info: class.info.clone(),
                ..Device::default()
            };
            devices.iter().any(|device| {
                device.class.may_serve(&class.class)
                    && class.only_device().is_none_or(|only| *only == device.id)
                    && selector.matches(device)
            }) || class.devices.iter().any(|id| selector.matches(&stand_in(id)))
        };
        let tuned = job
            .classes
            .iter()
            .filter(|class| !class.devices.is_empty() && class.tuning().is_some());
        let classes: Vec<_> = tuned.filter(is_selected).collect();
        if !classes.is_empty()
            && let Some(definition) = store.definition_if_whole(job.number)?
        {
            for class in classes {
                let spec = definition.specs.get(&class.class).map(Bundle::digest);
                winners.add_older(&job, class, &definition.request.task, spec.unwrap_or_default());
            }
        }
    }
    Ok(winners.into_list())
}
