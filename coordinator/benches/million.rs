//! How long pages and queries take with a million stored results.
//!
//! It fills a store with 125 nights of a sweep over four device classes, each night with 1,000
//! tests and 1,000 configurations on each class, and then asks a real coordinator over loopback.

use std::error::Error;
use std::time::Instant;

use farm_coordinator::change::Change;
use farm_coordinator::{Coordinator, Settings, Store};
use farm_expr::Bindings;
use farm_model::*;
use farm_proto::v1 as api;
use farm_proto::v1::farm_client::FarmClient;
use farm_proto::v1::sweeps_client::SweepsClient;

const NIGHTS: u64 = 125;
const CLASSES: u64 = 4;
const TRIALS: u64 = 1000;
const REPEATS: usize = 9;

/// As in the `farm` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

type Fallible<T> = Result<T, Box<dyn Error>>;

fn id(job: u64) -> JobId {
    (&format!("{job:08x}-bench")).into()
}

fn parameters(trial: u64) -> Bindings {
    (0..16)
        .map(|digit| (format!("PARAM{digit}"), (8 << (trial >> (digit % 9) & 3) as i64).into()))
        .collect()
}

/// Odd jobs are conformance jobs, and even ones tuning jobs.
fn job(number: u64) -> Vec<Change> {
    let is_tests = number % 2 == 1;
    let timing = |trial: u64| Timing {
        median_ms: 1.0 + (trial * 7919 % 1000) as f64 / 100.0,
        runs: 9,
        ..Timing::default()
    };
    let (mut changes, mut classes) = (Vec::new(), Vec::new());
    for model in 0..CLASSES {
        let info = DeviceInfo {
            name: format!("model {model}"),
            driver: format!("{}", number / 60),
            ..DeviceInfo::default()
        };
        let device = DeviceId::from(&format!("host{model}/driver/0"));
        for index in 0..TRIALS {
            let failed = (index + number / 20).is_multiple_of(97);
            let (status, verdict) = if failed {
                (Status::Fail, Verdict::Regression)
            } else {
                (Status::Pass, Verdict::Pass)
            };
            let attempt = Attempt {
                device: device.clone(),
                status,
                log: "a line of output\n".repeat(20 * usize::from(failed)),
                ..Attempt::default()
            };
            let (kind, reply) = if is_tests {
                let reply = TestReply { verdict: Some(verdict), ..TestReply::default() };
                (TrialKind::Conformance(TestStep::Test), reply.into())
            } else {
                let step = TuningStep::Search(parameters(index));
                let trial = TuningTrial { shape: 0, problem: Bindings::new(), step, asked: None };
                (TrialKind::Tuning(trial), Reply::Timings(vec![timing(index)]))
            };
            let trial = Trial { key: (&format!("area/test-{index}")).into(), kind };
            let outcome = Outcome { status, attempts: vec![attempt], reply, ..Outcome::default() };
            let result = TrialResult {
                number: model * TRIALS + index + 1,
                class: info.class(),
                device: device.clone(),
                model: info.name.clone(),
                kernel_hash: Digest::of([u8::from(is_tests)]),
                elapsed_ms: index * 60,
                ..TrialResult::new(trial, outcome)
            };
            changes.push(Change::Result { job: number, result: result.into() });
        }
        let ranked = |trial| Ranked {
            parameters: parameters(trial),
            timing: timing(trial),
            ..Ranked::default()
        };
        let shape = ShapeReport {
            winner: Some(ranked(0)),
            start: Some(ranked(1)),
            finalists: (0..9).map(ranked).collect(),
            ..ShapeReport::default()
        };
        classes.push(ClassReport {
            class: info.class(),
            state: JobState::Succeeded,
            counts: [("pass".into(), TRIALS)].into(),
            details: match is_tests {
                true => ClassDetails::Conformance(TestReport::default()),
                false => ClassDetails::Tuning(TuningReport {
                    shapes: vec![shape],
                    ..TuningReport::default()
                }),
            },
            devices: vec![device],
            info,
            ..ClassReport::default()
        });
    }
    let name = if is_tests { "tests" } else { "gemm" }.into();
    changes.push(Change::Job(Job {
        id: id(number),
        number,
        name,
        state: JobState::Succeeded,
        classes,
        ..Job::default()
    }));
    changes
}

