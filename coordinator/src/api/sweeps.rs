//! The `Sweeps` service: each call, unwrapped and handed on.

use farm_model::selector::Selector;
use farm_model::wire::Wire;
use farm_proto::v1::sweeps_server::Sweeps;
use farm_proto::v1::*;
use tonic::{Request, Response, Status};

use super::{Reply, caller, parse, reply};
use crate::dashboard::{self, Dashboard};
use crate::error::RequestError;
use crate::history;

const RUNS_LISTED: usize = 100;

/// Without its specs, which are large, and its webhook, which may be a secret.
fn summary(mut sweep: farm_model::Sweep) -> farm_model::Sweep {
    sweep.entries.iter_mut().for_each(|entry| entry.request = None);
    farm_model::Sweep { webhook: String::new(), ..sweep }
}

pub struct SweepsService {
    pub sweeps: crate::sweeps::Sweeps,
    pub dashboard: Dashboard,
}

#[tonic::async_trait]
impl Sweeps for SweepsService {
    async fn put_sweep(&self, request: Request<Sweep>) -> Reply<Sweep> {
        let owner = super::caller(&request)?.token.name;
        let sweep = self.sweeps.put(parse(request.into_inner())?).await?;
        self.sweeps.storage.0.end_waiting(&owner, &sweep.arrays());
        self.sweeps.storage.tidy_soon();
        reply(summary(sweep))
    }

    async fn list_sweeps(&self, _: Request<ListSweepsRequest>) -> Reply<ListSweepsResponse> {
        let sweeps = self.sweeps.storage.with(|store| store.sweeps()).await?;
        Ok(Response::new(ListSweepsResponse {
            sweeps: sweeps.into_iter().map(|s| summary(s).to_wire()).collect(),
        }))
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
            self.sweeps.storage.with(move |store| store.runs(&name, u64::MAX, RUNS_LISTED)).await?;
        // The counts are enough for a list. GetReport has the changes.
        runs.iter_mut().filter_map(|run| run.diff.as_mut()).for_each(|diff| diff.changes.clear());
        runs.iter_mut()
            .flat_map(|run| &mut run.problems)
            .for_each(|problem| problem.detail.clear());
        Ok(Response::new(ListRunsResponse { runs: runs.to_wire() }))
    }

    async fn get_report(&self, request: Request<ReportRequest>) -> Reply<ReportResponse> {
        let name = request.into_inner().night;
        let report = self
            .sweeps
            .storage
            .with(move |store| {
                Ok::<_, RequestError>(history::night_report(
                    store,
                    history::find_night(store, &name)?,
                )?)
            })
            .await?;
        Ok(Response::new(ReportResponse {
            markdown: report.markdown(),
            html: dashboard::standalone_report(&report),
            run: report.run.to_wire(),
        }))
    }

    async fn accept_problems(&self, request: Request<AcceptRequest>) -> Reply<AcceptResponse> {
        let by = caller(&request)?.token.name;
        let AcceptRequest { sweep, names, note, undo } = request.into_inner();
        let problems = self.sweeps.accept(&sweep, &names, (!undo).then_some((by, note))).await?;
        Ok(Response::new(AcceptResponse { problems: problems.to_wire() }))
    }

    async fn get_diff(&self, request: Request<DiffRequest>) -> Reply<Diff> {
        let DiffRequest { before, after } = request.into_inner();
        let sweep = after.split('/').next().unwrap_or_default().to_owned();
        if after.contains('/') || self.sweeps.storage.sweep(&sweep).await.is_ok() {
            return reply(
                self.sweeps
                    .storage
                    .with(move |store| history::named_night_diff(store, &before, &after))
                    .await?,
            );
        }
        let after = self.sweeps.jobs.find(&after).await?;
        let before =
            if before.is_empty() { None } else { Some(self.sweeps.jobs.find(&before).await?) };
        reply(self.sweeps.storage.with(move |store| history::job_diff(store, before, after)).await?)
    }

    async fn get_history(&self, request: Request<HistoryRequest>) -> Reply<HistoryResponse> {
        let HistoryRequest { name, sweep } = request.into_inner();
        let timelines = self
            .sweeps
            .storage
            .with(move |store| history::subject_history(store, &name, &sweep))
            .await?;
        Ok(Response::new(HistoryResponse { timelines: timelines.to_wire() }))
    }

    async fn get_best(&self, request: Request<BestRequest>) -> Reply<BestResponse> {
        let BestRequest { kernel, selectors } = request.into_inner();
        let selector = Selector::parse(&selectors)
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        let devices = self.sweeps.devices.known().await?;
        let best = self
            .sweeps
            .storage
            .with(move |store| history::best(store, &kernel, &selector, &devices))
            .await?;
        Ok(Response::new(BestResponse { best: best.to_wire() }))
    }

    async fn open_dashboard(&self, request: Request<DashboardRequest>) -> Reply<DashboardResponse> {
        let url = match self.dashboard.url.get() {
            Some(url) => url.clone(),
            None if !self.dashboard.is_private => {
                return Err(Status::failed_precondition(
                    "this coordinator has no dashboard; start it with --http ADDR",
                ));
            }
            None => {
                let port = u16::try_from(request.get_ref().port)
                    .map_err(|_| Status::invalid_argument("no such port"))?;
                let served = self.dashboard.serve(([127, 0, 0, 1], port).into()).await;
                served.map_err(|error| Status::failed_precondition(error.to_string()))?
            }
        };
        Ok(Response::new(DashboardResponse { url }))
    }
}
