//! What a trial needs before it can start: sources, inputs and right answers, each made once.
//!
//! An error here is the trial's end, since it cannot start without them.

use std::sync::Arc;

use farm_blas::library::LibraryKernel;
use farm_model::{CircumstanceKind, Digest, Disposition, Outcome, Reason, Reply, Status};
use farm_spec::launch::{Commands, Data, Launch, LibraryKernelId, Source};
use farm_spec::work::Readings;

use super::dataset::Dataset;
use super::lease::Completion;
use super::measure::TimingMode;
use super::task::{PreparedLaunch, Task, codes_of};
use super::tuning::TuningRunner;
use crate::blob_source::BlobError;
use crate::cache::Entry;
use crate::device::Device;
use crate::protocol::{Code, Failure};

/// A reference is usually the plainest and slowest kernel of all.
const REFERENCE_SLOWNESS: u64 = 4;

/// A runner makes what cannot be downloaded, under the same rules of blame as the trial itself.
impl TuningRunner<'_> {
    pub async fn launch_task<'a>(
        &self,
        wanted: &'a [Launch],
        timing: TimingMode,
        readings: Readings,
    ) -> Result<Task<'a>, Completion> {
        let is_final = matches!(timing, TimingMode::Final { .. });
        let mut launches = Vec::new();
        for launch in wanted {
            let mut prepared = self.launch(launch).await?;
            if is_final && let Some(data) = launch.data.second_draw() {
                prepared.second_draw = match self.dataset(&data, Some(&launch.commands)).await {
                    Ok(dataset) => Some(dataset.fixture),
                    Err(returned) if returned.disposition == Disposition::Returned => {
                        return Err(returned);
                    }
                    // The reference fails on those inputs, which says nothing about a finalist.
                    Err(_) => None,
                };
            }
            launches.push(prepared);
        }
        Ok(Task::Launch { launches, timing, readings })
    }

    pub async fn launch<'a>(
        &self,
        Launch { commands, data }: &'a Launch,
    ) -> Result<PreparedLaunch<'a>, Completion> {
        let sources = self.sources(commands).await?;
        let dataset = self.dataset(data, Some(commands)).await?;
        Ok(PreparedLaunch { commands, sources, dataset, second_draw: None })
    }

    async fn sources(&self, commands: &Commands) -> Result<Vec<Arc<Entry>>, Completion> {
        let mut sources = Vec::new();
        for program in commands.programs() {
            sources.push(match &program.source {
                Source::Blob(digest) => blob(self.device, digest).await?,
                Source::Library(id) => self.library_source(id).await?,
            });
        }
        Ok(sources)
    }

    /// Each program's code, with the index of its launch. The files stay while the launches' task is held.
    pub async fn codes(&self, launches: &[Launch]) -> Result<Vec<(u32, Code)>, Completion> {
        let mut codes = Vec::new();
        for (index, Launch { commands, .. }) in (0..).zip(launches) {
            let sources = self.sources(commands).await?;
            codes.extend(codes_of(commands, &sources).map(|code| (index, code)));
        }
        Ok(codes)
    }

    pub async fn datasets<'a>(&self, wanted: &'a [Data]) -> Result<Vec<Dataset<'a>>, Completion> {
        let mut datasets = Vec::new();
        for data in wanted {
            datasets.push(self.dataset(data, None).await?);
        }
        Ok(datasets)
    }

    async fn library_source(&self, id: &LibraryKernelId) -> Result<Arc<Entry>, Completion> {
        let kernel = LibraryKernel::named(id).map_err(Completion::not_run)?;
        let device = self.device;
        let library = kernel.family.library;
        let build = self.lease.libraries.build_of(library.id);
        let entry = device.machine.cache.source(&(&device.class, kernel, build));
        let read = async || {
            let read = self.run(&Task::ReadLibrary(kernel)).await;
            let Reply::Library(found) = &read.outcome.reply else {
                return Err(abort(read, |status, detail| {
                    format!("{} cannot be used ({status}: {detail})", library.name).into()
                }));
            };
            std::fs::write(&entry.path, &found.source)
                .map_err(|error| quarantine(device, Failure::unwritable(error)))?;
            Ok(Vec::new())
        };
        entry.ready.get_or_try_init(read).await?;
        Ok(entry)
    }

    /// `trial` is what the dataset is for.
    async fn dataset<'a>(
        &self,
        own: &'a Data,
        trial: Option<&Commands>,
    ) -> Result<Dataset<'a>, Completion> {
        let device = self.device;
        let data = &own.for_reference();
        // A reference kernel's answer is the device's own; the host's is the same for all.
        // Making the fixture also shows whether the device has what the data needs.
        let is_of_device = data.reference_commands().is_some()
            || !data.requires.is_empty()
            || data.memories().any(|memory| memory.image.is_some());
        let key = (data, is_of_device.then_some(&device.class));
        let fixture = device.machine.cache.fixture(&key);
        let make = async || {
            let blobs = blobs(device, data.blobs()).await?;
            let folder = &*fixture.path;
            std::fs::create_dir_all(folder)
                .map_err(|error| quarantine(device, Failure::unwritable(error)))?;
            let mut runner = *self;
            runner.deadlines.run_ms = runner.deadlines.run_ms.saturating_mul(REFERENCE_SLOWNESS);
            let mut made = runner.run(&Task::MakeFixture { data, folder, in_place_of: None }).await;
            if made.outcome.status == Status::BuildError
                && let Some(other) = trial.and_then(|trial| data.with_macros_of(trial))
            {
                let in_place_of = data.reference_commands();
                let error = made.outcome.detail;
                made = runner.run(&Task::MakeFixture { data: &other, folder, in_place_of }).await;
                match made.outcome.status {
                    Status::BuildError => return Err(made),
                    Status::LaunchError => {
                        made.outcome.detail.add(CircumstanceKind::Introduced, format!("{error}; "))
                    }
                    _ => {}
                }
            }
            match (made.disposition, made.outcome.status) {
                (Disposition::Done, Status::Pass) => {
                    fixture.remarks.get_or_init(|| made.outcome.remarks);
                    Ok(blobs)
                }
                (Disposition::Done, Status::Skip) => Err(Completion::aborted(made.outcome)),
                (Disposition::Returned, _) => {
                    // These attempts join those of a trial whose own kernel has not run.
                    for attempt in &mut made.outcome.attempts {
                        attempt.detail.add(CircumstanceKind::MakingAnswer, "");
                    }
                    Err(made)
                }
                _ => Err(abort(made, |status, detail| {
                    detail.with(CircumstanceKind::ReferenceFailed, status)
                })),
            }
        };
        fixture.ready.get_or_try_init(make).await?;
        Ok(Dataset { data: own, fixture })
    }
}

