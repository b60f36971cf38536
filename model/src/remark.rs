//! What is worth saying about a result, besides its status.

use serde::{Deserialize, Serialize};

use super::api_enum;
use crate::wire::Wire;

api_enum!(RemarkKind { Note, Unverified, Checked, NotChecked });
api_enum!(Topic {
    Other,
    Spec,
    Answer,
    SelfReference,
    OtherProblems,
    Races,
    GivenUp,
    Leftovers,
    ChangedInput,
    Guards,
    OtherInputs,
    Timing,
    EnergyMeter
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Wire)]
pub struct Remark {
    pub kind: RemarkKind,
    pub topic: Topic,
    pub text: String,
    pub finalist: Option<u32>,
}

impl Remark {
    pub fn note(topic: Topic, text: impl Into<String>) -> Self {
        Self { kind: RemarkKind::Note, topic, text: text.into(), finalist: None }
    }

    pub fn unverified(topic: Topic, text: impl Into<String>) -> Self {
        Self { kind: RemarkKind::Unverified, ..Self::note(topic, text) }
    }

    /// `text` follows the words "not checked:".
    pub fn not_checked(topic: Topic, text: impl Into<String>) -> Self {
        Self { kind: RemarkKind::NotChecked, ..Self::note(topic, text) }
    }

    pub fn checked(topic: Topic, text: impl Into<String>) -> Self {
        Self { kind: RemarkKind::Checked, ..Self::note(topic, text) }
    }
}
