//! Measures a time again before it is called slower. The night's other jobs have ended by then.

use farm_blas::library::LibraryKernel;
use farm_model::{JobRequest, JobState, Recheck, SearchOptions, Sweep, SweepRun, Task};

use super::Sweeps;
use crate::error::RequestError;
use crate::history;

/// For each job. A new driver may slow everything at once, and then no single time is in doubt.
const MAX_RECHECKS: usize = 32;

fn request_for(mut first: JobRequest, recheck: &Recheck) -> JobRequest {
    let mut shape = first.search.shapes.get(recheck.shape as usize).cloned();
    if let Task::Library(task) = &mut first.task
        && let Some(kernel) =
            LibraryKernel::of_problem(farm_blas::library_of(task), &recheck.problem)
    {
        (task.families, task.precisions) =
            (vec![kernel.family.name.into()], vec![kernel.precision]);
        shape = Some(kernel.family.sizes_with(&recheck.problem));
    }
    let search = SearchOptions {
        fresh: true,
        shapes: shape.into_iter().collect(),
        fixed: Some(recheck.parameters.clone()),
        cold_caches: first.search.cold_caches,
        overruled: first.search.overruled.clone(),
        ..SearchOptions::default()
    };
    // An id also selects those that it is the start of.
    let selectors = vec![format!("id={}", recheck.device)];
    JobRequest { selectors, each_device: true, search, ..first }
}

impl Sweeps {
    /// For a run whose jobs have all ended. True once its rechecks have too.
    pub(super) async fn drive_rechecks(
        &self,
        sweep: &Sweep,
        run: &mut SweepRun,
        is_overdue: bool,
    ) -> Result<bool, RequestError> {
        if run.jobs.iter().all(|own| own.rechecks.is_empty()) && !is_overdue {
            let so_far = run.clone();
            let suspects =
                self.storage.with(move |store| history::suspects(store, &so_far)).await?;
            for (own, suspects) in run.jobs.iter_mut().zip(suspects) {
                let named = |recheck| Recheck { job: super::run::new_job_id(), ..recheck };
                own.rechecks = suspects.into_iter().take(MAX_RECHECKS).map(named).collect();
            }
            // They are submitted only once their ids are stored.
            return Ok(run.jobs.iter().all(|own| own.rechecks.is_empty()));
        }
        for own in &mut run.jobs {
            for recheck in own.rechecks.iter_mut().filter(|recheck| !recheck.state.is_finished()) {
                let request = sweep.request_of(&own.entry).map(|first| request_for(first, recheck));
                let driven = self.drive_job(sweep, &recheck.job, request, is_overdue).await?;
                recheck.state = driven.unwrap_or(JobState::Failed);
            }
        }
        Ok(run.jobs.iter().flat_map(|own| &own.rechecks).all(|recheck| recheck.state.is_finished()))
    }
}
