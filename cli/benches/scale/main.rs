//! A large farm: the real coordinator, with TLS and tokens, and simulated agents.
//!
//! Arguments choose parts: `tenth`, `full`, `sparse`, `stall` and `speedup`. With none, all run.
//! `FARM_BINARY` names another build to measure.

mod agent;
mod farm;
mod stall;

use std::time::{Duration, Instant};

use self::farm::Farm;

type Fallible<T> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

const DEVICES_PER_AGENT: usize = 4;
const TRIALS_PER_JOB: u64 = 100_000;
const SLOW_TRIAL: Duration = Duration::from_millis(50);
const SLOW_TRIALS: u64 = 3200;

/// Devices that answer at once, so that the coordinator is what limits the rate.
async fn load(agents: usize, jobs: u64) -> Fallible<()> {
    let mut farm = Farm::start().await?;
    let began = Instant::now();
    let _agents = farm.add_agents(agents, DEVICES_PER_AGENT, Duration::ZERO).await?;
    let joined = began.elapsed();
    let (began, cpu_before) = (Instant::now(), farm.cpu_seconds()?);
    let mut slowest = Duration::ZERO;
    for _ in 0..jobs {
        slowest = slowest.max(farm.tune(TRIALS_PER_JOB).await?);
    }
    let (took, cpu, peak) = (began.elapsed(), farm.cpu_seconds()? - cpu_before, farm.peak_mb()?);
    let results = jobs * TRIALS_PER_JOB;
    println!("{agents} agents, {} devices, {results} results", agents * DEVICES_PER_AGENT);
    println!("  all connected in {joined:.1?}");
    println!(
        "  {took:.1?}: {:.0} durable results a second, {:.0} in the slowest job",
        results as f64 / took.as_secs_f64(),
        TRIALS_PER_JOB as f64 / slowest.as_secs_f64()
    );
    println!(
        "  coordinator: {cpu:.1} s of CPU, {peak} MB at its peak, {} MB on disk",
        farm.disk_mb().await?
    );

    let job = farm.start_tuning(TRIALS_PER_JOB).await?;
    let seen = farm.wait_for_trials(&job, TRIALS_PER_JOB / 2).await?;
    let began = Instant::now();
    farm.restart().await?;
    let kept = farm.wait_for_trials(&job, 0).await?;
    let serving = began.elapsed();
    farm.wait_for_trials(&job, kept + 1).await?;
    println!(
        "  after kill -9 in a further job: serving in {serving:.2?}, working in {:.2?}",
        began.elapsed()
    );
    farm.finish(&job, TRIALS_PER_JOB).await?;
    println!("  {} MB at its peak since", farm.peak_mb()?);
    if kept < seen { Err(format!("of {seen} results, {kept} were kept").into()) } else { Ok(()) }
}

async fn speedup() -> Fallible<()> {
    let mut times = Vec::new();
    for (agents, devices) in [(16, DEVICES_PER_AGENT), (1, 1)] {
        let farm = Farm::start().await?;
        let _agents = farm.add_agents(agents, devices, SLOW_TRIAL).await?;
        times.push(farm.tune(SLOW_TRIALS).await?);
    }
    println!(
        "{SLOW_TRIALS} trials of {SLOW_TRIAL:?}: {:.2?} on 64 devices, {:.2?} on one, {:.1} times as fast",
        times[0],
        times[1],
        times[1].div_duration_f64(times[0])
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Fallible<()> {
    let files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    let raised = rustix::process::Rlimit { current: files.maximum, ..files };
    rustix::process::setrlimit(rustix::process::Resource::Nofile, raised)?;
    let parts: Vec<_> = std::env::args().skip(1).filter(|part| !part.starts_with('-')).collect();
    let is_wanted = |part: &str| parts.is_empty() || parts.iter().any(|own| own == part);
    for (part, agents, jobs) in [("tenth", 100, 1), ("full", 1000, 10)] {
        if is_wanted(part) {
            load(agents, jobs).await?;
        }
    }
    if is_wanted("sparse") {
        stall::prunable().await?;
    }
    if is_wanted("stall") {
        stall::unprunable().await?;
    }
    if is_wanted("speedup") { speedup().await } else { Ok(()) }
}
