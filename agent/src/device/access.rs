//! Turns on a device. A card has a lock. A CPU has none, since the machine's gate stops the other
//! workers while one is timed, but its kernels need a share of the host's cores and memory.

use std::sync::Arc;

use tokio::sync::{RwLock, RwLockReadGuard, RwLockWriteGuard, SemaphorePermit};

use crate::machine::Machine;

/// A CPU runner holds about this many times its trial's data.
const COPIES_OF_DATA: u64 = 8;

pub struct Access {
    machine: Arc<Machine>,
    /// Held while a kernel is on the card: alone to time it, shared to test it.
    card: Option<Arc<RwLock<()>>>,
}

/// The turn lasts until this is dropped.
#[derive(Default)]
#[must_use]
pub struct Turn<'a> {
    _whole_card: Option<RwLockWriteGuard<'a, ()>>,
    _share_of_card: Option<RwLockReadGuard<'a, ()>>,
    _compile_slots: Option<SemaphorePermit<'a>>,
}

impl Access {
    pub fn new(machine: &Arc<Machine>, card: Option<Arc<RwLock<()>>>) -> Self {
        Self { machine: machine.clone(), card }
    }

    pub async fn to_probe(&self) -> Turn<'_> {
        self.whole_card().await
    }

    pub async fn to_compile(&self) -> Turn<'_> {
        self.with_slots(Turn::default(), 1).await
    }

    /// A CPU runner takes a compile slot, or several if its data is so large that as many copies
    /// as there are slots would not fit in memory.
    pub async fn to_measure(&self, data_bytes: u64) -> Turn<'_> {
        if self.card.is_some() {
            return self.whole_card().await;
        }
        let slots = u64::from(self.machine.compile_workers);
        let needed = (COPIES_OF_DATA * data_bytes * slots).div_ceil(self.machine.memory_bytes);
        self.with_slots(Turn::default(), needed.clamp(1, slots) as u32).await
    }

    /// Tests share a card with each other, but never with a measurement. They compile as they go,
    /// so each also takes one of the host's compile slots.
    pub async fn to_test(&self, alone: bool) -> Turn<'_> {
        let turn = match &self.card {
            Some(card) if !alone => {
                Turn { _share_of_card: Some(card.read().await), ..Turn::default() }
            }
            _ => self.whole_card().await,
        };
        self.with_slots(turn, 1).await
    }

    async fn whole_card(&self) -> Turn<'_> {
        let Some(card) = &self.card else { return Turn::default() };
        Turn { _whole_card: Some(card.write().await), ..Turn::default() }
    }

    async fn with_slots<'a>(&'a self, turn: Turn<'a>, count: u32) -> Turn<'a> {
        Turn { _compile_slots: self.machine.compile_slots.acquire_many(count).await.ok(), ..turn }
    }
}
