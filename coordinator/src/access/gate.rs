//! The check in front of every gRPC call and every page.

use std::pin::Pin;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use farm_workload::model::Role;
use http_body::Frame;
use tonic::{Code, Status};

use super::{Caller, rules};
use crate::Coordinator;

/// Programs send a bearer token, and browsers the token as a password.
fn token_in(headers: &HeaderMap) -> Option<String> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return Some(value.trim().into());
    }
    let pair = String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()?;
    Some(pair.split_once(':')?.1.into())
}

fn admit(farm: &Coordinator, request: &Request, roles: &[Role]) -> Result<Caller, Status> {
    let permit = |caller: Caller| {
        if caller.is_trusted || roles.contains(&caller.token.role) {
            return Ok(caller);
        }
        let needed: Vec<_> = roles.iter().map(Role::to_string).collect();
        Err(Status::permission_denied(format!(
            "the token `{}` has the role {}, and this needs {}",
            caller.token.name,
            caller.token.role,
            needed.join(" or ")
        )))
    };
    let caller = farm.access.authenticate(token_in(request.headers()).as_deref());
    caller.and_then(permit).inspect_err(|refusal| {
        farm.metrics.refusals.inc();
        tracing::debug!("refused a request: {}", refusal.message());
    })
}

/// Hands the [`Caller`] to the call's handler.
pub async fn calls(State(farm): State<Coordinator>, mut request: Request, next: Next) -> Response {
    let Some(roles) = rules::roles_for(request.uri().path()) else {
        return next.run(request).await;
    };
    let caller = match admit(&farm, &request, roles) {
        Ok(caller) => caller,
        Err(refusal) => return refusal.into_http(),
    };
    let mut lapse = Box::pin(caller.lapse());
    request.extensions_mut().insert(caller);
    tokio::select! {
        biased;
        // An answer that is only a status must stay without a body.
        response = next.run(request) => response.map(|body| match body.is_end_stream() {
            true => body,
            false => Body::new(Revocable { body: Some(body), lapse }),
        }),
        refusal = &mut lapse => refusal.into_http(),
    }
}

pub async fn pages(State(farm): State<Coordinator>, request: Request, next: Next) -> Response {
    let Err(refusal) = admit(&farm, &request, rules::READERS) else {
        return next.run(request).await;
    };
    let code = match refusal.code() {
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        _ => StatusCode::UNAUTHORIZED,
    };
    let text =
        format!("{}\nSign in with any name, and a token as the password.\n", refusal.message());
    (code, [(header::WWW_AUTHENTICATE, "Basic realm=\"farm\"")], text).into_response()
}

/// A stream of answers that ends with its caller's token.
struct Revocable<Lapse> {
    body: Option<Body>,
    lapse: Pin<Box<Lapse>>,
}

impl<Lapse: Future<Output = Status>> HttpBody for Revocable<Lapse> {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        let this = self.get_mut();
        let Some(body) = &mut this.body else { return Poll::Ready(None) };
        let Poll::Ready(refusal) = this.lapse.as_mut().poll(context) else {
            return Pin::new(body).poll_frame(context);
        };
        this.body = None;
        let mut trailers = HeaderMap::new();
        let added = refusal.add_header(&mut trailers).map_err(axum::Error::new);
        Poll::Ready(Some(added.map(|()| Frame::trailers(trailers))))
    }
}
