//! A tuning job on one class: set-up, search, finals, and the winners' checks.

mod report;

use std::collections::{HashMap, HashSet};

use super::Plan;
use super::finals::{Final, overall};
use super::shape::{ConfigKey, ShapeSearch};
use crate::gemm::clblast;
use crate::model::{
    Bundle, ClassReport, DeviceInfo, Digest, GemmKernel, JobRequest, Precision, Stage, Status,
    Task, Trial, TrialKey, TrialResult,
};
use crate::spec::{Spec, SpecError, Unfit};
use crate::value::{Bindings, describe};
use crate::work::{Launch, Order, Source, Work};

const DEFAULT_BUDGET_MS: u64 = 60_000;
const MAX_SHAPES: usize = 64;

pub struct TunePlan {
    spec: Spec,
    /// Set when the kernel is the installed CLBlast's.
    library: Option<Precision>,
    /// Identifies what a measurement depends on, apart from the problem and the device.
    basis: Digest,
    budget_ms: Option<u64>,
    budget_trials: Option<u64>,
    fixed: Option<Bindings>,
    time_is_up: bool,
    stage: Stage,
    failure: Option<String>,
    shapes: Vec<ShapeSearch>,
    finals: Vec<Final>,
    turn: usize,
    /// Whether a would-be winner passed its check. A failure in any shape's final counts as one.
    checked: HashMap<ConfigKey, bool>,
    /// Running trials outside the search.
    running: HashSet<TrialKey>,
}

