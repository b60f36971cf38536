//! An array that a kernel reads or writes, and what it holds at the start.

use serde::{Deserialize, Serialize};

use super::{Element, Tolerance};
use crate::model::Digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    pub element: Element,
    pub length: usize,
    pub fill: Fill,
    pub output: bool,
    /// The right answer, where it does not come from the reference.
    pub expected: Option<Digest>,
    pub tolerance: Option<Tolerance>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fill {
    /// A pattern that shows which elements were never written.
    Poison,
    /// One element's bytes, repeated.
    Constant(Vec<u8>),
    Random {
        low: f64,
        high: f64,
    },
    Blob(Digest),
}

impl Buffer {
    pub fn bytes(&self) -> usize {
        self.length * self.element.size()
    }
}
