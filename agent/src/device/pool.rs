//! Warm workers, waiting for their next trial.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use farm_model::ClassId;

use crate::mutex::locked;
use crate::worker_handle::WorkerHandle;

/// Drivers leak, so a worker is replaced after this many trials.
const MAX_USES: u32 = 2000;
/// An idle host gives its memory, and its GPUs' contexts, back.
const MAX_IDLE: Duration = Duration::from_secs(30);

/// One device's pools.
#[derive(Clone)]
pub struct Pools {
    pub runners: Arc<Pool>,
    pub compilers: Arc<Pool>,
}

/// Twins share their compilers, since each one holds a context.
#[derive(Default)]
pub struct CompilerPools(Mutex<HashMap<ClassId, Arc<Pool>>>);

impl CompilerPools {
    pub fn of_class(&self, class: &ClassId) -> Arc<Pool> {
        locked(&self.0).entry(class.clone()).or_default().clone()
    }
}

#[derive(Default)]
pub struct Pool {
    idle: Mutex<Vec<(WorkerHandle, Instant)>>,
}

impl Pool {
    pub fn take(&self) -> Option<WorkerHandle> {
        let mut idle = locked(&self.idle);
        std::iter::from_fn(|| idle.pop()).find_map(|(mut worker, _)| {
            (!worker.process.has_ended() && worker.process.has_its_folders()).then_some(worker)
        })
    }

    pub fn put(&self, mut worker: WorkerHandle) {
        worker.uses += 1;
        if worker.uses < MAX_USES {
            locked(&self.idle).push((worker, Instant::now()));
        }
    }

    pub fn retire_idle(&self) {
        locked(&self.idle).retain(|(worker, since)| {
            since.elapsed() < MAX_IDLE && worker.process.has_its_folders()
        });
    }

    pub fn clear(&self) {
        locked(&self.idle).clear();
    }
}
