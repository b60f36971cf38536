//! What stands around every request: which ones are answered at all, and under which policy.

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::FarmState;
use super::page::Page;
use crate::access::Caller;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

const FOREIGN: &str = "this request does not come from one of the dashboard's own pages";

pub fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn has_bearer_token(headers: &HeaderMap) -> bool {
    text_of(headers, "authorization").is_some_and(|text| text.to_lowercase().starts_with("bearer "))
}

/// A page on another site can point its own name at this address. Its requests still carry that
/// name, so without TLS only addresses and `localhost` are answered.
fn names_this_host(headers: &HeaderMap) -> bool {
    let host = text_of(headers, "host").unwrap_or_default().parse::<axum::http::uri::Authority>();
    host.is_ok_and(|authority| {
        authority.host() == "localhost"
            || authority.host().trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok()
    })
}

/// A browser says which site a request comes from, and no page can make it say otherwise. A request
/// that does not say must bring its own token, which a browser never adds by itself.
fn is_from_this_site(request: &Request) -> bool {
    let text = |name| text_of(request.headers(), name);
    match (text("sec-fetch-site"), text("origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == text("host"))
        }
        (None, None) => request.uri().path() == "/sign-in" || has_bearer_token(request.headers()),
    }
}

pub async fn every_request(farm: FarmState, request: Request, next: Next) -> Response {
    if farm.access.identity.is_none() && !names_this_host(request.headers()) {
        let advice = "open the dashboard by its address, or as localhost\n";
        return (StatusCode::MISDIRECTED_REQUEST, advice).into_response();
    }
    let mut response = match request.method().is_safe() || is_from_this_site(&request) {
        true => next.run(request).await,
        false => Page::of_error(StatusCode::FORBIDDEN, FOREIGN),
    };
    let code = response.status();
    let caller = response.extensions_mut().remove::<Caller>();
    // The router's own refusals are in its own words.
    if matches!(code, StatusCode::BAD_REQUEST | StatusCode::METHOD_NOT_ALLOWED)
        && response.extensions().get::<Page>().is_none()
    {
        response = Page::of_error(code, "there is no such page");
    }
    if let Some(page) = response.extensions_mut().remove::<Page>() {
        *response.body_mut() = Body::from(page.for_caller(caller.as_ref()));
        response.headers_mut().remove(header::CONTENT_LENGTH);
        let html = HeaderValue::from_static("text/html; charset=utf-8");
        response.headers_mut().insert(header::CONTENT_TYPE, html);
    }
    let usual = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // After signing out, the back button shows nothing.
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in usual {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
