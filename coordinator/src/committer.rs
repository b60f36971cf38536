//! The one thread that writes. It commits in groups, so that many results share one sync.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::metrics::Metrics;
use crate::scheduler::Change;
use crate::store::{Store, StoreError};

/// Past this the scheduler waits, so that a slow disk cannot fill the memory with results.
const QUEUED_BATCHES: usize = 32;

/// Changes, and what may happen only once they and all earlier ones are on disk.
#[derive(Default)]
pub struct Batch {
    pub changes: Vec<Change>,
    pub effects: Vec<Box<dyn FnOnce() + Send>>,
}

/// A failed write ends the thread, and its reason goes to `halt`.
pub fn start(
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    halt: watch::Sender<Option<String>>,
) -> SyncSender<Batch> {
    let (sender, batches) = sync_channel(QUEUED_BATCHES);
    thread::spawn(move || {
        while let Ok(first) = batches.recv() {
            let Batch { changes, effects } = gather(first, &batches, &store);
            if let Err(error) = commit(&store, &metrics, changes) {
                halt.send_replace(Some(error.to_string()));
                return;
            }
            effects.into_iter().for_each(|effect| effect());
        }
    });
    sender
}

fn commit(store: &Store, metrics: &Metrics, changes: Vec<Change>) -> Result<(), StoreError> {
    if changes.is_empty() {
        return Ok(());
    }
    let status = |change: &Change| match change {
        Change::Result { result, .. } => Some(result.outcome.status),
        _ => None,
    };
    let (statuses, began): (Vec<_>, _) =
        (changes.iter().filter_map(status).collect(), Instant::now());
    store.commit(changes)?;
    metrics.commit_seconds.observe(began.elapsed().as_secs_f64());
    statuses.into_iter().for_each(|status| metrics.count_result(status));
    Ok(())
}

/// Adds whatever else is waiting. sled cannot go on after a failed write, so on a full disk the
/// batch is held back, unacknowledged, until there is room.
fn gather(mut group: Batch, batches: &Receiver<Batch>, store: &Store) -> Batch {
    loop {
        for batch in batches.try_iter().take(QUEUED_BATCHES) {
            group.changes.extend(batch.changes);
            group.effects.extend(batch.effects);
        }
        if group.changes.is_empty() || !store.is_full() {
            return group;
        }
        thread::sleep(Duration::from_millis(100));
    }
}
