//! What a check of a store or a backup has found.

use serde::Serialize;

use crate::wire::wire_struct;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct StoreCheck {
    pub place: String,
    pub jobs: u64,
    pub files: u64,
    pub damage: Vec<String>,
}
wire_struct!(StoreCheck: place, jobs, files, damage);
