//! The one thread that writes. All that came during one commit shares the next one's sync.

use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::Feedback;
use crate::change::Change;
use crate::engine::Event;
use crate::metrics::Metrics;
use crate::store::{Store, StoreError};

/// A failed write ends the thread, and its reason goes to `halt`.
pub fn start(
    store: Arc<Store>,
    metrics: Arc<Metrics>,
    engine: Feedback,
    halt: watch::Sender<Option<String>>,
) -> Sender<Vec<Change>> {
    let (sender, commits) = mpsc::channel();
    thread::spawn(move || {
        for changes in commits {
            // sled cannot go on after a failed write, so the changes wait, unacknowledged, for room.
            while store.is_full() {
                thread::sleep(Duration::from_millis(100));
            }
            if let Err(error) = commit(&store, &metrics, changes) {
                halt.send_replace(Some(error.to_string()));
                return;
            }
            engine.send(Event::Committed);
        }
    });
    sender
}

fn commit(store: &Store, metrics: &Metrics, changes: Vec<Change>) -> Result<(), StoreError> {
    let status = |change: &Change| match change {
        Change::Result { result, .. } => Some(result.outcome.status),
        _ => None,
    };
    let statuses: Vec<_> = changes.iter().filter_map(status).collect();
    let began = Instant::now();
    store.commit(changes)?;
    metrics.commit_seconds.observe(began.elapsed().as_secs_f64());
    statuses.into_iter().for_each(|status| metrics.count_result(status));
    Ok(())
}
