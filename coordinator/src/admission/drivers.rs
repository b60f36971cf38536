//! A new job's own drivers: whether they work, and which classes are held against which.

use std::collections::BTreeSet;

use farm_workload::model::{
    ClassReport, Device, DeviceState, Digest, DriverBuild, Host, JobRequest,
};
use farm_workload::selector::Selector;

use super::Refusal;

const REASONS_LISTED: usize = 4;

/// The hosts with only those devices whose drivers the job is for.
pub fn usable_hosts(
    hosts: &[Host],
    selector: &Selector,
    request: &JobRequest,
) -> Result<Vec<Host>, Refusal> {
    let devices = || hosts.iter().filter(|host| host.connected).flat_map(|host| &host.devices);
    let is_sick =
        |device: &Device| matches!(device.state, DeviceState::Broken | DeviceState::Quarantined);
    for build in &request.drivers {
        let (id, name) = (build.id(), &build.name);
        let (sick, well): (Vec<_>, Vec<_>) =
            devices().filter(|it| it.upload == id).partition(|it| is_sick(it));
        if well.iter().any(|it| selector.matches(it)) {
            continue;
        }
        let sick: Vec<_> = sick
            .iter()
            .filter(|it| it.state == DeviceState::Broken || selector.matches(it))
            .collect();
        let reasons: String = sick
            .iter()
            .take(REASONS_LISTED)
            .map(|it| format!("\n  on {}: {}", it.host, it.reason))
            .collect();
        let offered: String = well
            .iter()
            .take(REASONS_LISTED)
            .map(|it| format!("\n  on {}: {} ({})", it.host, it.info.name, it.info.kind))
            .collect();
        return Err(match (reasons.is_empty(), offered.is_empty()) {
            (false, _) => Refusal::DriverUnusable(format!("the driver `{name}` cannot be used:{reasons}")),
            (true, false) => Refusal::NoDevice(format!("no device of `{name}` matches `{}`. It offers:{offered}", request.selectors.join(","))),
            (true, true) => Refusal::NoDevice("no matching agent takes drivers from jobs; set `accept_drivers = true` under [agent] in its config".into()),
        });
    }
    let uploads = request.uploads();
    let is_for_job = |it: &Device| {
        uploads.contains(&it.upload)
            && (it.upload.is_empty() || !is_sick(it) && it.state != DeviceState::Offline)
    };
    let narrowed = |host: &Host| Host {
        devices: host.devices.iter().filter(|it| is_for_job(it)).cloned().collect(),
        name: host.name.clone(),
        advice: host.advice.clone(),
        ..*host
    };
    Ok(hosts.iter().map(narrowed).collect())
}

/// Puts the classes in the order of the job's drivers. With `against`, each is given the class of
/// that driver which is most like it, and that driver's other classes are left out.
pub fn pair(
    mut classes: Vec<ClassReport>,
    hosts: &[Host],
    request: &JobRequest,
) -> Result<Vec<ClassReport>, Refusal> {
    let ids: Vec<_> = request.drivers.iter().map(DriverBuild::id).collect();
    classes.sort_by_key(|class| ids.iter().position(|id| *id == class.upload));
    if request.against.is_empty() {
        return Ok(classes);
    }
    let upload = request
        .drivers
        .iter()
        .position(|it| it.name == request.against)
        .map_or(Digest::default(), |at| ids[at].clone());
    let (mut references, mut others): (Vec<_>, Vec<_>) =
        classes.into_iter().partition(|class| class.upload == upload);
    let places = |class: &ClassReport| {
        let own =
            hosts.iter().flat_map(|host| &host.devices).filter(|it| class.members.contains(&it.id));
        own.map(|it| (&it.host, &it.hardware)).collect::<BTreeSet<_>>()
    };
    for class in &mut others {
        let (own, info) = (places(class), &class.info);
        // Drivers rename their devices between versions.
        let likeness =
            |other: &ClassReport| (other.info.name == info.name, !places(other).is_disjoint(&own));
        let alike = references
            .iter()
            .filter(|it| it.info.platform == info.platform && likeness(it) != (false, false));
        class.against =
            alike.max_by_key(|it| likeness(it)).map(|it| it.class.clone()).ok_or_else(|| {
                Refusal::NoDevice(format!(
                    "`{}` has no device like {}, to hold that against",
                    request.against,
                    class.label()
                ))
            })?;
    }
    references.retain(|reference| others.iter().any(|class| class.against == reference.class));
    references.iter_mut().for_each(|reference| reference.against = reference.class.clone());
    Ok([references, others].concat())
}
