//! Tokens, under the digests of their secrets.
//!
//! A file outside sled has a copy of them all, so that a salvage knows which were revoked.

use std::fs;
use std::path::Path;

use farm_proto::v1 as api;
use farm_workload::model::{Digest, Token};
use prost::Message;

use super::batch::Batch;
use super::files::{replace, sealed, unsealed};
use super::read::decode;
use super::write::encode;
use super::{Store, StoreError, keys};

pub const FILE: &str = "tokens";

type Tokens = Vec<(Digest, Token)>;

/// The records in the copy. `None` if it is gone or damaged.
pub fn read_copy(data_dir: &Path) -> Option<Vec<api::BackupRecord>> {
    let file = fs::read(data_dir.join(FILE)).ok()?;
    let (mut rest, mut records) = (unsealed(&file)?, Vec::new());
    while !rest.is_empty() {
        records.push(api::BackupRecord::decode_length_delimited(&mut rest).ok()?);
    }
    Some(records)
}

impl Store {
    pub fn tokens(&self) -> Result<Tokens, StoreError> {
        let token = |entry: sled::Result<(sled::IVec, sled::IVec)>| {
            let (key, value) = entry?;
            Ok((keys::digest_in(&key), decode::<api::Token, _>(&value)?))
        };
        self.db.scan_prefix([keys::TOKEN]).map(token).collect()
    }

    /// Callers change one token at a time.
    pub fn put_token(
        &self,
        old: Option<&Digest>,
        digest: &Digest,
        token: Token,
    ) -> Result<(), StoreError> {
        let (mut all, mut batch) = (self.tokens()?, Batch::default());
        all.retain(|(own, _)| own != digest && Some(own) != old);
        all.push((digest.clone(), token.clone()));
        self.is_full().then_some(StoreError::Full).map_or_else(|| self.copy_tokens(all), Err)?;
        old.into_iter().for_each(|old| batch.remove(keys::named(keys::TOKEN, old)));
        batch.insert(keys::named(keys::TOKEN, digest), encode::<api::Token>(token));
        self.apply(batch)
    }

    pub(super) fn copy_tokens(&self, mut tokens: Tokens) -> Result<(), StoreError> {
        tokens.sort_by(|one, other| one.0.cmp(&other.0));
        let record = |(digest, token): (Digest, Token)| {
            let (key, value) =
                (keys::named(keys::TOKEN, &digest), Some(encode::<api::Token>(token)));
            api::BackupRecord { key, value }.encode_length_delimited_to_vec()
        };
        let bytes = sealed(&tokens.into_iter().flat_map(record).collect::<Vec<_>>());
        let path = self.data_dir().join(FILE);
        if fs::read(&path).is_ok_and(|old| old == bytes) { Ok(()) } else { replace(&path, &bytes) }
    }
}
