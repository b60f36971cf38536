//! Backups on a schedule.

use std::convert::Infallible;

use farm_schedule::Schedule;

use super::Storage;
use crate::clock::{wait_until, wall_clock};
use crate::store::BackupFolder;

const RETRY_AFTER_MS: u64 = 600_000;

#[derive(Clone, Debug)]
pub struct BackupPlan {
    pub folder: BackupFolder,
    pub schedule: Schedule,
}

impl BackupPlan {
    /// One that was missed while the coordinator was down is made at once, and so is the first.
    pub async fn keep(&self, storage: &Storage) -> Infallible {
        let after =
            |time: u64| self.schedule.next_after(time.min(wall_clock())).unwrap_or(u64::MAX);
        let mut due = self.folder.latest(&storage.0).map_or(0, after);
        loop {
            while wall_clock() < due {
                wait_until(Some(due), wall_clock()).await;
                // The clock may have been set back.
                due = due.min(after(u64::MAX));
            }
            let folder = self.folder.clone();
            let made = storage.with(move |store| folder.add(store, wall_clock())).await;
            due = after(u64::MAX);
            match made {
                Ok((path, check)) if check.damage.is_empty() => {
                    tracing::info!(file = %path.display(), "backed up")
                }
                Ok((path, check)) => {
                    tracing::error!(file = %path.display(), "the backup has damage in it: {}", check.damage.join("; "))
                }
                Err(error) => {
                    tracing::error!("the scheduled backup failed: {error}");
                    due = due.min(wall_clock() + RETRY_AFTER_MS);
                }
            }
        }
    }
}
