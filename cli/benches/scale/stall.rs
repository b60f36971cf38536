//! Jobs whose spaces are dear to search, and what other users notice of them.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use farm_proto::v1::farm_client::FarmClient;
use farm_proto::v1::*;
use futures_util::future::try_join_all;

use crate::Fallible;
use crate::agent::STREAMS_OPENED;
use crate::farm::Farm;

const AGENTS: usize = 16;
const DEAR_JOBS: usize = 10;
const ASKED_FOR: Duration = Duration::from_secs(30);
const BETWEEN_ROUNDS: Duration = Duration::from_millis(20);
const PRODUCT: &str = "P0 * P1 * P2 * P3 * P4 * P5 * P6 * P7 * P8 * P9";

/// A job of 6¹⁰ combinations for each shape.
fn sparse_job(farm: &Farm, constraint: &str, shapes: usize) -> Fallible<String> {
    let parameters: String = (0..10).map(|n| format!("P{n} = [1, 2, 4, 8, 16, 32]\n")).collect();
    let spec = include_str!("../../../tests/fixtures/shift.toml");
    let spec = spec.replace("MARK = [0, 1, 2, 3]", &parameters);
    farm.write("sparse.toml", &format!("constraints = ['{constraint}']\n{spec}"))?;
    let shapes: String = (1..=shapes).map(|n| format!(" --shape COUNT={}", 32 * n)).collect();
    Ok(format!("submit tune sparse.toml --fresh --strategy exhaustive{shapes}"))
}

/// Eleven configurations are allowed, and bounds can rule out the rest.
pub async fn prunable() -> Fallible<()> {
    let farm = Farm::start().await?;
    let _agents = farm.add_agents(AGENTS, 1, Duration::ZERO).await?;
    for shapes in [16, 64] {
        let (submit, began) =
            (sparse_job(&farm, &format!("{PRODUCT} <= 2"), shapes)?, Instant::now());
        crate::farm::expect_passes(&farm.json(&submit).await?, 11 * shapes as u64)?;
        println!("A sparse space with {shapes} shapes: {:.2?} for the whole job", began.elapsed());
    }
    Ok(())
}

/// The same eleven are allowed, but only a walk of everything can find that out.
pub async fn unprunable() -> Fallible<()> {
    let farm = Farm::start().await?;
    let _agents = farm.add_agents(AGENTS, 1, Duration::from_millis(50)).await?;
    let mut client = FarmClient::new(farm.admin_connection()?);
    let small = JobName { job: farm.start_tuning(1000).await? };
    client.cancel_job(small.clone()).await?;
    let request = client.get_definition(small).await?.into_inner().request;
    let submit = sparse_job(&farm, &format!("{PRODUCT} % 1000003 <= 2"), 16)? + " --detach";
    let streams_before = STREAMS_OPENED.load(Ordering::Relaxed);

    let (done, began) = (tokio::sync::OnceCell::new(), Instant::now());
    let admitting = async {
        let dear = try_join_all((0..DEAR_JOBS).map(|_| farm.json(&submit))).await?;
        let admitted = began.elapsed();
        tokio::time::sleep(ASKED_FOR).await;
        done.set(())?;
        Fallible::Ok((dear, admitted))
    };
    let asking = async {
        let mut times =
            ["devices", "jobs", "submit", "status", "cancel"].map(|name| (name, Vec::new()));
        while !done.initialized() {
            let mut laps = vec![Instant::now()];
            client.list_hosts(ListHostsRequest {}).await?;
            laps.push(Instant::now());
            client.list_jobs(ListJobsRequest { limit: 20, before: None }).await?;
            laps.push(Instant::now());
            let job = client
                .submit(SubmitRequest { request: request.clone(), ..SubmitRequest::default() });
            let job = JobName { job: job.await?.into_inner().id };
            laps.push(Instant::now());
            client.get_job(job.clone()).await?;
            laps.push(Instant::now());
            client.cancel_job(job).await?;
            laps.push(Instant::now());
            times
                .iter_mut()
                .zip(laps.windows(2))
                .for_each(|((_, own), lap)| own.push(lap[1] - lap[0]));
            tokio::time::sleep(BETWEEN_ROUNDS).await;
        }
        Fallible::Ok(times)
    };
    let ((dear, admitted), times) = tokio::try_join!(admitting, asking)?;
    let mut running = 0;
    for job in &dear {
        let job = JobName { job: job["id"].as_str().ok_or("no id")?.into() };
        running += usize::from(client.get_job(job).await?.get_ref().state() == JobState::Running);
    }
    let lost = STREAMS_OPENED.load(Ordering::Relaxed) - streams_before;
    println!(
        "{DEAR_JOBS} jobs that cannot be pruned: admitted in {admitted:.1?}, {running} still running"
    );
    println!("  agents that had to connect again: {lost}");
    for (name, mut times) in times {
        times.sort();
        let [median, high, most] =
            [50, 99, 100].map(|percent| times[(times.len() - 1) * percent / 100]);
        let count = times.len();
        println!(
            "  {name}: {count} requests, median {median:.1?}, 99th percentile {high:.1?}, longest {most:.1?}"
        );
    }
    Ok(())
}
