//! Why a trial or a job stands as it does: a fault, a skip or a note, as a value.
//!
//! Decisions read its kind, phase, code and place. Its words are only shown.

use std::fmt;

use farm_proto::v1 as api;
use regex::regex;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{Digest, api_enum};
use crate::wire::{Wire, WireError};

api_enum!(ReasonKind {
    Other,
    WrongAnswer,
    NotANumber,
    Infinite,
    Unwritten,
    StrayWrite,
    StrayRead,
    Compiler,
    CallFailed,
    Signal,
    Exit,
    Deadline,
    MemoryCap,
    Corrupted,
    Sanitizer,
    Suite,
    Host,
    Lacking,
    NoMeter,
    SkipList,
    Constraint,
    BudgetSpent,
    HostClock,
    SameCode,
    Unverified,
    Waiting,
    ChangedInput,
});

api_enum!(Phase { Startup, Compile, Transfer, Run, Reference, Teardown });

api_enum!(CircumstanceKind {
    InStep,
    OtherInputs,
    ForProblem,
    WrongOnce,
    MakingAnswer,
    ReferenceFailed,
    LibraryUnusable,
    ProbeFailed,
    OnDevices,
    GivenUp,
    InEarlierJob,
    Dropped,
    Skipped,
    Rerun,
    Introduced,
    Explained,
    OwnFault,
    NoOwnFault,
});

/// Empty by default, which is what a plain pass has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Wire)]
#[serde(default)]
pub struct Reason {
    pub kind: ReasonKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub place: Option<Box<Place>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub words: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub circumstances: Vec<Circumstance>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Wire)]
#[serde(default)]
pub struct Place {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub buffer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<i64>,
}

impl Wire<api::Place> for Box<Place> {
    fn to_wire(self) -> api::Place {
        (*self).to_wire()
    }

    fn from_wire(wire: api::Place) -> Result<Self, WireError> {
        Wire::from_wire(wire).map(Self::new)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Wire)]
pub struct Circumstance {
    pub kind: CircumstanceKind,
    pub words: String,
}

/// What reasons share if they have one cause, though their sizes, indices and values differ.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct Cause {
    kind: ReasonKind,
    phase: Option<Phase>,
    code: Option<i32>,
    fingerprint: Option<u32>,
    /// The call, step, kernel and buffer.
    place: [Option<String>; 4],
}

impl Cause {
    /// For a record that must know the cause again.
    pub fn digest(&self) -> Digest {
        Digest::of_json(self)[..12].into()
    }
}

impl Reason {
    /// For a kind that says all there is to the cause.
    pub fn new(kind: ReasonKind, words: impl Into<String>) -> Self {
        use ReasonKind::*;
        let phase = match kind {
            WrongAnswer | NotANumber | Infinite | Unwritten | StrayWrite | StrayRead
            | ChangedInput => Some(Phase::Run),
            Compiler => Some(Phase::Compile),
            _ => None,
        };
        Self { kind, phase, words: words.into(), ..Self::default() }
    }

    /// For a kind that has many causes, as a compiler's messages have. They are told apart here,
    /// once, by their first line without its numbers.
    pub fn quoting(kind: ReasonKind, words: impl Into<String>) -> Self {
        let number = regex!(r"-?(0x[0-9a-f]+|[0-9]+(\.[0-9]+)?(e-?[0-9]+)?)");
        let words = words.into();
        let fingerprint = words.lines().next().map(|line| {
            let hash = blake3::hash(number.replace_all(line, "").as_bytes());
            u32::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash is longer"))
        });
        Self { fingerprint, ..Self::new(kind, words) }
    }

    /// `call` is the OpenCL function's name.
    pub fn call_failed(call: &str, code: i32, words: String) -> Self {
        let phase = match call {
            "clEnqueueNDRangeKernel" => Some(Phase::Run),
            "clBuildProgram" | "clCreateKernel" => Some(Phase::Compile),
            _ => None,
        };
        let place = Some(Place { call: Some(call.into()), ..Place::default() }.into());
        Self { phase, code: Some(code), place, ..Self::quoting(ReasonKind::CallFailed, words) }
    }

