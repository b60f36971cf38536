//! A trial with its one outcome, as it is stored.

use farm_expr::{Bindings, describe};

use super::{
    Attempt, CheckKind, ClassId, DeviceId, Digest, JobId, Outcome, Status, TestStep, Trial,
    TrialKind, TuningStep, VerificationLevel,
};
use crate::wire::Wire;

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct TrialResult {
    pub number: u64,
    pub class: ClassId,
    pub device: DeviceId,
    pub model: String,
    pub driver: String,
    pub build: String,
    pub kernel_hash: Digest,
    pub trial: Trial,
    #[wire(outcome_of = trial)]
    pub outcome: Outcome,
    pub unverified: bool,
    pub verification: Option<VerificationLevel>,
    pub reused_from: Option<JobId>,
    pub passed_on_twin: Option<DeviceId>,
    pub elapsed_ms: u64,
    pub recorded_at: u64,
}

impl TrialResult {
    /// With nothing yet about where and when it ran.
    pub fn new(trial: Trial, outcome: Outcome) -> Self {
        Self {
            number: 0,
            class: ClassId::default(),
            device: DeviceId::default(),
            model: String::new(),
            driver: String::new(),
            build: String::new(),
            passed_on_twin: None,
            kernel_hash: Digest::default(),
            unverified: false,
            verification: None,
            reused_from: None,
            elapsed_ms: 0,
            recorded_at: 0,
            trial,
            outcome,
        }
    }

    /// What its pass shows. `None` if it did not pass.
    pub fn verification_level(&self) -> Option<VerificationLevel> {
        let limit = self.unverified.then_some(VerificationLevel::Unverified);
        let level = limit.max(self.verification).unwrap_or_default();
        (self.outcome.status == Status::Pass).then_some(level)
    }

    pub fn driver_label(&self) -> String {
        super::describe_driver(&self.driver, &self.build)
    }

    /// For a test that two twins have run: the one beside `device`, if it too passed, or it too failed.
    pub fn alike_on_twin(&self) -> Option<&DeviceId> {
        let attempts = self.outcome.attempts.iter();
        let is_other = |attempt: &&Attempt| attempt.device != self.device;
        let found = match self.outcome.status {
            Status::Pass => attempts.filter(is_other).find(|twin| twin.status == Status::Pass),
            status if status.is_failure() && self.passed_on_twin.is_none() => {
                attempts.rev().take_while(is_other).find(|twin| twin.status.is_failure())
            }
            _ => None,
        };
        found.filter(|_| self.trial.test_step().is_some()).map(|twin| &twin.device)
    }

    /// The configuration that passed the search, and failed here in a final or a check.
    pub fn rejects(&self) -> Option<&Bindings> {
        match &self.trial.tuning().filter(|_| self.outcome.status != Status::Pass)?.step {
            // One that is only slow there, or lacks memory, may still be the best for other problems.
            TuningStep::Survey(_) if !self.outcome.status.shows_wrong_code() => None,
            TuningStep::Final(finalists) | TuningStep::Survey(finalists) => {
                finalists.get(self.outcome.culprit()? as usize)
            }
            // Oclgrind cannot run every kernel, and that says nothing against one.
            TuningStep::Check(CheckKind::Sanitizer, _) if self.outcome.status != Status::Fail => {
                None
            }
            TuningStep::Check(_, parameters) => Some(parameters),
            TuningStep::ReadLibrary | TuningStep::Search(_) | TuningStep::Calls(_) => None,
        }
    }

    /// Whether what it rejects is out of every shape's running, and not only its own shape's.
    pub fn rejects_for_all_shapes(&self) -> bool {
        let step = self.trial.tuning().map(|trial| &trial.step);
        let is_unchecked = self.outcome.status == Status::NotRun
            && matches!(step, Some(TuningStep::Check(CheckKind::Shape, _)));
        self.outcome.status.shows_wrong_code()
            || is_unchecked
            || matches!(step, Some(TuningStep::Check(CheckKind::OtherProblems, _)))
    }

    /// The subject, with its problem if it did not pass.
    pub fn subject_with_problem(&self) -> String {
        use CheckKind::{OtherProblems, Sanitizer};
        let is_own = |trial: &&super::TuningTrial| {
            !matches!(trial.step, TuningStep::Check(OtherProblems | Sanitizer, _))
        };
        match self.trial.tuning().filter(is_own).map(|trial| describe(&trial.problem)) {
            Some(problem) if !problem.is_empty() && self.outcome.status != Status::Pass => {
                format!("{}, for {problem}", self.subject())
            }
            _ => self.subject(),
        }
    }

    /// What a trial ran, in a few words.
    pub fn subject(&self) -> String {
        let key = &self.trial.key;
        match &self.trial.kind {
            TrialKind::Conformance(TestStep::List) => "set-up".into(),
            TrialKind::Conformance(TestStep::Sample) => format!("output of {key}"),
            TrialKind::Conformance(TestStep::Test) | TrialKind::Fuzzing(_) => key.to_string(),
            TrialKind::Tuning(trial) => match (&trial.step, self.rejects()) {
                (TuningStep::ReadLibrary, _) => "set-up".into(),
                (TuningStep::Calls(_), _) => "real calls".into(),
                (TuningStep::Search(parameters), _) => describe(parameters),
                (TuningStep::Check(CheckKind::Sanitizer, parameters), _) => {
                    format!("Oclgrind on {}", describe(parameters))
                }
                (TuningStep::Check(_, parameters), _) => {
                    format!("check of {}", describe(parameters))
                }
                (TuningStep::Survey(_), Some(culprit)) => {
                    format!("survey, at {}", describe(culprit))
                }
                (TuningStep::Survey(winners), None) => format!("survey of {}", winners.len()),
                (TuningStep::Final(_), Some(culprit)) => format!("final, at {}", describe(culprit)),
                (TuningStep::Final(finalists), None) => format!("final of {}", finalists.len()),
            },
        }
    }
}
