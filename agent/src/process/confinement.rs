//! What a child may see and change. A kernel on a CPU driver is native code, so this is what
//! stands between a submitter and the agent's token.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{fs, io};

use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use tempfile::TempDir;

use super::environment;
use super::home::Homes;
use super::sockets::SocketFilter;
use crate::config::Config;

#[derive(Clone)]
pub struct Confinement {
    env: BTreeMap<OsString, OsString>,
    pub homes: Arc<Homes>,
    scratch: PathBuf,
    hidden: Vec<PathBuf>,
    readable: Vec<PathBuf>,
    writable: Vec<PathBuf>,
    uses_landlock: bool,
    sockets: Option<&'static SocketFilter>,
}

/// What binds one child.
pub struct Rules {
    landlock: OwnedFd,
    sockets: Option<&'static SocketFilter>,
}

fn kernel_can_restrict(access: AccessFs) -> bool {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(access).is_ok()
}

/// Its first version does not count: it forbids every move between folders, which caches rely on.
pub fn has_landlock() -> bool {
    kernel_can_restrict(AccessFs::Refer)
}

fn socket_filter(config: &Config) -> Option<&'static SocketFilter> {
    SocketFilter::get().filter(|_| !config.unix_sockets)
}

/// What a child can do here in spite of Landlock.
pub fn confinement_gaps(config: &Config) -> Vec<&'static str> {
    let guards = [
        (kernel_can_restrict(AccessFs::Truncate), "empty their user's files (until Linux 6.2)"),
        (socket_filter(config).is_some(), "use their user's sockets to start programs"),
    ];
    guards.iter().filter(|(holds, _)| !holds).map(|(_, gap)| *gap).collect()
}

impl Confinement {
    /// Of `scratch`, a child may write only to `shared` and its own folder. Elsewhere it could
    /// leave a link for the agent to follow.
    pub fn new(config: &Config, scratch: &Path, shared: &Path) -> io::Result<Self> {
        // It outlives the agent, so that drivers keep their caches.
        let homes = Homes::open(
            scratch.with_file_name("agent-home"),
            config.cache_mib.saturating_mul(1 << 20),
        )?;
        let mut env: BTreeMap<_, _> = environment::inherited(&config.pass_env).collect();
        env.extend(config.allotment.iter().flat_map(|allotment| allotment.driver_env()));
        let own = [shared, Path::new("/dev/shm")].map(PathBuf::from);
        // The embedded farm's scratch folder lies within its hidden store.
        let needed = [Path::new("/proc/self/exe"), scratch].map(PathBuf::from);
        Ok(Self {
            env,
            homes: homes.into(),
            scratch: scratch.into(),
            hidden: config.hidden.iter().cloned().chain(terminals()).collect(),
            readable: [&needed[..], &config.readable].concat(),
            writable: [&own[..], &config.writable].concat(),
            uses_landlock: config.landlock && has_landlock(),
            sockets: socket_filter(config),
        })
    }

    /// The same, with more places to write to.
    pub fn opening(&self, places: &[&str]) -> Self {
        let writable = self.writable.iter().cloned().chain(places.iter().map(PathBuf::from));
        Self { writable: writable.collect(), ..self.clone() }
    }

    /// The first line of a child's output that may tell of something which this has refused it.
    /// Devices are open to it, and drivers complain of those that they cannot use.
    pub fn denial_in<'a>(&self, output: &'a str) -> Option<&'a str> {
        let is_denial = |line: &&str| {
            ["Permission denied", "Read-only file system"].iter().any(|words| line.contains(words))
                && !line.contains("/dev/")
        };
        output.lines().filter(|_| self.uses_landlock).find(is_denial).map(str::trim)
    }

    pub fn new_folder(&self) -> io::Result<TempDir> {
        tempfile::tempdir_in(&self.scratch)
    }

    /// Gives the command a clean environment, and `folder` as its own. What was set on it stays.
    pub fn enclose(
        &self,
        command: &mut Command,
        folder: &Path,
        home: &Path,
    ) -> io::Result<Option<Rules>> {
        let mut env = self.env.clone();
        env.insert("HOME".into(), home.into());
        // NVIDIA's binaries are PTX, and the machine code travels only through its cache. Without
        // one the runner would compile everything again, alone.
        env.insert("CUDA_CACHE_DISABLE".into(), "0".into());
        env.insert("CUDA_CACHE_PATH".into(), home.join("nvidia").into());
        env.insert("TMPDIR".into(), folder.into());
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => env.insert(name.into(), value.into()),
                None => env.remove(name),
            };
        }
        if command.get_current_dir().is_none() {
            command.current_dir(folder);
        }
        command.env_clear().envs(&env);
        if !self.uses_landlock {
            return Ok(None);
        }
        let is_cache = |name: &OsString| {
            ["_CACHE_DIR", "_CACHE_PATH"].iter().any(|end| name.to_string_lossy().ends_with(end))
        };
        let caches = env.iter().filter(|(name, _)| is_cache(name)).map(|(_, path)| Path::new(path));
        let caches: Vec<_> = caches.filter(|path| path.is_absolute()).collect();
        let fixed = self.writable.iter().map(PathBuf::as_path);
        let places = outermost(fixed.chain([folder, home]).chain(caches.clone()).collect());
        // A rule needs its folder to be there.
        let is_there = |path: &&Path| !caches.contains(path) || fs::create_dir_all(path).is_ok();
        self.rules(places.into_iter().filter(is_there)).map_err(io::Error::other)
    }

    /// They name inodes, so they are made for each child.
    fn rules<'a>(
        &self,
        writable: impl Iterator<Item = &'a Path>,
    ) -> Result<Option<Rules>, RulesetError> {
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
            .chain(writable.map(|path| (path.into(), all)));
        let mut rules = Ruleset::default().handle_access(all)?.scope(Scope::Signal)?.create()?;
        for (path, access) in grants {
            if let Ok(place) = PathFd::new(path) {
                rules = rules.add_rule(PathBeneath::new(place, access))?;
            }
        }
        Ok(Option::from(rules).map(|landlock| Rules { landlock, sockets: self.sockets }))
    }
}

impl Rules {
    /// Binds this process and all that it starts. It may be called between `fork` and `exec`.
    pub fn enforce(&self) -> io::Result<()> {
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

/// Through one, a child could read what its user types, or type for them.
fn terminals() -> impl Iterator<Item = PathBuf> {
    let is_terminal = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        ["pts", "tty", "console"].iter().any(|kind| name.to_string_lossy().starts_with(kind))
    };
    fs::read_dir("/dev").into_iter().flatten().flatten().filter(is_terminal).map(|it| it.path())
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

/// A path without links. It need not exist yet.
fn resolved(path: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(path).ok()?;
    let resolve =
        |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(resolve)
}
