//! Tokens, under the digests of their secrets.

use farm_proto::v1 as api;
use farm_workload::model::{Digest, Token};

use super::batch::Batch;
use super::read::decode;
use super::write::encode;
use super::{Store, StoreError, keys};

impl Store {
    pub fn tokens(&self) -> Result<Vec<(Digest, Token)>, StoreError> {
        let token = |entry: sled::Result<(sled::IVec, sled::IVec)>| {
            let (key, value) = entry?;
            let digest = Digest::from(&String::from_utf8_lossy(&key[1..]));
            Ok((digest, decode::<api::Token, _>(&value)?))
        };
        self.db.scan_prefix([keys::TOKEN]).map(token).collect()
    }

    pub fn put_token(
        &self,
        old: Option<&Digest>,
        digest: &Digest,
        token: Token,
    ) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        old.into_iter().for_each(|old| batch.remove(keys::named(keys::TOKEN, old)));
        batch.insert(keys::named(keys::TOKEN, digest), encode::<api::Token>(token));
        self.apply_if_room(batch)
    }
}
