//! Generated kernels, and the bugs that they show.

use std::collections::BTreeSet;

use farm_proto::v1 as api;
use serde::{Deserialize, Serialize};

use super::{Status, api_enum};
use crate::wire::{Wire, WireError, wire_required};

api_enum!(ArgumentKind { Buffer, Scalar, Local });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traits(pub BTreeSet<String>);

impl Traits {
    /// Whether a kernel with these traits may hit the bug that has `signature`.
    pub fn include(&self, signature: &Self) -> bool {
        signature.0.is_subset(&self.0)
    }
}

impl Wire<api::Traits> for Traits {
    fn to_wire(self) -> api::Traits {
        api::Traits { names: self.0.into_iter().collect() }
    }

    fn from_wire(wire: api::Traits) -> Result<Self, WireError> {
        Ok(Self(wire.names.into_iter().collect()))
    }
}
wire_required!(Traits, api::Traits);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Wire)]
pub struct CaseRange {
    pub seed: u64,
    pub without: Vec<String>,
    pub avoided: Vec<Traits>,
    pub first: u64,
    pub count: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct GeneratedArgument {
    pub name: String,
    pub kind: ArgumentKind,
    pub element: String,
    pub contents: Vec<u8>,
    pub expected: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct GeneratedTest {
    pub source: String,
    pub kernel: String,
    pub options: String,
    pub global: Vec<u64>,
    pub local: Vec<u64>,
    pub offset: Vec<u64>,
    /// An export or a repro folder has them in a form that can be read.
    #[serde(skip)]
    pub arguments: Vec<GeneratedArgument>,
    pub requires: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Bug {
    pub name: String,
    #[serde(flatten)]
    pub test: GeneratedTest,
    pub signature: Traits,
}

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct Suspect {
    pub number: u64,
    pub status: Status,
    pub traits: Traits,
}

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct FuzzReply {
    pub cases: u64,
    pub lines: u64,
    pub suspects: Vec<Suspect>,
    pub bug: Option<Bug>,
    pub same_as: Option<String>,
    pub unrepeated: u64,
}
