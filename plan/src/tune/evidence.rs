//! Evidence against configurations: what a plan takes from other jobs, and what it leaves for them.

use farm_expr::Bindings;
use farm_model::{
    Bundle, CheckKind, CircumstanceKind, Dropped, Evidence, Outcome, Priors, ReasonKind, Status,
    TrialResult, TuningStep, TuningTrial, is_named,
};

use super::TunePlan;
use super::orders::other_problems;

/// How much evidence one plan leaves. Every later look at a job reads all of it.
const MAX_FOUND: usize = 64;

#[derive(Default)]
pub struct EvidenceFile {
    /// The spec and its sources, which say what code a configuration has.
    bundle: Bundle,
    /// The configurations that the submitter has named.
    named: Vec<Bindings>,
    earlier: Vec<Evidence>,
    /// Oclgrind's alarms from releases that raised false ones too.
    pub unconfirmed: Vec<Dropped>,
    pub found: Vec<Evidence>,
    /// What would have barred a named configuration, with this plan's values for its parameters.
    pub overruled: Vec<Evidence>,
}

impl EvidenceFile {
    pub fn new(bundle: &Bundle, named: &[Bindings]) -> Self {
        Self { bundle: bundle.clone(), named: named.to_vec(), ..Self::default() }
    }
}

impl TunePlan {
    pub(super) fn take_evidence(&mut self, priors: &Priors) {
        self.evidence.earlier.clone_from(&priors.evidence);
        self.evidence.unconfirmed.clone_from(&priors.dropped);
        // These reach the finals without a search.
        let starts = Vec::from_iter(self.shapes.iter().map(|shape| shape.start.clone()));
        for parameters in priors.winners.iter().chain(&starts) {
            self.apply_earlier_evidence(parameters);
        }
    }

    /// Gives a result to the verdicts, and keeps what it shows against a configuration.
    pub(super) fn weigh(&mut self, result: &TrialResult) {
        let has_other_shapes = self.shapes.len() > 1;
        let found = self.evidence_in(result);
        if let Some(alarm) = found.as_ref().filter(|found| found.is_from_sanitizer())
            && is_named(&self.evidence.named, &alarm.parameters)
        {
            self.evidence.overruled.push(alarm.clone());
            let outcome = Outcome::new(Status::Pass, "");
            self.verdicts.record(&TrialResult { outcome, ..result.clone() }, has_other_shapes);
        } else {
            self.verdicts.record(result, has_other_shapes);
        }
        if let Some(mut found) = found.filter(|_| self.evidence.found.len() < MAX_FOUND)
            && let Some(code) =
                self.spec.code_digest(&found, &self.evidence.bundle, &found.parameters)
        {
            found.code = code;
            self.evidence.found.push(found);
        }
        if let Some(TuningTrial { step: TuningStep::Search(parameters), .. }) =
            result.trial.tuning()
        {
            self.apply_earlier_evidence(parameters);
        }
    }

    fn apply_earlier_evidence(&mut self, parameters: &Bindings) {
        let EvidenceFile { bundle, named, earlier, overruled, .. } = &mut self.evidence;
        let mut against =
            earlier.iter().filter(|own| self.spec.is_refuted_by(own, bundle, parameters));
        let parameters = parameters.clone();
        if is_named(named, &parameters) {
            overruled.extend(
                against.map(|own| Evidence { parameters: parameters.clone(), ..own.clone() }),
            );
        } else if let Some(Evidence { status, reason, .. }) = against.next() {
            let advice = ". If that is mistaken, name it with --overrule";
            let detail = reason.clone().with(CircumstanceKind::Explained, advice);
            self.verdicts.inherit(&Dropped {
                parameters,
                status: *status,
                detail,
                on_other_shape: false,
            });
        }
    }

    /// The evidence, still without its `code`, if the result shows wrong what had passed before.
    fn evidence_in(&self, result: &TrialResult) -> Option<Evidence> {
        let TuningTrial { shape, problem, step, .. } = result.trial.tuning()?;
        let Outcome { status, detail, .. } = &result.outcome;
        let is_about_the_code = status.shows_wrong_code()
            && detail.kind != ReasonKind::MemoryCap
            && !detail.has(CircumstanceKind::ReferenceFailed)
            && !detail.has(CircumstanceKind::MakingAnswer);
        is_about_the_code.then_some(())?;
        let parameters = match step {
            TuningStep::Search(parameters) if self.has_passed_before(parameters) => parameters,
            _ => result.rejects()?,
        };
        let mut evidence = Evidence {
            name: self.spec.name.clone(),
            parameters: parameters.clone(),
            problem: problem.clone(),
            status: *status,
            reason: detail.abridged(),
            ..Evidence::default()
        };
        if !matches!(step, TuningStep::Check(CheckKind::Sanitizer, _)) {
            evidence.class = result.class.clone();
            evidence.device = result.device.clone();
        }
        if matches!(step, TuningStep::Check(CheckKind::OtherProblems, _))
            && self.library.is_none()
            && let Some(culprit) = result.outcome.culprit()
        {
            let problems = other_problems(&self.spec, &self.shapes[*shape], parameters);
            evidence.problem = problems.into_iter().nth(culprit as usize)?;
        }
        Some(evidence)
    }

    /// Whether it has won an earlier job, or leads on one of this job's shapes.
    fn has_passed_before(&self, parameters: &Bindings) -> bool {
        self.shapes.iter().any(|shape| {
            shape.earlier_winners.contains(parameters)
                || shape.leaders.iter().any(|(leader, _)| leader == parameters)
        })
    }
}
