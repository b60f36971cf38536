//! The agent's stream to its coordinator. Leases and their reports outlive any one stream.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use farm_model::wire::Wire;
use farm_model::{DeviceId, LeaseId, Outcome, Report, Ticket};
use farm_proto::v1::agent_message::Kind as Outgoing;
use farm_proto::v1::agents_client::AgentsClient;
use farm_proto::v1::coordinator_message::Kind as Incoming;
use farm_proto::v1::{self as api, AgentMessage};
use farm_proto::{AGENT_PROTOCOL, Connection, MAX_MESSAGE_BYTES, root_cause};
use farm_spec::work::Work;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Code, Status};

use crate::error::AgentError;
use crate::inventory::Inventory;
use crate::machine::Machine;
use crate::prefetch::Prefetch;
use crate::trial::{self, Completion, LeaseContext};
use crate::uploads::Uploads;

const HEARTBEAT: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_millis(3500);
/// Jitter, which up to doubles each, keeps a thousand agents from returning at the same instant.
const RECONNECT_PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(70))
    .with_max_delay(LONGEST_PAUSE)
    .with_jitter()
    .without_max_times();
/// The holder of this agent's name may be its own dead predecessor, not yet timed out.
const NAME_CONFLICT_TIMEOUT: Duration = Duration::from_secs(15);
/// A released trial gets this long to finish its step, which spares its warm worker.
const RELEASE_GRACE: Duration = Duration::from_millis(1000);

pub struct Link {
    channel: Connection,
    /// Set when the agent is to finish its work and go.
    leaving: CancellationToken,
    machine: Arc<Machine>,
    inventory: Arc<Inventory>,
    instance: String,
    held: HashMap<LeaseId, Held>,
    held_count: watch::Sender<usize>,
    prefetch: Prefetch,
    uploads: Uploads,
    tasks: JoinSet<Option<Outgoing>>,
    /// The current stream.
    outbox: watch::Sender<Option<mpsc::Sender<AgentMessage>>>,
}

struct Held {
    ticket: Ticket,
    /// Kept until the coordinator releases the lease, which it does once this is on its disk.
    report: Option<api::Report>,
    reported_at: Option<Instant>,
    _release_on_drop: DropGuard,
}

impl Link {
    pub fn new(
        channel: Connection,
        machine: Arc<Machine>,
        inventory: Arc<Inventory>,
        leaving: CancellationToken,
    ) -> Self {
        Self {
            channel,
            leaving,
            held_count: watch::Sender::new(0),
            prefetch: Prefetch::new(Instant::now()),
            uploads: Uploads::default(),
            machine,
            inventory,
            instance: uuid::Uuid::new_v4().to_string(),
            held: HashMap::new(),
            tasks: JoinSet::new(),
            outbox: watch::Sender::new(None),
        }
    }

    /// Serves until the agent has drained, has been idle for its time, or is refused.
    pub async fn run(self) -> Result<(), AgentError> {
        let drained = self.until_drained();
        let idle = self.until_idle();
        tokio::select! {
            refusal = self.stay_connected() => Err(refusal),
            () = drained => Ok(()),
            () = idle => Ok(()),
        }
    }

    fn until_drained(&self) -> impl Future<Output = ()> + use<> {
        let leaving = self.leaving.clone();
        let mut held_count = self.held_count.subscribe();
        let timeout = self.machine.config.drain_timeout;
        async move {
            leaving.cancelled().await;
            let trials = *held_count.borrow();
            tracing::info!(trials, "leaving once the work in hand is done; signal again to go now");
            if tokio::time::timeout(timeout, held_count.wait_for(|held| *held == 0)).await.is_err()
            {
                tracing::info!("handing back what is left");
            }
        }
    }

