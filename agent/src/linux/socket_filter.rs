//! Keeps a child from Unix stream sockets. Through one, a session manager, tmux, Docker or Slurm
//! would start a program for it that is not confined.

use std::io;
use std::sync::LazyLock;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

/// The rest of a socket's type are flags.
const SOCKET_TYPE_BITS: u64 = 0xf;
/// x86-64 also offers each call with this bit set in its number.
const X32_CALL: i64 = 0x4000_0000;

pub struct SocketFilter(BpfProgram);

impl SocketFilter {
    /// Returns `None` on a processor that seccompiler does not know.
    pub fn get() -> Option<&'static Self> {
        static FILTER: LazyLock<Option<SocketFilter>> =
            LazyLock::new(|| SocketFilter::compile().ok());
        FILTER.as_ref()
    }

    /// The filter spares packet sockets, which NVIDIA's driver needs, and pairs, which reach nobody else.
    fn compile() -> Result<Self, BackendError> {
        let argument = |index, test, value: i32| {
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value as u64)
        };
        let unix_stream = SeccompRule::new(vec![
            argument(0, SeccompCmpOp::Eq, libc::AF_UNIX)?,
            argument(1, SeccompCmpOp::MaskedEq(SOCKET_TYPE_BITS), libc::SOCK_STREAM)?,
        ])?;
        // An io_uring makes sockets without that call.
        let refused = [(libc::SYS_socket, vec![unix_stream]), (libc::SYS_io_uring_setup, vec![])];
        let aliases = refused.clone().map(|(call, rules)| (call | X32_CALL, rules));
        let filter = SeccompFilter::new(
            refused.into_iter().chain(aliases).collect(),
            SeccompAction::Allow,
            SeccompAction::Errno(libc::EACCES as u32),
            std::env::consts::ARCH.try_into()?,
        )?;
        filter.try_into().map(Self)
    }

    /// Binds this process and all that it starts. It may be called between `fork` and `exec`.
    pub fn enforce(&self) -> io::Result<()> {
        // Wrapping the library's error would allocate.
        seccompiler::apply_filter(&self.0).map_err(|_| io::Error::last_os_error())
    }
}
