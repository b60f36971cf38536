//! A power cut, for tests. Preloaded, it copies each file and each folder's list of names to
//! `POWER_CUT_DISK` when the process syncs them, and kills the process at sync number `POWER_CUT_AT`.
//! [`Disk::rebuild`] then makes the folder again from those copies alone.

#![allow(unsafe_code, reason = "this crate stands in for calls of the C library")]

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::{env, fs, io};

/// A folder of what has been synced.
pub struct Disk(pub PathBuf);

/// It stays the same when a file is renamed. An inode's number alone may be used again.
fn identity(about: &fs::Metadata) -> String {
    let born =
        about.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    format!(
        "{}{}-{}",
        if about.is_dir() { 'd' } else { 'f' },
        about.ino(),
        born.unwrap_or_default().as_nanos()
    )
}

impl Disk {
    fn keep(&self, path: &Path) -> io::Result<()> {
        let about = path.metadata()?;
        let line = |entry: fs::DirEntry| {
            Some(format!("{} {}\n", identity(&entry.metadata().ok()?), entry.file_name().to_str()?))
        };
        let contents = match about.is_dir() {
            true => fs::read_dir(path)?.flatten().filter_map(line).collect::<String>().into(),
            false => fs::read(path)?,
        };
        fs::write(self.0.join(identity(&about)), contents)
    }

    /// Takes all that is in a folder now as synced.
    pub fn keep_all(&self, path: &Path) -> io::Result<()> {
        let entries = fs::read_dir(path).into_iter().flatten();
        entries
            .flatten()
            .try_for_each(|entry| self.keep_all(&entry.path()))
            .and_then(|()| self.keep(path))
    }

    /// Writes to `to` what a power cut would have left of `folder`.
    pub fn rebuild(&self, folder: &Path, to: &Path) -> io::Result<()> {
        self.write(&identity(&folder.metadata()?), to)
    }

    fn write(&self, identity: &str, to: &Path) -> io::Result<()> {
        let contents = fs::read(self.0.join(identity)).unwrap_or_default();
        if identity.starts_with('f') {
            return fs::write(to, contents);
        }
        fs::create_dir(to)?;
        let names = String::from_utf8_lossy(&contents);
        names
            .lines()
            .filter_map(|line| line.split_once(' '))
            .try_for_each(|(own, name)| self.write(own, &to.join(name)))
    }
}

/// The real sync is left out, since only the copies count.
fn sync(descriptor: i32) -> i32 {
    static SYNCS: Mutex<u32> = Mutex::new(0);
    let (Some(disk), Ok(last)) = (env::var_os("POWER_CUT_DISK"), env::var("POWER_CUT_AT")) else {
        // SAFETY: the call takes a descriptor, and no pointer.
        return unsafe { libc::syscall(libc::SYS_fsync, descriptor) } as i32;
    };
    let mut count = SYNCS.lock().expect("no sync panics");
    *count += 1;
    if count.to_string() == last {
        // SAFETY: it ends the process.
        unsafe { libc::raise(libc::SIGKILL) };
    }
    let kept = Disk(disk.into()).keep(Path::new(&format!("/proc/self/fd/{descriptor}")));
    kept.map_or(-1, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn fsync(descriptor: i32) -> i32 {
    sync(descriptor)
}

#[unsafe(no_mangle)]
extern "C" fn fdatasync(descriptor: i32) -> i32 {
    sync(descriptor)
}
