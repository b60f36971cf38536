//! The home folder of workers and suites, in which drivers keep their caches.
//!
//! No driver expects its files to go while it runs. So a full home is not emptied: new children get
//! a new one, and the old one goes with the last child that has it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use crate::mutex::locked;

pub struct Homes {
    root: PathBuf,
    limit_bytes: u64,
    current: Mutex<Arc<Home>>,
}

pub struct Home {
    pub path: PathBuf,
    /// The folder of the agent's own cache. No child may write to it.
    pub binaries: PathBuf,
    whole: PathBuf,
    number: u64,
    is_retired: AtomicBool,
    was_used: AtomicBool,
}

impl Home {
    fn new(root: &Path, number: u64) -> Arc<Self> {
        let whole = root.join(number.to_string());
        Arc::new(Self {
            path: whole.join("home"),
            binaries: whole.join("binaries"),
            whole,
            number,
            is_retired: false.into(),
            was_used: true.into(),
        })
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Relaxed)
    }
}

impl Drop for Home {
    fn drop(&mut self) {
        if let Some(path) = self.is_retired().then(|| self.whole.clone()) {
            std::thread::spawn(move || remove_folder(&path));
        }
    }
}

/// A child may have left a folder read-only.
pub fn remove_folder(path: &Path) -> io::Result<()> {
    let unlock = || Command::new("chmod").args(["-R", "u+rwX"]).arg(path).status();
    let remove = || if path.exists() { fs::remove_dir_all(path) } else { Ok(()) };
    remove().or_else(|_| unlock().and_then(|_| remove()))
}

/// The disk space that a folder takes, without following links.
fn bytes_in(root: &Path) -> u64 {
    let mut folders = vec![root.to_owned()];
    let mut bytes = 0;
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let Ok(about) = entry.metadata() else { continue };
            bytes += about.blocks() * 512;
            folders.extend(about.is_dir().then(|| entry.path()));
        }
    }
    bytes
}

impl Homes {
    /// Goes on with the latest home in `root`, and removes whatever else is there.
    pub fn open(root: PathBuf, limit_bytes: u64) -> io::Result<Self> {
        farm_files::create_private_folder(&root)?;
        let paths: Vec<_> = fs::read_dir(&root)?.flatten().map(|entry| entry.path()).collect();
        let number = |path: &PathBuf| {
            path.file_name()?.to_str()?.parse::<u32>().ok().filter(|_| !path.is_symlink())
        };
        let current = Home::new(&root, paths.iter().filter_map(number).max().unwrap_or(1).into());
        for path in paths.iter().filter(|path| **path != current.whole || path.is_symlink()) {
            drop(fs::remove_file(path).or_else(|_| remove_folder(path)));
        }
        Ok(Self { root, limit_bytes, current: current.into() })
    }

    /// The home for a child that is about to start.
    pub fn current(&self) -> io::Result<Arc<Home>> {
        let home = locked(&self.current).clone();
        self.note_use();
        fs::create_dir_all(&home.path).map(|()| home)
    }

    pub fn note_use(&self) {
        locked(&self.current).was_used.store(true, Ordering::Relaxed);
    }

    /// Idle workers are then not used again.
    pub fn replace(&self) {
        let mut current = locked(&self.current);
        current.is_retired.store(true, Ordering::Relaxed);
        *current = Home::new(&self.root, current.number + 1);
    }

    /// Measuring reads the whole home, unless no child has worked since the last call.
    pub fn replace_if_full(&self) {
        let home = locked(&self.current).clone();
        if home.was_used.swap(false, Ordering::Relaxed) && bytes_in(&home.whole) > self.limit_bytes
        {
            self.replace();
        }
    }
}
