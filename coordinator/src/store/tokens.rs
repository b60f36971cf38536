//! Tokens, under the digests of their secrets.
//!
//! A file outside sled has a copy of them all, so that no loss brings back one that was revoked. A change
//! goes to the copy first.

use std::fs;
use std::path::Path;

use farm_model::{Digest, Token};
use farm_proto::v1 as api;
use prost::Message;

use super::batch::Batch;
use super::error::Damage;
use super::files::{replace, sealed, unsealed};
use super::ledger::Summary;
use super::read::decode;
use super::write::encode;
use super::{Store, StoreError, keys, locked};

pub const FILE: &str = "tokens";

type Tokens = Vec<(Digest, Token)>;

pub struct TokenCopy {
    /// As in the summary.
    pub changes: u64,
    pub records: Vec<api::BackupRecord>,
}

impl TokenCopy {
    /// `None` if it is gone or damaged.
    pub fn read(data_dir: &Path) -> Option<Self> {
        let file = fs::read(data_dir.join(FILE)).ok()?;
        let (changes, mut rest) = unsealed(&file)?.split_first_chunk()?;
        let mut records = Vec::new();
        while !rest.is_empty() {
            records.push(api::BackupRecord::decode_length_delimited(&mut rest).ok()?);
        }
        Some(Self { changes: u64::from_be_bytes(*changes), records })
    }

    /// A crash leaves the copy one change ahead at most.
    pub fn check_against(&self, stored: &Summary, data_dir: &Path) -> Result<(), Damage> {
        match self.changes.saturating_sub(stored.token_changes) {
            0 | 1 => Ok(()),
            lost => Err(Damage::new(
                data_dir.join("sled"),
                format!(
                    "is older than the file `{FILE}` beside it, and lacks the last {lost} changes of tokens"
                ),
            )),
        }
    }

    pub fn add_to(self, batch: &mut Batch) {
        self.records
            .into_iter()
            .for_each(|record| batch.insert(record.key, record.value.unwrap_or_default()));
    }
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
        let mut all = self.tokens()?;
        let mut batch = Batch::default();
        all.retain(|(own, _)| own != digest && Some(own) != old);
        all.push((digest.clone(), token.clone()));
        if self.is_full() {
            return Err(StoreError::Full);
        }
        let changes = locked(&self.ledger).latest.token_changes;
        self.write_copy(all, changes + 1)?;
        old.into_iter().for_each(|old| batch.remove(keys::named(keys::TOKEN, old)));
        batch.insert(keys::named(keys::TOKEN, digest), encode::<api::Token>(token));
        self.apply(batch)
    }

    /// Completes a change that only the copy has, or else makes the copy anew.
    pub(super) fn settle_tokens(&self) -> Result<(), StoreError> {
        let changes = || locked(&self.ledger).latest.token_changes;
        if let Some(ahead) =
            TokenCopy::read(self.data_dir()).filter(|copy| copy.changes > changes())
        {
            let mut batch = Batch::default();
            self.tokens()?.iter().for_each(|(old, _)| batch.remove(keys::named(keys::TOKEN, old)));
            ahead.add_to(&mut batch);
            self.apply(batch)?;
        }
        self.write_copy(self.tokens()?, changes())
    }

    fn write_copy(&self, mut tokens: Tokens, changes: u64) -> Result<(), StoreError> {
        tokens.sort_by(|one, other| one.0.cmp(&other.0));
        let record = |(digest, token): (Digest, Token)| {
            let key = keys::named(keys::TOKEN, &digest);
            let value = Some(encode::<api::Token>(token));
            api::BackupRecord { key, value }.encode_length_delimited_to_vec()
        };
        let bytes = sealed(&Vec::from_iter(
            changes.to_be_bytes().into_iter().chain(tokens.into_iter().flat_map(record)),
        ));
        let path = self.data_dir().join(FILE);
        if fs::read(&path).is_ok_and(|old| old == bytes) { Ok(()) } else { replace(&path, &bytes) }
    }
}
