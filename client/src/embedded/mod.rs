//! Starts or joins the embedded farm: a coordinator and an agent in one background process, behind
//! a socket in a folder that only its user can enter.
//!
//! Every client holds a shared lock on one file. The process ends when it can lock that file alone
//! and no job is running, and it keeps the lock until it is gone, so a client never meets a farm
//! that is just leaving.

mod folder;
mod start_record;

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use farm_proto::v1::GetCallerRequest;
use farm_proto::v1::access_client::AccessClient;
use farm_proto::{Connection, connection};
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};

pub use self::folder::{EmbeddedFolder, folder_path};
pub use self::start_record::StartRecord;
use crate::error::Error;
use crate::location::{CONFIG_VARIABLE, Location, TOKEN_FILE_VARIABLE};
use crate::notice::{Notice, OnNotice};
use crate::tokens::TOKEN_VARIABLE;

const LOG: &str = "log";
const CONNECT_EVERY: Duration = Duration::from_millis(5);
const SAY_WAITING_AFTER: Duration = Duration::from_secs(5);
/// A farm that runs answers at once, however busy it is.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// Keeps the embedded farm running for as long as it lives.
pub(crate) struct KeepAlive {
    _lock: File,
    _folder: EmbeddedFolder,
}

fn spawn(folder: &EmbeddedFolder, location: &Location, program: &Path) -> Result<Child, Error> {
    let mut command = Command::new(program);
    command.arg("embedded").stdin(Stdio::null()).stdout(Stdio::null());
    command.envs(location.config_path().map(|file| (CONFIG_VARIABLE, file)));
    command.envs(location.token_file.iter().map(|file| (TOKEN_FILE_VARIABLE, file)));
    Ok(command.env_remove(TOKEN_VARIABLE).stderr(folder.create(LOG)?).spawn()?)
}

async fn wait_for_start(
    folder: &EmbeddedFolder,
    endpoint: &Endpoint,
    mut farm: Child,
) -> Result<Channel, Error> {
    let connected = (|| endpoint.connect())
        .retry(ConstantBuilder::new().with_delay(CONNECT_EVERY).without_max_times())
        .when(|_| matches!(farm.try_wait(), Ok(None)));
    connected.await.map_err(|_| {
        let log = std::fs::read_to_string(folder.path.join(LOG)).unwrap_or_default();
        let last_line = log.lines().last().unwrap_or("it ended at once");
        let cause = last_line.trim_start_matches("farm: ").into();
        Error::Unreachable { farm: "the embedded farm".into(), cause }
    })
}

async fn start_or_connect(
    folder: &EmbeddedFolder,
    location: &Location,
    program: &Path,
    on_notice: &OnNotice,
) -> Result<(Connection, File), Error> {
    let lock = folder.clients_lock()?;
    let starting = folder.create("starting.lock")?;
    // The holder may be another client on this very thread, so the wait is elsewhere.
    let locked = tokio::task::spawn_blocking(move || {
        lock.lock_shared().and_then(|()| starting.lock()).map(|()| (lock, starting))
    });
    let (lock, starting) = locked.await.map_err(io::Error::from)??;
    let endpoint = folder.endpoint()?.http2_keep_alive_interval(ANSWER_WITHIN);
    let endpoint = endpoint.keep_alive_timeout(ANSWER_WITHIN);
    let Ok(channel) = endpoint.connect().await else {
        let channel = wait_for_start(folder, &endpoint, spawn(folder, location, program)?).await?;
        return Ok((connection(channel, None), lock));
    };
    drop(starting);
    let connection = connection(channel, None);
    let running = StartRecord::read(folder);
    // The kernel accepts a connection even for a process that is stopped.
    let mut access = AccessClient::new(connection.clone());
    let answer = timeout(ANSWER_WITHIN, access.get_caller(GetCallerRequest {})).await;
    answer.map(drop).map_err(|_| {
        Error::Frozen(running.as_ref().map_or("PID".into(), |record| record.pid.to_string()))
    })?;
    if let Some(running) = running {
        let differences = running.differences(&StartRecord::of_this_process(location));
        if !differences.is_empty() {
            on_notice(Notice::StartedOtherwise { pid: running.pid, differences });
        }
    }
    Ok((connection, lock))
}

/// Connects to the embedded farm, and first starts it with `program` if need be.
pub(crate) async fn join(
    location: &Location,
    program: &Path,
    on_notice: &OnNotice,
) -> Result<(Connection, KeepAlive), Error> {
    let folder = EmbeddedFolder::open()?;
    let say_waiting = async {
        tokio::time::sleep(SAY_WAITING_AFTER).await;
        on_notice(Notice::WaitingForEmbedded(StartRecord::read(&folder).map(|record| record.pid)));
        std::future::pending().await
    };
    let (connection, lock) = tokio::select! {
        joined = start_or_connect(&folder, location, program, on_notice) => joined?,
        never = say_waiting => never,
    };
    Ok((connection, KeepAlive { _lock: lock, _folder: folder }))
}
