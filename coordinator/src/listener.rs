//! TCP listeners, with TLS where the farm is secured.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_stream::Stream;
use tonic::transport::server::Connected;

/// Room for every agent of a large farm, which all return at once after a restart.
const BACKLOG: u32 = 4096;
const HANDSHAKE_WITHIN: Duration = Duration::from_secs(10);

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A connection of any kind.
pub type Io = Box<dyn Duplex>;

impl Connected for Io {
    type ConnectInfo = ();

    fn connect_info(&self) {}
}

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("cannot listen on {0}: {1}")]
    Io(SocketAddr, io::Error),
    /// A submitted kernel is native code on the agents, so an open port would hand out their hosts.
    #[error(
        "without TLS and tokens the coordinator listens on loopback only, not on {0}; \
         run `farm init` first, with the same --data-dir"
    )]
    Unsecured(SocketAddr),
}

pub struct Listener {
    pub address: SocketAddr,
    /// Refuses the connections of this host's other users.
    pub is_private: bool,
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    handshakes: JoinSet<Option<(Io, SocketAddr)>>,
}

impl Listener {
    pub(crate) fn bind(wanted: SocketAddr, tls: Option<TlsAcceptor>) -> Result<Self, ListenError> {
        if tls.is_none() && !wanted.ip().is_loopback() {
            return Err(ListenError::Unsecured(wanted));
        }
        let bind = || {
            let socket = if wanted.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.set_nodelay(true)?;
            socket.bind(wanted)?;
            Ok((socket.local_addr()?, socket.listen(BACKLOG)?))
        };
        let (address, socket) = bind().map_err(|error| ListenError::Io(wanted, error))?;
        Ok(Self { address, is_private: false, socket, tls, handshakes: JoinSet::new() })
    }

    pub fn incoming(self) -> impl Stream<Item = io::Result<Io>> {
        futures_util::stream::unfold(self, async |mut listener| {
            Some((Ok(axum::serve::Listener::accept(&mut listener).await.0), listener))
        })
    }
}

impl axum::serve::Listener for Listener {
    type Io = Io;
    type Addr = SocketAddr;

    /// One client's slow handshake holds up no other.
    async fn accept(&mut self) -> (Io, SocketAddr) {
        loop {
            let (stream, peer) = tokio::select! {
                Some(ended) = self.handshakes.join_next() => match ended {
                    Ok(Some(secured)) => return secured,
                    _ => continue,
                },
                accepted = axum::serve::Listener::accept(&mut self.socket) => accepted,
            };
            if self.is_private && !is_own(peer, self.address) {
                continue;
            }
            let Some(tls) = &self.tls else { return (Box::new(stream), peer) };
            let handshake = tokio::time::timeout(HANDSHAKE_WITHIN, tls.accept(stream));
            self.handshakes.spawn(async move {
                let failed = |error: &io::Error| tracing::debug!(%peer, "no TLS: {error}");
                Some((Box::new(handshake.await.ok()?.inspect_err(failed).ok()?) as Io, peer))
            });
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.address)
    }
}

/// Whether the other end of a connection over IPv4's loopback is this user's socket.
fn is_own(peer: SocketAddr, local: SocketAddr) -> bool {
    let listed = |address| match address {
        SocketAddr::V4(address) => {
            format!("{:08X}:{:04X}", u32::from_ne_bytes(address.ip().octets()), address.port())
        }
        SocketAddr::V6(_) => String::new(),
    };
    const ESTABLISHED: &str = "01";
    let peer = listed(peer);
    let local = listed(local);
    let user = rustix::process::geteuid().as_raw();
    std::fs::read_to_string("/proc/net/tcp").unwrap_or_default().lines().any(|line| {
        matches!(line.split_whitespace().collect::<Vec<_>>()[..],
            [_, from, to, ESTABLISHED, _, _, _, owner, ..]
                if from == peer && to == local && owner.parse() == Ok(user))
    })
}
