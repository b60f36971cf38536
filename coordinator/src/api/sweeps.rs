//! The `Sweeps` service: each call, unwrapped and handed on.

use farm_proto::v1::sweeps_server::Sweeps;
use farm_proto::v1::*;
use farm_workload::model;
use farm_workload::selector::Selector;
use farm_workload::wire::Wire;
use tonic::{Request, Response, Status};

use super::{Reply, parse, reply};
use crate::store::Store;
use crate::sweeps::report::Report;
use crate::{Coordinator, insight};

const RUNS_LISTED: usize = 100;

/// Without its specs, which are large, and its webhook, which may be a secret.
fn summary(mut sweep: model::Sweep) -> model::Sweep {
    sweep.entries.iter_mut().for_each(|entry| entry.request = None);
    model::Sweep { webhook: String::new(), ..sweep }
}

/// `sweep/number`, or `sweep` for its latest run.
fn night(store: &Store, name: &str) -> Result<model::SweepRun, Status> {
    let found = match name.split_once('/').map(|(sweep, number)| (sweep, number.parse())) {
        Some((sweep, Ok(number))) => store.run(sweep, number)?,
        Some(_) => None,
        None => store.runs(name, u64::MAX, 1)?.pop(),
    };
    found.ok_or_else(|| {
        Status::not_found(format!("there is no run `{name:.80}`; see `farm sweep list`"))
    })
}

fn night_diff(store: &Store, before: &str, after: &str) -> Result<model::Diff, Status> {
    let finished = |name: &str| {
        let run = match name.contains('/') {
            true => Some(night(store, name)?).filter(model::SweepRun::has_results),
            false => insight::earlier_runs(store, name, u64::MAX)?.into_iter().next(),
        };
        run.ok_or_else(|| {
            Status::failed_precondition(format!("`{name:.80}` has no finished run to compare"))
        })
    };
    let after = finished(after)?;
    match (before, &after.diff) {
        ("", Some(stored)) => Ok(stored.clone()),
        ("", None) => {
            Err(Status::failed_precondition(format!("{} has no run before it", after.night())))
        }
        _ => insight::night_diff(store, &finished(before)?, &after),
    }
}

#[tonic::async_trait]
impl Sweeps for Coordinator {
    async fn put_sweep(&self, request: Request<Sweep>) -> Reply<Sweep> {
        reply(summary(self.add_sweep(parse(request.into_inner())?).await?))
    }

    async fn list_sweeps(&self, _: Request<ListSweepsRequest>) -> Reply<ListSweepsResponse> {
        let sweeps = self.with_store(|store| store.sweeps()).await?;
        Ok(Response::new(ListSweepsResponse {
            sweeps: sweeps.into_iter().map(|s| summary(s).to_wire()).collect(),
        }))
    }

    async fn control_sweep(&self, request: Request<ControlSweepRequest>) -> Reply<Sweep> {
        let ControlSweepRequest { name, action } = request.into_inner();
        reply(summary(self.control_sweep(&name, parse(action)?).await?))
    }

    async fn start_run(&self, request: Request<SweepName>) -> Reply<SweepRun> {
        reply(self.start_run_now(&request.get_ref().name).await?)
    }

    async fn list_runs(&self, request: Request<SweepName>) -> Reply<ListRunsResponse> {
        let name = request.into_inner().name;
        let mut runs =
            self.with_store(move |store| store.runs(&name, u64::MAX, RUNS_LISTED)).await?;
        // The counts are enough for a list. GetReport has the changes.
        runs.iter_mut().filter_map(|run| run.diff.as_mut()).for_each(|diff| diff.changes.clear());
        Ok(Response::new(ListRunsResponse { runs: runs.to_wire() }))
    }

    async fn get_report(&self, request: Request<ReportRequest>) -> Reply<ReportResponse> {
        let name = request.into_inner().night;
        let report = self
            .with_store(move |store| Ok::<_, Status>(Report::of(store, night(store, &name)?)?))
            .await?;
        Ok(Response::new(ReportResponse {
            markdown: report.markdown(),
            html: report.html(),
            run: report.run.to_wire(),
        }))
    }

    async fn get_diff(&self, request: Request<DiffRequest>) -> Reply<Diff> {
        let DiffRequest { before, after } = request.into_inner();
        let sweep = after.split('/').next().unwrap_or_default().to_owned();
        if after.contains('/') || self.sweep(&sweep).await.is_ok() {
            return reply(self.with_store(move |store| night_diff(store, &before, &after)).await?);
        }
        let after = self.find_job(&after).await?;
        let before = if before.is_empty() { None } else { Some(self.find_job(&before).await?) };
        let diff = self.with_store(move |store| {
            let before =
                before.map_or_else(|| insight::predecessor(store, &after), |job| Ok(Some(job)))?;
            let alone = || {
                Status::failed_precondition(format!(
                    "no job named `{:.80}` came before it",
                    after.name
                ))
            };
            insight::job_diff(store, before.ok_or_else(alone)?, after)
        });
        reply(diff.await?)
    }

    async fn get_history(&self, request: Request<HistoryRequest>) -> Reply<HistoryResponse> {
        let HistoryRequest { name, sweep } = request.into_inner();
        let timelines =
            self.with_store(move |store| insight::history(store, &name, &sweep)).await?;
        Ok(Response::new(HistoryResponse { timelines: timelines.to_wire() }))
    }

    async fn get_best(&self, request: Request<BestRequest>) -> Reply<BestResponse> {
        let BestRequest { kernel, selectors } = request.into_inner();
        let selector = Selector::parse(&selectors)
            .map_err(|error| Status::invalid_argument(error.to_string()))?;
        let hosts = self.engine.ask(|core| core.scheduler.hosts()).await?;
        let devices: Vec<_> = hosts.into_iter().flat_map(|host| host.devices).collect();
        let best = self
            .with_store(move |store| insight::best(store, &kernel, &selector, &devices))
            .await?;
        Ok(Response::new(BestResponse { best: best.to_wire() }))
    }

    async fn open_dashboard(&self, request: Request<DashboardRequest>) -> Reply<DashboardResponse> {
        let url = match self.dashboard_url.get() {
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
