//! Signing in with a token, and out again.

use axum::Extension;
use axum::body::Bytes;
use axum::extract::Request;
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::FarmState;
use super::guard::{has_bearer_token, text_of};
use super::page::Page;
use super::params::Params;
use crate::access::{READERS, SESSION_LASTS};
use crate::error::RequestError;

/// In place of a session's key. A browser cannot be made to forget a password that it has sent once,
/// so this tells the dashboard to ignore it.
const SIGNED_OUT: &str = "signed-out";

/// All ports of a host share their cookies, and may be other farms'.
fn cookie_name(headers: &HeaderMap) -> String {
    let port =
        text_of(headers, "host").and_then(|host| host.rsplit_once(':')?.1.parse::<u16>().ok());
    format!("__Host-farm-{}", port.unwrap_or(443))
}

fn session_key(headers: &HeaderMap) -> Option<&str> {
    let name = cookie_name(headers);
    let mut cookies = text_of(headers, "cookie")?.split(';');
    cookies.find_map(|pair| pair.trim().strip_prefix(&name)?.strip_prefix('='))
}

fn set_key(headers: &HeaderMap, key: &str, then: &str) -> Response {
    let name = cookie_name(headers);
    let seconds = SESSION_LASTS.as_secs();
    let cookie = format!("{name}={key}; Path=/; Max-Age={seconds}; Secure; HttpOnly; SameSite=Lax");
    ([(header::SET_COOKIE, cookie)], Redirect::to(then)).into_response()
}

fn form(then: &str, refusal: Option<&RequestError>) -> Page {
    let body = html! { section.narrow {
        h1 { "Sign in" }
        @if let Some(refusal) = refusal { p role="alert" {
            @if let RequestError::TokenLapsed(cause) = refusal { (cause) } @else { (refusal) } "."
        } }
        @if matches!(refusal, Some(RequestError::Forbidden(_))) { p { "The token that " code { "farm init" } " prints is for agents." } }
        form.filters method="post" action="/sign-in" {
            input type="hidden" name="then" value=(then);
            label { "Token" input type="password" name="token" required autofocus autocomplete="current-password"; }
            button { "Sign in" }
        }
        p.empty { "An admin makes a token with " code { "farm token create NAME --role viewer" } "." }
    } };
    Page::new("Sign in", "", body).never_refreshed()
}

/// Puts the caller into the request for its handler, and into the response for the page's header.
pub async fn require_reader(
    farm: FarmState,
    params: Params,
    mut request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let wants_basic = !params.text("basic").is_empty();
    let is_bearer = has_bearer_token(headers);
    let key = session_key(headers)
        .filter(|_| farm.access.identity.is_some() && !is_bearer && !wants_basic);
    let admit = || farm.access.admit(headers, READERS);
    let refusal = match key.map_or_else(admit, |key| farm.access.in_session(key)) {
        Ok(caller) => {
            request.extensions_mut().insert(caller.clone());
            return (Extension(caller), next.run(request).await).into_response();
        }
        Err(refusal) => refusal,
    };
    // The challenge would make a browser show its own dialog in place of the page.
    if wants_basic || !text_of(headers, "accept").is_some_and(|header| header.contains("text/html"))
    {
        let text = format!("{refusal}\nSign in with any name, and a token as the password.\n");
        return (refusal.http_status(), [(header::WWW_AUTHENTICATE, "Basic realm=\"farm\"")], text)
            .into_response();
    }
    let has_tried =
        key.map_or(headers.contains_key(header::AUTHORIZATION), |key| key != SIGNED_OUT);
    let asked = request.uri().path_and_query().filter(|_| request.method().is_safe());
    let then = asked.map_or("/", |path| path.as_str());
    let challenge = [(header::WWW_AUTHENTICATE, "Bearer realm=\"farm\"")];
    (refusal.http_status(), challenge, form(then, has_tried.then_some(&refusal))).into_response()
}

pub async fn page(farm: FarmState, params: Params) -> Response {
    match farm.access.identity {
        Some(_) => form(params.own_path("then"), None).into_response(),
        None => Redirect::to("/").into_response(),
    }
}

pub async fn start(farm: FarmState, headers: HeaderMap, posted: Bytes) -> Response {
    let posted = Params::parse(&posted);
    match farm.access.sign_in(posted.text("token")) {
        Ok(key) => {
            session_key(&headers).inspect(|old| farm.access.sign_out(old));
            set_key(&headers, &key, posted.own_path("then"))
        }
        Err(refusal) => {
            (refusal.http_status(), form(posted.own_path("then"), Some(&refusal))).into_response()
        }
    }
}

pub async fn end(farm: FarmState, headers: HeaderMap) -> Response {
    session_key(&headers).inspect(|key| farm.access.sign_out(key));
    set_key(&headers, SIGNED_OUT, "/sign-in")
}
