//! Reads all of a store or a backup, and names what is damaged. It changes nothing.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use farm_model::{Digest, StoreCheck};
use farm_proto::v1::backup_entry::Kind;

use super::audit::Audit;
use super::backup::read_entries;
use super::error::Damage;
use super::ledger::Summary;
use super::tokens::{self, TokenCopy};
use super::trial_copy::TrialCopy;
use super::{Blobs, Store, StoreError, TLS_FOLDER, acknowledged, at, lock};

impl Store {
    pub fn exists_in(data_dir: &Path) -> bool {
        ["format", "sled", super::ledger::FILE, super::SALVAGING]
            .iter()
            .any(|name| data_dir.join(name).exists())
    }

    /// What is on its disk, while it runs. Commits wait only until sled's files are copied.
    pub fn check(&self) -> Result<StoreCheck, StoreError> {
        let _kept = self.blobs.in_use.blocking_read();
        let data_dir = self.data_dir();
        let at_rest = self.ledger.lock();
        let copy = TrialCopy::of(data_dir)?;
        let acknowledged = acknowledged(data_dir);
        drop(at_rest);
        let advice = |damage: Damage| {
            format!(
                "{damage}. The coordinator may still hold what is lost, so run `farm backup` now, before it stops"
            )
        };
        check_copy(data_dir, &copy, acknowledged, advice)
    }

    /// For a store that no coordinator has open.
    pub fn check_folder(data_dir: &Path) -> Result<StoreCheck, StoreError> {
        if !Self::exists_in(data_dir) {
            return Err(StoreError::Absent(data_dir.into()));
        }
        let _lock = lock(data_dir)?;
        let advice = |damage: Damage| damage.refusing(data_dir).to_string();
        check_copy(data_dir, &TrialCopy::of(data_dir)?, acknowledged(data_dir), advice)
    }

    pub fn check_backup(path: &Path) -> Result<StoreCheck, StoreError> {
        let mut audit = Audit::default();
        let mut blob = None::<BlobInPieces>;
        let mut tls = HashMap::<PathBuf, Vec<u8>>::new();
        let read = read_entries(File::open(path).map_err(at(path))?, |entry| {
            let mut piece = None;
            match entry {
                Kind::Record(record) => audit.add_record(&record.key, record.value.as_deref()),
                Kind::Piece(of_tls) if Path::new(&of_tls.path).starts_with(TLS_FOLDER) => {
                    tls.entry(of_tls.path.into()).or_default().extend(of_tls.data);
                }
                Kind::Piece(other) => piece = Some(other),
                Kind::Format(_) | Kind::End(_) => {}
            }
            let name = piece.as_ref().and_then(|piece| piece.path.strip_prefix("blobs/"));
            let digest = name.map(|name| Digest::from(&name));
            if let Some(ended) = blob.take_if(|open| Some(&open.digest) != digest.as_ref()) {
                let is_whole = ended.digest == ended.hasher.finalize().into();
                audit.add_blob(ended.digest, is_whole, &ended.contents);
            }
            if let Some((digest, piece)) = digest.zip(piece) {
                let open =
                    blob.get_or_insert_with(|| BlobInPieces { digest, ..BlobInPieces::default() });
                open.hasher.update(&piece.data);
                open.contents
                    .extend(audit.reads(&open.digest).then_some(piece.data).into_iter().flatten());
            }
            Ok(())
        });
        audit.add_identity(TLS_FOLDER.as_ref(), !tls.is_empty(), |path| {
            io::read_to_string(&tls.get(path).ok_or(io::ErrorKind::NotFound)?[..])
        });
        if let Err(StoreError::Backup(cause)) = read {
            let damage = vec![format!("{} cannot be restored: {cause}", path.display())];
            let place = path.display().to_string();
            return Ok(StoreCheck { place, damage, ..StoreCheck::default() });
        }
        read.map(|()| audit.finish(path, Path::new("blobs")))
    }
}

#[derive(Default)]
struct BlobInPieces {
    digest: Digest,
    hasher: blake3::Hasher,
    contents: Vec<u8>,
}

fn check_copy(
    data_dir: &Path,
    copy: &TrialCopy,
    acknowledged: Result<Option<Summary>, StoreError>,
    with_advice: impl Fn(Damage) -> String,
) -> Result<StoreCheck, StoreError> {
    let mut audit = Audit::default();
    let folder = data_dir.join("blobs");
    if matches!(acknowledged, Ok(Some(_))) && TokenCopy::read(data_dir).is_none() {
        let cause = "is missing or damaged. It is a second copy, which the next start makes anew";
        audit.damage.push(Damage::new(data_dir.join(tokens::FILE), cause).to_string());
    }
    let verified = acknowledged.and_then(|acknowledged| {
        let verified = copy.verify(acknowledged, |key, value| audit.add_record(key, Some(value)));
        verified.map_err(|damage| damage.refusing(data_dir))
    });
    match verified {
        Err(StoreError::Refused { damage, .. }) => audit.damage.push(with_advice(damage)),
        verified => drop(verified?),
    }
    let tls = data_dir.join(TLS_FOLDER);
    audit.add_identity(&tls, tls.exists(), |path| fs::read_to_string(path));
    let blobs = Blobs::at(folder.clone());
    for digest in blobs.sizes().unwrap_or_default().into_keys() {
        let read = match audit.reads(&digest) {
            true => blobs.get(&digest),
            false => blobs.file(&digest).map(|_| Vec::new()),
        };
        audit.add_blob(digest, read.is_ok(), &read.unwrap_or_default());
    }
    Ok(audit.finish(data_dir, &folder))
}
