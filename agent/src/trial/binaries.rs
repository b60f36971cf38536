//! Compiled programs, kept for other shapes, for twins and for later jobs. They lie beside the
//! drivers' own caches, and go when those do.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex, Weak};
use std::{fs, io};

use farm_model::Digest;
use tokio::sync::OwnedMutexGuard;

use crate::device::Device;
use crate::mutex::locked;
use crate::protocol::Code;

type Claims = HashMap<Digest, Weak<tokio::sync::Mutex<()>>>;

static CLAIMS: LazyLock<Mutex<Claims>> = LazyLock::new(Mutex::default);

/// One program's place in the cache. Whoever else wants the same waits until this is dropped.
pub struct CachedBinary {
    path: Option<PathBuf>,
    _claim: OwnedMutexGuard<()>,
}

impl CachedBinary {
    pub async fn claim(device: &Device, source: &Code) -> Self {
        // A class has its driver's build in it, and a source's file is named by its contents.
        let key = Digest::of_json(&(&device.class, &device.driver.env, source));
        let claim = {
            let mut claims = locked(&CLAIMS);
            claims.retain(|_, claim| claim.strong_count() > 0);
            let claim = claims.get(&key).and_then(Weak::upgrade).unwrap_or_default();
            claims.insert(key.clone(), Arc::downgrade(&claim));
            claim
        };
        let _claim = claim.lock_owned().await;
        let home = device.machine.confinement.homes.current().ok();
        Self { path: home.map(|home| home.binaries.join(&*key)), _claim }
    }

    /// Returns `None` if the binary is missing or incomplete.
    pub fn read(&self) -> Option<Code> {
        let file = fs::read(self.path.as_ref()?).ok()?;
        let (digest, binary) = file.split_first_chunk::<32>()?;
        (blake3::hash(binary) == *digest).then(|| Code::Binary(binary.to_vec().into()))
    }

    pub fn write(&self, binary: &[u8]) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(path, [blake3::hash(binary).as_bytes(), binary].concat())
    }
}