    fn until_idle(&self) -> impl Future<Output = ()> + use<> {
        let stream = self.outbox.subscribe();
        let mut held_count = self.held_count.subscribe();
        let timeout = self.machine.config.idle_exit.unwrap_or(Duration::MAX);
        async move {
            // Reports that a lost coordinator never takes are no reason to keep a cluster's node.
            while tokio::time::timeout(timeout, held_count.changed()).await.is_ok()
                || (*held_count.borrow() > 0 && stream.borrow().is_some())
            {}
            tracing::info!("leaving after {} without work", humantime::format_duration(timeout));
        }
    }

    async fn stay_connected(mut self) -> AgentError {
        let mut pauses = RECONNECT_PAUSES.build();
        let mut last_cause = String::new();
        let mut refused_since = None;
        loop {
            let began = Instant::now();
            let Err(status) = self.serve_stream().await;
            match status.code() {
                Code::AlreadyExists
                    if refused_since.get_or_insert(began).elapsed() < NAME_CONFLICT_TIMEOUT => {}
                Code::AlreadyExists
                | Code::FailedPrecondition
                | Code::InvalidArgument
                | Code::Unauthenticated
                | Code::PermissionDenied => {
                    return AgentError::Refused(status.message().to_owned());
                }
                Code::Unimplemented => {
                    let advice =
                        "it has no service for agents; install the same version of farm on both";
                    return AgentError::Refused(advice.into());
                }
                _ => refused_since = None,
            }
            if self.outbox.send_replace(None).is_some() {
                pauses = RECONNECT_PAUSES.build();
                last_cause = String::new();
            }
            if last_cause != root_cause(&status) {
                last_cause = root_cause(&status);
                tracing::warn!("no connection to the coordinator, trying again: {last_cause}");
            }
            tokio::time::sleep(pauses.next().unwrap_or(LONGEST_PAUSE)).await;
        }
    }

    /// Opens a stream, and serves it until it breaks.
    async fn serve_stream(&mut self) -> Result<std::convert::Infallible, Status> {
        let (outbox, outgoing) = mpsc::channel(256);
        let send = async |kind| {
            let sent = outbox.send(AgentMessage { kind: Some(kind) }).await;
            sent.map_err(|_| Status::unavailable("the stream closed"))
        };
        let mut reported_host = self.inventory.host();
        let held = self.held.values().map(|held| held.ticket.clone().to_wire()).collect();
        let instance = self.instance.clone();
        let host = reported_host.clone().to_wire();
        send(Outgoing::Hello(api::Hello { protocol: AGENT_PROTOCOL, instance, host, held }))
            .await?;
        let mut client =
            AgentsClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut incoming = client.attach(ReceiverStream::new(outgoing)).await?.into_inner();
        tracing::info!(devices = reported_host.devices.len(), "connected to the coordinator");
        self.outbox.send_replace(Some(outbox.clone()));
        for report in self.held.values().filter_map(|held| held.report.clone()) {
            send(Outgoing::Report(report)).await?;
        }

        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut has_said_leaving = false;
        loop {
            let (to_send, may_have_changed) = tokio::select! {
                message = incoming.message() => {
                    let message = message?.ok_or_else(|| Status::unavailable("the coordinator hung up"))?;
                    message.kind.map_or(Ok(()), |kind| self.handle_command(kind))?;
                    self.held_count.send_replace(self.held.len());
                    continue;
                }
                Some(finished) = self.tasks.join_next() => {
                    // A panic would leave its lease held for ever, so it takes the agent down.
                    let to_send = finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    let is_result = matches!(&to_send, Some(Outgoing::Report(r)) if r.disposition() == api::Disposition::Done);
                    (to_send.filter(|to_send| self.keep_report(to_send)), !is_result)
                }
                () = self.leaving.cancelled(), if !has_said_leaving => {
                    has_said_leaving = true;
                    (Some(Outgoing::Leaving(api::Leaving {})), false)
                }
                () = self.machine.changed.notified() => (None, true),
                _ = heartbeat.tick() => (Some(Outgoing::Heartbeat(api::Heartbeat {})), false),
            };
            // A quarantine goes first, or the trial that it returns would come straight back.
            let host = may_have_changed.then(|| self.inventory.host());
            if let Some(host) = host.filter(|host| *host != reported_host) {
                reported_host = host.clone();
                send(Outgoing::Host(host.to_wire())).await?;
            }
            if let Some(to_send) = to_send {
                send(to_send).await?;
                heartbeat.reset();
            }
        }
    }

