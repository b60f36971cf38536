//! The agent's stream to its coordinator. Leases and their reports outlive any one stream.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use farm_proto::v1::agent_message::Kind as Outgoing;
use farm_proto::v1::agents_client::AgentsClient;
use farm_proto::v1::coordinator_message::Kind as Incoming;
use farm_proto::v1::{self as api, AgentMessage};
use farm_proto::{AGENT_PROTOCOL, Connection, MAX_MESSAGE_BYTES, root_cause};
use farm_workload::model::{DeviceId, Disposition, LeaseId, Outcome, Report, Ticket};
use farm_workload::wire::Wire;
use farm_workload::work::Work;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Code, Status};

use crate::device::Context;
use crate::error::AgentError;
use crate::inventory::Inventory;
use crate::machine::Machine;

const HEARTBEAT: Duration = Duration::from_millis(500);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(5);
/// The holder of this agent's name may be its own dead predecessor, not yet timed out.
const NAME_PATIENCE: Duration = Duration::from_secs(15);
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
    holding: watch::Sender<usize>,
    tasks: JoinSet<Option<Outgoing>>,
    /// The current stream.
    outbox: watch::Sender<Option<mpsc::Sender<AgentMessage>>>,
}

struct Held {
    ticket: Ticket,
    /// Kept until the coordinator releases the lease, which it does once this is on its disk.
    report: Option<api::Report>,
    _release_on_drop: DropGuard,
}

impl Link {
    pub fn new(
        channel: Connection,
        machine: Arc<Machine>,
        inventory: Arc<Inventory>,
        leaving: CancellationToken,
    ) -> Self {
        let (instance, outbox) = (uuid::Uuid::new_v4().to_string(), watch::channel(None).0);
        Self {
            channel,
            leaving,
            holding: watch::Sender::new(0),
            machine,
            inventory,
            instance,
            held: HashMap::new(),
            tasks: JoinSet::new(),
            outbox,
        }
    }

    /// Serves until the agent has drained, has been idle for its time, or is refused.
    pub async fn run(self) -> Result<(), AgentError> {
        let (drained, idle) = (self.drained(), self.idle());
        tokio::select! {
            refusal = self.stay_connected() => Err(refusal),
            () = drained => Ok(()),
            () = idle => Ok(()),
        }
    }

    fn drained(&self) -> impl Future<Output = ()> + use<> {
        let (leaving, mut holding) = (self.leaving.clone(), self.holding.subscribe());
        let patience = self.machine.config.drain_timeout;
        async move {
            leaving.cancelled().await;
            let trials = *holding.borrow();
            tracing::info!(trials, "leaving once the work in hand is done; signal again to go now");
            if tokio::time::timeout(patience, holding.wait_for(|held| *held == 0)).await.is_err() {
                tracing::info!("handing back what is left");
            }
        }
    }

    fn idle(&self) -> impl Future<Output = ()> + use<> {
        let (stream, mut holding) = (self.outbox.subscribe(), self.holding.subscribe());
        let patience = self.machine.config.idle_exit.unwrap_or(Duration::MAX);
        async move {
            // Reports that a lost coordinator never takes are no reason to keep a cluster's node.
            while tokio::time::timeout(patience, holding.changed()).await.is_ok()
                || (*holding.borrow() > 0 && stream.borrow().is_some())
            {}
            tracing::info!("leaving after {} without work", humantime::format_duration(patience));
        }
    }

    async fn stay_connected(mut self) -> AgentError {
        let (mut retry, mut last_cause, mut refused_since) = (FIRST_RETRY, String::new(), None);
        loop {
            let began = Instant::now();
            let Err(status) = self.converse().await;
            match status.code() {
                Code::AlreadyExists
                    if refused_since.get_or_insert(began).elapsed() < NAME_PATIENCE => {}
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
                (retry, last_cause) = (FIRST_RETRY, String::new());
            }
            if last_cause != root_cause(&status) {
                last_cause = root_cause(&status);
                tracing::warn!("no connection to the coordinator, trying again: {last_cause}");
            }
            // Jitter keeps a thousand agents from returning at the same instant.
            tokio::time::sleep(retry.mul_f64(rand::random_range(0.5..1.5))).await;
            retry = LONGEST_RETRY.min(retry * 2);
        }
    }

