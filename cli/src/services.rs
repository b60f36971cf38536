//! The long-running commands: coordinator, agent and worker.

use std::io::IsTerminal;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::Path;

use farm_coordinator::Coordinator;
use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::server::TcpIncoming;
use tracing_subscriber::EnvFilter;

use crate::error::{Error, Exit};
use crate::settings::{Settings, data_dir};
use crate::{args, client, show};

const DEFAULT_LISTEN: &str = "127.0.0.1:7411";

pub fn start_logging() {
    let filter =
        EnvFilter::try_from_env("FARM_LOG").unwrap_or_else(|_| EnvFilter::new("warn,farm=info"));
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .log_internal_errors(false);
    logs.with_ansi(std::io::stderr().is_terminal()).with_writer(std::io::stderr).init();
}

pub async fn stop_signal() -> Result<(), Error> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

/// A submitted kernel is native code on the agents, so an open port would hand out their hosts.
fn loopback_address(listen: &str) -> Result<SocketAddr, Error> {
    let address = listen.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    match address.ok_or_else(|| {
        Error::Usage(format!("`{listen}` is not an address such as {DEFAULT_LISTEN}"))
    })? {
        address if address.ip().is_loopback() => Ok(address),
        address => Err(Error::Usage(format!(
            "without TLS the coordinator listens on loopback only, not on {address}; \
             reach it from other hosts through a tunnel, such as `ssh -L {0}:127.0.0.1:{0} HOST`",
            address.port()
        ))),
    }
}

pub async fn coordinator(settings: Settings, args: args::Coordinator) -> Result<Exit, Error> {
    start_logging();
    let server = &settings.server;
    let address = loopback_address(
        args.listen.as_deref().or(server.listen.as_deref()).unwrap_or(DEFAULT_LISTEN),
    )?;
    let http = args.http.as_deref().or(server.http.as_deref()).map(loopback_address).transpose()?;
    let folder = match args.data_dir.or(server.data_dir.clone()) {
        Some(folder) => folder,
        None => data_dir()?.join("coordinator"),
    };
    let coordinator = Coordinator::open(&folder, server.settings(false))?;
    let incoming = TcpIncoming::bind(address)
        .map_err(|e| Error::Usage(format!("cannot listen on {address}: {e}")))?;
    let url = format!("http://{}", incoming.local_addr()?);
    let mut dashboard = None;
    if let Some(address) = http {
        let served = coordinator.serve_dashboard(address).await;
        dashboard =
            Some(served.map_err(|e| Error::Usage(format!("cannot listen on {address}: {e}")))?);
    }
    show::either(&settings, &serde_json::json!({ "url": url, "dashboard": dashboard }), || {
        let dashboard =
            dashboard.as_ref().map_or(String::new(), |url| format!("dashboard at {url}\n"));
        format!("{dashboard}listening on {url}")
    })?;
    tokio::select! {
        served = coordinator.serve(incoming.with_nodelay(Some(true))) => served?,
        stopped = stop_signal() => stopped?,
    }
    Ok(Exit::Done)
}

pub async fn agent(settings: Settings, args: args::Agent) -> Result<Exit, Error> {
    start_logging();
    let url = settings
        .coordinator
        .ok_or_else(|| Error::Usage("an agent needs --coordinator URL".into()))?;
    let mut config = settings.agent;
    config.name = args.name.or(config.name);
    config.labels.extend(args.label);
    let folder = match args.data_dir.or(config.data_dir.clone()) {
        Some(folder) => folder,
        None => data_dir()?.join("agent").join(config.host_name()),
    };
    tokio::select! {
        ran = farm_agent::run(config, &folder, client::endpoint(&url)?.connect_lazy()) => ran?,
        stopped = stop_signal() => stopped?,
    }
    Ok(Exit::Done)
}

pub fn worker(replay: Option<&Path>) -> Result<Exit, Error> {
    match replay {
        None => farm_agent::worker::serve()?,
        Some(script) => farm_agent::worker::replay(script)?.map_err(Error::Lacking)?,
    }
    Ok(Exit::Done)
}
