//! Brings records of an earlier format to this one, in a store, a backup or a salvage.

use farm_model::migration::{type_job, type_outcome, type_priors, type_result};
use prost::Message;
use sled::IVec;

use super::batch::Batch;
use super::{Store, StoreError, keys};

/// The record in today's format. One that cannot be read is left for `farm store check` to name.
pub(super) fn upgraded(key: &[u8], value: IVec) -> IVec {
    let changed = match key.first().copied() {
        Some(keys::RESULT | keys::UNFINISHED) => changed_by(type_result, &value),
        Some(keys::LOGS) => changed_by(type_outcome, &value),
        Some(keys::JOB) => changed_by(type_job, &value),
        Some(keys::PRIORS) => changed_by(type_priors, &value),
        _ => None,
    };
    changed.map_or(value, IVec::from)
}

fn changed_by<M: Message + Default>(add_types: fn(&mut M), bytes: &[u8]) -> Option<Vec<u8>> {
    let mut record = M::decode(bytes).ok()?;
    let length = record.encoded_len();
    add_types(&mut record);
    (record.encoded_len() != length).then(|| record.encode_to_vec())
}

impl Store {
    /// Each batch is a commit, so a migration that is cut short goes on at the next start.
    pub(super) fn migrate(&self) -> Result<(), StoreError> {
        let mut batch = Batch::default();
        for record in self.db.iter() {
            let (key, old) = record?;
            let new = upgraded(&key, old.clone());
            if new != old {
                batch.insert(key, new);
                self.apply_if_long(&mut batch)?;
            }
        }
        if batch.0.is_empty() { Ok(()) } else { self.apply_even_if_full(batch) }
    }
}
