//! A tuning job on one class: set-up, search, finals, and the winners' checks.

mod report;

use std::collections::HashMap;

use super::finals::{Final, overall};
use super::shape::{ConfigKey, ShapeSearch};
use super::{DeviceNeeds, Next, Plan};
use crate::launch::{Launch, Level, Source};
use crate::library::LibraryKernel;
use crate::model::{
    Bundle, ClassReport, DeviceInfo, Digest, JobRequest, Outcome, Priors, Reply, Stage, Status,
    Trial, TrialKey, TrialKind, TrialResult, TuningStep, TuningTrial,
};
use crate::spec::{CannotRun, Spec, SpecError};
use crate::value::{Bindings, describe};
use crate::work::{Order, Work};

const DEFAULT_BUDGET_MS: u64 = 60_000;
const MAX_SHAPES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    ReadingLibrary,
    Search,
    /// Finals, and the checks of their winners.
    Finals,
}

pub struct TunePlan {
    spec: Spec,
    /// Set when the kernel is an installed library's, with the build that hosts must have.
    library: Option<(LibraryKernel, Digest)>,
    /// Identifies what a measurement depends on, apart from the problem and the device.
    basis: Digest,
    /// The same for all configurations, since it follows from which keys the spec has.
    level: Level,
    budget_ms: Option<u64>,
    budget_trials: Option<u64>,
    fixed: Option<Bindings>,
    time_is_up: bool,
    phase: Phase,
    failure: Option<String>,
    shapes: Vec<ShapeSearch>,
    finals: Vec<Final>,
    turn: usize,
    /// Whether a would-be winner passed its check. A failure in any shape's final counts as one.
    checked: HashMap<ConfigKey, bool>,
    /// Running trials outside the search.
    running: HashMap<TrialKey, Trial>,
}

impl TunePlan {
    /// `build` is the digest of the class's copy of the tuned library, empty if it has none.
    pub fn new(
        request: &JobRequest,
        bundle: &Bundle,
        device: &DeviceInfo,
        build: &Digest,
    ) -> Result<Self, CannotRun> {
        let options = &request.search;
        let library = request.task.library_kernel();
        if let Some(kernel) = library.filter(|_| build.is_empty()) {
            return Err(CannotRun::Device(kernel.family.library.advice_if_missing()));
        }
        if options.shapes.len() > MAX_SHAPES {
            return Err(SpecError::new(
                "--shape",
                format!("a job has at most {MAX_SHAPES} shapes"),
            )
            .into());
        }
        let source = library.map(|kernel| (Source::Library(kernel), build));
        let mut spec = Spec::compile(bundle, device, &options.constraints, source)?;
        spec.deadlines.run_ms = request.timeout_ms.unwrap_or(spec.deadlines.run_ms);
        spec.deadlines.compile_ms = request.compile_timeout_ms.unwrap_or(spec.deadlines.compile_ms);

        let mut shapes: Vec<ShapeSearch> = Vec::new();
        let as_written = [Bindings::new()];
        for shape in if options.shapes.is_empty() { &as_written[..] } else { &options.shapes } {
            let mut problem = spec.problem_with(shape)?;
            if let Some(kernel) = library {
                kernel.family.pad(&mut problem);
            }
            if shapes.iter().all(|other| other.problem != problem) {
                let space = spec.space(&problem);
                let start = spec.validate(&problem, &space)?;
                let seed = options.seed.wrapping_add(shapes.len() as u64);
                let mut shape = ShapeSearch::new(problem, space, start, options, seed);
                if let Some(values) = &options.fixed {
                    spec.check_names(values)?;
                    shape.fix(values);
                    // A library's other values are its shipped ones, which are not known yet.
                    if library.is_none() && !spec.allows(&shape.problem, &shape.start) {
                        return Err(CannotRun::Device(format!(
                            "{} breaks a constraint",
                            describe(&shape.start)
                        )));
                    }
                }
                if library.is_none() {
                    check_launches(&spec, &shape, &shape.start)?
                        .iter()
                        .try_for_each(|check| spec.check_memory(&check.data))?;
                }
                shapes.push(shape);
            }
        }
        let first = &shapes[0];
        let open_ended = options.budget_trials.is_none()
            && options.fixed.is_none()
            && !shapes.iter().all(|s| s.is_exhaustive);
        Ok(Self {
            basis: Digest::of_json(&(
                &spec.kernel_hash,
                &bundle.text,
                &bundle.sources,
                &bundle.arrays,
            )),
            level: spec.launch(&first.problem, &first.first_allowed, &first.first_allowed)?.level(),
            budget_ms: options.budget_ms.or(open_ended.then_some(DEFAULT_BUDGET_MS)),
            budget_trials: options.budget_trials,
            fixed: options.fixed.clone(),
            time_is_up: false,
            phase: if library.is_some() { Phase::ReadingLibrary } else { Phase::Search },
            failure: None,
            finals: shapes.iter().map(|_| Final::default()).collect(),
            turn: 0,
            checked: HashMap::new(),
            running: HashMap::new(),
            spec,
            library: library.map(|kernel| (kernel, build.clone())),
            shapes,
        })
    }

