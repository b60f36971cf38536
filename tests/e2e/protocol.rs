//! The gRPC API, called as another program would call it.

use farm_proto::AGENT_PROTOCOL;
use farm_proto::v1::farm_client::FarmClient;
use farm_proto::v1::*;
use tonic::Code;

use crate::harness::{Cluster, Sandbox, Service, Stream, assert_contains};

fn cluster() -> Cluster {
    let sandbox = Sandbox::without_drivers();
    // These streams send no heartbeats.
    sandbox.write("config.toml", "server.agent_timeout = '10m'");
    Cluster::new(sandbox)
}

fn details(farm: &Cluster) -> Vec<String> {
    farm.results("last")
        .iter()
        .map(|result| result["detail"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_holders_first_report_counts() {
    let farm = cluster();
    let (mut holder, mut other) =
        (Stream::attach(&farm, "a", vec![]).await, Stream::attach(&farm, "b", vec![]).await);
    farm.detach("tune shift.toml --on host=a");
    let ticket = holder.lease().await;
    other.report(&ticket, "from another agent").await;
    holder.report(&ticket, "first").await;
    holder.report(&ticket, "doubled").await;
    assert_eq!(details(&farm), ["first"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn late_result_from_an_expired_lease_is_ignored() {
    let farm = cluster();
    let mut slow = Stream::attach(&farm, "slow", vec![]).await;
    farm.detach("tune shift.toml");
    let expired = slow.lease().await;
    drop(slow);
    farm.wait_for_device("slow", "offline");
    let mut twin = Stream::attach(&farm, "twin", vec![]).await;
    let current = twin.lease().await;
    assert_eq!(current.trial, expired.trial);
    Stream::attach(&farm, "slow", vec![expired.clone()]).await.report(&expired, "late").await;
    twin.report(&current, "on time").await;
    assert_eq!(details(&farm), ["on time"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn result_made_while_the_coordinator_was_down_is_kept_but_an_altered_ticket_is_not() {
    let mut farm = cluster();
    let mut agent = Stream::attach(&farm, "a", vec![]).await;
    farm.detach("tune shift.toml");
    let ticket = agent.lease().await;
    farm.restart_coordinator();
    let altered = Ticket { lease: 1, ..ticket.clone() };
    let mut agent = Stream::attach(&farm, "a", vec![altered.clone(), ticket.clone()]).await;
    agent.report(&altered, "altered").await;
    agent.report(&ticket, "kept").await;
    farm.restart_coordinator();
    assert_eq!(details(&farm), ["kept"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn submit_sent_twice_makes_one_job() {
    let mut farm = cluster();
    let _agent = Stream::attach(&farm, "a", vec![]).await;
    let task = Some(Task { kind: Some(task::Kind::Xgemm(Xgemm::default())) });
    let id = uuid::Uuid::new_v4().to_string();
    let submit = SubmitRequest {
        id: id.clone(),
        request: Some(JobRequest { task, ..JobRequest::default() }),
        ..SubmitRequest::default()
    };
    let send = async |url: String| {
        FarmClient::connect(url)
            .await
            .unwrap()
            .submit(submit.clone())
            .await
            .unwrap()
            .into_inner()
            .id
    };
    assert_eq!(
        tokio::join!(send(farm.url.clone()), send(farm.url.clone())),
        (id.clone(), id.clone())
    );
    farm.restart_coordinator();
    assert_eq!(send(farm.url.clone()).await, id);
    assert_eq!(farm.json("jobs").as_array().unwrap().len(), 1);
}

/// Says hello in another protocol version, and returns the coordinator's answer.
async fn refusal(farm: &Cluster, name: &str, protocol: u32) -> String {
    let refusal = Stream::open(farm, name, protocol, vec![]).await.err().unwrap();
    assert_eq!(refusal.code(), Code::FailedPrecondition);
    refusal.message().into()
}

#[tokio::test(flavor = "multi_thread")]
async fn agent_of_another_version_is_listed_with_what_to_upgrade_until_it_connects() {
    let mut farm = cluster();
    let others = [("old", AGENT_PROTOCOL - 1, "agent"), ("new", AGENT_PROTOCOL + 1, "coordinator")];
    for (name, protocol, side) in others {
        let reason = refusal(&farm, name, protocol).await;
        assert_contains(&reason, &format!("upgrade the {side}"));
        for _ in 0..2 {
            assert_eq!(farm.wait_for_device(name, "offline")["reason"], reason);
            assert_contains(farm.run("devices").exits(0).stdout, &format!("{name}: {reason}"));
            assert_contains(farm.get("fleet", "").1, &reason);
            farm.restart_coordinator();
        }
    }
    farm.run("device forget new").exits(0);

    let mut live = Stream::attach(&farm, "old", vec![]).await;
    refusal(&farm, "old", AGENT_PROTOCOL - 1).await;
    farm.detach("tune shift.toml");
    let ticket = live.lease().await;
    live.report(&ticket, "from the live agent").await;
    farm.restart_coordinator();
    let devices = farm.json("devices");
    assert_eq!(devices.as_array().unwrap().len(), 1, "{devices}");
    assert_eq!(devices[0]["id"], "old/d/0");
    assert_eq!(devices[0]["reason"], "");
}

#[tokio::test(flavor = "multi_thread")]
async fn jobs_wait_for_a_refused_agent_past_the_usual_limit_and_finish_once_it_is_upgraded() {
    let sandbox = Sandbox::new().with_one_worker();
    let config = sandbox.read("config.toml");
    sandbox.write("config.toml", format!("server.device_wait = '1s'\n{config}"));
    let mut farm = Cluster::new(sandbox);
    drop(farm.agent("refused"));
    drop(Stream::attach(&farm, "lost", vec![]).await);
    farm.wait_for_device("lost", "offline");
    farm.wait_for_device("refused", "offline");
    let reason = refusal(&farm, "refused", AGENT_PROTOCOL - 1).await;
    let job = farm.detach("tune shift.toml --on host=refused");
    farm.restart_coordinator();

    // A later job that gives up shows that the usual limit has passed.
    farm.run("submit tune shift.toml --on host=lost").exits(1);
    assert_contains(farm.run(&format!("status {job}")).stdout, &reason);
    assert_eq!(farm.wait_for_device("refused/", "offline")["reason"], reason);
    let _upgraded = farm.agent("refused");
    farm.run(&format!("wait {job}")).exits(0);
    assert_eq!(farm.wait_for_device("refused/", "ready")["reason"], "");
}

#[tokio::test(flavor = "multi_thread")]
async fn wrong_calls_are_refused_with_their_cause() {
    let farm = cluster();
    let mut client = FarmClient::connect(farm.url.clone()).await.unwrap();
    assert_eq!(
        client.submit(SubmitRequest::default()).await.unwrap_err().code(),
        Code::InvalidArgument
    );
    assert_eq!(
        client.get_blob(Blob { digest: "../format".into() }).await.unwrap_err().code(),
        Code::NotFound
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn what_is_past_a_limit_is_refused_or_cut() {
    let sandbox = Sandbox::without_drivers();
    sandbox.write("config.toml", "[server]\nagent_timeout = '10m'\nmax_jobs = 1");
    let farm = Cluster::new(sandbox);
    let mut agent = Stream::attach(&farm, "a", vec![]).await;
    let mut client = FarmClient::new(farm.connection(None));

    let long = SubmitRequest { id: "x".repeat(33 << 20), ..SubmitRequest::default() };
    assert_contains(
        client.submit(long).await.unwrap_err().message(),
        "the limit is: 33554432 bytes",
    );

    let job = farm.detach("tune shift.toml");
    let refused = farm.run("submit tune shift.toml").exits(3);
    assert_contains(refused.stderr, "the limit of 1 running or queued jobs");

    let ticket = agent.lease().await;
    agent.report(&ticket, &"€".repeat(1 << 20)).await;
    assert_eq!(details(&farm), ["€".repeat((256 << 10) / 3) + "[cut at the limit of 256 KiB]"]);

    farm.run(&format!("cancel {job}")).exits(0);
    farm.detach("tune shift.toml");
}

#[tokio::test(flavor = "multi_thread")]
async fn server_of_another_version_is_named_as_such() {
    let incoming = tonic::transport::server::TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = incoming.local_addr().unwrap();
    let mut server = tonic::transport::Server::builder();
    tokio::spawn(
        server.add_service(tonic_health::server::health_reporter().1).serve_with_incoming(incoming),
    );
    let sandbox = Sandbox::without_drivers();
    let start = |command| sandbox.start(&format!("{command} --coordinator {address}"));
    for command in ["jobs", "agent"] {
        let ended = Service::finish(start(command)).exits(3);
        assert_contains(ended.stderr, "install the same version of farm on both");
    }
}