    pub fn lacking(what: impl fmt::Display) -> Self {
        Self::quoting(ReasonKind::Lacking, what.to_string())
    }

    pub fn in_buffer(mut self, buffer: &str, index: Option<i64>) -> Self {
        self.place_mut().buffer = Some(buffer.into());
        self.place_mut().index = index;
        self
    }

    pub fn place_mut(&mut self) -> &mut Place {
        self.place.get_or_insert_default()
    }

    pub fn add(&mut self, kind: CircumstanceKind, words: impl ToString) {
        self.circumstances.push(Circumstance { kind, words: words.to_string() });
    }

    pub fn with(mut self, kind: CircumstanceKind, words: impl ToString) -> Self {
        self.add(kind, words);
        self
    }

    pub fn has(&self, kind: CircumstanceKind) -> bool {
        self.circumstances.iter().any(|circumstance| circumstance.kind == kind)
    }

    pub fn is_empty(&self) -> bool {
        self.kind == ReasonKind::Other && self.words.is_empty() && self.circumstances.is_empty()
    }

    pub fn cause(&self) -> Cause {
        let Self { kind, phase, code, fingerprint, .. } = *self;
        let Place { call, step, kernel, buffer, .. } = *self.place.clone().unwrap_or_default();
        Cause { kind, phase, code, fingerprint, place: [call, step, kernel, buffer] }
    }

    /// The same with only the start of its words' first line, for a report that lists many.
    pub fn abridged(&self) -> Self {
        let words = format!("{:.400}", self.words.lines().next().unwrap_or_default());
        Self { words, ..self.clone() }
    }

    /// As two keys of a flat JSON object: the sentence as `detail`, and the value as `reason`.
    pub fn serialize_flat<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("detail", &self.to_string())?;
        if !self.is_empty() {
            map.serialize_entry("reason", self)?;
        }
        map.end()
    }

    pub(crate) fn unless_empty(self) -> Option<api::Reason> {
        (!self.is_empty()).then(|| self.to_wire())
    }

    /// A client of the API may leave out the value.
    pub(crate) fn or_sentence(
        reason: Option<api::Reason>,
        sentence: String,
    ) -> Result<Self, WireError> {
        reason.map_or_else(|| Ok(sentence.into()), Wire::from_wire)
    }

    fn sentence(&self) -> String {
        let words = &self.words;
        let Place { kernel, line, .. } = *self.place.clone().unwrap_or_default();
        let phase = self.phase.map(Phase::in_words);
        let during = phase.map(|phase| format!(" during {phase}")).unwrap_or_default();
        match self.kind {
            ReasonKind::Signal => format!("killed by {words}{during}"),
            ReasonKind::Exit => format!("exited with status {}{during}", self.code.unwrap_or(0)),
            ReasonKind::Deadline => format!("{} did not end within {words}", phase.unwrap_or("it")),
            ReasonKind::MemoryCap => {
                let who = phase.map_or("it", |_| "the worker");
                format!("{who} passed its memory cap of {words}{during}")
            }
            ReasonKind::Corrupted => {
                format!("the kernel corrupted its worker, where the probe then failed: {words}")
            }
            ReasonKind::Sanitizer => {
                let line = line.map(|line| format!(" at line {line}")).unwrap_or_default();
                format!("Oclgrind: {words}, in kernel `{}`{line}", kernel.unwrap_or_default())
            }
            ReasonKind::Lacking => format!("the device lacks {words}"),
            ReasonKind::NoMeter => format!("the device has no energy meter: {words}"),
            ReasonKind::SkipList => format!("listed in {words}"),
            ReasonKind::Constraint => format!("it breaks a constraint: {words}"),
            ReasonKind::BudgetSpent => "the session's budget is spent".into(),
            ReasonKind::HostClock => {
                "timed by the host clock, since the driver's event times are not believable".into()
            }
            ReasonKind::SameCode => {
                "not timed again, since an earlier configuration has the same code and launches alike"
                    .into()
            }
            ReasonKind::Unverified => format!("unverified: {words}"),
            ReasonKind::Waiting => format!("waiting: {words}"),
            _ => words.clone(),
        }
    }
}

