//! A launch's data, and the folder that has its inputs and right answers.

use std::sync::Arc;

use farm_spec::launch::Data;

use crate::cache::Entry;

pub struct Dataset<'a> {
    pub data: &'a Data,
    pub fixture: Arc<Entry>,
}
