//! The stream that each agent opens.

use std::time::Duration;

use farm_model::wire::Wire;
use farm_model::{Host, HostName, LeaseId, OtherProtocol, Report};
use farm_proto::v1::agent_message::Kind;
use farm_proto::v1::agents_server::Agents;
use farm_proto::v1::coordinator_message::Kind as Outgoing;
use farm_proto::v1::{AgentMessage, CoordinatorMessage};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Replies, caller, parse};
use crate::engine::{Command, Event, FromAgent, Hello, ToAgent};
use crate::runtime::EngineHandle;
use crate::scheduler::SessionId;
use crate::state::FarmState;

/// An agent that lets this many messages pile up unread is dropped.
const OUTBOX_MESSAGES: usize = 1 << 16;
/// For all of one report's details and logs. Agents stay well below it.
const MAX_LOG_BYTES: usize = 256 << 10;
const MAX_CIRCUMSTANCES: usize = 16;
const MESSAGES_PER_EVENT: usize = 64;
const HELLO_WITHIN: Duration = Duration::from_secs(30);

#[tonic::async_trait]
impl Agents for FarmState {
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
        let name = HostName::from(hello.host.as_ref().map_or("", |host| &host.name));
        if !name.is_well_formed() {
            return Err(Status::invalid_argument(
                "an agent's name is letters, digits, `-`, `_` and `.`",
            ));
        }
        if let Some(protocol) = OtherProtocol::of(hello.protocol) {
            tracing::warn!(agent = %name, "refused: {protocol}");
            let recorded = self.engine.commit(vec![Command::RefuseAgent(name, protocol)]);
            // A full disk must not keep the answer from the agent.
            drop(tokio::time::timeout(HELLO_WITHIN, recorded).await);
            return Err(Status::failed_precondition(protocol.to_string()));
        }

        let host: Host = parse(hello.host)?;
        let held = parse(hello.held)?;
        let builds = self.jobs.driver_builds.for_host(Host { connected: true, ..host.clone() });
        let drivers = builds.map(|builds| {
            let builds = farm_proto::v1::DriverBuilds { builds: builds.to_wire() };
            Ok(CoordinatorMessage { kind: Some(Outgoing::Drivers(builds)) })
        });
        let session = SessionId(rand::random());
        let (outbox, replies) = mpsc::channel(OUTBOX_MESSAGES);
        let hello = Box::new(Hello { instance: hello.instance, host, held });
        let arrival = self.engine.greet(session, hello, outbox).await?;
        arrival.map_err(|taken| Status::already_exists(taken.to_string()))?;
        tracing::info!(agent = %name, token = %caller.token.name, "connected");

        let engine = self.engine.clone();
        tokio::spawn(async move {
            let ended = tokio::select! {
                biased;
                refusal = caller.lapse() => Err(refusal.into()),
                ended = relay(&engine, session, messages) => ended,
            };
            tracing::info!(agent = %name, "disconnected");
            tracing::debug!(agent = %name, "its stream ended: {ended:?}");
            drop(engine.tell(Event::AgentLeft(session)).await);
        });
        let lost = async { Err(Status::unavailable("the coordinator took this agent for lost")) };
        let replies = ReceiverStream::new(replies).map(|message| Ok(encode(message)));
        Ok(Response::new(Box::pin(stream::select(replies.chain(stream::once(lost)), drivers))))
    }
}

/// Messages that came together are handled together, so that their answers leave together.
async fn relay(
    engine: &EngineHandle,
    session: SessionId,
    messages: Streaming<AgentMessage>,
) -> Result<(), Status> {
    let mut chunks = messages.ready_chunks(MESSAGES_PER_EVENT);
    while let Some(chunk) = chunks.next().await {
        // What came before an error still counts.
        let mut said = Vec::new();
        let ended = chunk
            .into_iter()
            .try_for_each(|message| decode(message?).map(|decoded| said.extend(decoded)));
        engine.tell(Event::AgentSpoke(session, said)).await?;
        ended?;
    }
    Ok(())
}

fn decode(message: AgentMessage) -> Result<Option<FromAgent>, Status> {
    Ok(Some(match message.kind {
        Some(Kind::Host(host)) => FromAgent::Host(Box::new(parse(host)?)),
        Some(Kind::Started(lease)) => FromAgent::Started(LeaseId(lease)),
        Some(Kind::Report(report)) => FromAgent::Report(within_limits(parse(report)?).into()),
        Some(Kind::Probed(device)) => FromAgent::Probed((&device).into()),
        Some(Kind::Leaving(_)) => FromAgent::Leaving,
        Some(Kind::Hello(_) | Kind::Heartbeat(_)) | None => return Ok(None),
    }))
}

fn encode(message: ToAgent) -> CoordinatorMessage {
    let kind = match message {
        ToAgent::Lease(lease) => Outgoing::Lease(*lease),
        ToAgent::Release(lease) => Outgoing::Release(lease.to_wire()),
        ToAgent::Probe(device) => Outgoing::Probe(device.to_wire()),
    };
    CoordinatorMessage { kind: Some(kind) }
}

/// Cuts a report's texts, since to refuse it would lose the result.
fn within_limits(mut report: Report) -> Report {
    let outcome = &mut report.outcome.0;
    let mut left = MAX_LOG_BYTES;
    let attempts = outcome.attempts.iter_mut().flat_map(|attempt| {
        texts_of(&mut attempt.detail, &mut attempt.reason).chain([&mut attempt.log])
    });
    for text in texts_of(&mut outcome.detail, &mut outcome.reason).chain(attempts) {
        if text.len() > left {
            let end = (0..=left).rfind(|end| text.is_char_boundary(*end)).unwrap_or(0);
            text.truncate(end);
            *text += &format!("[cut at the limit of {} KiB]", MAX_LOG_BYTES >> 10);
        }
        left = left.saturating_sub(text.len());
    }
    report
}

/// Those that are kept: a sentence is dropped where its value is given.
fn texts_of<'a>(
    sentence: &'a mut String,
    reason: &'a mut Option<farm_proto::v1::Reason>,
) -> impl Iterator<Item = &'a mut String> {
    let sentence = reason.is_none().then_some(sentence);
    let words = reason.iter_mut().flat_map(|reason| {
        reason.circumstances.truncate(MAX_CIRCUMSTANCES);
        let added = reason.circumstances.iter_mut().map(|added| &mut added.words);
        let places = reason.place.iter_mut();
        let place =
            places.flat_map(|at| [&mut at.call, &mut at.step, &mut at.kernel, &mut at.buffer]);
        [&mut reason.words].into_iter().chain(added).chain(place.flatten())
    });
    sentence.into_iter().chain(words)
}
