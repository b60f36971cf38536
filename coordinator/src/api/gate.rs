//! The check in front of every gRPC call.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::HeaderMap;
use axum::middleware::Next;
use axum::response::Response;
use futures_util::FutureExt;
use http_body::Frame;
use tonic::Status;

use crate::access::{Access, roles_for};

/// Hands the [`Caller`] to the call's handler.
pub async fn calls(
    State(access): State<Arc<Access>>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(roles) = roles_for(request.uri().path()) else {
        return next.run(request).await;
    };
    let caller = match access.admit(request.headers(), roles) {
        Ok(caller) => caller,
        Err(refusal) => return Status::from(refusal).into_http(),
    };
    let mut lapse = Box::pin(caller.lapse().map(Status::from));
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
