//! Which configurations may win: what a would-be winner must still pass, and what has ruled one out.
//!
//! A configuration whose code is wrong for one of a job's shapes wins none of them. So that this
//! does not depend on what each search happened to try, every winner is run on all shapes.

use std::collections::{HashMap, HashSet};

use farm_expr::Bindings;
use farm_model::{
    CheckKind, Dropped, Outcome, Overall, Reason, Remark, Reply, SearchOptions, Status, Trial,
    TrialResult, TuningStep, TuningTrial,
};

use super::{Phase, TunePlan};
use crate::finals::overall;
use crate::shape::{ConfigKey, key_in_trial};

pub const OF_A_LIBRARY: &str = "an installed library's kernel cannot be sanitized";

#[derive(Default)]
pub struct Verdicts {
    /// With `None` it holds for every shape.
    rejections: HashMap<(ConfigKey, Option<usize>), Rejection>,
    /// The shape is zero where the check is not of one.
    checked: HashSet<(ConfigKey, CheckKind, usize)>,
    /// What each run under Oclgrind showed: the problem that it passed, or why it could not be run.
    sanitized: HashMap<ConfigKey, Result<Reason, Reason>>,
    /// What each configuration's checks have said of themselves.
    remarks: HashMap<ConfigKey, Vec<Remark>>,
    /// Stands for every configuration's run under Oclgrind, in a job that has none.
    unsanitized: Option<Result<Reason, Reason>>,
    /// Whether the job leaves it to the farm's agents if Oclgrind runs.
    sanitizes_where_possible: bool,
}

pub struct Rejection {
    pub status: Status,
    pub detail: Reason,
    /// The shape that it failed on. `None` for a check on a problem of its own.
    pub shape: Option<usize>,
}

impl Verdicts {
    pub fn new(options: &SearchOptions, is_of_library: bool) -> Self {
        let why_not = if is_of_library {
            Some(OF_A_LIBRARY)
        } else if options.no_sanitize {
            Some("the job has --no-sanitize")
        } else {
            (!options.sanitize).then_some("the job has no --sanitize")
        };
        Self {
            unsanitized: why_not.map(|why| Err(why.into())),
            sanitizes_where_possible: !(is_of_library || options.no_sanitize || options.sanitize),
            ..Self::default()
        }
    }

    /// `has_sanitizer` is as in the job's priors.
    pub fn use_sanitizer(&mut self, has_sanitizer: Option<bool>) {
        if let Some(has_sanitizer) = has_sanitizer.filter(|_| self.sanitizes_where_possible) {
            self.unsanitized = (!has_sanitizer).then(|| Err("no agent has Oclgrind".into()));
        }
    }

    /// How many configurations Oclgrind has been given.
    pub fn sanitizer_runs(&self) -> usize {
        self.sanitized.len()
    }

    pub fn rejection(&self, shape: usize, parameters: &Bindings) -> Option<&Rejection> {
        let key = (!self.rejections.is_empty()).then(|| ConfigKey::of(parameters))?;
        self.rejections.get(&(key, None)).or_else(|| self.rejections.get(&(key, Some(shape))))
    }

    /// What Oclgrind passed it on, or why it did not. `None` while that check is still to come.
    pub fn sanitized(&self, parameters: &Bindings) -> Option<&Result<Reason, Reason>> {
        self.sanitized.get(&ConfigKey::of(parameters)).or(self.unsanitized.as_ref())
    }

    pub fn remarks(&self, parameters: &Bindings) -> impl Iterator<Item = &Remark> {
        self.remarks.get(&ConfigKey::of(parameters)).into_iter().flatten()
    }

    /// Takes an earlier job's verdict as this one's.
    pub fn inherit(&mut self, Dropped { parameters, status, detail, .. }: &Dropped) {
        let rejection = Rejection { status: *status, detail: detail.clone(), shape: None };
        self.rejections.entry((ConfigKey::of(parameters), None)).or_insert(rejection);
    }

    pub fn record(&mut self, result: &TrialResult, has_other_shapes: bool) {
        let (Some(trial), outcome) = (result.trial.tuning(), &result.outcome) else { return };
        let mut rejected = result.rejects();
        let mut shape = Some(trial.shape);
        match &trial.step {
            TuningStep::Search(parameters)
                if has_other_shapes && outcome.status.shows_wrong_code() =>
            {
                rejected = Some(parameters);
            }
            TuningStep::Check(kind, parameters) => {
                let key = ConfigKey::of(parameters);
                shape = shape.filter(|_| *kind == CheckKind::Shape);
                self.checked.insert((key, *kind, shape.unwrap_or(0)));
                self.remarks.entry(key).or_default().extend(outcome.remarks.iter().cloned());
                if *kind == CheckKind::Sanitizer {
                    let detail = outcome.detail.clone();
                    self.sanitized.insert(
                        key,
                        if outcome.status == Status::Pass { Ok(detail) } else { Err(detail) },
                    );
                }
            }
            TuningStep::Survey(_) => shape = None,
            TuningStep::Search(_)
            | TuningStep::Final(_)
            | TuningStep::ReadLibrary
            | TuningStep::Calls(_) => {}
        }
        if let Some(parameters) = rejected {
            let scope = Some(trial.shape).filter(|_| !result.rejects_for_all_shapes());
            let rejection =
                Rejection { status: outcome.status, detail: outcome.detail.abridged(), shape };
            self.rejections.entry((ConfigKey::of(parameters), scope)).or_insert(rejection);
        }
    }
}