impl TunePlan {
    /// `clblast` is the digest of the class's CLBlast library, empty if it has none.
    pub fn new(
        request: &JobRequest,
        bundle: &Bundle,
        device: &DeviceInfo,
        clblast: &Digest,
    ) -> Result<Self, Unfit> {
        let options = &request.search;
        let library = match &request.task {
            Task::Xgemm(xgemm) if xgemm.kernel == GemmKernel::Clblast => Some(xgemm.precision),
            _ => None,
        };
        if library.is_some() && clblast.is_empty() {
            return Err(Unfit::Device(
                "CLBlast is not installed on its host: install libclblast1, or set `clblast` in the agent's config".into(),
            ));
        }
        if options.shapes.len() > MAX_SHAPES {
            return Err(SpecError::new(
                "--shape",
                format!("a job has at most {MAX_SHAPES} shapes"),
            )
            .into());
        }
        let source = library.map(|precision| (Source::Clblast(precision), clblast));
        let mut spec = Spec::compile(bundle, device, &options.constraints, source)?;
        spec.deadlines.run_ms = request.timeout_ms.unwrap_or(spec.deadlines.run_ms);
        spec.deadlines.compile_ms = request.compile_timeout_ms.unwrap_or(spec.deadlines.compile_ms);

        let mut shapes: Vec<ShapeSearch> = Vec::new();
        let as_written = [Bindings::new()];
        for shape in if options.shapes.is_empty() { &as_written[..] } else { &options.shapes } {
            let mut problem = spec.problem_with(shape)?;
            if library.is_some() {
                clblast::pad(&mut problem);
            }
            if shapes.iter().all(|other| other.problem != problem) {
                let space = spec.space(&problem);
                let start = spec.validate(&problem, &space)?;
                let seed = options.seed.wrapping_add(shapes.len() as u64);
                let mut shape = ShapeSearch::new(problem, space, start, options, seed);
                if let Some(values) = &options.fixed {
                    spec.check_names(values)?;
                    shape.fix(values);
                    // CLBlast's other values are its shipped ones, which are not known yet.
                    if library.is_none() && !spec.allows(&shape.problem, &shape.start) {
                        return Err(Unfit::Device(format!(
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
            budget_ms: options.budget_ms.or(open_ended.then_some(DEFAULT_BUDGET_MS)),
            budget_trials: options.budget_trials,
            fixed: options.fixed.clone(),
            time_is_up: false,
            stage: if library.is_some() { Stage::Setup } else { Stage::Search },
            failure: None,
            finals: shapes.iter().map(|_| Final::default()).collect(),
            turn: 0,
            checked: HashMap::new(),
            running: HashSet::new(),
            spec,
            library,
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

    /// Has every shape try a configuration early, such as a similar device's winner.
    pub fn hint(&mut self, parameters: &Bindings) {
        self.shapes.iter_mut().for_each(|shape| shape.hint(parameters));
    }

    fn search_trial(&self, shape: usize, parameters: Bindings) -> Trial {
        let key = format!("search/{shape}/{}", ConfigKey::of(&parameters));
        Trial { parameters, ..self.trial(Stage::Search, shape, key) }
    }

    fn trial(&self, stage: Stage, shape: usize, key: String) -> Trial {
        let problem = self.shapes[shape].problem.clone();
        Trial { key: (&key).into(), stage, shape: shape as u32, problem, ..Trial::default() }
    }

    fn is_rejected(&self, parameters: &Bindings) -> bool {
        self.checked.get(&ConfigKey::of(parameters)) == Some(&false)
    }

    fn is_confirmed(&self, parameters: &Bindings) -> bool {
        self.spec.checks.is_empty() || self.checked.get(&ConfigKey::of(parameters)) == Some(&true)
    }

    /// The trials outside the search that are needed now, running or not.
    fn due(&self) -> Vec<Trial> {
        match self.stage {
            _ if self.failure.is_some() => return Vec::new(),
            Stage::Setup => return vec![self.trial(Stage::Setup, 0, "setup".into())],
            Stage::Search => return Vec::new(),
            _ => {}
        }
        let rejected = |parameters: &Bindings| self.is_rejected(parameters);
        let (mut due, mut winners) = (Vec::new(), Vec::new());
        for (index, (shape, last)) in self.shapes.iter().zip(&self.finals).enumerate() {
            let finalists = last.entrants(shape, &self.shapes, &rejected);
            if last.needs_round(&finalists, &rejected) {
                let key = format!("final/{index}/{}", last.round);
                due.push(Trial { finalists, ..self.trial(Stage::Final, index, key) });
            } else if let Some(((winner, _), _)) = last.ranking(&shape.start, &rejected).first() {
                winners.push((index, winner.clone()));
            }
        }
        winners.extend(overall(&self.finals, &rejected).map(|best| (0, best.parameters)));
        for (index, parameters) in winners {
            let key = format!("check/{}", ConfigKey::of(&parameters));
            if !self.is_confirmed(&parameters) && due.iter().all(|trial| *trial.key != key) {
                due.push(Trial { parameters, ..self.trial(Stage::Check, index, key) });
            }
        }
        due
    }

    fn close_search_if_over(&mut self) {
        if self.stage == Stage::Search && self.shapes.iter().all(|s| s.is_over(self.time_is_up)) {
            self.stage = Stage::Final;
        }
    }

    fn record_setup(&mut self, result: &TrialResult) {
        match serde_json::from_str::<clblast::Xgemm>(&result.outcome.output) {
            Ok(xgemm) => {
                for shape in &mut self.shapes {
                    shape.start_from(xgemm.shipped.clone());
                    self.fixed.iter().for_each(|values| shape.fix(values));
                }
            }
            Err(_) => {
                self.failure = Some(format!("CLBlast cannot be used: {}", result.outcome.detail))
            }
        }
        self.stage = Stage::Search;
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
    fn next(&mut self) -> Option<Trial> {
        if self.stage == Stage::Search && self.failure.is_none() {
            for _ in 0..self.shapes.len() {
                self.turn = (self.turn + 1) % self.shapes.len();
                let shape = &mut self.shapes[self.turn];
                if (!self.time_is_up || shape.lacks_start())
                    && let Some(parameters) = shape.next()
                {
                    return Some(self.search_trial(self.turn, parameters));
                }
            }
            self.close_search_if_over();
        }
        self.due().into_iter().find(|trial| self.running.insert(trial.key.clone()))
    }

    fn claim(&mut self, trial: &Trial) -> bool {
        match (trial.stage, self.shapes.get_mut(trial.shape as usize)) {
            (Stage::Search, Some(shape)) => {
                self.stage == Stage::Search && shape.claim(&trial.parameters)
            }
            _ => self.due().contains(trial) && self.running.insert(trial.key.clone()),
        }
    }

    fn wants(&self, trial: &Trial) -> bool {
        match trial.stage {
            Stage::Search => self.stage == Stage::Search,
            _ => self.running.contains(&trial.key),
        }
    }

    fn work(&self, trial: &Trial) -> Result<Work, SpecError> {
        let shape = self.shapes.get(trial.shape as usize);
        let shape = shape.ok_or_else(|| SpecError::new(&trial.key, "the job has no such shape"))?;
        let launch =
            |problem: &Bindings, p: &Bindings| self.spec.launch(problem, p, &shape.first_allowed);
        let order = match (trial.stage, self.library) {
            (Stage::Test | Stage::Sample, _) => {
                return Err(SpecError::new(&trial.key, "a tuning job has no tests"));
            }
            (Stage::Setup, library) => Order::InspectClblast(library.unwrap_or_default()),
            (Stage::Search, _) => Order::Measure {
                launch: launch(&shape.problem, &trial.parameters)?.into(),
                best_ms: shape.leaders.first().map(|(_, timing)| timing.median_ms),
            },
            (Stage::Final, _) => Order::Compare(
                trial
                    .finalists
                    .iter()
                    .map(|p| launch(&shape.problem, p))
                    .collect::<Result<_, _>>()?,
            ),
            (Stage::Check, Some(precision)) => {
                // Only the data is used, and it must not depend on whether tiles fit the problem.
                let mut by_rows = trial.parameters.clone();
                by_rows.extend(["GEMMK", "MWG", "NWG"].map(|name| (name.to_owned(), 1.into())));
                let data = |check| Ok(launch(&self.spec.problem_with(check)?, &by_rows)?.data);
                let problems =
                    self.spec.checks.iter().map(data).collect::<Result<_, SpecError>>()?;
                Order::ConfirmClblast { precision, parameters: trial.parameters.clone(), problems }
            }
            (Stage::Check, None) => {
                Order::Verify(check_launches(&self.spec, shape, &trial.parameters)?)
            }
        };
        for launch in order.launches() {
            self.spec
                .check_memory(&launch.data)
                .map_err(|unfit| SpecError::new("this configuration", unfit))?;
        }
        Ok(Work { order, deadlines: self.spec.deadlines })
    }

    fn record(&mut self, result: &TrialResult) {
        let (trial, outcome) = (&result.trial, &result.outcome);
        let shape = trial.shape as usize;
        self.running.remove(&trial.key);
        match trial.stage {
            Stage::Test | Stage::Sample => {}
            Stage::Setup => self.record_setup(result),
            Stage::Search => {
                self.shapes[shape].record(&trial.parameters, outcome, result.reused_from.is_some())
            }
            Stage::Final => {
                self.stage = Stage::Final;
                self.finals[shape].record(trial, outcome);
                self.checked
                    .extend(result.rejects().map(|culprit| (ConfigKey::of(culprit), false)));
            }
            Stage::Check => {
                self.checked
                    .insert(ConfigKey::of(&trial.parameters), outcome.status == Status::Pass);
            }
        }
    }

    fn advance(&mut self, elapsed_ms: u64) {
        self.time_is_up = self.budget_ms.is_some_and(|budget| elapsed_ms >= budget);
        self.close_search_if_over();
    }

    fn ending(&self) -> Option<Result<(), String>> {
        if let Some(failure) = &self.failure {
            return Some(Err(failure.clone()));
        }
        if self.stage != Stage::Final || !self.due().is_empty() {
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
