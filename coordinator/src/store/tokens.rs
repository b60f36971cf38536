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
use super::record::{decode, encode};
use super::{Store, StoreError, keys};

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
        let lost = self.changes.saturating_sub(stored.token_changes);
        let cause = format!(
            "is older than the file `{FILE}` beside it, and lacks the last {lost} changes of tokens"
        );
        if lost <= 1 { Ok(()) } else { Err(Damage::new(data_dir.join("sled"), cause)) }
    }

    pub fn add_to(self, batch: &mut Batch) {
        self.records
            .into_iter()
            .for_each(|record| batch.insert(record.key, record.value.unwrap_or_default()));
    }
}

impl Store {
    pub fn tokens(&self) -> Result<Tokens, StoreError> {
        let token =
            |(key, value): (sled::IVec, sled::IVec)| Ok((keys::digest_in(&key), decode(&value)?));
        self.db.scan_prefix([keys::TOKEN]).map(|entry| token(entry?)).collect()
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
        let changes = self.ledger.lock().latest.token_changes;
        self.write_copy(all, changes + 1)?;
        old.into_iter().for_each(|old| batch.remove(keys::named(keys::TOKEN, old)));
        batch.put(keys::named(keys::TOKEN, digest), token);
        self.apply(batch)
    }

    /// Completes a change that only the copy has, or else makes the copy anew.
    pub(super) fn settle_tokens(&self) -> Result<(), StoreError> {
        let changes = || self.ledger.lock().latest.token_changes;
        let copy = TokenCopy::read(self.data_dir());
        if let Some(ahead) = copy.filter(|copy| copy.changes > changes()) {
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
            let value = Some(encode(token));
            api::BackupRecord { key, value }.encode_length_delimited_to_vec()
        };
        let records = tokens.into_iter().flat_map(record);
        let bytes = sealed(&Vec::from_iter(changes.to_be_bytes().into_iter().chain(records)));
        let path = self.data_dir().join(FILE);
        if fs::read(&path).is_ok_and(|old| old == bytes) { Ok(()) } else { replace(&path, &bytes) }
    }
}