impl TunePlan {
    /// A parameter may change a kernel's signature. Reading the source for every configuration is
    /// dear, so the search does it only where a value is a word, which may be a type's name.
    pub(super) fn refuse_argument_mismatch(&self, trial: &Trial, outcome: &mut Outcome) {
        let Some(bundle) = self.inspected.as_ref().filter(|_| outcome.status == Status::Pass)
        else {
            return;
        };
        let Some(TuningTrial { shape, problem, step, .. }) = trial.tuning() else { return };
        let argument_mismatch = |parameters: &Bindings| {
            let launch = self.spec.launch(problem, parameters, &self.shapes[*shape].first_allowed);
            self.spec.argument_mismatch(bundle, &launch.ok()?)
        };
        let found = match step {
            TuningStep::Search(parameters)
                if parameters.values().any(|value| value.as_f64().is_none()) =>
            {
                argument_mismatch(parameters).map(|cause| (cause, Reply::Nothing))
            }
            TuningStep::Final(finalists) => (0..).zip(finalists).find_map(|(index, finalist)| {
                Some((argument_mismatch(finalist)?, Reply::Culprit(index)))
            }),
            TuningStep::Search(_)
            | TuningStep::Check(..)
            | TuningStep::ReadLibrary
            | TuningStep::Survey(_)
            | TuningStep::Calls(_) => None,
        };
        if let Some((cause, reply)) = found {
            outcome.status = Status::LaunchError;
            outcome.detail = cause.into();
            outcome.reply = reply;
        }
    }

    pub(super) fn rejected_for(&self, shape: usize) -> impl Fn(&Bindings) -> bool {
        move |parameters| {
            // An earlier job's results may hold what this one's search leaves out.
            let is_restricted =
                self.restrictions().any(|restriction| !restriction.allows(parameters));
            is_restricted || self.verdicts.rejection(shape, parameters).is_some()
        }
    }

    pub(super) fn best_overall(&self) -> Option<Overall> {
        overall(&self.finals, &|p| (0..self.shapes.len()).any(|shape| self.rejected_for(shape)(p)))
    }

    /// What a configuration has yet to pass before it can be named the winner of `shape`.
    pub(crate) fn open_checks(&self, shape: usize, parameters: &Bindings) -> Vec<Trial> {
        let key = ConfigKey::of(parameters);
        let has_not_run = |other: &usize| {
            let search = &self.shapes[*other];
            let last = &self.finals[*other];
            *other != shape
                && last.timing(parameters).is_none()
                && search.is_open_question(parameters)
                && !self.rejected_for(*other)(parameters)
                && search.contains(parameters)
        };
        let on_shapes =
            (0..self.shapes.len()).filter(has_not_run).map(|other| (CheckKind::Shape, other));
        let own = [
            (CheckKind::OtherProblems, !self.spec.checks.is_empty() || self.library.is_some()),
            (CheckKind::Sanitizer, self.verdicts.sanitized(parameters).is_none()),
        ];
        let own = own.into_iter().filter(|(_, is_wanted)| *is_wanted).map(|(kind, _)| (kind, 0));
        let open = on_shapes
            .chain(own)
            .filter(|(kind, on)| !self.verdicts.checked.contains(&(key, *kind, *on)));
        let trial = |(kind, on): (CheckKind, usize)| {
            let key = key_in_trial(parameters);
            let (name, shape) = match kind {
                CheckKind::OtherProblems => (format!("check/{key}"), shape),
                CheckKind::Shape => (format!("shape/{on}/{key}"), on),
                CheckKind::Sanitizer => (format!("sanitize/{key}"), shape),
            };
            self.trial(name, shape, TuningStep::Check(kind, parameters.clone()))
        };
        open.map(trial).collect()
    }

    /// The trials outside the search that are needed now, running or not.
    pub(crate) fn due(&self) -> Vec<Trial> {
        match self.phase {
            _ if self.failure.is_some() => return Vec::new(),
            Phase::ReadingLibrary => {
                return vec![self.trial("setup".into(), 0, TuningStep::ReadLibrary)];
            }
            Phase::Search => return Vec::new(),
            Phase::Finals => {}
        }
        let (mut due, winners) = self.finals_and_winners();
        let overall = self.best_overall().map(|best| (0, best.parameters));
        let mut keys = HashSet::new();
        let checked = winners.iter().chain(&overall);
        let checks = checked.flat_map(|(shape, winner)| self.open_checks(*shape, winner));
        due.extend(checks.filter(|trial| keys.insert(trial.key.clone())));
        let has_all_winners = due.is_empty() && winners.len() == self.shapes.len();
        if has_all_winners && self.survey.is_wanted() { self.due_in_survey(&winners) } else { due }
    }

    /// The finals that are needed now, and the would-be winner of each shape that needs none.
    pub(super) fn finals_and_winners(&self) -> (Vec<Trial>, Vec<(usize, Bindings)>) {
        let mut due = Vec::new();
        let mut winners = Vec::new();
        for (index, (shape, last)) in self.shapes.iter().zip(&self.finals).enumerate() {
            let rejected = self.rejected_for(index);
            let finalists = last.entrants(shape, &self.shapes, &rejected);
            if last.needs_round(&finalists, &rejected) {
                let key = format!("final/{index}/{}", last.round);
                due.push(self.trial(key, index, TuningStep::Final(finalists)));
            } else if let Some(((winner, _), _)) = last.ranking(&shape.start, &rejected).first() {
                winners.push((index, winner.clone()));
            }
        }
        (due, winners)
    }
}
