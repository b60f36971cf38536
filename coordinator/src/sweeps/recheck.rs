//! Measures the times that leave doubt again, in rounds. The night's other jobs have ended by then.

use farm_model::{JobId, JobRequest, JobState, Recheck, SearchOptions, Sweep, SweepRun};
use farm_report::speed::timing_in;

use super::Sweeps;
use crate::error::RequestError;
use crate::history;
use crate::store::{Store, StoreError};

/// For each job.
const MAX_RECHECKS: usize = 256;

/// The request of job `checked`, cut down to the recheck. Returns `None` if a job that it needs is gone.
fn request_for(
    store: &Store,
    checked: &JobId,
    recheck: &Recheck,
) -> Result<Option<JobRequest>, StoreError> {
    let request_of = |id: &JobId| -> Result<_, StoreError> {
        let Some(job) = store.job_with_id(id)? else { return Ok(None) };
        Ok(store.definition_if_whole(job.number)?.map(|definition| definition.request))
    };
    let Some(mut first) = request_of(checked)? else { return Ok(None) };
    if !recheck.control.is_empty() {
        let Some(control) = request_of(&recheck.control)? else { return Ok(None) };
        first.drivers = control.drivers;
    }
    first.drivers.retain(|build| build.id() == recheck.upload);
    let mut shape = first.search.shapes.get(recheck.shape as usize).cloned();
    let workload = farm_blas::workload_of(&first.task);
    if let Some((task, own)) = workload.and_then(|workload| workload.narrowed_to(&recheck.problem))
    {
        first.task = task;
        shape = Some(own);
    }
    let search = SearchOptions {
        fresh: true,
        shapes: shape.into_iter().collect(),
        fixed: Some(recheck.parameters.clone()),
        // An old winner may be out of the space by now.
        constraints: first.search.constraints.clone(),
        // The night's own job has checked it.
        no_sanitize: true,
        cold_caches: first.search.cold_caches,
        overruled: first.search.overruled.clone(),
        ..SearchOptions::default()
    };
    // An id also selects those that it is the start of.
    let selectors = vec![format!("id={}", recheck.device)];
    Ok(Some(JobRequest { selectors, each_device: true, search, ..first }))
}

impl Sweeps {
    /// For a run whose jobs have all ended, but for fuzzing. True once its rechecks have too.
    pub(super) async fn drive_rechecks(
        &self,
        sweep: &Sweep,
        run: &mut SweepRun,
        is_overdue: bool,
    ) -> Result<bool, RequestError> {
        for own in &mut run.jobs {
            for recheck in own.rechecks.iter_mut().filter(|recheck| !recheck.state.is_finished()) {
                self.drive_recheck(sweep, &own.job, recheck, is_overdue).await?;
            }
        }
        let mut rechecks = run.jobs.iter().flat_map(|own| &own.rechecks);
        if rechecks.any(|recheck| !recheck.state.is_finished()) {
            return Ok(false);
        }
        if is_overdue {
            return Ok(true);
        }
        let so_far = run.clone();
        let rounds = self.storage.with(move |store| history::next_rechecks(store, &so_far)).await?;
        let before = run.job_ids().count();
        for (own, round) in run.jobs.iter_mut().zip(rounds) {
            let named = |recheck| Recheck { job: super::run::new_job_id(), ..recheck };
            let room = MAX_RECHECKS.saturating_sub(own.rechecks.len());
            own.rechecks.extend(round.into_iter().take(room).map(named));
        }
        // They are submitted only once their ids are stored.
        Ok(run.job_ids().count() == before)
    }

    async fn drive_recheck(
        &self,
        sweep: &Sweep,
        checked: &JobId,
        recheck: &mut Recheck,
        is_overdue: bool,
    ) -> Result<(), RequestError> {
        let checked = checked.clone();
        let own = recheck.clone();
        let unless_submitted = move |store: &Store| match store.job_with_id(&own.job)? {
            Some(_) => Ok(None),
            None => request_for(store, &checked, &own),
        };
        let request = self.storage.with(unless_submitted).await?;
        let driven = self.drive_job(sweep, &recheck.job, request, is_overdue).await?;
        recheck.state = driven.unwrap_or(JobState::Failed);
        if recheck.state.is_finished() {
            let job = self.jobs.find(&recheck.job).await;
            recheck.timing = job.ok().and_then(|job| timing_in(&job, recheck));
        }
        Ok(())
    }
}
