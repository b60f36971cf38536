//! The launches that are not known to have ended. The ledger shows each queue's oldest.
//!
//! The driver calls back only for a launch that is *watched*. Any other has ended once a later one has,
//! or once the program has waited for it.

use std::collections::{BTreeMap, VecDeque};

use crate::codec::Encode;
use crate::launch::Launch;
use crate::ledger::{Ledger, SLOTS};

/// The one that is running is among those shown, since the next callback is never further off.
const MOST_UNWATCHED_IN_A_ROW: usize = 78;
const SHOWN_FOR_A_QUEUE: usize = MOST_UNWATCHED_IN_A_ROW + 2;
/// After one failure on a GPU, all later launches fail too.
const FAILURES_SHOWN: usize = 4;

pub struct Running {
    ledger: &'static Ledger,
    /// By their addresses.
    queues: BTreeMap<usize, Queue>,
    free_slots: Vec<usize>,
    failures: usize,
}

#[derive(Default)]
struct Queue {
    /// The oldest first.
    launches: VecDeque<Entry>,
    /// How many of those, from the first, have slots.
    shown: usize,
    unwatched_in_a_row: usize,
}

struct Entry {
    number: u64,
    encoded: Vec<u8>,
    is_watched: bool,
    slot: Option<usize>,
    /// The address of the event that the program has for it.
    event: usize,
}

impl Running {
    pub fn new(ledger: &'static Ledger) -> Self {
        Self { ledger, queues: BTreeMap::new(), free_slots: (0..SLOTS).collect(), failures: 0 }
    }

    pub fn awaits_callbacks(&self) -> bool {
        self.queues.values().flat_map(|queue| &queue.launches).any(|entry| entry.is_watched)
    }

    /// Whether the queue's next launch must be watched.
    pub fn needs_watching(&self, queue: usize) -> bool {
        self.queues.get(&queue).is_some_and(|own| own.unwatched_in_a_row >= MOST_UNWATCHED_IN_A_ROW)
    }

    pub fn begin(&mut self, queue: usize, launch: &Launch, is_watched: bool) {
        let mut encoded = Vec::with_capacity(512);
        drop(launch.write(&mut encoded));
        let own = self.queues.entry(queue).or_default();
        own.unwatched_in_a_row = if is_watched { 0 } else { own.unwatched_in_a_row + 1 };
        own.launches.push_back(Entry {
            number: launch.number,
            encoded,
            is_watched,
            slot: None,
            event: 0,
        });
        self.show_oldest(queue);
    }

    pub fn set_event(&mut self, queue: usize, number: u64, event: usize) {
        let launches = self.queues.get_mut(&queue).into_iter().flat_map(|own| &mut own.launches);
        launches
            .rev()
            .find(|entry| entry.number == number)
            .into_iter()
            .for_each(|entry| entry.event = event);
    }

    /// A launch that has failed keeps its slot for good.
    pub fn end(&mut self, queue: usize, number: u64, error: Option<i32>) {
        let launches = self.queues.get(&queue).map(|own| &own.launches);
        let position = launches.and_then(|all| all.iter().position(|entry| entry.number == number));
        position.into_iter().for_each(|position| self.remove(queue, position, error));
        self.show_oldest(queue);
    }

    /// The queue has come past the launch with this number.
    pub fn end_unwatched(&mut self, queue: usize, through: u64) {
        let mut position = 0;
        while let Some(entry) = self.queues.get(&queue).and_then(|own| own.launches.get(position))
            && entry.number <= through
        {
            match entry.is_watched {
                true => position += 1,
                false => self.remove(queue, position, None),
            }
        }
        self.show_oldest(queue);
    }

    /// The program has waited for this event.
    pub fn end_through_event(&mut self, event: usize) {
        let found = self.queues.iter().find_map(|(queue, own)| {
            let newest = own
                .launches
                .iter()
                .rev()
                .take(SHOWN_FOR_A_QUEUE)
                .find(|entry| entry.event == event);
            Some((*queue, newest?.number))
        });
        found.into_iter().for_each(|(queue, number)| self.end_unwatched(queue, number));
    }

    fn remove(&mut self, queue: usize, position: usize, error: Option<i32>) {
        let Some(own) = self.queues.get_mut(&queue) else { return };
        let Some(slot) = own.launches.remove(position).and_then(|entry| entry.slot) else { return };
        own.shown -= 1;
        match error.filter(|_| self.failures < FAILURES_SHOWN) {
            Some(code) => {
                self.failures += 1;
                self.ledger.set_failed(slot, code);
            }
            None => {
                self.ledger.clear(slot);
                self.free_slots.push(slot);
            }
        }
    }

    fn show_oldest(&mut self, queue: usize) {
        let Some(own) = self.queues.get_mut(&queue) else { return };
        while let Some(entry) =
            own.launches.get_mut(own.shown).filter(|_| own.shown < SHOWN_FOR_A_QUEUE)
            && let Some(slot) = self.free_slots.pop()
        {
            self.ledger.set_running(slot, &entry.encoded);
            entry.slot = Some(slot);
            own.shown += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering};

    use super::*;
    use crate::ledger::{Report, WORDS};

    #[test]
    fn the_ledger_shows_the_launch_that_fails_however_many_are_queued() {
        let words = &*Vec::from_iter((0..WORDS).map(|_| AtomicU64::new(0))).leak();
        let mut running = Running::new(Box::leak(Ledger::new(words).into()));
        let mut watched = Vec::new();
        for number in 1..=1000 {
            let none = Vec::new;
            let launch = Launch {
                number,
                kernel: 1,
                global: none(),
                local: none(),
                offset: none(),
                arguments: Vec::new(),
            };
            let is_watched = running.needs_watching(7);
            running.begin(7, &launch, is_watched);
            watched.extend(is_watched.then_some(number));
        }
        assert!(watched.len() < 15);
        // The launch 700 fails, and so does each after it.
        for number in watched {
            if number < 700 {
                running.end_unwatched(7, number);
            }
            running.end(7, number, (number >= 700).then_some(-5));
        }
        let bytes: Vec<_> =
            words.iter().flat_map(|word| word.load(Ordering::Relaxed).to_ne_bytes()).collect();
        let unfinished = Report::read(&bytes).unwrap().unfinished;
        let shown =
            |number| unfinished.iter().find(|own| own.launch.number == number).map(|own| own.error);
        assert_eq!([shown(600), shown(700), shown(711)], [None, Some(None), Some(Some(-5))]);
    }
}
