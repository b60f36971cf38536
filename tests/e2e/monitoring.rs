//! Metrics, logs, health and reflection.

use serde_json::Value;
use tokio_stream::StreamExt;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;

use crate::harness::{Cluster, Sandbox, assert_contains};

#[test]
fn metrics_and_json_logs_tell_what_happened() {
    let sandbox = Sandbox::with_faults("launch segv if=MARK_3");
    sandbox.write("config.toml", "log_format = 'json'");
    let farm = Cluster::secured(sandbox);
    let agent = farm.agent("a");
    let job = farm.json("submit tune shift.toml");
    farm.get("metrics", "");
    let (_, metrics) = farm.get("metrics", &format!("--oauth2-bearer {}", farm.read("token")));
    for line in [
        "farm_agents 1",
        "farm_devices{state=\"ready\"} 1",
        "farm_devices{state=\"quarantined\"} 0",
        "farm_jobs 0",
        "farm_disk_full 0",
        "farm_results_total{status=\"crash\"} 1",
        "farm_results_total{status=\"timeout\"} 0",
        "farm_refusals_total 1",
        "# TYPE farm_commit_seconds histogram",
    ] {
        assert_contains(&metrics, &format!("\n{line}\n"));
    }

    let logs = farm.coordinator.printed().stderr + &agent.printed().stderr;
    let logs: Vec<Value> = logs.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let entry = |message: &str| logs.iter().find(|entry| entry["message"] == message).unwrap();
    assert_eq!(
        (&entry("submitted")["job"], &entry("submitted")["owner"]),
        (&job["id"], &job["owner"])
    );
    assert_eq!(entry("found")["level"], "INFO");
}

#[tokio::test(flavor = "multi_thread")]
async fn standard_clients_find_health_and_the_api() {
    let farm = Cluster::secured(Sandbox::without_drivers());
    for service in ["", "farm.v1.Farm"] {
        let request = HealthCheckRequest { service: service.into() };
        let health = HealthClient::new(farm.connection(None)).check(request).await.unwrap();
        assert_eq!(health.get_ref().status(), ServingStatus::Serving);
    }
    let request = ServerReflectionRequest {
        message_request: Some(MessageRequest::ListServices(String::new())),
        ..Default::default()
    };
    let mut client = ServerReflectionClient::new(farm.connection(Some(&farm.read("token"))));
    let answers = client.server_reflection_info(tokio_stream::once(request)).await.unwrap();
    let listed = format!("{:?}", answers.into_inner().next().await);
    for service in ["Farm", "Access", "Agents", "Sweeps"] {
        assert_contains(&listed, &format!("\"farm.v1.{service}\""));
    }
}
