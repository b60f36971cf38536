//! What is worth saying about a result, besides its status.

use serde::{Deserialize, Serialize};

use super::api_enum;
use crate::wire::wire_struct;

api_enum!(RemarkKind { Note, Unverified, Checked });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Remark {
    pub kind: RemarkKind,
    pub text: String,
    pub finalist: Option<u32>,
}
wire_struct!(Remark: kind, text, finalist);

impl Remark {
    pub fn note(text: impl Into<String>) -> Self {
        Self { kind: RemarkKind::Note, text: text.into(), finalist: None }
    }

    pub fn unverified(text: impl Into<String>) -> Self {
        Self { kind: RemarkKind::Unverified, ..Self::note(text) }
    }

    pub fn checked(text: impl Into<String>) -> Self {
        Self { kind: RemarkKind::Checked, ..Self::note(text) }
    }
}
