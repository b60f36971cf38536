//! The dashboard: pages made on the coordinator, with no script and nothing loaded from elsewhere.

mod chart;
mod fleet;
mod jobs;
mod matrix;
mod night;
mod parts;
mod trends;
mod trial;
mod tuning;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use farm_report::night::NightReport;
use farm_workload::text::{date, plain};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use tokio::sync::OnceCell;

use crate::access::{Access, READERS};
use crate::clock::wall_clock;
use crate::error::RequestError;
use crate::listener::{ListenError, Listener};
use crate::metrics::{self, Metrics, Readings};
use crate::services::{Devices, Jobs, Storage};

const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'";
const SECTIONS: [(&str, &str); 4] =
    [("/", "Overview"), ("/fleet", "Fleet"), ("/jobs", "Jobs"), ("/sweeps", "Sweeps")];

struct Page {
    title: String,
    /// The navigation entry that it belongs under.
    section: &'static str,
    /// It shows something that changes, so it reloads by itself.
    is_live: bool,
    body: Markup,
}

type Answer = Result<Page, RequestError>;

#[derive(Clone)]
pub struct Dashboard {
    pub access: Arc<Access>,
    pub storage: Storage,
    pub jobs: Jobs,
    pub devices: Devices,
    pub metrics: Arc<Metrics>,
    pub backups: Option<crate::store::BackupFolder>,
    /// Only this host's own user may connect.
    pub is_private: bool,
    /// Set once it is being served.
    pub url: Arc<OnceCell<String>>,
}

impl Page {
    fn render(&self, with_navigation: bool) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    @if self.is_live { meta http-equiv="refresh" content="4"; }
                    title { (self.title) " · farm" }
                    link rel="icon" href="data:,";
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    header {
                        span.brand { "farm" }
                        @if with_navigation {
                            nav { @for (path, name) in SECTIONS {
                                a href=(path) aria-current=[(path == self.section).then_some("page")] { (name) }
                            } }
                            form action="/history" role="search" {
                                input name="name" placeholder="History of a test or kernel" aria-label="History of a test or kernel";
                            }
                            time { (date(wall_clock()).replace('T', " ").replace('Z', " UTC")) }
                        }
                    }
                    main { (self.body) }
                }
            }
        };
        plain(&page.into_string())
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Html(self.render(true)).into_response()
    }
}

impl IntoResponse for RequestError {
    fn into_response(self) -> Response {
        let code = match self {
            Self::NotFound(_) | Self::Invalid(_) => StatusCode::NOT_FOUND,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let body = html! { h1 { (code) } p { (self) } };
        (code, Page { title: code.to_string(), section: "", is_live: false, body }).into_response()
    }
}

/// A run's page as one file, without links into the dashboard.
pub fn standalone_report(report: &NightReport) -> String {
    Page {
        title: report.run.night(),
        section: "",
        is_live: false,
        body: night::body(report, false),
    }
    .render(false)
}

/// A page on another site can point its own name at this address. Its requests still carry that
/// name, so without TLS only addresses and `localhost` are answered.
async fn guard(State(farm): State<Dashboard>, request: Request, next: Next) -> Response {
    let host =
        request.headers().get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    let name = host
        .parse::<axum::http::uri::Authority>()
        .map(|a| a.host().trim_matches(['[', ']']).to_owned());
    let is_local = |name: String| name == "localhost" || name.parse::<std::net::IpAddr>().is_ok();
    if farm.access.identity.is_none() && !name.is_ok_and(is_local) {
        return (
            StatusCode::MISDIRECTED_REQUEST,
            "open the dashboard by its address, or as localhost\n",
        )
            .into_response();
    }
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response
}

async fn require_token(State(farm): State<Dashboard>, request: Request, next: Next) -> Response {
    let Err(refusal) = farm.access.admit(request.headers(), READERS) else {
        return next.run(request).await;
    };
    let code = match refusal {
        RequestError::Forbidden(_) => StatusCode::FORBIDDEN,
        _ => StatusCode::UNAUTHORIZED,
    };
    let text = format!("{refusal}\nSign in with any name, and a token as the password.\n");
    (code, [(header::WWW_AUTHENTICATE, "Basic realm=\"farm\"")], text).into_response()
}

async fn scrape(State(farm): State<Dashboard>) -> Result<Response, StatusCode> {
    let (agents, devices) = farm.devices.count().await.or(Err(StatusCode::SERVICE_UNAVAILABLE))?;
    let (jobs, disk_is_full) = (farm.jobs.running(), farm.storage.0.is_full());
    let refusals = farm.access.refusals.clone();
    let backed_up_at =
        farm.backups.as_ref().map(|folder| folder.latest(&farm.storage.0).unwrap_or(0));
    let text = farm.metrics.encode(Readings {
        agents,
        devices,
        jobs,
        disk_is_full,
        refusals,
        backed_up_at,
    });
    let text = text.or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text).into_response())
}

impl Dashboard {
    /// Starts serving it, unless it is being served, and returns its address.
    pub async fn serve(&self, address: SocketAddr) -> Result<String, ListenError> {
        let start = async || {
            let identity = self.access.identity.as_ref();
            let mut listener = Listener::bind(address, identity.map(|it| it.acceptor("http/1.1")))?;
            listener.is_private = self.is_private;
            let url = self.access.url_of(listener.address) + "/";
            let routes = Router::new()
                .route("/", get(night::overview))
                .route("/fleet", get(fleet::page))
                .route("/jobs", get(jobs::list))
                .route("/jobs/{job}", get(jobs::page))
                .route("/jobs/{job}/trials/{trial}", get(trial::page))
                .route("/sweeps", get(trends::sweeps))
                .route("/sweeps/{sweep}", get(trends::sweep))
                .route("/sweeps/{sweep}/{run}", get(night::page))
                .route("/history", get(trends::history))
                .route("/metrics", get(scrape))
                .fallback(async || RequestError::NotFound("there is no such page".into()))
                .layer(from_fn_with_state(self.clone(), require_token))
                .layer(from_fn_with_state(self.clone(), guard))
                .with_state(self.clone());
            tokio::spawn(axum::serve(listener, routes).into_future());
            Ok(url)
        };
        self.url.get_or_try_init(start).await.cloned()
    }
}