fn fill(store: &Store) -> Fallible<()> {
    let entries =
        ["tests", "gemm"].map(|name| SweepEntry { name: name.into(), ..SweepEntry::default() });
    let sweep = Sweep { name: "nightly".into(), entries: entries.to_vec(), ..Sweep::default() };
    for number in 1..=NIGHTS {
        let mut run = SweepRun {
            sweep: sweep.name.clone(),
            number,
            state: RunState::Finished,
            ..SweepRun::default()
        };
        for (entry, own) in entries.iter().zip([2 * number - 1, 2 * number]) {
            store.commit(job(own))?;
            run.jobs.push(RunJob {
                entry: entry.name.clone(),
                job: id(own),
                state: JobState::Succeeded,
                ..RunJob::default()
            });
        }
        store.put_sweep(sweep.clone(), vec![run])?;
    }
    Ok(())
}

/// Each repeat asks about another night, so that it is not the cache that is measured.
async fn time<T>(what: &str, mut ask: impl AsyncFnMut(u64) -> Fallible<T>) -> Fallible<()> {
    let mut times = Vec::new();
    for night in (2..NIGHTS).rev().step_by(13).take(REPEATS) {
        let started = Instant::now();
        ask(night).await?;
        times.push(started.elapsed().as_secs_f64() * 1e3);
    }
    times.sort_by(f64::total_cmp);
    println!("| {what} | {:.0} | {:.0} |", times[REPEATS / 2], times[REPEATS - 1]);
    Ok(())
}

#[tokio::main]
async fn main() -> Fallible<()> {
    let folder = tempfile::tempdir()?;
    fill(&Store::open(folder.path())?)?;
    let started = Instant::now();
    let coordinator = Coordinator::open(folder.path(), Settings::default())?;
    println!(
        "{} results; the store opens in {:.2?}",
        NIGHTS * 2 * CLASSES * TRIALS,
        started.elapsed()
    );
    let loopback = "127.0.0.1:0".parse()?;
    let (site, listener) =
        (coordinator.serve_dashboard(loopback).await?, coordinator.listen(loopback)?);
    let url = coordinator.url_of(&listener);
    tokio::spawn(coordinator.serve(listener.incoming()));
    let (mut farm, mut sweeps) =
        (FarmClient::connect(url.clone()).await?, SweepsClient::connect(url).await?);

    println!("| | median ms | longest ms |");
    type Path = fn(u64) -> String;
    let pages: [(&str, Path); 15] = [
        ("search", |night| format!("search?q=test-{night}")),
        ("filtered jobs", |_| "jobs?q=gem&state=succeeded".into()),
        ("sorted trials", |night| format!("jobs/{}/trials?sort=time&q=model", id(2 * night))),
        ("device", |_| "devices/host0/driver/0".into()),
        ("two jobs", |night| format!("compare?after={}", id(2 * night - 1))),
        ("a kernel across devices", |_| "compare?kernel=gemm".into()),
        ("overview", |_| String::new()),
        ("jobs", |night| format!("jobs?before={}", 2 * night)),
        ("tuning job", |night| format!("jobs/{}", id(2 * night))),
        ("conformance matrix", |night| format!("jobs/{}", id(2 * night - 1))),
        ("trial", |night| format!("jobs/{}/trials/97", id(2 * night - 1))),
        ("sweep with trends", |_| "sweeps/nightly".into()),
        ("night", |night| format!("sweeps/nightly/{night}")),
        ("history of a test", |night| format!("history?name=area/test-{night}")),
        ("history of a kernel", |_| "history?name=gemm".into()),
    ];
    for (page, path) in pages {
        let get = async |night| {
            Ok(ureq::get(format!("{site}{}", path(night))).call()?.body_mut().read_to_string()?)
        };
        time(&format!("page: {page}"), get).await?;
    }
    time("query: jobs", async |_| {
        Ok(farm.list_jobs(api::ListJobsRequest { limit: 100, before: None }).await?)
    })
    .await?;
    time("query: a job's 4,000 results", async |night| {
        let request =
            api::ListResultsRequest { job: id(2 * night).to_string(), ..Default::default() };
        let mut results = farm.list_results(request).await?.into_inner();
        while results.message().await?.is_some() {}
        Ok(())
    })
    .await?;
    time("query: diff of two nights", async |night| {
        let [before, after] = [night - 1, night].map(|number| format!("nightly/{number}"));
        Ok(sweeps.get_diff(api::DiffRequest { before, after }).await?)
    })
    .await?;
    time("query: best", async |_| {
        Ok(sweeps.get_best(api::BestRequest { kernel: "gemm".into(), selectors: vec![] }).await?)
    })
    .await
}
