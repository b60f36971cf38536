//! The `Sweeps` service: each call, unwrapped and handed on.

use farm_model::selector::Selector;
use farm_model::wire::Wire;
use farm_proto::v1::sweeps_server::Sweeps;
use farm_proto::v1::*;
use tonic::{Request, Response, Status};

use super::{Reply, caller, parse, reply};
use crate::dashboard::{self};
use crate::history;
use crate::state::FarmState;

const RUNS_LISTED: usize = 100;

/// Without its specs, which are large, and its webhook, which may be a secret.
fn summary(mut sweep: farm_model::Sweep) -> farm_model::Sweep {
    sweep.entries.iter_mut().for_each(|entry| entry.request = None);
    farm_model::Sweep { webhook: String::new(), ..sweep }
}

#[tonic::async_trait]
impl Sweeps for FarmState {
    async fn put_sweep(&self, request: Request<Sweep>) -> Reply<Sweep> {
        let owner = super::caller(&request)?.token.name;
        let sweep = self.sweeps.put(parse(request.into_inner())?).await?;
        self.storage.0.end_waiting(&owner, &sweep.arrays());
        self.storage.tidy_soon();
        reply(summary(sweep))
    }

    async fn list_sweeps(&self, _: Request<ListSweepsRequest>) -> Reply<ListSweepsResponse> {
        let sweeps = self.storage.with(|store| store.sweeps()).await?;
        let sweeps = sweeps.into_iter().map(|sweep| summary(sweep).to_wire()).collect();
        Ok(Response::new(ListSweepsResponse { sweeps }))
    }

    async fn control_sweep(&self, request: Request<ControlSweepRequest>) -> Reply<Sweep> {
        let ControlSweepRequest { name, action } = request.into_inner();
        reply(summary(self.sweeps.control(&name, parse(action)?).await?))
    }

    async fn start_run(&self, request: Request<SweepName>) -> Reply<SweepRun> {
        reply(self.sweeps.start_run_now(&request.get_ref().name).await?)
    }

    async fn list_runs(&self, request: Request<SweepName>) -> Reply<ListRunsResponse> {
        let name = request.into_inner().name;
        let mut runs =
            self.storage.with(move |store| store.runs(&name, u64::MAX, RUNS_LISTED)).await?;
        // The counts are enough for a list. GetReport has the changes.
        for run in &mut runs {
            run.diff.iter_mut().for_each(|diff| diff.changes.clear());
            run.jobs.iter_mut().for_each(|own| own.rechecks.clear());
            run.problems.iter_mut().for_each(|problem| problem.detail.clear());
        }
        Ok(Response::new(ListRunsResponse { runs: runs.to_wire() }))
    }

    async fn get_report(&self, request: Request<ReportRequest>) -> Reply<ReportResponse> {
        let name = request.into_inner().night;
        let run = self.storage.with(move |store| history::find_night(store, &name)).await?;
        let report = self.storage.with(|store| history::night_report(store, run)).await?;
        Ok(Response::new(ReportResponse {
            markdown: report.markdown(),
            html: dashboard::standalone_report(&report),
            run: report.run.to_wire(),
        }))
    }

    async fn accept_problems(&self, request: Request<AcceptRequest>) -> Reply<AcceptResponse> {
        let by = caller(&request)?.token.name;
        let AcceptRequest { sweep, names, note, undo } = request.into_inner();
        let problems = self.sweeps.accept(&sweep, &names, by, (!undo).then_some(note)).await?;
        Ok(Response::new(AcceptResponse { problems: problems.to_wire() }))
    }

    async fn get_diff(&self, request: Request<DiffRequest>) -> Reply<Diff> {
        let DiffRequest { before, after } = request.into_inner();
        let sweep = after.split('/').next().unwrap_or_default().to_owned();
        if after.contains('/') || self.storage.sweep(&sweep).await.is_ok() {
            let diff =
                self.storage.with(move |store| history::named_night_diff(store, &before, &after));
            return reply(diff.await?);
        }
        let after = self.jobs.find(&after).await?;
        let before = if before.is_empty() { None } else { Some(self.jobs.find(&before).await?) };
        reply(self.storage.with(move |store| history::job_diff(store, before, after)).await?)
    }

    async fn get_history(&self, request: Request<HistoryRequest>) -> Reply<HistoryResponse> {
        let HistoryRequest { name, sweep } = request.into_inner();
        let found = self.storage.with(move |store| history::subject_history(store, &name, &sweep));
        Ok(Response::new(HistoryResponse { timelines: found.await?.to_wire() }))
    }

    async fn get_best(&self, request: Request<BestRequest>) -> Reply<BestResponse> {
        let BestRequest { kernel, selectors } = request.into_inner();
        let selector = Selector::parse(&selectors)
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        let best = self.best(kernel, selector).await?;
        Ok(Response::new(BestResponse { best: best.to_wire() }))
    }

    async fn open_dashboard(&self, request: Request<DashboardRequest>) -> Reply<DashboardResponse> {
        let url = match self.sweeps.dashboard_url.get() {
            Some(url) => url.clone(),
            None if !self.settings.is_embedded => {
                return Err(Status::failed_precondition(
                    "this coordinator has no dashboard; start it with --http ADDR",
                ));
            }
            None => {
                let port = u16::try_from(request.get_ref().port)
                    .map_err(|_| Status::invalid_argument("no such port"))?;
                let served = self.serve_dashboard(([127, 0, 0, 1], port).into()).await;
                served.map_err(|error| Status::failed_precondition(error.to_string()))?
            }
        };
        Ok(Response::new(DashboardResponse { url }))
    }
}