    pub fn spec(&self) -> &Spec {
        &self.spec
    }

    /// For each shape, what its measurements are valid for on this class.
    pub fn fingerprints(&self) -> impl Iterator<Item = (Digest, &Bindings)> {
        self.shapes
            .iter()
            .map(|shape| (Digest::of_json(&(&self.basis, &shape.problem)), &shape.problem))
    }

    /// This plan's trial for a configuration that an earlier job measured, if it would run it.
    pub fn equivalent(&self, shape: usize, parameters: &Bindings) -> Option<Trial> {
        (self.fixed.is_none() && self.shapes[shape].contains(parameters))
            .then(|| self.search_trial(shape, parameters.clone()))
    }

    fn search_trial(&self, shape: usize, parameters: Bindings) -> Trial {
        let key = format!("search/{shape}/{}", ConfigKey::of(&parameters));
        self.trial(key, shape, TuningStep::Search(parameters))
    }

    fn trial(&self, key: String, shape: usize, step: TuningStep) -> Trial {
        let problem = self.shapes[shape].problem.clone();
        Trial { key: (&key).into(), kind: TrialKind::Tuning(TuningTrial { shape, problem, step }) }
    }

    fn is_rejected(&self, parameters: &Bindings) -> bool {
        self.checked.get(&ConfigKey::of(parameters)) == Some(&false)
    }

    fn is_confirmed(&self, parameters: &Bindings) -> bool {
        self.spec.checks.is_empty() || self.checked.get(&ConfigKey::of(parameters)) == Some(&true)
    }

    /// The trials outside the search that are needed now, running or not.
    fn due(&self) -> Vec<Trial> {
        match self.phase {
            _ if self.failure.is_some() => return Vec::new(),
            Phase::ReadingLibrary => {
                return vec![self.trial("setup".into(), 0, TuningStep::ReadLibrary)];
            }
            Phase::Search => return Vec::new(),
            Phase::Finals => {}
        }
        let rejected = |parameters: &Bindings| self.is_rejected(parameters);
        let (mut due, mut winners) = (Vec::new(), Vec::new());
        for (index, (shape, last)) in self.shapes.iter().zip(&self.finals).enumerate() {
            let finalists = last.entrants(shape, &self.shapes, &rejected);
            if last.needs_round(&finalists, &rejected) {
                let key = format!("final/{index}/{}", last.round);
                due.push(self.trial(key, index, TuningStep::Final(finalists)));
            } else if let Some(((winner, _), _)) = last.ranking(&shape.start, &rejected).first() {
                winners.push((index, winner.clone()));
            }
        }
        winners.extend(overall(&self.finals, &rejected).map(|best| (0, best.parameters)));
        for (index, parameters) in winners {
            let key = format!("check/{}", ConfigKey::of(&parameters));
            if !self.is_confirmed(&parameters) && due.iter().all(|trial| *trial.key != key) {
                due.push(self.trial(key, index, TuningStep::Check(parameters)));
            }
        }
        due
    }

