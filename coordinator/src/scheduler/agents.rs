//! Agents and their devices: arriving, changing and leaving.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use farm_model::text::shared_device_warning;
use farm_model::{
    Device, DeviceAction, DeviceId, DeviceInfo, DeviceState, Digest, Host, HostName, OtherProtocol,
    Ticket,
};

use super::fleet::{HostState, Session, Slot};
use super::timers::Timer;
use super::{Action, Scheduler, SessionId};
use crate::change::Change;

/// Bounds what one device can ask to hold.
const MAX_SLOTS: u32 = 1024;
const MAX_SHARERS_NAMED: usize = 8;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("another running agent is named `{0}`; give this one its own --name")]
pub struct NameTaken(HostName);

impl Scheduler {
    /// Remembers a host from an earlier run. Its devices are offline until its agent returns.
    pub fn remember_host(&mut self, host: Host) {
        self.replace_devices(host, None);
    }

    pub fn remember_drained(&mut self, device: DeviceId) {
        self.fleet.drained.insert(device);
    }

    pub fn agent_arrived(
        &mut self,
        session: SessionId,
        instance: String,
        host: Host,
        held: Vec<Ticket>,
    ) -> Result<(), NameTaken> {
        if let Some(old) = self.fleet.hosts.get(&host.name).and_then(|known| known.session) {
            if self.fleet.sessions[&old].instance != instance {
                self.actions.push(Action::Disconnect(session));
                return Err(NameTaken(host.name));
            }
            self.agent_left(old);
        }
        let name = host.name.clone();
        let record = Session { host: name, instance, heard_ms: self.awake_ms, is_leaving: false };
        self.fleet.sessions.insert(session, record);
        self.check_silence(session);
        self.warn_of_shared_devices(&host);
        self.host_changed(session, host);
        for ticket in held {
            self.adopt(session, ticket);
        }
        Ok(())
    }

    /// Remembers why a host is absent. A live agent of that name keeps its place.
    pub fn agent_refused(&mut self, name: HostName, protocol: OtherProtocol) {
        let known = self.fleet.hosts.entry(name.clone()).or_default();
        if known.session.is_none() && known.refusal.replace(protocol) != Some(protocol) {
            let host = self.host_record(&name);
            self.store(Change::Host(host.as_installed()));
            // Its jobs now wait for it without a limit.
            self.fleet.changed_classes.extend(self.fleet.classes.keys().cloned());
        }
    }

    /// A known host, with its devices as its agent last described them.
    fn host_record(&self, name: &HostName) -> Host {
        let known = &self.fleet.hosts[name];
        Host {
            name: name.clone(),
            devices: known.devices.iter().map(|id| self.fleet.slots[id].device.clone()).collect(),
            advice: known.advice.clone(),
            connected: known.session.is_some(),
            accepts_drivers: known.accepts_drivers,
            refused_protocol: known.refusal.map(|protocol| protocol.0),
        }
    }

    fn warn_of_shared_devices(&self, host: &Host) {
        for device in host.devices.iter().filter(|device| !device.hardware.is_empty()) {
            let is_same =
                |slot: &&Slot| slot.session.is_some() && slot.device.hardware == device.hardware;
            if let Some(other) = self.fleet.slots.values().find(is_same) {
                tracing::warn!("{}", shared_device_warning(&device.id, &other.device.id));
            }
        }
    }

    pub fn agent_spoke(&mut self, session: SessionId) {
        if let Some(session) = self.fleet.sessions.get_mut(&session) {
            session.heard_ms = self.awake_ms;
        }
    }

    /// It gets no more work.
    pub fn agent_is_leaving(&mut self, session: SessionId) {
        let Some(session) = self.fleet.sessions.get_mut(&session) else { return };
        session.is_leaving = true;
        for id in self.fleet.hosts[&session.host].devices.clone() {
            self.fleet.slots.entry(id.clone()).and_modify(|slot| slot.is_leaving = true);
            self.fleet.mark_changed(&id);
        }
    }

