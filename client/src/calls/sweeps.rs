//! Sweeps, their nights, and questions that span jobs. A night's name is `SWEEP/NUMBER`.

use farm_model::wire::Wire;
use farm_model::{Best, Diff, Sweep, SweepAction, SweepProblem, SweepRun, Timeline};
use farm_proto::v1 as api;

use super::decode;
use crate::client::Client;
use crate::error::Error;
use crate::gather::PreparedSweep;

/// A night, with its report as the coordinator wrote it.
pub struct RenderedNight {
    pub run: SweepRun,
    pub markdown: String,
    pub html: String,
}

impl Client {
    /// Uploads the sweep's arrays and builds, and adds it or replaces the one of that name.
    pub async fn put_sweep(&self, prepared: PreparedSweep) -> Result<Sweep, Error> {
        self.upload(&prepared.arrays, &prepared.files).await?;
        let request: api::Sweep = prepared.sweep.to_wire();
        decode(self.sweeps_api().put_sweep(request).await?)
    }

    pub async fn sweeps(&self) -> Result<Vec<Sweep>, Error> {
        let answer = self.sweeps_api().list_sweeps(api::ListSweepsRequest {}).await?;
        decode(answer.map(|answer| answer.sweeps))
    }

    pub async fn control_sweep(&self, name: String, action: SweepAction) -> Result<Sweep, Error> {
        let request = api::ControlSweepRequest { name, action: action.to_wire() };
        decode(self.sweeps_api().control_sweep(request).await?)
    }

    pub async fn start_run(&self, sweep: String) -> Result<SweepRun, Error> {
        self.wait_for_embedded_devices().await?;
        decode(self.sweeps_api().start_run(api::SweepName { name: sweep }).await?)
    }

    /// Newest first.
    pub async fn runs(&self, sweep: &str) -> Result<Vec<SweepRun>, Error> {
        let request = api::SweepName { name: sweep.into() };
        decode(self.sweeps_api().list_runs(request).await?.map(|answer| answer.runs))
    }

    /// A sweep's name alone means its latest night.
    pub async fn night(&self, name: &str) -> Result<RenderedNight, Error> {
        let request = api::ReportRequest { night: name.into() };
        let api::ReportResponse { run, markdown, html } =
            self.sweeps_api().get_report(request).await?.into_inner();
        Ok(RenderedNight { run: SweepRun::from_wire(run)?, markdown, html })
    }

    /// With no `names` it is all of the latest night's problems. With no `note` it takes that back.
    pub async fn accept(
        &self,
        sweep: String,
        names: Vec<String>,
        note: Option<String>,
    ) -> Result<Vec<SweepProblem>, Error> {
        let undo = note.is_none();
        let request = api::AcceptRequest { sweep, names, undo, note: note.unwrap_or_default() };
        decode(self.sweeps_api().accept_problems(request).await?.map(|answer| answer.problems))
    }

    /// Of two jobs or two nights. With no `before`, `after` is compared with the one before it.
    pub async fn diff(&self, before: Option<String>, after: String) -> Result<Diff, Error> {
        let request = api::DiffRequest { before: before.unwrap_or_default(), after };
        decode(self.sweeps_api().get_diff(request).await?)
    }

    /// Of a test, a kernel or a sweep's job.
    pub async fn history(&self, name: &str, sweep: Option<String>) -> Result<Vec<Timeline>, Error> {
        let request = api::HistoryRequest { name: name.into(), sweep: sweep.unwrap_or_default() };
        decode(self.sweeps_api().get_history(request).await?.map(|answer| answer.timelines))
    }

    pub async fn best(&self, kernel: &str, selectors: Vec<String>) -> Result<Vec<Best>, Error> {
        let request = api::BestRequest { kernel: kernel.into(), selectors };
        decode(self.sweeps_api().get_best(request).await?.map(|answer| answer.best))
    }

    /// The embedded farm starts serving it, on `port` or on any free one.
    pub async fn dashboard_url(&self, port: Option<u16>) -> Result<String, Error> {
        let request = api::DashboardRequest { port: port.unwrap_or(0).into() };
        Ok(self.sweeps_api().open_dashboard(request).await?.into_inner().url)
    }
}
