//! Backups on a schedule.

use std::convert::Infallible;
use std::time::Duration;

use farm_schedule::Schedule;

use super::Storage;
use crate::clock::wall_clock;
use crate::store::BackupFolder;

const LOOK_EVERY: Duration = Duration::from_secs(1);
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
            // The wall clock may jump, so it is read again and again.
            while wall_clock() < due {
                tokio::time::sleep(LOOK_EVERY).await;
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