    async fn converse(&mut self) -> Result<std::convert::Infallible, Status> {
        let (outbox, outgoing) = mpsc::channel(256);
        let send = async |kind| {
            let sent = outbox.send(AgentMessage { kind: Some(kind) }).await;
            sent.map_err(|_| Status::unavailable("the stream closed"))
        };
        let mut told = self.inventory.host();
        let held = self.held.values().map(|held| held.ticket.clone().to_wire()).collect();
        let (instance, host) = (self.instance.clone(), told.clone().to_wire());
        send(Outgoing::Hello(api::Hello { protocol: AGENT_PROTOCOL, instance, host, held }))
            .await?;
        let mut client =
            AgentsClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let mut incoming = client.attach(ReceiverStream::new(outgoing)).await?.into_inner();
        tracing::info!(devices = told.devices.len(), "connected to the coordinator");
        self.outbox.send_replace(Some(outbox.clone()));
        for report in self.held.values().filter_map(|held| held.report.clone()) {
            send(Outgoing::Report(report)).await?;
        }

        let mut heartbeat = tokio::time::interval(HEARTBEAT);
        heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let mut has_said_leaving = false;
        loop {
            let (news, may_have_changed) = tokio::select! {
                message = incoming.message() => {
                    let message = message?.ok_or_else(|| Status::unavailable("the coordinator hung up"))?;
                    message.kind.map_or(Ok(()), |kind| self.obey(kind))?;
                    self.holding.send_replace(self.held.len());
                    continue;
                }
                Some(finished) = self.tasks.join_next() => {
                    // A panic would leave its lease held for ever, so it takes the agent down.
                    let news = finished.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                    let is_result = matches!(&news, Some(Outgoing::Report(r)) if r.disposition() == api::Disposition::Done);
                    (news.filter(|news| self.remember(news)), !is_result)
                }
                () = self.leaving.cancelled(), if !has_said_leaving => {
                    has_said_leaving = true;
                    (Some(Outgoing::Leaving(api::Leaving {})), false)
                }
                () = self.machine.changed.notified() => (None, true),
                _ = heartbeat.tick() => (Some(Outgoing::Heartbeat(api::Heartbeat {})), false),
            };
            // A quarantine goes first, or the trial that it returns would come straight back.
            if let Some(host) =
                may_have_changed.then(|| self.inventory.host()).filter(|host| *host != told)
            {
                told = host.clone();
                send(Outgoing::Host(host.to_wire())).await?;
            }
            if let Some(news) = news {
                send(news).await?;
                heartbeat.reset();
            }
        }
    }

    /// Keeps a report for sending again. False if its lease is gone.
    fn remember(&mut self, news: &Outgoing) -> bool {
        let Outgoing::Report(report) = news else { return true };
        self.held
            .get_mut(&LeaseId(report.lease))
            .map(|held| held.report = Some(report.clone()))
            .is_some()
    }

    fn obey(&mut self, command: Incoming) -> Result<(), Status> {
        match command {
            Incoming::Release(lease) => drop(self.held.remove(&LeaseId(lease))),
            Incoming::Probe(id) => {
                let device = self.inventory.device(&DeviceId::from(&id));
                self.tasks.spawn(async move {
                    if let Some(device) = device {
                        device.probe().await;
                    }
                    Some(Outgoing::Probed(id))
                });
            }
            Incoming::Lease(lease) => {
                let ticket = Ticket::from_wire(lease.ticket)
                    .map_err(|error| Status::failed_precondition(error.to_string()))?;
                self.start(ticket, serde_json::from_slice(&lease.work));
            }
        }
        Ok(())
    }

    fn start(&mut self, ticket: Ticket, work: serde_json::Result<Work>) {
        let (lease, released, outbox) =
            (ticket.lease, CancellationToken::new(), self.outbox.subscribe());
        let device =
            self.inventory.device(&ticket.device).filter(|device| device.class == ticket.class);
        let on_start = Box::new(move || {
            if let Some(outbox) = &*outbox.borrow() {
                drop(
                    outbox
                        .try_send(AgentMessage { kind: Some(Outgoing::Started(lease.to_wire())) }),
                );
            }
        });
        let context =
            Context { released: released.clone(), on_start, libraries: self.inventory.libraries() };
        self.held
            .insert(lease, Held { ticket, report: None, _release_on_drop: released.drop_guard() });
        self.tasks.spawn(async move {
            let overdue = async {
                context.released.cancelled().await;
                tokio::time::sleep(RELEASE_GRACE).await;
            };
            let (disposition, outcome) = match (device, work) {
                (None, _) => (Disposition::Returned, Outcome::default()),
                (_, Err(error)) => (
                    Disposition::Aborted,
                    Outcome {
                        detail: format!("the agent cannot read its work: {error}"),
                        ..Outcome::default()
                    },
                ),
                (Some(device), Ok(work)) => tokio::select! {
                    verdict = device.run(&work, &context) => verdict,
                    () = overdue => return None,
                },
            };
            Some(Outgoing::Report(Report { lease, disposition, outcome: outcome.into() }.to_wire()))
        });
    }
}
