//! Power cuts, after which only what was synced is left.

use std::collections::HashSet;
use std::error::Error;
use std::fs;

use farm_power_cut::Disk;
use farm_proto::v1::agent_message::Kind as Up;
use farm_proto::v1::coordinator_message::Kind as Down;
use farm_proto::v1::farm_client::FarmClient;
use farm_proto::v1::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::effort::rounds;
use crate::harness::{Cluster, FARM, Sandbox, Stream, fixture, wait_for};

const CUTS: usize = 50;
const BLOCK: usize = 512;

#[derive(Default)]
struct Acknowledged {
    jobs: Vec<String>,
    results: Vec<String>,
}

/// Submits jobs and reports their results, until the coordinator is gone.
async fn work(
    farm: &Cluster,
    cut: u32,
    acknowledged: &mut Acknowledged,
) -> Result<(), Box<dyn Error>> {
    let name = format!("agent-{cut}");
    let (mut agent, mut client) = (
        Stream::open(farm, &name, farm_proto::AGENT_PROTOCOL, Vec::new()).await?,
        FarmClient::new(farm.connection(None)),
    );
    for number in 0.. {
        let source = format!("{}// {cut}.{number}", fixture("shift.cl"));
        let bundle = Bundle {
            text: fixture("shift.toml"),
            sources: [("shift.cl".into(), source)].into(),
            ..Bundle::default()
        };
        let task = Some(Task { kind: Some(task::Kind::Tune(bundle)) });
        let request = Some(JobRequest {
            task,
            selectors: vec![format!("host={name}")],
            ..JobRequest::default()
        });
        let job = client
            .submit(SubmitRequest { request, ..SubmitRequest::default() })
            .await?
            .into_inner()
            .id;
        acknowledged.jobs.push(job.clone());
        let mut reported = Vec::new();
        while reported.len() < 4 || reported.iter().any(|(lease, _)| *lease != 0) {
            match agent.down.message().await?.and_then(|message| message.kind).ok_or("it ended")? {
                Down::Lease(Lease { ticket: Some(Ticket { lease, .. }), .. }) => {
                    // Some are long enough for sled to give them a file of their own.
                    let detail = format!("{cut}.{number}.{lease}");
                    let log = detail.repeat(if lease % 8 == 0 { 1000 } else { 1 });
                    let attempts = vec![Attempt { log, ..Attempt::default() }];
                    let outcome = Some(Outcome {
                        status: Status::Fail.into(),
                        detail: detail.clone(),
                        attempts,
                        ..Outcome::default()
                    });
                    let report = Report { lease, disposition: Disposition::Done.into(), outcome };
                    agent.up.send(AgentMessage { kind: Some(Up::Report(report)) }).await?;
                    reported.push((lease, detail));
                }
                Down::Release(released) => {
                    for (lease, detail) in
                        reported.iter_mut().filter(|(lease, _)| *lease == released)
                    {
                        *lease = 0;
                        acknowledged.results.push(detail.clone());
                    }
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// A disk may have written any of the blocks that it was given.
fn tear(sandbox: &Sandbox, file: &str, random: &mut ChaCha8Rng) {
    let [synced, written] =
        ["cut", "data"].map(|root| fs::read(sandbox.path(&format!("{root}/{file}"))));
    let (Ok(mut torn), Ok(written)) = (synced, written) else { return };
    torn.resize(torn.len().max(written.len()), 0);
    for (old, new) in torn.chunks_mut(BLOCK).zip(written.chunks(BLOCK)).filter(|_| random.random())
    {
        old[..new.len()].copy_from_slice(new);
    }
    sandbox.write(&format!("cut/{file}"), torn);
}

#[tokio::test(flavor = "multi_thread")]
async fn random_power_cuts_lose_nothing_that_was_acknowledged() {
    let (mut sandbox, mut random) = (Sandbox::without_drivers(), ChaCha8Rng::seed_from_u64(1));
    let (disk, mut acknowledged) = (Disk(sandbox.path("disk")), Acknowledged::default());
    sandbox.write("config.toml", "server.agent_timeout = '10m'\nserver.device_wait = '1ms'");
    fs::create_dir_all(sandbox.path("data/coordinator")).unwrap();
    let library = std::env::current_exe().unwrap().with_file_name("libfarm_power_cut.so");
    for cut in 0..rounds(CUTS) as u32 {
        fs::create_dir(&disk.0).and_then(|()| disk.keep_all(&sandbox.path("data"))).unwrap();
        let mut command = sandbox.program(&format!("'{FARM}' coordinator --listen 127.0.0.1:0"));
        let at: u32 = random.random_range(1..(4 + 4 * cut).min(45));
        command
            .env("LD_PRELOAD", &library)
            .env("POWER_CUT_DISK", &disk.0)
            .env("POWER_CUT_AT", at.to_string());
        let mut coordinator = crate::harness::Service::start(command);
        let url = wait_for("the start or the cut", || {
            let (has_ended, printed) = (coordinator.has_ended(), coordinator.printed().stdout);
            let url =
                printed.strip_prefix("listening on ").and_then(|rest| rest.strip_suffix('\n'));
            url.map(|url| Some(url.to_owned())).or(has_ended.then_some(None))
        });
        if let Some(url) = url {
            let farm = Cluster { coordinator, url, dashboard: String::new(), sandbox };
            work(&farm, cut, &mut acknowledged).await.unwrap_err();
            (coordinator, sandbox) = (farm.coordinator, farm.sandbox);
        }
        let ended = coordinator.finish();
        assert_eq!(ended.code, None, "cut {cut}: {}", ended.stderr);
        disk.rebuild(&sandbox.path("data"), &sandbox.path("cut")).unwrap();
        if cut % 2 == 1 {
            tear(&sandbox, "coordinator/sled/db", &mut random);
        }
        [&disk.0, &sandbox.path("data")]
            .into_iter()
            .for_each(|folder| fs::remove_dir_all(folder).unwrap());
        fs::rename(sandbox.path("cut"), sandbox.path("data")).unwrap();
    }

    let farm = Cluster::new(sandbox);
    let (mut client, mut stored) = (FarmClient::new(farm.connection(None)), HashSet::new());
    for job in &acknowledged.jobs {
        let request = ListResultsRequest { job: job.clone(), ..ListResultsRequest::default() };
        let mut results = client.list_results(request).await.unwrap().into_inner();
        while let Some(result) = results.message().await.unwrap() {
            stored.insert(result.outcome.unwrap().detail);
        }
    }
    assert!(acknowledged.results.len() > rounds(CUTS) / 4, "{}", acknowledged.results.len());
    assert_eq!(acknowledged.results.iter().find(|detail| !stored.contains(*detail)), None);
    farm.run("store check").exits(0);
}
