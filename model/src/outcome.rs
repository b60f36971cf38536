//! How a trial ended, and what the device replied.

use farm_expr::Bindings;
use farm_proto::v1 as api;
use serde::{Deserialize, Serialize};

use super::{
    DeviceId, FuzzReply, FuzzStep, Output, Reason, Remark, Status, Subtest, TestStep, Timing,
    TrialKind, TuningStep, Verdict,
};
use crate::wire::{Wire, WireError};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Attempt {
    pub device: DeviceId,
    pub status: Status,
    #[serde(flatten, serialize_with = "Reason::serialize_flat")]
    #[wire(sentence)]
    pub detail: Reason,
    pub log: String,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub status: Status,
    pub detail: Reason,
    pub attempts: Vec<Attempt>,
    pub reply: Reply,
    pub remarks: Vec<Remark>,
    pub outputs: Vec<Output>,
}

/// What came back besides a status. The trial's kind decides which of these it can be.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Reply {
    #[default]
    Nothing,
    /// One for each configuration that the trial ran.
    Timings(Vec<Timing>),
    /// Which of its configurations a trial was running when it failed.
    Culprit(u32),
    Library(Box<LibrarySource>),
    TestNames(Vec<String>),
    Test(TestReply),
    Fuzz(Box<FuzzReply>),
}

/// A library's kernel, as one host's library builds it for one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LibrarySource {
    /// The kernel alone, with its parameters left undefined.
    pub source: String,
    /// The parameters that the library uses on the device.
    pub shipped: Bindings,
    /// Those of the library's thresholds that the kernel's program has.
    #[serde(default)]
    pub thresholds: Bindings,
    /// Type, vendor, architecture and name, as the library looks them up. Results of store format 1 have none.
    #[serde(default)]
    pub device: Option<[String; 4]>,
    /// The library's release, such as `[1, 6, 3]`. Empty if it is not known, which counts as the oldest.
    #[serde(default)]
    pub version: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TestReply {
    pub subtests: Vec<Subtest>,
    /// The gravest of the test's own verdict and its subtests'. The plan gives it.
    pub verdict: Option<Verdict>,
    /// A differential test's output buffers.
    pub sample: Vec<Vec<u8>>,
}

impl From<TestReply> for Reply {
    fn from(test: TestReply) -> Self {
        Self::Test(test)
    }
}

impl From<FuzzReply> for Reply {
    fn from(reply: FuzzReply) -> Self {
        Self::Fuzz(reply.into())
    }
}

impl Outcome {
    pub fn new(status: Status, detail: impl Into<Reason>) -> Self {
        Self { status, detail: detail.into(), ..Self::default() }
    }

    pub fn with(self, reply: impl Into<Reply>) -> Self {
        Self { reply: reply.into(), ..self }
    }

    /// How long the last attempt took.
    pub fn duration_ms(&self) -> u64 {
        self.attempts.last().map_or(0, |attempt| attempt.duration_ms)
    }

    pub fn timings(&self) -> &[Timing] {
        if let Reply::Timings(timings) = &self.reply { timings } else { &[] }
    }

    /// A configuration's time. It has one only with a right answer.
    pub fn timing(&self) -> Option<Timing> {
        let believable = |timing: &Timing| timing.median_ms.is_finite() && timing.median_ms > 0.0;
        self.timings().first().filter(|t| self.status == Status::Pass && believable(t)).cloned()
    }

    pub fn culprit(&self) -> Option<u32> {
        if let Reply::Culprit(index) = self.reply { Some(index) } else { None }
    }

    pub fn test(&self) -> Option<&TestReply> {
        if let Reply::Test(test) = &self.reply { Some(test) } else { None }
    }

    /// For the outcome of a test, which may have had nothing to reply so far.
    pub fn test_mut(&mut self) -> &mut TestReply {
        if self.test().is_none() {
            self.reply = Reply::Test(TestReply::default());
        }
        let Reply::Test(test) = &mut self.reply else { unreachable!("it was just set") };
        test
    }

