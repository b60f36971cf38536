//! Agents and their devices: arriving, changing and leaving.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use farm_workload::model::{
    ClassId, Device, DeviceAction, DeviceId, DeviceState, Host, HostName, LeaseId, Ticket,
};

use super::{Action, Change, Scheduler};

/// Bounds what one device can ask to hold.
const MAX_SLOTS: u32 = 1024;

/// One stream from one agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId(pub u64);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("another running agent is named `{0}`; give this one its own --name")]
pub struct NameTaken(HostName);

#[derive(Default)]
pub(super) struct Fleet {
    hosts: BTreeMap<HostName, HostState>,
    pub sessions: BTreeMap<SessionId, Session>,
    pub slots: HashMap<DeviceId, Slot>,
    pub classes: BTreeMap<ClassId, BTreeSet<DeviceId>>,
    drained: BTreeSet<DeviceId>,
}

#[derive(Default)]
struct HostState {
    devices: Vec<DeviceId>,
    advice: String,
    session: Option<SessionId>,
}

pub(super) struct Session {
    host: HostName,
    instance: String,
    heard_ms: u64,
    is_leaving: bool,
}

pub(super) struct Slot {
    /// As its agent last described it.
    pub device: Device,
    pub session: Option<SessionId>,
    pub leases: BTreeSet<LeaseId>,
    /// Its agent is finishing its work before it goes.
    is_leaving: bool,
}

impl Fleet {
    pub fn state(&self, slot: &Slot) -> DeviceState {
        match slot.device.state {
            _ if slot.session.is_none() => DeviceState::Offline,
            DeviceState::Ready if self.drained.contains(&slot.device.id) => DeviceState::Drained,
            DeviceState::Ready if slot.is_leaving => DeviceState::Drained,
            state => state,
        }
    }

    fn shown_state(&self, slot: &Slot) -> DeviceState {
        match self.state(slot) {
            DeviceState::Ready if !slot.leases.is_empty() => DeviceState::Busy,
            state => state,
        }
    }

    pub fn members(&self, class: &ClassId) -> impl Iterator<Item = &Slot> {
        self.classes.get(class).into_iter().flatten().map(|id| &self.slots[id])
    }

    pub fn has_room(&self, slot: &Slot) -> bool {
        slot.leases.len() < slot.device.slots as usize && self.state(slot) == DeviceState::Ready
    }
}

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
                return Err(NameTaken(host.name));
            }
            self.agent_left(old);
        }
        let record = Session {
            host: host.name.clone(),
            instance,
            heard_ms: self.awake_ms,
            is_leaving: false,
        };
        self.fleet.sessions.insert(session, record);
        self.host_changed(session, host);
        for ticket in held {
            self.adopt(session, ticket);
        }
        Ok(())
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
        for id in &self.fleet.hosts[&session.host].devices {
            self.fleet.slots.entry(id.clone()).and_modify(|slot| slot.is_leaving = true);
        }
    }

    pub fn host_changed(&mut self, session: SessionId, mut host: Host) {
        let Some(known) = self.fleet.sessions.get(&session) else { return };
        // An agent speaks for its own devices only.
        host.name = known.host.clone();
        host.devices.retain(|device| device.id.starts_with(&format!("{}/", host.name)));
        for device in &mut host.devices {
            device.host = host.name.clone();
            device.slots = device.slots.clamp(1, MAX_SLOTS);
        }
        self.store(Change::Host(host.clone()));
        self.replace_devices(host, Some(session));
    }

    fn replace_devices(&mut self, host: Host, session: Option<SessionId>) {
        let mut kept = BTreeMap::new();
        for id in self.fleet.hosts.remove(&host.name).unwrap_or_default().devices {
            let Some(old) = self.fleet.slots.remove(&id) else { continue };
            self.fleet.classes.entry(old.device.class.clone()).or_default().remove(&id);
            // After a driver upgrade the device is of another class, and its work is not its own.
            let same = |new: &Device| {
                (&new.id, &new.class, &new.libraries)
                    == (&id, &old.device.class, &old.device.libraries)
            };
            if host.devices.iter().any(same) {
                kept.insert(id, old.leases);
            } else {
                old.leases
                    .into_iter()
                    .for_each(|lease| self.take_back(lease, "its driver changed"));
            }
        }
        let is_leaving = session.is_some_and(|session| self.fleet.sessions[&session].is_leaving);
        let mut state = HostState { devices: Vec::new(), advice: host.advice, session };
        for device in host.devices {
            let id = device.id.clone();
            if !self.fleet.slots.contains_key(&id) {
                self.fleet.classes.entry(device.class.clone()).or_default().insert(id.clone());
                let leases = kept.remove(&id).unwrap_or_default();
                self.fleet.slots.insert(id.clone(), Slot { device, session, leases, is_leaving });
                state.devices.push(id);
            }
        }
        self.fleet.hosts.insert(host.name, state);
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
                leases.extend(&slot.leases);
            }
        }
        let why = if left.is_leaving { "its agent handed it back" } else { "its agent was lost" };
        leases.into_iter().for_each(|lease| self.take_back(lease, why));
    }

    pub(super) fn expire_sessions(&mut self) {
        let is_silent =
            |session: &Session| self.awake_ms - session.heard_ms > self.settings.agent_timeout_ms;
        let silent = self.fleet.sessions.iter().filter(|(_, session)| is_silent(session));
        for session in silent.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.agent_left(session);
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
            DeviceAction::Drain => self.fleet.drained.insert(device.clone()),
            DeviceAction::Resume => self.fleet.drained.remove(device),
        };
        self.store(Change::Drained(device.clone(), action == DeviceAction::Drain));
    }

    /// How many agents are connected, and how many devices are in each state.
    pub fn census(&self) -> (usize, BTreeMap<DeviceState, usize>) {
        let mut states = BTreeMap::new();
        for slot in self.fleet.slots.values() {
            *states.entry(self.fleet.shown_state(slot)).or_default() += 1;
        }
        (self.fleet.sessions.len(), states)
    }

    /// Every known host, as users see it.
    pub fn hosts(&self) -> Vec<Host> {
        let device = |id: &DeviceId| {
            let slot = &self.fleet.slots[id];
            let jobs = slot.leases.iter().map(|lease| self.leases[lease].ticket.job.clone());
            let jobs: Vec<_> = jobs.collect::<BTreeSet<_>>().into_iter().collect();
            Device { state: self.fleet.shown_state(slot), jobs, ..slot.device.clone() }
        };
        let host = |(name, state): (&HostName, &HostState)| Host {
            name: name.clone(),
            devices: state.devices.iter().map(device).collect(),
            advice: state.advice.clone(),
            connected: state.session.is_some(),
        };
        self.fleet.hosts.iter().map(host).collect()
    }
}
