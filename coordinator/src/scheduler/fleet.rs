//! The hosts and devices that the scheduler knows, and which of them have room.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};

use farm_model::{ClassId, Device, DeviceId, DeviceState, HostName, LeaseId, OtherProtocol};

/// One stream from one agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SessionId(pub u64);

#[derive(Default)]
pub(super) struct Fleet {
    pub hosts: BTreeMap<HostName, HostState>,
    pub sessions: BTreeMap<SessionId, Session>,
    pub slots: HashMap<DeviceId, Slot>,
    pub classes: BTreeMap<ClassId, BTreeSet<DeviceId>>,
    pub drained: BTreeSet<DeviceId>,
    /// Devices that may have room, in the order in which it is to be offered.
    free: BTreeMap<ClassId, VecDeque<DeviceId>>,
    /// The devices in `free`, each with the class that it is queued under.
    queued: HashSet<(DeviceId, ClassId)>,
    /// Classes whose devices have come, gone or changed state, until their lanes are looked at.
    pub changed_classes: BTreeSet<ClassId>,
}

#[derive(Default)]
pub(super) struct HostState {
    pub devices: Vec<DeviceId>,
    pub advice: String,
    pub accepts_drivers: bool,
    pub session: Option<SessionId>,
    /// Why its agent was turned away, until one connects.
    pub refusal: Option<OtherProtocol>,
}

pub(super) struct Session {
    pub host: HostName,
    pub instance: String,
    pub heard_ms: u64,
    pub is_leaving: bool,
}

pub(super) struct Slot {
    /// As its agent last described it.
    pub device: Device,
    pub session: Option<SessionId>,
    pub leases: BTreeSet<LeaseId>,
    /// The jobs that wait with a part of its room for their next trial.
    pub reserved: Vec<u64>,
    /// Its agent is finishing its work before it goes.
    pub is_leaving: bool,
}

impl Slot {
    fn load(&self) -> usize {
        self.leases.len() + self.reserved.len()
    }
}

impl Fleet {
    pub fn state(&self, slot: &Slot) -> DeviceState {
        match slot.device.state {
            _ if slot.session.is_none() => DeviceState::Offline,
            DeviceState::Ready if self.is_drained(&slot.device) => DeviceState::Drained,
            DeviceState::Ready if slot.is_leaving => DeviceState::Drained,
            state => state,
        }
    }

    /// A job's own driver gives no way around a drain.
    fn is_drained(&self, device: &Device) -> bool {
        let is_the_same = |other: &Slot| {
            (&other.device.host, &other.device.hardware) == (&device.host, &device.hardware)
        };
        self.drained.contains(&device.id)
            || !device.upload.is_empty()
                && self.drained.iter().filter_map(|id| self.slots.get(id)).any(is_the_same)
    }

    pub fn shown_state(&self, slot: &Slot) -> DeviceState {
        match self.state(slot) {
            DeviceState::Ready if !slot.leases.is_empty() => DeviceState::Busy,
            state => state,
        }
    }

    pub fn members(&self, class: &ClassId) -> impl Iterator<Item = &Slot> {
        self.classes.get(class).into_iter().flatten().map(|id| &self.slots[id])
    }

    fn classes_serving<'a>(&'a self, part: &'a ClassId) -> impl Iterator<Item = &'a ClassId> {
        self.classes.keys().filter(move |class| class.may_serve(part))
    }

    /// The devices that a job's part may be for.
    pub fn serving<'a>(&'a self, part: &'a ClassId) -> impl Iterator<Item = &'a Slot> {
        self.classes_serving(part).flat_map(|class| self.members(class))
    }

    pub fn mark_serving_free(&mut self, part: &ClassId) {
        let classes: Vec<_> = self.classes_serving(part).cloned().collect();
        classes.iter().for_each(|class| self.mark_class_free(class));
    }

    pub fn has_room(&self, slot: &Slot) -> bool {
        slot.load() < slot.device.slots as usize && self.state(slot) == DeviceState::Ready
    }

    /// Notes that a device has come or changed its state.
    pub fn mark_changed(&mut self, id: &DeviceId) {
        self.changed_classes.extend(self.slots.get(id).map(|slot| slot.device.class.clone()));
        self.mark_free(id);
    }

    /// Queues the device to be offered work, if it has room.
    pub fn mark_free(&mut self, id: &DeviceId) {
        let slot = self.slots.get(id).filter(|slot| self.has_room(slot));
        if let Some(class) = slot.map(|slot| slot.device.class.clone())
            && self.queued.insert((id.clone(), class.clone()))
        {
            self.free.entry(class).or_default().push_back(id.clone());
        }
    }

    /// Queues all of a class's devices, the least busy first.
    pub fn mark_class_free(&mut self, class: &ClassId) {
        let with_room = self.members(class).filter(|slot| self.has_room(slot));
        let mut devices: Vec<_> =
            with_room.map(|slot| (slot.load(), slot.device.id.clone())).collect();
        devices.sort_by_key(|(load, _)| *load);
        self.free.remove(class);
        self.queued.retain(|(_, queued_under)| queued_under != class);
        devices.iter().for_each(|(_, id)| self.mark_free(id));
    }

    pub fn classes_with_free_devices(&mut self) -> Vec<ClassId> {
        self.free.retain(|_, devices| !devices.is_empty());
        self.free.keys().cloned().collect()
    }

    pub fn first_free(&self, class: &ClassId) -> Option<DeviceId> {
        self.free.get(class)?.front().cloned()
    }

    pub fn pop_free(&mut self, class: &ClassId) {
        if let Some(id) = self.free.get_mut(class).and_then(VecDeque::pop_front) {
            self.queued.remove(&(id, class.clone()));
        }
    }

    pub fn vacate(&mut self, id: &DeviceId, lease: LeaseId) {
        if self.slots.get_mut(id).is_some_and(|slot| slot.leases.remove(&lease)) {
            self.mark_free(id);
        }
    }

    pub fn unreserve(&mut self, id: &DeviceId, job: u64) {
        if let Some(slot) = self.slots.get_mut(id)
            && let Some(position) = slot.reserved.iter().position(|by| *by == job)
        {
            slot.reserved.swap_remove(position);
        }
    }
}
