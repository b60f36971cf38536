//! Restricts a child's files and signals with Landlock, and its sockets with seccomp.

use std::collections::BTreeSet;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::{fs, io};

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};

use super::socket_filter::SocketFilter;
use super::this_process;

const SHARED_MEMORY: &str = "/dev/shm";

/// A child may read all that is not hidden, and write only where that is allowed.
#[derive(Clone)]
pub struct Policy {
    pub hidden: Vec<PathBuf>,
    /// Exceptions to `hidden`.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    sockets: Option<&'static SocketFilter>,
}

/// A policy, made ready for one child.
pub struct Sandbox {
    landlock: OwnedFd,
    sockets: Option<&'static SocketFilter>,
}

fn kernel_can_restrict(access: AccessFs) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(access).is_ok()
}

/// Landlock's first version does not count: it forbids every move between folders, which caches rely on.
pub fn has_landlock() -> bool {
    kernel_can_restrict(AccessFs::Refer)
}

/// What a child can do on this host in spite of its sandbox.
pub fn gaps(allows_unix_sockets: bool) -> Vec<&'static str> {
    let mut gaps = Vec::new();
    if !kernel_can_restrict(AccessFs::Truncate) {
        gaps.push("empty their user's files (until Linux 6.2)");
    }
    if allows_unix_sockets || SocketFilter::get().is_none() {
        gaps.push("use their user's sockets to start programs");
    }
    gaps
}

/// Whether a line of a child's output may tell of something that its sandbox refused. Devices are
/// open to a child, and drivers complain of those that they cannot use.
pub fn may_be_denial(line: &str) -> bool {
    ["Permission denied", "Read-only file system"].iter().any(|words| line.contains(words))
        && !line.contains("/dev/")
}

impl Policy {
    /// Starts with what every child needs: this program, and shared memory.
    pub fn new(hidden: &[PathBuf], allows_unix_sockets: bool) -> Self {
        Self {
            hidden: hidden.iter().cloned().chain(terminals()).collect(),
            readable: vec![this_process::PROGRAM.into()],
            writable: vec![SHARED_MEMORY.into()],
            sockets: SocketFilter::get().filter(|_| !allows_unix_sockets),
        }
    }

    /// A sandbox that may also write to `own` folders, and to `caches`, which are made if need be.
    /// Landlock's rules name inodes, so each child needs a new sandbox.
    pub fn sandbox(&self, own: &[&Path], caches: &[&Path]) -> io::Result<Option<Sandbox>> {
        let fixed: Vec<_> = self.writable.iter().map(PathBuf::as_path).collect();
        let mut places = outermost([&fixed, own, caches].concat());
        places.retain(|path| !caches.contains(path) || fs::create_dir_all(path).is_ok());
        let ruleset = self.ruleset(&places).map_err(io::Error::other)?;
        Ok(ruleset.map(|landlock| Sandbox { landlock, sockets: self.sockets }))
    }

    fn ruleset(&self, writable: &[&Path]) -> Result<Option<OwnedFd>, RulesetError> {
        // `IoctlDev` is left out, which leaves GPUs' ioctls free.
        let read = make_bitflags!(AccessFs::{Execute | ReadFile | ResolveUnix});
        let all = read | AccessFs::from_write(ABI::V3);
        // NVIDIA's driver names its threads through /proc.
        let usual = |path: PathBuf| match path.starts_with("/dev") || path.starts_with("/proc") {
            true => (path, read | AccessFs::WriteFile | AccessFs::Truncate),
            false => (path, read),
        };
        let grants = (all_but(&self.hidden).into_iter().map(usual))
            .chain(self.readable.iter().map(|path| (path.clone(), read)))
            .chain(writable.iter().map(|path| (path.into(), all)));
        let mut rules = Ruleset::default().handle_access(all)?.scope(Scope::Signal)?.create()?;
        for (path, access) in grants {
            if let Ok(place) = PathFd::new(path) {
                rules = rules.add_rule(PathBeneath::new(place, access))?;
            }
        }
        Ok(rules.into())
    }
}

impl Sandbox {
    /// Binds this process and all that it starts. It may be called between `fork` and `exec`.
    pub(super) fn enforce(&self) -> io::Result<()> {
        rustix::thread::set_no_new_privs(true)?;
        self.sockets.map_or(Ok(()), SocketFilter::enforce)?;
        let rules = self.landlock.as_raw_fd();
        // SAFETY: the call takes a descriptor, which is open, and no pointer.
        #[allow(unsafe_code, reason = "the boundary to a child process")]
        match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules, 0) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}

/// Through a terminal, a child could read what its user types, or type for them.
fn terminals() -> impl Iterator<Item = PathBuf> {
    let is_terminal = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        ["pts", "tty", "console"].iter().any(|kind| name.to_string_lossy().starts_with(kind))
    };
    let devices = fs::read_dir("/dev").into_iter().flatten().flatten();
    devices.filter(is_terminal).map(|entry| entry.path())
}

/// A place inside another needs no rule, and an earlier child may have made it a link to anywhere.
fn outermost(mut places: Vec<&Path>) -> Vec<&Path> {
    places.sort();
    places.dedup_by(|later, kept| later.starts_with(kept));
    places
}

/// Landlock can only allow. So to hide a path is to allow all that lies beside the way to it.
fn all_but(hidden: &[PathBuf]) -> Vec<PathBuf> {
    let hidden: BTreeSet<_> = hidden.iter().filter_map(|path| resolved(path)).collect();
    let is_hidden = |path: &Path| hidden.iter().any(|secret| path.starts_with(secret));
    let mut way: BTreeSet<_> = hidden.iter().flat_map(|path| path.ancestors()).collect();
    way.insert(Path::new("/"));
    let folders = way.iter().filter(|folder| !is_hidden(folder));
    let entries = folders.filter_map(|folder| fs::read_dir(folder).ok()).flatten().flatten();
    // A rule would follow a link, perhaps to a secret. Its target has a rule of its own.
    let entries = entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
    entries.map(|entry| entry.path()).filter(|path| !way.contains(&**path)).collect()
}

/// Resolves the links in a path, which need not exist yet.
fn resolved(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let resolve =
        |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(resolve)
}
