//! What a check of a store or a backup has found.

use serde::Serialize;

use crate::wire::Wire;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct StoreCheck {
    pub place: String,
    pub jobs: u64,
    pub files: u64,
    pub damage: Vec<String>,
}