    pub fn host_changed(&mut self, session: SessionId, mut host: Host) {
        let Some(known) = self.fleet.sessions.get(&session) else { return };
        // An agent speaks for its own devices only.
        host.name = known.host.clone();
        host.connected = true;
        host.refused_protocol = None;
        host.devices.retain(|device| device.id.starts_with(&format!("{}/", host.name)));
        for device in &mut host.devices {
            device.host = host.name.clone();
            device.slots = device.slots.clamp(1, MAX_SLOTS);
        }
        self.store(Change::Host(host.clone().as_installed()));
        self.replace_devices(host, Some(session));
    }

    fn replace_devices(&mut self, host: Host, session: Option<SessionId>) {
        let mut kept = BTreeMap::new();
        for id in self.fleet.hosts.remove(&host.name).unwrap_or_default().devices {
            let Some(old) = self.fleet.slots.remove(&id) else { continue };
            self.fleet.classes.entry(old.device.class.clone()).or_default().remove(&id);
            self.fleet.changed_classes.insert(old.device.class.clone());
            // After a driver upgrade the device is of another class, and its work is not its own.
            let same = |new: &Device| {
                (&new.id, &new.class, &new.libraries)
                    == (&id, &old.device.class, &old.device.libraries)
            };
            if host.devices.iter().any(same) {
                kept.insert(id, (old.leases, old.reserved));
            } else {
                old.leases
                    .into_iter()
                    .for_each(|lease| self.take_back(lease, "its driver changed"));
            }
        }
        let is_leaving = session.is_some_and(|session| self.fleet.sessions[&session].is_leaving);
        let mut state = HostState {
            devices: Vec::new(),
            advice: host.advice,
            accepts_drivers: host.accepts_drivers,
            refusal: host.refused_protocol.and_then(OtherProtocol::of),
            session,
        };
        for device in host.devices {
            let id = device.id.clone();
            if !self.fleet.slots.contains_key(&id) {
                self.fleet.classes.entry(device.class.clone()).or_default().insert(id.clone());
                let (leases, reserved) = kept.remove(&id).unwrap_or_default();
                let slot = Slot { device, session, leases, reserved, is_leaving };
                self.fleet.slots.insert(id.clone(), slot);
                self.fleet.mark_changed(&id);
                state.devices.push(id);
            }
        }
        self.fleet.hosts.insert(host.name, state);
        // Each build that a job has brought was a class.
        self.fleet.classes.retain(|_, devices| !devices.is_empty());
    }

    pub fn agent_left(&mut self, session: SessionId) {
        let Some(left) = self.fleet.sessions.remove(&session) else { return };
        self.actions.push(Action::Disconnect(session));
        let Some(host) = self.fleet.hosts.get_mut(&left.host) else { return };
        host.session = None;
        let mut leases = Vec::new();
        for id in &host.devices {
            if let Some(slot) = self.fleet.slots.get_mut(id) {
                slot.session = None;
                self.fleet.changed_classes.insert(slot.device.class.clone());
                leases.extend(&slot.leases);
            }
        }
        let why = if left.is_leaving { "its agent handed it back" } else { "its agent was lost" };
        leases.into_iter().for_each(|lease| self.take_back(lease, why));
        let reason = if left.is_leaving { "its agent was stopped" } else { "its agent was lost" };
        let silent_ms = self.awake_ms.saturating_sub(left.heard_ms);
        self.store(Change::HostLeft { name: left.host, reason, silent_ms });
    }

    /// Takes the agent for lost if it has been silent too long, and otherwise looks again later.
    pub(super) fn check_silence(&mut self, session: SessionId) {
        let Some(known) = self.fleet.sessions.get(&session) else { return };
        match known.heard_ms.saturating_add(self.settings.agent_timeout_ms) {
            deadline if deadline < self.awake_ms => self.agent_left(session),
            deadline => self.timers.set_by(Timer::Silence(session), deadline.saturating_add(1)),
        }
    }

