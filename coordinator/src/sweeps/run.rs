//! One run of a sweep, from its start to its report.

use farm_report::night::NightSummary;
use farm_workload::model::{
    Absence, Delivery, DeviceState, JobState, RunJob, RunState, Sweep, SweepRun,
};
use farm_workload::selector::Selector;

use super::{Sweeps, webhook};
use crate::clock::wall_clock;
use crate::error::RequestError;
use crate::store::{Store, StoreError};
use crate::{dashboard, insight};

impl Sweeps {
    /// Records a run, together with whatever the caller changed in the sweep.
    pub(super) async fn begin_run(
        &self,
        sweep: &mut Sweep,
        state: RunState,
        note: String,
    ) -> Result<SweepRun, RequestError> {
        let name = sweep.name.clone();
        let latest = self.storage.with(move |store| store.runs(&name, u64::MAX, 1)).await?;
        let number = latest.first().map_or(0, |run| run.number) + 1;
        let mut run = SweepRun {
            sweep: sweep.name.clone(),
            number,
            state,
            note,
            started_at: wall_clock(),
            ..SweepRun::default()
        };
        if state == RunState::Running {
            let id = || (&uuid::Uuid::new_v4().to_string()).into();
            run.jobs = sweep
                .entries
                .iter()
                .map(|entry| RunJob { entry: entry.name.clone(), job: id(), ..RunJob::default() })
                .collect();
            run.absent = self.absences(sweep).await?;
        } else {
            end(&mut run, sweep);
        }
        sweep.unsettled.push(number);
        tracing::info!(night = run.night(), "{}", NightSummary::of(&run).headline());
        self.save(sweep, vec![run.clone()]).await.map(|()| run)
    }

    /// Selected devices that cannot work now, and those of the last run that no host lists any more.
    async fn absences(&self, sweep: &Sweep) -> Result<Vec<Absence>, RequestError> {
        let requests = sweep.entries.iter().filter_map(|entry| entry.request.as_ref());
        let selectors: Vec<_> =
            requests.filter_map(|request| Selector::parse(&request.selectors).ok()).collect();
        let devices: Vec<_> =
            self.devices.hosts().await?.into_iter().flat_map(|host| host.devices).collect();
        let unusable = devices
            .iter()
            .filter(|device| !matches!(device.state, DeviceState::Ready | DeviceState::Busy));
        let selected =
            unusable.filter(|device| selectors.iter().any(|selector| selector.matches(device)));
        let mut absent: Vec<_> = selected
            .map(|device| Absence {
                device: device.id.clone(),
                model: device.info.name.clone(),
                reason: format!(
                    "{}: {}",
                    device.state,
                    device.reason.lines().next().unwrap_or_default()
                )
                .trim_end_matches(": ")
                .into(),
            })
            .collect();

        let (name, updated_at) = (sweep.name.clone(), sweep.updated_at);
        for known in
            self.storage.with(move |store| expected_devices(store, &name, updated_at)).await?
        {
            if devices.iter().all(|device| device.id != known.device)
                && absent.iter().all(|other| other.device != known.device)
            {
                absent.push(known);
            }
        }
        Ok(absent)
    }

    /// Does whatever is due for a run that is going, or whose webhook is.
    pub(super) async fn advance_run(
        &self,
        sweep: &mut Sweep,
        before: SweepRun,
    ) -> Result<(), RequestError> {
        let mut run = before.clone();
        if run.state == RunState::Running {
            self.drive_jobs(sweep, &mut run).await?;
            if run.jobs.iter().all(|job| job.state.is_finished()) {
                if run.state == RunState::Running {
                    run.state = RunState::Finished;
                }
                end(&mut run, sweep);
                run = self.storage.with(|store| conclude(store, run)).await?;
                tracing::info!(night = run.night(), "{}", NightSummary::of(&run).headline());
            }
        } else if run
            .webhook
            .as_ref()
            .and_then(|delivery| delivery.next_try)
            .is_some_and(|time| time <= wall_clock())
        {
            run.webhook =
                Some(webhook::deliver(&sweep.webhook, &run, self.dashboard_url.get()).await);
        }
        let is_settled = run.state != RunState::Running
            && run.webhook.as_ref().is_none_or(|delivery| delivery.next_try.is_none());
        sweep.unsettled.retain(|number| !is_settled || *number != run.number);
        if is_settled || run != before { self.save(sweep, vec![run]).await } else { Ok(()) }
    }

