//! What a trial needs before it can start: sources, inputs and right answers, each made once.

use std::sync::Arc;

use farm_workload::launch::{Call, Data, Deadlines, Source};
use farm_workload::library::LibraryKernel;
use farm_workload::model::{Digest, Disposition, Outcome, Reply, Status};
use farm_workload::work::{Order, Work};

use super::Device;
use super::attempt::{Context, Step};
use super::blame::Verdict;
use crate::cache::{Entry, unwritable};
use crate::protocol::Failure;

/// A reference is usually the plainest and slowest kernel of all.
const REFERENCE_SLOWNESS: u64 = 4;

/// One entry for each of an order's launches, or problems.
#[derive(Default)]
pub struct Materials {
    pub sources: Vec<Arc<Entry>>,
    pub fixtures: Vec<Arc<Entry>>,
}

impl Device {
    pub(super) async fn gather_materials(
        &self,
        work: &Work,
        context: &Context,
    ) -> Result<Materials, Verdict> {
        let mut materials = Materials::default();
        for launch in work.order.launches() {
            materials.sources.push(match &launch.call.program.source {
                Source::Blob(digest) => self.blob(digest).await?,
                Source::Library(kernel) => self.library_source(*kernel, work, context).await?,
            });
            materials
                .fixtures
                .push(self.fixture(&launch.data, Some(&launch.call), work, context).await?);
        }
        if let Order::CheckInLibrary { problems, .. } = &work.order {
            for data in problems {
                materials.fixtures.push(self.fixture(data, None, work, context).await?);
            }
        }
        Ok(materials)
    }

    pub(super) fn host_trouble(&self, failure: Failure) -> Verdict {
        self.quarantine(&failure);
        (Disposition::Returned, Outcome::default())
    }

    pub(super) async fn blob(&self, digest: &Digest) -> Result<Arc<Entry>, Verdict> {
        self.machine.cache.blob(digest).await.map_err(|failure| self.host_trouble(failure))
    }

    async fn library_source(
        &self,
        kernel: LibraryKernel,
        work: &Work,
        context: &Context,
    ) -> Result<Arc<Entry>, Verdict> {
        let library = kernel.family.library;
        let build = context.libraries.build_of(library.id);
        let entry = self.machine.cache.source(&(&self.class, kernel, build));
        let capture = async || {
            let order = Order::ReadLibrary(kernel);
            let verdict =
                self.judge(&Step::Order(&order, &Materials::default()), work, context).await;
            let Reply::Library(found) = &verdict.1.reply else {
                return Err(abort(&format!("{} cannot be used", library.name), verdict));
            };
            std::fs::write(&entry.path, &found.source)
                .map_err(|error| self.host_trouble(unwritable(error)))?;
            Ok(Vec::new())
        };
        entry.ready.get_or_try_init(capture).await?;
        Ok(entry)
    }

    /// `trial` is the call that the fixture is for.
    async fn fixture(
        &self,
        data: &Data,
        trial: Option<&Call>,
        work: &Work,
        context: &Context,
    ) -> Result<Arc<Entry>, Verdict> {
        // A reference kernel's answer is the device's own; the host's is the same for all.
        let entry = self.machine.cache.fixture(&(data, data.reference_call().map(|_| &self.class)));
        let make = async || {
            let mut blobs = Vec::new();
            for digest in data.blobs() {
                blobs.push(self.blob(digest).await?);
            }
            std::fs::create_dir_all(&entry.path)
                .map_err(|error| self.host_trouble(unwritable(error)))?;
            let run_ms = work.deadlines.run_ms.saturating_mul(REFERENCE_SLOWNESS);
            let work = Work {
                deadlines: Deadlines { run_ms, ..work.deadlines },
                order: Order::Verify(Vec::new()),
            };
            let mut verdict = self.judge(&Step::Fixture(data, &entry.path), &work, context).await;
            if verdict.1.status == Status::BuildError
                && let Some(data) = trial.and_then(|trial| data.with_macros_of(trial))
            {
                verdict = self.judge(&Step::Fixture(&data, &entry.path), &work, context).await;
                if verdict.1.status == Status::BuildError {
                    return Err(verdict);
                }
            }
            match verdict {
                (Disposition::Done, Outcome { status: Status::Pass, .. }) => Ok(blobs),
                verdict => Err(abort("the reference failed, so nothing can be checked", verdict)),
            }
        };
        entry.ready.get_or_try_init(make).await?;
        Ok(entry)
    }
}

/// A failure here would be every trial's, so it is reported once, for the job.
fn abort(what: &str, (disposition, outcome): Verdict) -> Verdict {
    if disposition != Disposition::Done {
        return (disposition, outcome);
    }
    let detail = format!("{what} ({}: {})", outcome.status, outcome.detail);
    (Disposition::Aborted, Outcome { detail, ..outcome })
}
