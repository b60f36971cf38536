//! The stream that each agent opens.

use std::time::Duration;

use farm_proto::AGENT_PROTOCOL;
use farm_proto::v1::agent_message::Kind;
use farm_proto::v1::agents_server::Agents;
use farm_proto::v1::{AgentMessage, CoordinatorMessage};
use farm_workload::model::{DeviceId, Host, LeaseId, Report};
use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Replies, caller, parse};
use crate::Coordinator;
use crate::engine::{Engine, Event};
use crate::scheduler::SessionId;

/// An agent that lets this many messages pile up unread is dropped.
const OUTBOX_MESSAGES: usize = 1 << 16;
/// For all of one report's details and logs. Agents stay well below it.
const MAX_LOG_BYTES: usize = 256 << 10;
const MESSAGES_PER_EVENT: usize = 64;
const HELLO_WITHIN: Duration = Duration::from_secs(30);

#[tonic::async_trait]
impl Agents for Coordinator {
    type AttachStream = Replies<CoordinatorMessage>;

    async fn attach(
        &self,
        request: Request<Streaming<AgentMessage>>,
    ) -> Result<Response<Self::AttachStream>, Status> {
        let caller = caller(&request)?;
        let mut messages = request.into_inner();
        let first =
            tokio::time::timeout(HELLO_WITHIN, messages.message()).await.unwrap_or(Ok(None))?;
        let Some(Kind::Hello(hello)) = first.and_then(|message| message.kind) else {
            return Err(Status::invalid_argument("the stream must start with a hello"));
        };
        if hello.protocol != AGENT_PROTOCOL {
            return Err(Status::failed_precondition(format!(
                "the agent speaks protocol {} and the coordinator {AGENT_PROTOCOL}; \
                 install the same version of farm on both",
                hello.protocol
            )));
        }
        let (host, held): (Host, _) = (parse(hello.host)?, parse(hello.held)?);
        let name = host.name.clone();
        if !name.is_well_formed() {
            return Err(Status::invalid_argument(
                "an agent's name is letters, digits, `-`, `_` and `.`",
            ));
        }

        let session = SessionId(rand::random());
        let (outbox, replies) = mpsc::channel(OUTBOX_MESSAGES);
        let arrival = self.engine.ask(move |core| {
            let arrived = core.scheduler.agent_arrived(session, hello.instance, host, held);
            arrived.map(|()| drop(core.agents.insert(session, outbox)))
        });
        arrival.await?.map_err(|taken| Status::already_exists(taken.to_string()))?;
        tracing::info!(agent = %name, token = %caller.token.name, "connected");

        let engine = self.engine.clone();
        tokio::spawn(async move {
            let ended = tokio::select! {
                biased;
                refusal = caller.lapse() => Err(refusal),
                ended = relay(&engine, session, messages) => ended,
            };
            tracing::info!(agent = %name, "disconnected");
            tracing::debug!(agent = %name, "its stream ended: {ended:?}");
            drop(engine.tell(move |core| core.scheduler.agent_left(session)).await);
        });
        Ok(Response::new(Box::pin(ReceiverStream::new(replies))))
    }
}

/// Messages that came together are handled together, so that their answers leave together.
async fn relay(
    engine: &Engine,
    session: SessionId,
    messages: Streaming<AgentMessage>,
) -> Result<(), Status> {
    let mut chunks = messages.ready_chunks(MESSAGES_PER_EVENT);
    while let Some(chunk) = chunks.next().await {
        // What came before an error still counts.
        let mut events = Vec::new();
        let ended = chunk
            .into_iter()
            .try_for_each(|message| event(session, message?).map(|it| events.push(it)));
        let told = engine.tell(move |core| {
            core.scheduler.agent_spoke(session);
            events.into_iter().for_each(|event| event(core));
        });
        told.await.and(ended)?;
    }
    Ok(())
}

fn event(session: SessionId, message: AgentMessage) -> Result<Event, Status> {
    Ok(match message.kind {
        Some(Kind::Host(host)) => {
            let host = parse(host)?;
            Box::new(move |core| core.scheduler.host_changed(session, host))
        }
        Some(Kind::Started(lease)) => {
            Box::new(move |core| core.scheduler.lease_started(session, LeaseId(lease)))
        }
        Some(Kind::Report(report)) => {
            let report = within_limits(parse(report)?);
            Box::new(move |core| core.scheduler.lease_reported(session, report))
        }
        Some(Kind::Probed(device)) => {
            Box::new(move |core| drop(core.probes.remove(&DeviceId::from(&device))))
        }
        Some(Kind::Leaving(_)) => Box::new(move |core| core.scheduler.agent_is_leaving(session)),
        Some(Kind::Hello(_) | Kind::Heartbeat(_)) | None => Box::new(|_| ()),
    })
}

/// Cuts a report's texts, since to refuse it would lose the result.
fn within_limits(mut report: Report) -> Report {
    let (outcome, mut left) = (&mut report.outcome.0, MAX_LOG_BYTES);
    let attempts = outcome.attempts.iter_mut().flat_map(|it| [&mut it.detail, &mut it.log]);
    for text in [&mut outcome.detail].into_iter().chain(attempts) {
        if text.len() > left {
            let end = (0..=left).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0);
            text.replace_range(
                end..,
                &format!("[cut at the limit of {} KiB]", MAX_LOG_BYTES >> 10),
            );
        }
        left = left.saturating_sub(text.len());
    }
    report
}