    pub fn control_device(&mut self, device: &DeviceId, action: DeviceAction) {
        let Some(slot) = self.fleet.slots.get(device) else { return };
        match action {
            DeviceAction::Probe => {
                self.actions
                    .extend(slot.session.map(|session| Action::Probe(session, device.clone())));
                return;
            }
            DeviceAction::Forget => return self.forget(&slot.device.host.clone(), Some(device)),
            DeviceAction::Drain => self.fleet.drained.insert(device.clone()),
            DeviceAction::Resume => self.fleet.drained.remove(device),
        };
        // A job's own driver may offer the same device.
        for id in self.fleet.hosts[&self.fleet.slots[device].device.host].devices.clone() {
            self.fleet.mark_changed(&id);
        }
        self.store(Change::Drained(device.clone(), action == DeviceAction::Drain));
    }

    /// Takes one device of an offline host off the list, or with `None` all. A host goes with its last.
    pub fn forget(&mut self, name: &HostName, only: Option<&DeviceId>) {
        let Some(known) = self.fleet.hosts.get(name).filter(|host| host.session.is_none()) else {
            return;
        };
        let (gone, left): (Vec<_>, Vec<_>) =
            known.devices.iter().cloned().partition(|id| only.is_none_or(|only| only == id));
        let mut host = self.host_record(name);
        host.devices.retain(|device| left.contains(&device.id));
        self.replace_devices(host.clone(), None);
        for device in gone {
            if self.fleet.drained.remove(&device) {
                self.store(Change::Drained(device, false));
            }
        }
        if left.is_empty() {
            self.fleet.hosts.remove(name);
            self.store(Change::HostForgotten(name.clone()));
        } else {
            self.store(Change::Host(host.as_installed()));
        }
    }

    /// The devices of connected agents, by the physical device that they are.
    fn by_hardware(&self) -> HashMap<&Digest, Vec<&Device>> {
        let mut views = HashMap::<_, Vec<_>>::new();
        let online = self.fleet.slots.values().filter(|slot| slot.session.is_some());
        for Slot { device, .. } in online.filter(|slot| slot.device.upload.is_empty()) {
            views.entry(&device.hardware).or_default().push(device);
        }
        views
    }

    /// How many agents are connected, and how many devices are in each state.
    pub fn count_devices(&self) -> (usize, BTreeMap<DeviceState, usize>) {
        let mut states = BTreeMap::new();
        for slot in self.fleet.slots.values().filter(|slot| slot.device.upload.is_empty()) {
            *states.entry(self.fleet.shown_state(slot)).or_default() += 1;
        }
        (self.fleet.sessions.len(), states)
    }

    /// Every known host, as users see it.
    pub fn hosts(&self) -> Vec<Host> {
        let views = self.by_hardware();
        let add_current_state = |device: &mut Device| {
            let slot = &self.fleet.slots[&device.id];
            let is_known = slot.session.is_some() && !slot.device.hardware.is_empty();
            let alike = views.get(&slot.device.hardware).filter(|_| is_known).into_iter().flatten();
            let others =
                alike.filter(|other| other.host != slot.device.host).take(MAX_SHARERS_NAMED);
            device.shared_with =
                others.map(|other| other.id.clone()).collect::<BTreeSet<_>>().into_iter().collect();
            let jobs = slot.leases.iter().map(|lease| &self.jobs[&self.leases[lease].lane.0].job);
            device.jobs = Vec::from_iter(BTreeSet::from_iter(jobs.map(|job| job.id.clone())));
            device.state = self.fleet.shown_state(slot);
        };
        let shown = |(name, known): (&HostName, &HostState)| {
            let mut host = self.host_record(name);
            host.devices.iter_mut().for_each(add_current_state);
            if let Some(refusal) = known.refusal {
                show_refusal(&mut host, refusal);
            }
            host
        };
        self.fleet.hosts.iter().map(shown).collect()
    }
}

/// Users see lists of devices, so a host with none on record gets a stand-in.
fn show_refusal(host: &mut Host, refusal: OtherProtocol) {
    if host.devices.is_empty() {
        host.devices.push(Device {
            id: DeviceId::from(&*host.name),
            host: host.name.clone(),
            state: DeviceState::Offline,
            info: DeviceInfo { name: "unknown devices".into(), ..DeviceInfo::default() },
            ..Device::default()
        });
    }
    host.devices.iter_mut().for_each(|device| device.reason = refusal.to_string());
}