    async fn drive_jobs(&self, sweep: &Sweep, run: &mut SweepRun) -> Result<(), RequestError> {
        let is_overdue = wall_clock().saturating_sub(run.started_at) > sweep.deadline_ms;
        for own in run.jobs.iter_mut().filter(|job| !job.state.is_finished()) {
            let request = sweep
                .entries
                .iter()
                .find(|entry| entry.name == own.entry)
                .and_then(|entry| entry.request.clone());
            let job = match (self.jobs.find(&own.job).await, request) {
                (Ok(job), _) if is_overdue && !job.state.is_finished() => {
                    run.state = RunState::TimedOut;
                    self.jobs.steer(&job.id, JobState::Cancelled).await
                }
                (Err(RequestError::NotFound(_)), Some(request)) if !is_overdue => {
                    let owner = (&format!("sweep:{}", sweep.name)).into();
                    self.jobs.submit(&own.job, owner, request, None).await
                }
                (found, _) => found,
            };
            match job {
                Ok(job) => own.state = job.state,
                Err(RequestError::NotFound(_)) => {
                    (own.state, own.refusal) = (JobState::Failed, "it was never started".into())
                }
                Err(RequestError::Invalid(cause)) => {
                    (own.state, own.refusal) = (JobState::Failed, format!("{cause:.3000}"))
                }
                Err(passing) => return Err(passing),
            }
        }
        Ok(())
    }
}

fn end(run: &mut SweepRun, sweep: &Sweep) {
    run.finished_at = Some(wall_clock());
    run.webhook =
        (!sweep.webhook.is_empty()).then(|| Delivery { next_try: Some(0), ..Delivery::default() });
}

/// The devices that the last run used or missed. Adding the sweep again forgets them, which is how
/// a retired device stops being absent.
fn expected_devices(
    store: &Store,
    sweep: &str,
    updated_at: u64,
) -> Result<Vec<Absence>, StoreError> {
    let runs = insight::earlier_runs(store, sweep, u64::MAX)?;
    let Some(last) = runs.first().filter(|run| run.started_at >= updated_at) else {
        return Ok(Vec::new());
    };
    let gone =
        |device, model| Absence { device, model, reason: "its host no longer lists it".into() };
    // A broken driver is listed under an id of its own, which is not missed when it is mended.
    let devices = last.absent.iter().filter(|absence| absence.device.matches('/').count() > 1);
    let mut expected: Vec<_> =
        devices.map(|absence| gone(absence.device.clone(), absence.model.clone())).collect();
    for own in &last.jobs {
        for class in store.job_with_id(&own.job)?.unwrap_or_default().classes {
            expected.extend(
                class.devices.into_iter().map(|device| gone(device, class.info.name.clone())),
            );
        }
    }
    Ok(expected)
}

/// Compares the run with the one before, and writes its reports beside the store.
fn conclude(store: &Store, mut run: SweepRun) -> Result<SweepRun, StoreError> {
    if let Some(before) = insight::earlier_runs(store, &run.sweep, run.number)?.first() {
        match insight::night_diff(store, before, &run) {
            Ok(diff) => run.diff = Some(diff),
            Err(error) => run.note = format!("not compared with {}: {error}", before.night()),
        }
    }
    let (report, folder) = (
        insight::night_report(store, run.clone())?,
        store.data_dir().join("reports").join(&run.sweep),
    );
    let write =
        |ending, text| std::fs::write(folder.join(format!("{}.{ending}", run.number)), text);
    // They can be made again at any time, so a failure here must not hold up the run.
    if let Err(error) = std::fs::create_dir_all(&folder)
        .and(write("md", report.markdown()))
        .and(write("html", dashboard::standalone_report(&report)))
    {
        tracing::warn!("cannot write the report in {}: {error}", folder.display());
    }
    Ok(run)
}
