//! What every page has around its own content.

use std::sync::LazyLock;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use farm_model::Digest;
use farm_model::text::{date, plain};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::access::Caller;
use crate::clock::wall_clock;
use crate::error::RequestError;
use crate::store::StoreError;

pub const STYLE: &str = include_str!("style.css");
pub const SCRIPT: &str = include_str!("live.js");
/// It is in their addresses, so that browsers may keep them until an upgrade.
static VERSION: LazyLock<Digest> =
    LazyLock::new(|| Digest::of([STYLE, SCRIPT].concat())[..12].into());
const SECTIONS: [(&str, &str); 5] = [
    ("/", "Overview"),
    ("/fleet", "Fleet"),
    ("/jobs", "Jobs"),
    ("/sweeps", "Sweeps"),
    ("/compare", "Compare"),
];

/// It travels in its response's extensions until `guard` knows whom to render it for.
#[derive(Clone)]
pub struct Page {
    title: String,
    /// The navigation entry that it belongs under.
    section: &'static str,
    refresh: Refresh,
    /// Where the script fetches it again, if the address that was asked for may come to mean another.
    address: Option<String>,
    body: Markup,
}

/// How often the script fetches a page again.
#[derive(Clone, Copy, PartialEq)]
enum Refresh {
    Never,
    /// What it shows has ended, but may yet be refuted, pruned or deleted.
    Seldom,
    Often,
}

pub fn asset(kind: &'static str, text: &'static str) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=86400")], text)
}

impl Page {
    pub fn new(title: impl Into<String>, section: &'static str, body: Markup) -> Self {
        Self { title: title.into(), section, refresh: Refresh::Seldom, address: None, body }
    }

    pub fn live_if(self, is_live: bool) -> Self {
        if is_live { Self { refresh: Refresh::Often, ..self } } else { self }
    }

    /// For a page that shows nothing of the farm, or that answers a form.
    pub fn never_refreshed(self) -> Self {
        Self { refresh: Refresh::Never, ..self }
    }

    pub fn pinned_to(self, address: impl Into<Option<String>>) -> Self {
        Self { address: address.into(), ..self }
    }

    pub fn as_file(&self) -> String {
        self.document(html! { style { (PreEscaped(STYLE)) } }, html! {})
    }

    /// Without a caller it has no navigation.
    pub fn for_caller(&self, caller: Option<&Caller>) -> String {
        let head = html! {
            link rel="stylesheet" href={ "/style.css?" (*VERSION) };
            script defer src={ "/live.js?" (*VERSION) } {}
        };
        let header = html! { @if let Some(caller) = caller {
            nav aria-label="Sections" { @for (path, name) in SECTIONS {
                a href=(path) aria-current=[(path == self.section).then_some("page")] { (name) }
            } }
            form action="/search" role="search" {
                input #search type="search" name="q" placeholder="Jobs, tests, kernels, devices" aria-label="Search";
            }
            time #clock { (date(wall_clock()).replace('T', " ").replace('Z', " UTC")) }
            @if !caller.is_trusted {
                form.account method="post" action="/sign-out" {
                    span { (caller.token.name) ", " (caller.token.role) } button { "Sign out" }
                }
            }
        } };
        self.document(head, header)
    }

    fn document(&self, head: Markup, header: Markup) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · farm" }
                    link rel="icon" href="data:,";
                    (head)
                }
                body {
                    a.skip href="#content" { "Skip to the content" }
                    header { span.brand { "farm" } (header) }
                    p #connection role="status" {}
                    main #content data-live[self.refresh == Refresh::Often] data-settled[self.refresh == Refresh::Seldom] data-address=[&self.address] { (self.body) }
                }
            }
        };
        plain(&page.into_string())
    }

    pub fn of_error(code: StatusCode, message: &str) -> Response {
        let body = html! { h1 { (code) } p { (message) } p { a href="/" { "To the overview" } } };
        (code, Self::new(code.to_string(), "", body).never_refreshed()).into_response()
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        axum::Extension(self).into_response()
    }
}

impl RequestError {
    pub(super) fn http_status(&self) -> StatusCode {
        match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::WrongState(_) | Self::DriverUnusable(_) | Self::LimitReached(_) => {
                StatusCode::CONFLICT
            }
            Self::Unauthenticated(_) | Self::TokenLapsed(_) => StatusCode::UNAUTHORIZED,
            Self::Forbidden(_) => StatusCode::FORBIDDEN,
            Self::TimedOut(_) | Self::Stopping | Self::Store(StoreError::Full) => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            Self::Internal(_) | Self::Store(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }
}

impl IntoResponse for RequestError {
    fn into_response(self) -> Response {
        Page::of_error(self.http_status(), &self.to_string())
    }
}