    /// Keeps a report for sending again. Returns false if the report's lease is gone.
    fn keep_report(&mut self, to_send: &Outgoing) -> bool {
        let Outgoing::Report(report) = to_send else { return true };
        let Some(held) = self.held.get_mut(&LeaseId(report.lease)) else { return false };
        held.report = Some(report.clone());
        held.reported_at = Some(Instant::now());
        true
    }

    fn handle_command(&mut self, command: Incoming) -> Result<(), Status> {
        match command {
            Incoming::Release(lease) => {
                let held = self.held.remove(&LeaseId(lease));
                if let Some(sent) = held.and_then(|held| held.reported_at) {
                    let leases = self.prefetch.add_round_trip(sent.elapsed(), Instant::now());
                    if self.machine.lease_prefetch.swap(leases, Ordering::Relaxed) != leases {
                        self.machine.changed.notify_one();
                    }
                }
            }
            Incoming::Probe(id) => {
                let device = self.inventory.device(&DeviceId::from(&id));
                self.tasks.spawn(async move {
                    if let Some(device) = device {
                        device.probe().await;
                    }
                    Some(Outgoing::Probed(id))
                });
            }
            Incoming::Drivers(wanted) => {
                let builds = Wire::from_wire(wanted.builds)
                    .map_err(|error| Status::failed_precondition(error.to_string()))?;
                self.uploads.offer_only(builds, &self.machine, &self.inventory);
            }
            Incoming::Lease(lease) => {
                let ticket = Ticket::from_wire(lease.ticket)
                    .map_err(|error| Status::failed_precondition(error.to_string()))?;
                self.start_trial(ticket, serde_json::from_slice(&lease.work));
            }
        }
        Ok(())
    }

    fn start_trial(&mut self, ticket: Ticket, work: serde_json::Result<Work>) {
        let lease = ticket.lease;
        let released = CancellationToken::new();
        let outbox = self.outbox.subscribe();
        let inventory = self.inventory.clone();
        let takes_any = ticket.trial.is_for_sanitizer();
        let device = inventory
            .device(&ticket.device)
            .filter(|device| takes_any || device.class == ticket.class);
        let on_start = Box::new(move || {
            if let Some(outbox) = &*outbox.borrow() {
                let started = Outgoing::Started(lease.to_wire());
                drop(outbox.try_send(AgentMessage { kind: Some(started) }));
            }
        });
        let context = LeaseContext {
            job: ticket.job.clone(),
            released: released.clone(),
            on_start,
            libraries: self.inventory.libraries(),
        };
        let _release_on_drop = released.drop_guard();
        self.held.insert(lease, Held { ticket, report: None, reported_at: None, _release_on_drop });
        self.tasks.spawn(async move {
            let overdue = async {
                context.released.cancelled().await;
                tokio::time::sleep(RELEASE_GRACE).await;
            };
            let Completion { disposition, outcome } = match (device, work) {
                (None, _) => Completion::handed_back(Outcome::default()),
                (_, Err(error)) => {
                    let detail = format!("the agent cannot read its work: {error}");
                    Completion::aborted(Outcome::new(farm_model::Status::NotRun, detail))
                }
                (Some(device), Ok(work)) => tokio::select! {
                    completion = trial::run(&inventory, &device, &work, &context) => completion,
                    () = overdue => return None,
                },
            };
            Some(Outgoing::Report(Report { lease, disposition, outcome: outcome.into() }.to_wire()))
        });
    }
}