/// The files stay in the cache for as long as these are held.
pub async fn blobs(device: &Device, digests: Vec<&Digest>) -> Result<Vec<Arc<Entry>>, Completion> {
    let mut blobs = Vec::new();
    for digest in digests {
        blobs.push(blob(device, digest).await?);
    }
    Ok(blobs)
}

async fn blob(device: &Device, digest: &Digest) -> Result<Arc<Entry>, Completion> {
    device.machine.cache.blob(digest).await.map_err(|error| match error {
        BlobError::Disk(error) => quarantine(device, Failure::unwritable(error)),
        BlobError::Network => Completion::handed_back(Outcome::default()),
        BlobError::Lost(cause) => {
            let detail = format!("a file of the job is lost: {cause}");
            Completion::aborted(Outcome::new(Status::NotRun, detail))
        }
    })
}

/// Quarantines the device for a failure of the host, before any attempt.
fn quarantine(device: &Device, failure: Failure) -> Completion {
    device.health.quarantine(&failure);
    Completion::handed_back(Outcome::default())
}

/// A failure to make materials would be every trial's. Work that was handed back has not failed.
fn abort(completion: Completion, explain: impl FnOnce(Status, Reason) -> Reason) -> Completion {
    let Completion { disposition: Disposition::Done, outcome } = completion else {
        return completion;
    };
    let detail = explain(outcome.status, outcome.detail);
    Completion::aborted(Outcome { detail, ..outcome })
}
