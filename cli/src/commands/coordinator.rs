//! `farm coordinator`.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use farm_client::target::DEFAULT_PORT;
use farm_coordinator::Coordinator;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::{Error, Exit};
use crate::logging::{self, LogFormat};
use crate::settings::Settings;
use crate::signals::StopSignals;
use crate::systemd;

/// On a full disk it would never settle, and agents keep what is not acknowledged.
const SETTLE_WITHIN: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Args {
    /// [default: 127.0.0.1:7411; after `farm init`, 0.0.0.0 and the port in the tokens]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Serve the dashboard and metrics here, or `off` [default: off; after `farm init` and with no
    /// --listen, the next port]
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// [default: `coordinator` in FARM_DATA_DIR, or in ~/.local/share/farm]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// [default: text]
    #[arg(long, value_enum, value_name = "FORMAT", ignore_case = true)]
    log_format: Option<LogFormat>,
}

fn resolve(text: &str) -> Result<SocketAddr, Error> {
    let address = text.trim().to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    address
        .ok_or_else(|| Error::Usage(format!("`{text}` is not an address such as 127.0.0.1:7411")))
}

/// For gRPC, and for the dashboard.
fn usual_addresses(coordinator: &Coordinator) -> (SocketAddr, Option<SocketAddr>) {
    let Some(identity) = coordinator.identity() else {
        return ((Ipv4Addr::LOCALHOST, DEFAULT_PORT).into(), None);
    };
    let port = identity.address.rsplit(':').next().and_then(|port| port.parse().ok());
    let ip = match identity.host().parse() {
        _ if identity.host() == "localhost" => Ipv4Addr::LOCALHOST.into(),
        Ok(ip) if std::net::IpAddr::is_loopback(&ip) => ip,
        Ok(std::net::IpAddr::V6(_)) => std::net::Ipv6Addr::UNSPECIFIED.into(),
        _ => Ipv4Addr::UNSPECIFIED.into(),
    };
    let port: u16 = port.unwrap_or(DEFAULT_PORT);
    ((ip, port).into(), port.checked_add(1).map(|next| (ip, next).into()))
}

pub async fn run(settings: Settings, args: Args) -> Result<Exit, Error> {
    logging::start(args.log_format.unwrap_or(settings.log_format));
    // Each agent holds a socket, and the usual limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap_or_default();
    let server = &settings.server;
    let listen = args.listen.as_deref().or(server.listen.as_deref()).map(resolve).transpose()?;
    let data_dir = settings.coordinator_dir(args.data_dir)?;
    let coordinator = Coordinator::open(&data_dir, server.settings(false)?)?;
    settings.hide_from_workers(&data_dir);
    let (address, usual_http) = listen.map_or(usual_addresses(&coordinator), |own| (own, None));
    let http = match args.http.as_deref().or(server.http.as_deref()) {
        Some(text) if text.trim().eq_ignore_ascii_case("off") => None,
        named => named.map(resolve).transpose()?.or(usual_http),
    };
    let listener = coordinator.listen(address)?;
    let mut signals = StopSignals::new()?;
    let url = coordinator.url_of(&listener);
    let mut dashboard = None;
    if let Some(address) = http {
        dashboard = Some(coordinator.serve_dashboard(address).await?);
    }
    settings.output.print(&serde_json::json!({ "url": url, "dashboard": dashboard }), || {
        let dashboard =
            dashboard.as_ref().map_or(String::new(), |url| format!("dashboard at {url}\n"));
        format!("{dashboard}listening on {url}")
    })?;
    systemd::ready();
    tokio::select! {
        served = coordinator.clone().serve(listener.incoming()) => served?,
        never = systemd::feed_watchdog(async || coordinator.is_responsive().await) => match never {},
        () = signals.next() => {}
    }
    systemd::stopping();
    tracing::info!("stopping");
    drop(tokio::time::timeout(SETTLE_WITHIN, coordinator.settle()).await);
    Ok(Exit::Done)
}
