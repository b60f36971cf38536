//! Changes that apply together. Unlike sled's own batch, it can tell a backup what it touches.

use sled::IVec;

#[derive(Default)]
pub struct Batch {
    pub keys: Vec<IVec>,
    pub changes: sled::Batch,
}

impl Batch {
    pub fn insert(&mut self, key: impl Into<IVec>, value: impl Into<IVec>) {
        let key = key.into();
        self.changes.insert(key.clone(), value);
        self.keys.push(key);
    }

    pub fn remove(&mut self, key: impl Into<IVec>) {
        let key = key.into();
        self.changes.remove(key.clone());
        self.keys.push(key);
    }
}
