//! The drivers that jobs bring: which of them agents are to offer, and the wait for a job's devices.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use farm_model::selector::Selector;
use farm_model::{Device, DeviceState, Digest, DriverBuild, Host, Job, JobId, JobRequest};
use futures_util::Stream;
use tokio::sync::watch;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

use super::{Devices, Storage};
use crate::error::RequestError;
use crate::runtime::Board;
use crate::store::Store;

const LOOK_EVERY: Duration = Duration::from_millis(100);
/// For fetching, listing and probing. An agent that takes longer is left out.
const LOADS_WITHIN: Duration = Duration::from_secs(600);

/// One job's builds. Agents keep them for as long as this is held, or the job runs.
pub struct Wanted {
    builds: BTreeMap<Digest, DriverBuild>,
    selector: Selector,
}

impl Wanted {
    fn of(request: &JobRequest) -> Result<Arc<Self>, RequestError> {
        let selector = Selector::parse(&request.selectors)
            .map_err(|error| RequestError::Invalid(error.to_string()))?;
        Ok(Arc::new(Self {
            builds: request.drivers.iter().map(|build| (build.id(), build.clone())).collect(),
            selector,
        }))
    }

    fn is_for(&self, host: &Host) -> bool {
        host.connected && host.accepts_drivers && self.selector.may_match_on(host)
    }
}

#[derive(Clone)]
pub struct DriverBuilds {
    wanted: watch::Sender<BTreeMap<JobId, Arc<Wanted>>>,
    storage: Storage,
    devices: Devices,
    board: Arc<Board>,
}

impl DriverBuilds {
    pub fn new(storage: Storage, devices: Devices, board: Arc<Board>) -> Self {
        Self { wanted: watch::Sender::default(), storage, devices, board }
    }

    /// All that a host is to offer, now and after each change.
    pub fn for_host(&self, host: Host) -> impl Stream<Item = Vec<DriverBuild>> + use<> {
        let mut sent = None;
        WatchStream::new(self.wanted.subscribe()).filter_map(move |jobs| {
            let builds: BTreeMap<_, _> =
                jobs.values().filter(|it| it.is_for(&host)).flat_map(|it| &it.builds).collect();
            let ids: BTreeSet<Digest> = builds.keys().copied().cloned().collect();
            (host.accepts_drivers && sent.replace(ids.clone()) != Some(ids))
                .then(|| builds.into_values().cloned().collect())
        })
    }

    /// Returns once agents have loaded the job's drivers, and it has a device or has waited its time.
    pub async fn wait_for_devices(
        &self,
        job: &JobId,
        request: &JobRequest,
    ) -> Result<Arc<Wanted>, RequestError> {
        request.check_drivers().map_err(RequestError::Invalid)?;
        let (wanted, uploads, began) = (Wanted::of(request)?, request.uploads(), Instant::now());
        if !wanted.builds.is_empty() {
            let builds = wanted.clone();
            self.storage
                .with(move |store| {
                    builds.builds.values().try_for_each(|build| check_files(store, build))
                })
                .await?;
            self.wanted.send_modify(|jobs| drop(jobs.insert(job.clone(), wanted.clone())));
        } else if request.wait_for_devices_ms == 0 {
            return Ok(wanted);
        }
        let patience = Duration::from_millis(request.wait_for_devices_ms);
        loop {
            let hosts = self.devices.hosts_with_uploads().await?;
            let lacks_one = |host: &Host| {
                wanted.builds.keys().any(|id| host.devices.iter().all(|it| it.upload != *id))
            };
            let is_loading = hosts.iter().any(|host| wanted.is_for(host) && lacks_one(host));
            let is_ready = |it: &&Device| {
                matches!(it.state, DeviceState::Ready | DeviceState::Busy)
                    && wanted.selector.matches(it)
            };
            let ready: BTreeSet<_> = hosts
                .iter()
                .flat_map(|host| &host.devices)
                .filter(is_ready)
                .map(|it| &it.upload)
                .collect();
            let waited = began.elapsed();
            if !is_loading && (uploads.iter().all(|it| ready.contains(it)) || waited >= patience)
                || waited >= patience + LOADS_WITHIN
            {
                return Ok(wanted);
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Takes back the drivers of jobs that have stopped, and offers those of jobs that were resumed.
    pub async fn keep_current(&self) -> Infallible {
        let has_drivers =
            |job: &Job| job.classes.iter().any(|it| !it.upload.is_empty()).then_some(job.number);
        loop {
            tokio::time::sleep(LOOK_EVERY).await;
            // Looked at first: a new job is on the board before its submit lets go.
            let let_go: Vec<_> = self
                .wanted
                .borrow()
                .iter()
                .filter(|(_, it)| Arc::strong_count(it) == 1)
                .map(|(id, _)| id.clone())
                .collect();
            let running: BTreeMap<_, _> = self.board.look_at_all(has_drivers).into_iter().collect();
            for id in let_go.iter().filter(|id| !running.contains_key(id)) {
                self.wanted.send_modify(|jobs| drop(jobs.remove(id)));
            }
            for (id, number) in running.into_iter().filter_map(|(id, number)| Some((id, number??)))
            {
                if !self.wanted.borrow().contains_key(&id)
                    && let Ok(definition) =
                        self.storage.with(move |store| store.definition(number)).await
                    && let Ok(wanted) = Wanted::of(&definition.request)
                {
                    self.wanted.send_modify(|jobs| drop(jobs.insert(id, wanted)));
                }
            }
        }
    }
}

fn check_files(store: &Store, build: &DriverBuild) -> Result<(), RequestError> {
    let refusal = |cause: String| RequestError::Invalid(format!("{}: {cause}", build.name));
    let (files, mut bytes) =
        (build.files.iter().map(|it| (&it.digest, &it.path)).collect::<BTreeMap<_, _>>(), 0);
    for (digest, path) in files {
        let missing = |_| {
            refusal(format!(
                "`{path}` was not uploaded whole, or retention has removed it; submit the build again"
            ))
        };
        bytes += store.blobs.file(digest).map_err(missing)?.1;
    }
    (bytes <= DriverBuild::MAX_BYTES)
        .then_some(())
        .ok_or_else(|| refusal("it is past the limit of 4 GiB".into()))
}
