//! Evidence against configurations: what a plan takes from other jobs, and what it leaves for them.

use farm_expr::{Bindings, describe};
use farm_model::{
    Bundle, CheckKind, CircumstanceKind, Evidence, Outcome, Reason, ReasonKind, TrialResult,
    TuningStep, is_named,
};
use farm_spec::{CannotRun, Spec, SpecError};

/// How much evidence one plan leaves. Every later look at a job reads all of it.
const MAX_FOUND: usize = 64;

pub struct EvidenceFile {
    /// The spec and its sources, which say what code a configuration has.
    bundle: Bundle,
    /// The configurations that the submitter has named.
    named: Vec<Bindings>,
    pub earlier: Vec<Evidence>,
    pub found: Vec<Evidence>,
}

impl EvidenceFile {
    pub fn new(spec: &Spec, bundle: &Bundle, named: &[Bindings]) -> Result<Self, CannotRun> {
        if named.iter().any(Bindings::is_empty) {
            return Err(
                SpecError::new("--overrule", "name a configuration, as NAME=VALUE,...").into()
            );
        }
        named.iter().try_for_each(|values| spec.check_names(values))?;
        Ok(Self {
            bundle: bundle.clone(),
            named: named.to_vec(),
            earlier: Vec::new(),
            found: Vec::new(),
        })
    }

    pub fn is_overruled_for(&self, parameters: &Bindings) -> bool {
        is_named(&self.named, parameters)
    }

    /// What earlier jobs have found against a configuration, overruled or not.
    pub fn against(&self, spec: &Spec, parameters: &Bindings) -> Vec<Evidence> {
        let all = self.earlier.iter();
        all.filter(|own| spec.is_refuted_by(own, &self.bundle, parameters)).cloned().collect()
    }

    /// Keeps what [`shown_by`] has given, for later jobs.
    pub fn add(&mut self, spec: &Spec, evidence: Evidence) {
        if self.found.len() < MAX_FOUND
            && let Some(code) = spec.code_digest(&evidence, &self.bundle, &evidence.parameters)
        {
            self.found.push(Evidence { code, ..evidence });
        }
    }
}

/// Why a configuration with this evidence against it is out.
pub fn as_bar(evidence: &Evidence) -> Reason {
    let advice = ". If that is mistaken, name it with --overrule";
    evidence.reason.clone().with(CircumstanceKind::Explained, advice)
}

/// The evidence, still without its `code`, if the result lays a fault on the code of `parameters`.
pub fn shown_by(result: &TrialResult, spec: &Spec, parameters: &Bindings) -> Option<Evidence> {
    let trial = result.trial.tuning()?;
    let Outcome { status, detail, .. } = &result.outcome;
    let is_about_the_code = status.shows_wrong_code()
        && detail.kind != ReasonKind::MemoryCap
        && !detail.has(CircumstanceKind::ReferenceFailed)
        && !detail.has(CircumstanceKind::MakingAnswer)
        && !detail.has(CircumstanceKind::InEarlierJob);
    is_about_the_code.then_some(())?;
    let mut evidence = Evidence {
        name: spec.name.clone(),
        parameters: parameters.clone(),
        problem: trial.problem.clone(),
        status: *status,
        reason: detail.abridged(),
        ..Evidence::default()
    };
    // The result of a check on another problem names that already.
    let is_of_shape = !matches!(
        trial.step,
        TuningStep::Check(CheckKind::OtherProblems | CheckKind::Sanitizer, _)
    );
    if is_of_shape && !trial.problem.is_empty() {
        evidence.reason.add(CircumstanceKind::ForProblem, describe(&trial.problem));
    }
    if !matches!(trial.step, TuningStep::Check(CheckKind::Sanitizer, _)) {
        evidence.class = result.class.clone();
        evidence.device = result.device.clone();
    }
    Some(evidence)
}
