//! A new job's own drivers: whether they work, and which classes are held against which.

use std::collections::BTreeSet;

use farm_model::selector::Selector;
use farm_model::{
    ClassReport, Device, DeviceInfo, DeviceState, Digest, DriverBuild, Host, HostName, JobRequest,
    JobState,
};
use itertools::Itertools;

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
        let id = build.id();
        let name = &build.name;
        let (sick, well): (Vec<_>, Vec<_>) =
            devices().filter(|device| device.upload == id).partition(|device| is_sick(device));
        if well.iter().any(|device| selector.matches(device)) {
            continue;
        }
        let matters =
            |device: &&Device| device.state == DeviceState::Broken || selector.matches(device);
        let reason = |device: &Device| format!("\n  on {}: {}", device.host, device.reason);
        let reasons: String =
            sick.into_iter().filter(matters).take(REASONS_LISTED).map(reason).collect();
        let offer = |Device { host, info, .. }: &Device| {
            format!("\n  on {host}: {} ({})", info.name, info.kind)
        };
        let offered: String = well.into_iter().take(REASONS_LISTED).map(offer).collect();
        return Err(match (reasons.is_empty(), offered.is_empty()) {
            (false, _) if *name == request.against => Refusal::NoDevice(format!("the driver `{name}`, which the others are held against, cannot be used:{reasons}")),
            (false, _) => Refusal::DriverUnusable(format!("the driver `{name}` cannot be used:{reasons}")),
            (true, false) => Refusal::NoDevice(format!("no device of `{name}` matches `{}`. It offers:{offered}", request.selectors.join(","))),
            (true, true) => Refusal::NoDevice("no matching agent that takes drivers from jobs is connected; one needs `accept_drivers = true` under [agent] in its config".into()),
        });
    }
    let uploads = request.uploads();
    let is_for_job = |device: &Device| {
        uploads.contains(&device.upload)
            && (device.upload.is_empty() || device.state != DeviceState::Offline)
    };
    let narrowed = |host: &Host| Host {
        devices: host.devices.iter().filter(|device| is_for_job(device)).cloned().collect(),
        name: host.name.clone(),
        advice: host.advice.clone(),
        ..*host
    };
    Ok(hosts.iter().map(narrowed).collect())
}

/// Puts the classes in the order of the job's drivers. With `against`, each is given the class of
/// that driver which is most like it, and that driver's other classes are left out. Classes that have
/// ended already stand for the devices and hosts which a build lacks.
pub fn pair(
    mut classes: Vec<ClassReport>,
    hosts: &[Host],
    request: &JobRequest,
) -> Result<Vec<ClassReport>, Refusal> {
    let ids: Vec<_> = request.drivers.iter().map(DriverBuild::id).collect();
    classes.sort_by_key(|class| ids.iter().position(|id| *id == class.upload));
    let left_out = left_out(hosts, request);
    if request.against.is_empty() {
        return Ok([classes, left_out].concat());
    }
    let against = request.drivers.iter().position(|build| build.name == request.against);
    let upload = against.map_or(Digest::default(), |at| ids[at].clone());
    let (mut references, mut others): (Vec<_>, Vec<_>) =
        classes.into_iter().partition(|class| class.upload == upload);
    let places = |class: &ClassReport| {
        let devices = hosts.iter().flat_map(|host| &host.devices);
        let own = devices.filter(|device| class.members.contains(&device.id));
        own.map(|device| (&device.host, &device.hardware)).collect::<BTreeSet<_>>()
    };
    for class in &mut others {
        let own = places(class);
        let info = &class.info;
        // Drivers rename their devices between versions.
        let likeness =
            |other: &ClassReport| (other.info.name == info.name, !places(other).is_disjoint(&own));
        let alike = references.iter().filter(|reference| {
            reference.info.platform == info.platform && likeness(reference) != (false, false)
        });
        let Some(likest) = alike.max_by_key(|reference| likeness(reference)) else {
            let (against, label) = (&request.against, class.label());
            let cause = format!("`{against}` has no device like {label}, to hold that against");
            return Err(Refusal::NoDevice(cause));
        };
        class.against = likest.class.clone();
    }
    let mut lost = Vec::new();
    for (build, id) in request.drivers.iter().zip(&ids).filter(|(_, id)| **id != upload) {
        let own = || others.iter().filter(|class| class.upload == *id);
        let offers = hosts.iter().filter(|host| host.devices.iter().any(|own| own.upload == *id));
        let was_offered_on = |name: &HostName| offers.clone().any(|host| host.name == *name);
        for reference in &references {
            if own().any(|class| class.info.platform == reference.info.platform)
                && own().all(|class| class.against != reference.class)
                && places(reference).iter().any(|(host, _)| was_offered_on(host))
            {
                let note =
                    format!("it does not offer this device, which `{}` does", request.against);
                lost.push(ClassReport {
                    state: JobState::Failed,
                    note: note.into(),
                    ..ended(build, &reference.class, reference.info.clone())
                });
            }
        }
    }
    references.retain(|reference| others.iter().any(|class| class.against == reference.class));
    references.iter_mut().for_each(|reference| reference.against = reference.class.clone());
    Ok([references, others, lost, left_out].concat())
}

/// A build's part of a job that never runs. `tag` tells it from the build's others.
fn ended(build: &DriverBuild, tag: &str, info: DeviceInfo) -> ClassReport {
    let upload = build.id();
    let info = DeviceInfo { build: format!("{}+{upload:.8}", build.name), ..info };
    ClassReport {
        class: (&format!("{:.18}", Digest::of_json(&(&upload, tag)))).into(),
        upload,
        info,
        ..ClassReport::default()
    }
}

/// For each build, the hosts on which it does not load.
fn left_out(hosts: &[Host], request: &JobRequest) -> Vec<ClassReport> {
    let of_build = |build: &DriverBuild| {
        let id = build.id();
        let devices = hosts.iter().flat_map(|host| &host.devices);
        let broken: Vec<_> = devices
            .filter(|device| device.upload == id && device.state == DeviceState::Broken)
            .collect();
        let Device { host, reason, .. } = broken.first()?;
        let names =
            broken.iter().take(ClassReport::MEMBERS_NAMED).map(|device| &device.host).join(", ");
        let mut report =
            ended(build, "", DeviceInfo { name: "no device".into(), ..DeviceInfo::default() });
        report.skip(format!("it cannot be used on {names}. On {host}: {reason}").into());
        Some(report)
    };
    request.drivers.iter().filter_map(of_build).collect()
}