    pub fn subtests(&self) -> &[Subtest] {
        self.test().map_or(&[], |test| &test.subtests)
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.test()?.verdict
    }
}

/// An outcome as it travels and is stored. Only its trial can say what its reply means.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct EncodedOutcome(pub api::Outcome);

impl From<Outcome> for EncodedOutcome {
    fn from(Outcome { status, detail, attempts, reply, remarks, outputs }: Outcome) -> Self {
        let mut wire = api::Outcome {
            status: status.to_wire(),
            detail: detail.to_string(),
            reason: detail.unless_empty(),
            attempts: attempts.to_wire(),
            remarks: remarks.to_wire(),
            outputs: outputs.to_wire(),
            ..api::Outcome::default()
        };
        match reply {
            Reply::Nothing => {}
            Reply::Timings(timings) => wire.timings = timings.to_wire(),
            Reply::Culprit(index) => wire.culprit = Some(index),
            Reply::Library(source) => {
                wire.output = serde_json::to_string(&source).expect("it has string keys");
            }
            Reply::Fuzz(reply) => wire.fuzz = (*reply).to_wire(),
            Reply::TestNames(names) => wire.output = names.join("\n"),
            Reply::Test(TestReply { subtests, verdict, sample }) => {
                (wire.subtests, wire.verdict) = (subtests.to_wire(), verdict.to_wire());
                wire.output = sample.iter().map(|buffer| hex::encode(buffer) + "\n").collect();
            }
        }
        Self(wire)
    }
}

impl EncodedOutcome {
    pub fn decode(self, trial: &TrialKind) -> Result<Outcome, WireError> {
        let Self(wire) = self;
        let reply = match trial {
            TrialKind::Tuning(trial) => match (&trial.step, wire.culprit) {
                (TuningStep::ReadLibrary, _) if wire.output.is_empty() => Reply::Nothing,
                (TuningStep::ReadLibrary, _) => Reply::Library(
                    serde_json::from_str(&wire.output)
                        .or(Err(WireError::Malformed("library kernel")))?,
                ),
                (_, Some(index)) => Reply::Culprit(index),
                (_, None) if wire.timings.is_empty() => Reply::Nothing,
                (_, None) => Reply::Timings(Wire::from_wire(wire.timings)?),
            },
            TrialKind::Conformance(TestStep::List) if wire.output.is_empty() => Reply::Nothing,
            TrialKind::Conformance(TestStep::List) => {
                Reply::TestNames(wire.output.lines().map(Into::into).collect())
            }
            TrialKind::Fuzzing(FuzzStep::Cases(_) | FuzzStep::Shrink(_) | FuzzStep::End) => {
                wire.fuzz.map(FuzzReply::from_wire).transpose()?.map_or(Reply::Nothing, Into::into)
            }
            TrialKind::Conformance(TestStep::Sample | TestStep::Test)
            | TrialKind::Fuzzing(FuzzStep::Test(_)) => {
                let sample: Result<_, _> = wire.output.lines().map(hex::decode).collect();
                Reply::Test(TestReply {
                    subtests: Wire::from_wire(wire.subtests)?,
                    verdict: Wire::from_wire(wire.verdict)?,
                    sample: sample.or(Err(WireError::Malformed("test output")))?,
                })
            }
        };
        Ok(Outcome {
            status: Wire::from_wire(wire.status)?,
            detail: Reason::or_sentence(wire.reason, wire.detail)?,
            attempts: Wire::from_wire(wire.attempts)?,
            reply,
            remarks: Wire::from_wire(wire.remarks)?,
            outputs: Wire::from_wire(wire.outputs)?,
        })
    }
}

impl Wire<Option<api::Outcome>> for EncodedOutcome {
    fn to_wire(self) -> Option<api::Outcome> {
        Some(self.0)
    }

    fn from_wire(wire: Option<api::Outcome>) -> Result<Self, WireError> {
        Ok(Self(wire.unwrap_or_default()))
    }
}