    /// False if it is running already.
    fn mark_running(&mut self, trial: &Trial) -> bool {
        let is_new = !self.running.contains_key(&trial.key);
        self.running.entry(trial.key.clone()).or_insert_with(|| trial.clone());
        is_new
    }

    fn close_search_if_over(&mut self) {
        if self.phase == Phase::Search && self.shapes.iter().all(|s| s.is_over(self.time_is_up)) {
            self.phase = Phase::Finals;
        }
    }

    fn library_name(&self) -> &'static str {
        self.library.as_ref().map_or("", |(kernel, _)| kernel.family.library.name)
    }

    fn record_library(&mut self, outcome: &Outcome) {
        if let Reply::Library(source) = &outcome.reply {
            for shape in &mut self.shapes {
                shape.start_from(source.shipped.clone());
                self.fixed.iter().for_each(|values| shape.fix(values));
            }
        } else {
            let library = self.library_name();
            self.failure = Some(format!("{library} cannot be used: {}", outcome.detail));
        }
        self.phase = Phase::Search;
    }
}

/// The spec's other problems, as far as its constraints allow them for a configuration.
fn check_launches(
    spec: &Spec,
    shape: &ShapeSearch,
    parameters: &Bindings,
) -> Result<Vec<Launch>, SpecError> {
    let problems = spec
        .checks
        .iter()
        .map(|check| shape.problem.clone().into_iter().chain(check.clone()).collect());
    let allowed = problems.filter(|problem| spec.allows(problem, parameters));
    allowed.map(|problem| spec.launch(&problem, parameters, &shape.first_allowed)).collect()
}

impl Plan for TunePlan {
    fn use_priors(&mut self, priors: &Priors) {
        for shape in &mut self.shapes {
            priors.hints.iter().for_each(|parameters| shape.hint(parameters));
        }
    }

    fn next(&mut self) -> Next {
        if self.phase == Phase::Search && self.failure.is_none() {
            for _ in 0..self.shapes.len() {
                self.turn = (self.turn + 1) % self.shapes.len();
                let shape = &mut self.shapes[self.turn];
                if self.time_is_up && !shape.lacks_start() {
                    continue;
                }
                match shape.next() {
                    Next::Ready(found) => return Next::Ready(self.search_trial(self.turn, found)),
                    Next::Searching => return Next::Searching,
                    Next::Nothing => {}
                }
            }
            self.close_search_if_over();
        }
        self.due().into_iter().find(|trial| self.mark_running(trial)).into()
    }

    fn claim(&mut self, trial: &Trial) -> bool {
        match trial.tuning() {
            Some(TuningTrial { shape, step: TuningStep::Search(parameters), .. }) => {
                self.phase == Phase::Search
                    && self.shapes.get_mut(*shape).is_some_and(|shape| shape.claim(parameters))
            }
            _ => self.due().contains(trial) && self.mark_running(trial),
        }
    }

    fn wants(&self, trial: &Trial) -> bool {
        match trial.tuning() {
            Some(TuningTrial { shape, step: TuningStep::Search(parameters), .. }) => {
                self.phase == Phase::Search
                    && self.shapes.get(*shape).is_some_and(|shape| shape.is_running(parameters))
            }
            _ => self.running.get(&trial.key) == Some(trial),
        }
    }

    fn abandoned_stage(&self) -> Option<Stage> {
        (self.phase == Phase::Finals).then_some(Stage::Search)
    }

    fn needs(&self) -> DeviceNeeds {
        let library = self.library.clone().map(|(kernel, build)| (kernel.family.library, build));
        DeviceNeeds { library, level: self.level, ..DeviceNeeds::default() }
    }

