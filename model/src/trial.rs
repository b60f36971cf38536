//! One thing that a job has a device do.

use farm_expr::Bindings;
use farm_proto::v1 as api;

use super::{Asked, api_enum, id_type};
use crate::wire::{Wire, WireError, wire_required};

id_type!(TrialKey);

// What the API and result lines call a trial's step.
api_enum!(Stage { Setup, Search, Final, Check, Test, Sample });

/// The API has one stage for the first step of both kinds of job. This key tells them apart.
const LIST_OF_TESTS: &str = "list of tests";

#[derive(Clone, Debug, PartialEq)]
pub struct Trial {
    /// Unique among the trials of one job, class and stage. For a test it is the test's name.
    pub key: TrialKey,
    pub kind: TrialKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TrialKind {
    Tuning(TuningTrial),
    Conformance(TestStep),
}

#[derive(Clone, Debug, PartialEq)]
pub struct TuningTrial {
    /// Which of the job's shapes it belongs to.
    pub shape: usize,
    pub problem: Bindings,
    pub step: TuningStep,
    /// In a session.
    pub asked: Option<Box<Asked>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TuningStep {
    /// Asks a host for the kernel of the library that the job tunes.
    ReadLibrary,
    /// Checks and times one configuration.
    Search(Bindings),
    /// Times the finalists, interleaved, on one device.
    Final(Vec<Bindings>),
    /// Checks a would-be winner further.
    Check(CheckKind, Bindings),
    /// Times real calls of a library under each of these changes to its settings.
    Calls(Vec<Bindings>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CheckKind {
    /// On the spec's other problems, or through its library.
    OtherProblems,
    /// On the trial's shape, since it would win another.
    Shape,
    Sanitizer,
}

impl CheckKind {
    /// The API has one stage for all of them. A trial's key starts with this.
    pub fn key_prefix(self) -> &'static str {
        match self {
            Self::OtherProblems => "check/",
            Self::Shape => "shape/",
            Self::Sanitizer => "sanitize/",
        }
    }

    fn of_key(key: &str) -> Self {
        let is_it = |kind: &Self| key.starts_with(kind.key_prefix());
        [Self::Shape, Self::Sanitizer].into_iter().find(is_it).unwrap_or(Self::OtherProblems)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TestStep {
    /// Asks a host for the tests of an installed suite.
    List,
    /// Takes a differential test's output on one class.
    Sample,
    Test,
}

impl Trial {
    pub fn conformance(key: TrialKey, step: TestStep) -> Self {
        Self { key, kind: TrialKind::Conformance(step) }
    }

    pub fn list_tests() -> Self {
        Self::conformance(LIST_OF_TESTS.into(), TestStep::List)
    }

    pub fn tuning(&self) -> Option<&TuningTrial> {
        match &self.kind {
            TrialKind::Tuning(trial) => Some(trial),
            TrialKind::Conformance(_) => None,
        }
    }

    pub fn asked(&self) -> Option<&Asked> {
        self.tuning()?.asked.as_deref()
    }

    /// The source that a session's caller gave for it.
    pub fn own_source(&self) -> Option<&str> {
        self.asked().map(|asked| &*asked.source).filter(|source| !source.is_empty())
    }

    /// The configuration, for a trial that runs just one.
    pub fn parameters(&self) -> Option<&Bindings> {
        self.tuning()?.step.parameters()
    }

    /// Such a trial runs on any host that has Oclgrind, whatever its class.
    pub fn is_for_sanitizer(&self) -> bool {
        self.tuning()
            .is_some_and(|it| matches!(it.step, TuningStep::Check(CheckKind::Sanitizer, _)))
    }

    pub fn test_step(&self) -> Option<TestStep> {
        match self.kind {
            TrialKind::Conformance(step) => Some(step),
            TrialKind::Tuning(_) => None,
        }
    }

    pub fn stage(&self) -> Stage {
        match &self.kind {
            TrialKind::Tuning(trial) => match trial.step {
                TuningStep::ReadLibrary => Stage::Setup,
                TuningStep::Search(_) => Stage::Search,
                TuningStep::Final(_) => Stage::Final,
                TuningStep::Check(..) | TuningStep::Calls(_) => Stage::Check,
            },
            TrialKind::Conformance(TestStep::List) => Stage::Setup,
            TrialKind::Conformance(TestStep::Sample) => Stage::Sample,
            TrialKind::Conformance(TestStep::Test) => Stage::Test,
        }
    }

    /// Whether it is one of the job's trials as users count them: a configuration or a test.
    pub fn is_counted(&self) -> bool {
        match &self.kind {
            TrialKind::Tuning(trial) => matches!(trial.step, TuningStep::Search(_)),
            TrialKind::Conformance(step) => *step == TestStep::Test,
        }
    }
}

impl TuningStep {
    /// The API counts timed calls among the checks. Their keys start with this.
    pub const CALLS: &str = "calls/";

    /// The configuration, where the step runs just one.
    pub fn parameters(&self) -> Option<&Bindings> {
        match self {
            Self::Search(parameters) | Self::Check(_, parameters) => Some(parameters),
            Self::ReadLibrary | Self::Final(_) | Self::Calls(_) => None,
        }
    }

    pub fn finalists(&self) -> &[Bindings] {
        match self {
            Self::Final(finalists) | Self::Calls(finalists) => finalists,
            Self::ReadLibrary | Self::Search(_) | Self::Check(..) => &[],
        }
    }
}

impl Wire<api::Trial> for Trial {
    fn to_wire(self) -> api::Trial {
        let (stage, none) = (self.stage(), Bindings::new);
        let asked = self.asked().cloned().to_wire();
        let (shape, problem, (parameters, finalists)) = match self.kind {
            TrialKind::Conformance(_) => (0, none(), (none(), Vec::new())),
            TrialKind::Tuning(TuningTrial { shape, problem, step, .. }) => {
                let configurations = match step {
                    TuningStep::ReadLibrary => (none(), Vec::new()),
                    TuningStep::Search(one) | TuningStep::Check(_, one) => (one, Vec::new()),
                    TuningStep::Final(all) | TuningStep::Calls(all) => (none(), all),
                };
                (shape as u32, problem, configurations)
            }
        };
        api::Trial {
            key: self.key.to_wire(),
            stage: stage.to_wire(),
            shape,
            problem: problem.to_wire(),
            parameters: parameters.to_wire(),
            finalists: finalists.to_wire(),
            asked,
        }
    }

    fn from_wire(wire: api::Trial) -> Result<Self, WireError> {
        let key = TrialKey::from_wire(wire.key)?;
        let step = match Stage::from_wire(wire.stage)? {
            Stage::Setup if *key == *LIST_OF_TESTS => return Ok(Self::list_tests()),
            Stage::Sample => return Ok(Self::conformance(key, TestStep::Sample)),
            Stage::Test => return Ok(Self::conformance(key, TestStep::Test)),
            Stage::Setup => TuningStep::ReadLibrary,
            Stage::Search => TuningStep::Search(Wire::from_wire(wire.parameters)?),
            Stage::Final => TuningStep::Final(Wire::from_wire(wire.finalists)?),
            Stage::Check if key.starts_with(TuningStep::CALLS) => {
                TuningStep::Calls(Wire::from_wire(wire.finalists)?)
            }
            Stage::Check => {
                TuningStep::Check(CheckKind::of_key(&key), Wire::from_wire(wire.parameters)?)
            }
        };
        let (shape, problem) = (wire.shape as usize, Wire::from_wire(wire.problem)?);
        let asked = wire.asked.map(Asked::from_wire).transpose()?.map(Box::new);
        Ok(Self { key, kind: TrialKind::Tuning(TuningTrial { shape, problem, step, asked }) })
    }
}
wire_required!(Trial, api::Trial);
