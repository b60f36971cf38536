//! An agent without drivers. It sends what a real one sends, over a connection of its own.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use farm_proto::v1::agent_message::Kind as Up;
use farm_proto::v1::agents_client::AgentsClient;
use farm_proto::v1::coordinator_message::Kind as Down;
use farm_proto::v1::*;
use farm_proto::{AGENT_PROTOCOL, Connection};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::Fallible;

/// What a GPU gets on a host with two cores.
const SLOTS: u32 = 6;
const HEARTBEAT: Duration = Duration::from_millis(500);

/// By all agents together.
pub static STREAMS_OPENED: AtomicU64 = AtomicU64::new(0);

pub struct Agent {
    pub name: String,
    pub devices: usize,
    pub trial_time: Duration,
    pub connection: Connection,
}

fn report(ticket: &Ticket) -> Up {
    let timed = ticket.trial.as_ref().map_or(1, |trial| trial.finalists.len().max(1));
    let timing =
        |_| Timing { median_ms: rand::random_range(1.0..9.0), runs: 9, ..Timing::default() };
    let status = Status::Pass.into();
    let attempts = vec![Attempt { status, duration_ms: 50, ..Attempt::default() }];
    let outcome = Outcome {
        status,
        attempts,
        timings: (0..timed).map(timing).collect(),
        ..Outcome::default()
    };
    Up::Report(Report {
        lease: ticket.lease,
        disposition: Disposition::Done.into(),
        outcome: Some(outcome),
    })
}

impl Agent {
    pub async fn run(self) {
        let (mut held, mut retry) = (HashMap::new(), Duration::ZERO);
        loop {
            drop(self.converse(&mut held, &mut retry).await);
            retry = (retry * 2).clamp(Duration::from_millis(100), Duration::from_secs(5));
            sleep(retry.mul_f64(rand::random_range(0.5..1.5))).await;
        }
    }

    fn host(&self) -> Host {
        let limits = Limits {
            max_work_group_size: 1024,
            global_memory_bytes: 1 << 34,
            max_allocation_bytes: 1 << 32,
            ..Limits::default()
        };
        let info = DeviceInfo {
            name: "A simulated GPU".into(),
            kind: DeviceKind::Gpu.into(),
            extensions: (0..30).map(|index| format!("cl_khr_some_extension_{index}")).collect(),
            limits: Some(limits),
            ..DeviceInfo::default()
        };
        let device = |index| Device {
            id: format!("{}/simulated/{index}", self.name),
            class: "0123456789ab".into(),
            slots: SLOTS,
            info: Some(info.clone()),
            ..Device::default()
        };
        Host {
            name: self.name.clone(),
            devices: (0..self.devices).map(device).collect(),
            ..Host::default()
        }
    }

    async fn converse(
        &self,
        held: &mut HashMap<u64, Ticket>,
        retry: &mut Duration,
    ) -> Fallible<()> {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let send = move |kind| drop(outbox.send(AgentMessage { kind: Some(kind) }));
        let (instance, host) = (self.name.clone(), Some(self.host()));
        send(Up::Hello(Hello {
            protocol: AGENT_PROTOCOL,
            instance,
            host,
            held: held.values().cloned().collect(),
        }));
        let mut client = AgentsClient::new(self.connection.clone());
        let mut incoming =
            client.attach(UnboundedReceiverStream::new(outgoing)).await?.into_inner();
        *retry = Duration::ZERO;
        STREAMS_OPENED.fetch_add(1, Ordering::Relaxed);
        held.values().map(report).for_each(&send);
        let (mut heartbeat, mut free_at) = (tokio::time::interval(HEARTBEAT), HashMap::new());
        loop {
            let message = tokio::select! {
                message = incoming.message() => message?.ok_or("the stream ended")?.kind,
                _ = heartbeat.tick() => { send(Up::Heartbeat(Heartbeat {})); continue }
            };
            match message {
                Some(Down::Release(lease)) => drop(held.remove(&lease)),
                Some(Down::Lease(Lease { ticket: Some(ticket), .. })) => {
                    send(Up::Started(ticket.lease));
                    let (done, send) = (report(&ticket), send.clone());
                    if self.trial_time.is_zero() {
                        send(done);
                        heartbeat.reset();
                    } else {
                        // A device runs its trials one after another.
                        let free_at =
                            free_at.entry(ticket.device.clone()).or_insert_with(Instant::now);
                        *free_at = Instant::now().max(*free_at) + self.trial_time;
                        let running = sleep_until(*free_at);
                        tokio::spawn(async move {
                            running.await;
                            send(done);
                        });
                    }
                    held.insert(ticket.lease, ticket);
                }
                _ => {}
            }
        }
    }
}