impl Circumstance {
    fn around(&self, inner: &str) -> String {
        let words = &self.words;
        match self.kind {
            CircumstanceKind::InStep => format!("{inner}, in {words}"),
            CircumstanceKind::OtherInputs => format!("{inner}, with other random inputs"),
            CircumstanceKind::ForProblem if inner.is_empty() => format!("for {words}"),
            CircumstanceKind::ForProblem => format!("{inner}, for {words}"),
            CircumstanceKind::WrongOnce => format!("wrong once and right once: {inner}"),
            CircumstanceKind::MakingAnswer => format!("while the right answer was made: {inner}"),
            CircumstanceKind::ReferenceFailed => {
                format!("the reference failed, so nothing can be checked ({words}: {inner})")
            }
            CircumstanceKind::LibraryUnusable => format!("{words} cannot be used: {inner}"),
            CircumstanceKind::ProbeFailed => format!("the probe failed: {inner}"),
            CircumstanceKind::OnDevices if inner.is_empty() => format!("on {words}"),
            CircumstanceKind::OnDevices => format!("on {words}: {inner}"),
            CircumstanceKind::GivenUp => format!("given up after {words}; the last: {inner}"),
            CircumstanceKind::InEarlierJob => format!("in job {words}, {inner}"),
            CircumstanceKind::Dropped => format!("passed at first, and was then dropped: {inner}"),
            CircumstanceKind::Skipped => format!("skipped: {inner}"),
            CircumstanceKind::OwnFault => {
                format!("the kernel has a fault of its own ({words}): {inner}")
            }
            CircumstanceKind::NoOwnFault => {
                format!("{inner}. Oclgrind finds no race or stray access in {words}")
            }
            CircumstanceKind::Rerun => words.clone(),
            CircumstanceKind::Introduced => format!("{words}{inner}"),
            CircumstanceKind::Explained => format!("{inner}{words}"),
        }
    }
}

impl Phase {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Startup => "driver start-up",
            Self::Compile => "compile",
            Self::Transfer => "transfer",
            Self::Run => "run",
            Self::Reference => "host reference",
            Self::Teardown => "teardown",
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let add = |inner: String, circumstance: &Circumstance| circumstance.around(&inner);
        f.pad(&self.circumstances.iter().fold(self.sentence(), add))
    }
}

impl From<String> for Reason {
    fn from(words: String) -> Self {
        Self::quoting(ReasonKind::Other, words)
    }
}

impl From<&str> for Reason {
    fn from(words: &str) -> Self {
        Self::quoting(ReasonKind::Other, words)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_messages_have_one_cause_only_if_just_their_numbers_differ() {
        let cause = |words: &str| Reason::quoting(ReasonKind::Compiler, words).cause();
        assert_eq!(cause("k.cl:3:1: 1e-3 at 0x7f"), cause("k.cl:12:40: 2.5 at 0xa0"));
        assert_ne!(cause("undeclared identifier 'e'"), cause("undeclared identifier 'ee'"));
    }

    #[test]
    fn a_typed_faults_words_do_not_decide_its_cause() {
        let wrong = |words: &str, buffer, index| {
            Reason::new(ReasonKind::WrongAnswer, words).in_buffer(buffer, Some(index)).cause()
        };
        assert_eq!(wrong("y[1] is 2", "y", 1), wrong("worded anew", "y", 7));
        assert_ne!(wrong("wrong", "y1", 1), wrong("wrong", "y2", 1));
    }
}
