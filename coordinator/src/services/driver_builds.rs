//! The drivers that jobs bring: which of them agents are to offer, and the wait for a job's devices.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use farm_model::selector::Selector;
use farm_model::{DeviceState, Digest, DriverBuild, Host, Job, JobId, JobRequest};
use futures_util::Stream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::WatchStream;

use super::{Devices, Storage};
use crate::error::{RequestError, refuse};
use crate::runtime::Board;
use crate::store::Store;

/// For fetching, listing and probing. An agent that takes longer is left out.
const LOADS_WITHIN: Duration = Duration::from_secs(600);

/// One job's builds. Agents keep them while the job is being submitted, or runs.
#[derive(Clone)]
struct Wanted {
    builds: BTreeMap<Digest, DriverBuild>,
    selector: Selector,
    /// How many [`Submission`]s of the job there are.
    submissions: usize,
}

type WantedByJob = watch::Sender<BTreeMap<JobId, Wanted>>;

/// Keeps a job's builds on offer until it is dropped, by when an admitted job is on the board.
pub struct Submission {
    job: JobId,
    wanted: WantedByJob,
}

impl Drop for Submission {
    fn drop(&mut self) {
        self.wanted.send_modify(|jobs| {
            jobs.entry(self.job.clone()).and_modify(|wanted| wanted.submissions -= 1);
        });
    }
}

impl Wanted {
    fn of(request: &JobRequest) -> Result<Self, RequestError> {
        let selector = Selector::parse(&request.selectors)
            .map_err(|error| RequestError::Invalid(error.to_string()))?;
        let builds = request.drivers.iter().map(|build| (build.id(), build.clone())).collect();
        Ok(Self { builds, selector, submissions: 0 })
    }

    fn is_loading_on(&self, host: &Host) -> bool {
        let is_listed = |build: &Digest| host.devices.iter().any(|device| device.upload == *build);
        self.is_for(host) && !self.builds.keys().all(is_listed)
    }

    fn has_ready_device(&self, hosts: &[Host], upload: &Digest) -> bool {
        hosts.iter().flat_map(|host| &host.devices).any(|device| {
            device.upload == *upload
                && matches!(device.state, DeviceState::Ready | DeviceState::Busy)
                && self.selector.matches(device)
        })
    }

    fn is_for(&self, host: &Host) -> bool {
        host.connected && host.accepts_drivers && self.selector.may_match_on(host)
    }
}

#[derive(Clone)]
pub struct DriverBuilds {
    wanted: WantedByJob,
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
            let own = jobs.values().filter(|wanted| wanted.is_for(&host));
            let builds: BTreeMap<_, _> = own.flat_map(|wanted| &wanted.builds).collect();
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
    ) -> Result<Option<Submission>, RequestError> {
        request.check_drivers().map_err(RequestError::Invalid)?;
        let wanted = Wanted::of(request)?;
        let patience_ends = Instant::now() + Duration::from_millis(request.wait_for_devices_ms);
        let submission = match (wanted.builds.is_empty(), request.wait_for_devices_ms) {
            (true, 0) => return Ok(None),
            (true, _) => None,
            (false, _) => Some(self.offer(job, wanted.clone()).await?),
        };
        let uploads = request.uploads();
        let mut host_changes = self.devices.changes();
        loop {
            let hosts = self.devices.hosts_with_uploads().await?;
            let deadline = if hosts.iter().any(|host| wanted.is_loading_on(host)) {
                patience_ends + LOADS_WITHIN
            } else if uploads.iter().all(|upload| wanted.has_ready_device(&hosts, upload)) {
                return Ok(submission);
            } else {
                patience_ends
            };
            if Instant::now() >= deadline {
                return Ok(submission);
            }
            drop(timeout_at(deadline, host_changes.changed()).await);
        }
    }

    async fn offer(&self, job: &JobId, wanted: Wanted) -> Result<Submission, RequestError> {
        let checked = self.storage.with(|store| {
            wanted.builds.values().try_for_each(|build| check_files(store, build)).map(|()| wanted)
        });
        let wanted = checked.await?;
        self.wanted.send_modify(|jobs| jobs.entry(job.clone()).or_insert(wanted).submissions += 1);
        Ok(Submission { job: job.clone(), wanted: self.wanted.clone() })
    }

    /// Takes back the drivers of jobs that have stopped, and offers those of jobs that were resumed.
    pub async fn keep_current(&self) -> Infallible {
        let mut job_changes = self.board.state_changes();
        let mut submissions = self.wanted.subscribe();
        loop {
            self.wanted.send_if_modified(|jobs| {
                let before = jobs.len();
                jobs.retain(|id, wanted| wanted.submissions > 0 || self.board.watch(id).is_some());
                jobs.len() < before
            });
            self.offer_resumed().await;
            tokio::select! {
                _ = job_changes.changed() => {}
                _ = submissions.changed() => {}
            }
        }
    }

    async fn offer_resumed(&self) {
        let with_drivers = |job: &Job| {
            let has_drivers = job.classes.iter().any(|class| !class.upload.is_empty());
            has_drivers.then(|| (job.id.clone(), job.number))
        };
        for (id, number) in self.board.find_all(with_drivers) {
            if !self.wanted.borrow().contains_key(&id)
                && let Ok(definition) =
                    self.storage.with(move |store| store.definition(number)).await
                && let Ok(wanted) = Wanted::of(&definition.request)
            {
                self.wanted.send_modify(|jobs| _ = jobs.entry(id).or_insert(wanted));
            }
        }
    }
}

fn check_files(store: &Store, build: &DriverBuild) -> Result<(), RequestError> {
    let files: BTreeMap<_, _> = build.files.iter().map(|file| (&file.digest, &file.path)).collect();
    let mut bytes = 0;
    for (digest, path) in files {
        let Ok((_, length)) = store.blobs.file(digest) else {
            refuse!(
                Invalid,
                "{}: `{path}` was not uploaded whole, or retention has removed it; submit the build again",
                build.name
            )
        };
        bytes += length;
    }
    if bytes > DriverBuild::MAX_BYTES {
        refuse!(Invalid, "{}: it is past the limit of 4 GiB", build.name);
    }
    Ok(())
}
