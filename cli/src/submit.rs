//! `farm submit`.

use std::path::Path;

use farm_proto::v1::SubmitRequest;
use farm_workload::model::{DeviceInfo, Job, JobRequest, SearchOptions, Task, Xgemm};
use farm_workload::selector::Selector;
use farm_workload::spec::Spec;
use farm_workload::spec::bundle::{Files, Gathered, gather};
use farm_workload::value::Bindings;
use farm_workload::wire::Wire;

use crate::args::{Follow, Gemm, Search, Submit};
use crate::client::Client;
use crate::conformance::Reports;
use crate::error::{Error, Exit, at};
use crate::follow::{self, Patience, ResultsFile};
use crate::settings::{Disk, Settings};

/// A job with its files read and checked, as far as that can be done without a farm.
pub struct Prepared {
    pub request: JobRequest,
    /// To be uploaded before it is submitted.
    pub arrays: Vec<Vec<u8>>,
    follow: Follow,
    reports: Reports,
}

pub fn prepare(job: Submit) -> Result<Prepared, Error> {
    let mut reports = Reports::default();
    let (task, arrays, search, common) = match job {
        Submit::TuneXgemm { gemm, search, common } => {
            let mut search = options(search);
            search.shapes.extend(flagged_shape(&gemm));
            let Gemm { kernel, precision, alpha, beta, .. } = gemm;
            (Task::Xgemm(Xgemm { kernel, precision, alpha, beta }), Vec::new(), search, common)
        }
        Submit::Tune { spec, search, common } => {
            let mut search = options(search);
            let Gathered { bundle, arrays } = read_spec(&spec, &mut search)?;
            // What is wrong on any device is refused before a farm is started or disturbed.
            let spec = Spec::compile(&bundle, &DeviceInfo::default(), &search.constraints, None)?;
            search.fixed.iter().try_for_each(|values| spec.check_names(values))?;
            (Task::Tune(bundle), arrays, search, common)
        }
        Submit::Conformance { tests, common } => {
            let (task, arrays) = tests.read()?;
            reports = tests.reports.prepare()?;
            (Task::Conformance(task), arrays, SearchOptions::default(), common)
        }
    };
    Selector::parse(&common.on)?;
    let request = JobRequest {
        task,
        selectors: common.on,
        priority: common.priority,
        timeout_ms: common.timeout,
        compile_timeout_ms: common.compile_timeout,
        search,
    };
    Ok(Prepared { request, arrays, follow: common.follow, reports })
}

pub async fn run(settings: &Settings, job: Submit) -> Result<Exit, Error> {
    let Prepared { request, arrays, follow, reports } = prepare(job)?;
    let results = ResultsFile::prepare(follow.results)?;

    let mut client = Client::connect(settings).await?;
    if client.is_embedded() {
        client.hosts().await?;
    }
    for array in arrays {
        client.upload(array).await?;
    }
    // The id is chosen here, so that sending it again after a lost answer makes no second job.
    let submit = SubmitRequest { id: uuid::Uuid::new_v4().to_string(), request: request.to_wire() };
    let mut patience = Patience::default();
    let job = loop {
        match client.api().submit(submit.clone()).await {
            Ok(job) => break Job::from_wire(job.into_inner())?,
            Err(status) => patience.reconnect(&mut client, status.into()).await?,
        }
    };
    let id = job.id.clone();
    let exit = follow::started(&mut client, job, follow.detach, results).await?;
    reports.write(&client, &id).await.map(|()| exit)
}

fn read_spec(path: &Path, search: &mut SearchOptions) -> Result<Gathered, Error> {
    let text = Disk.read_text(path).map_err(at(path))?;
    Ok(match path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
        true => farm_workload::t1::gather(path, &text, &Disk, search)?,
        false => gather(path, text, &Disk)?,
    })
}

fn options(search: Search) -> SearchOptions {
    SearchOptions {
        strategy: search.strategy,
        budget_ms: search.budget,
        budget_trials: search.trials,
        seed: search.seed,
        fresh: search.fresh,
        shapes: search.shape,
        constraints: search.constraints,
        fixed: search.fixed,
    }
}

fn flagged_shape(gemm: &Gemm) -> Option<Bindings> {
    let sizes = [("M", gemm.m), ("N", gemm.n), ("K", gemm.k)].into_iter();
    let shape: Bindings =
        sizes.filter_map(|(name, size)| Some((name.to_owned(), size?.into()))).collect();
    (!shape.is_empty()).then_some(shape)
}