    fn work(&self, trial: &Trial) -> Result<Work, SpecError> {
        let foreign = || SpecError::new(&trial.key, "the job has no such trial");
        let TuningTrial { shape, step, .. } = trial.tuning().ok_or_else(foreign)?;
        let shape = self.shapes.get(*shape).ok_or_else(foreign)?;
        let launch =
            |problem: &Bindings, p: &Bindings| self.spec.launch(problem, p, &shape.first_allowed);
        let order = match (step, self.library.as_ref().map(|(kernel, _)| *kernel)) {
            (TuningStep::ReadLibrary, kernel) => Order::ReadLibrary(kernel.ok_or_else(foreign)?),
            (TuningStep::Search(parameters), _) => Order::Measure {
                launch: launch(&shape.problem, parameters)?.into(),
                best_ms: shape.leaders.first().map(|(_, timing)| timing.median_ms),
            },
            (TuningStep::Final(finalists), _) => Order::Compare(
                finalists.iter().map(|p| launch(&shape.problem, p)).collect::<Result<_, _>>()?,
            ),
            (TuningStep::Check(parameters), Some(kernel)) => {
                let (mut for_calls, values) = (parameters.clone(), kernel.family.values_for_calls);
                for_calls.extend(values.iter().map(|&(name, value)| (name.into(), value.into())));
                let data = |check| Ok(launch(&self.spec.problem_with(check)?, &for_calls)?.data);
                let problems =
                    self.spec.checks.iter().map(data).collect::<Result<_, SpecError>>()?;
                Order::CheckInLibrary { kernel, parameters: parameters.clone(), problems }
            }
            (TuningStep::Check(parameters), None) => {
                Order::Verify(check_launches(&self.spec, shape, parameters)?)
            }
        };
        for launch in order.launches() {
            self.spec
                .check_memory(&launch.data)
                .map_err(|cause| SpecError::new("this configuration", cause))?;
        }
        Ok(Work { order, deadlines: self.spec.deadlines })
    }

    fn record(&mut self, result: &TrialResult) {
        let Some(TuningTrial { shape, step, .. }) = result.trial.tuning() else { return };
        let outcome = &result.outcome;
        self.running.remove(&result.trial.key);
        match step {
            TuningStep::ReadLibrary => self.record_library(outcome),
            TuningStep::Search(parameters) => {
                self.shapes[*shape].record(parameters, outcome, result.reused_from.is_some())
            }
            TuningStep::Final(finalists) => {
                self.phase = Phase::Finals;
                self.finals[*shape].record(finalists, outcome);
                self.checked
                    .extend(result.rejects().map(|culprit| (ConfigKey::of(culprit), false)));
            }
            TuningStep::Check(parameters) => {
                self.checked.insert(ConfigKey::of(parameters), outcome.status == Status::Pass);
            }
        }
    }

    fn set_elapsed(&mut self, elapsed_ms: u64) {
        self.time_is_up = self.budget_ms.is_some_and(|budget| elapsed_ms >= budget);
        self.close_search_if_over();
    }

    fn ending(&self) -> Option<Result<(), String>> {
        if let Some(failure) = &self.failure {
            return Some(Err(failure.clone()));
        }
        if self.phase != Phase::Finals || !self.due().is_empty() {
            return None;
        }
        let mut shapes = self.shapes.iter().zip(&self.finals);
        Some(match shapes.find(|(shape, last)| self.shape_report(shape, last).winner.is_none()) {
            Some((shape, _)) => Err(self.why_no_winner(shape)),
            None if self.spec.is_verified() => Ok(()),
            None => {
                Err("unverified: the spec has no reference, so the fastest may be wrong".into())
            }
        })
    }

    fn describe(&self, report: &mut ClassReport) {
        self.fill_in(report);
    }

    fn kernel_hash(&self) -> Digest {
        self.spec.kernel_hash.clone()
    }
}
