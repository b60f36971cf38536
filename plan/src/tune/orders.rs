//! What a device is asked to do for each of a tuning plan's trials.

use farm_expr::{Bindings, describe};
use farm_model::{CheckKind, CircumstanceKind, Digest, Outcome, Trial, TuningStep, TuningTrial};
use farm_spec::launch::{Argument, Command, Launch};
use farm_spec::work::{Order, Readings, Work};
use farm_spec::{Spec, SpecError};

use super::TunePlan;
use crate::shape::ShapeSearch;

/// The spec's `checks`, as far as its constraints allow them for a configuration.
pub fn other_problems(spec: &Spec, shape: &ShapeSearch, parameters: &Bindings) -> Vec<Bindings> {
    let whole = |check: &Bindings| shape.problem.clone().into_iter().chain(check.clone()).collect();
    spec.checks.iter().map(whole).filter(|problem| spec.allows(problem, parameters)).collect()
}

impl TunePlan {
    pub(super) fn work_for(&self, trial: &Trial) -> Result<Work, SpecError> {
        let foreign = || SpecError::new(&trial.key, "the job has no such trial");
        let TuningTrial { shape: index, problem, step, .. } = trial.tuning().ok_or_else(foreign)?;
        let shape = self.shapes.get(*index).ok_or_else(foreign)?;
        let mut deadlines = self.spec.deadlines;
        let launch =
            |problem: &Bindings, p: &Bindings| self.spec.launch(problem, p, &shape.first_allowed);
        let order = match (step, self.library.as_ref().map(|(kernel, _)| *kernel)) {
            (TuningStep::ReadLibrary, kernel) => {
                Order::ReadLibrary(kernel.ok_or_else(foreign)?.id())
            }
            (TuningStep::Search(parameters), _) => Order::Measure {
                launch: launch(&shape.problem, parameters)?.into(),
                best_ms: shape
                    .leaders
                    .first()
                    .filter(|_| self.rating.is_time_alone())
                    .map(|(_, timing)| timing.median_ms),
            },
            (TuningStep::Final(finalists), _) => Order::Compare(
                finalists.iter().map(|p| launch(&shape.problem, p)).collect::<Result<_, _>>()?,
            ),
            (TuningStep::Survey(winners), _) => {
                Order::Survey(winners.iter().map(|p| launch(problem, p)).collect::<Result<_, _>>()?)
            }
            (TuningStep::Calls(_), _) => return Err(foreign()),
            (TuningStep::Check(CheckKind::OtherProblems, parameters), Some(kernel))
                if self.spec.checks.is_empty() =>
            {
                let variant = kernel.family.forced_settings(parameters);
                let calls = kernel.calls_to_check(&shape.problem);
                kernel.order_calls(vec![variant], calls, false)
            }
            (TuningStep::Check(CheckKind::OtherProblems, parameters), Some(kernel)) => {
                let mut for_calls = parameters.clone();
                let values = kernel.family.library.values_for_calls.iter();
                for_calls.extend(values.map(|&(name, value)| (name.into(), value.into())));
                let data = |check| Ok(launch(&self.spec.problem_with(check)?, &for_calls)?.data);
                let problems =
                    self.spec.checks.iter().map(data).collect::<Result<_, SpecError>>()?;
                Order::CheckInLibrary {
                    kernel: kernel.id(),
                    parameters: parameters.clone(),
                    problems,
                }
            }
            (TuningStep::Check(CheckKind::OtherProblems, parameters), None) => {
                let problems = other_problems(&self.spec, shape, parameters);
                Order::Verify(
                    problems
                        .iter()
                        .map(|problem| launch(problem, parameters))
                        .collect::<Result<_, _>>()?,
                )
            }
            (TuningStep::Check(CheckKind::Shape, parameters), _) => {
                Order::Verify(vec![launch(&shape.problem, parameters)?])
            }
            (TuningStep::Check(CheckKind::Sanitizer, parameters), _) => {
                deadlines.run_ms = self.sanitizer_deadline_ms();
                let simulations = self.simulations(*index, parameters)?;
                Order::Simulate {
                    is_required: self.requires_sanitizer,
                    scopes: simulations.iter().map(|simulation| simulation.scope).collect(),
                    launches: simulations.into_iter().map(|simulation| simulation.launch).collect(),
                }
            }
        };
        for launch in order.launches() {
            self.spec
                .check_memory(&launch.data)
                .map_err(|cause| SpecError::new("this configuration", cause))?;
        }
        let readings = Readings { energy: self.rating.energy, ..Readings::default() };
        Ok(Work { order, deadlines, cold_caches: self.cold_caches, readings })
    }

    /// Sizes may be written anywhere in a spec, so its problem alone does not say what was timed.
    /// Stored digests are compared with new ones, so what goes into it must not change.
    pub(super) fn digest_of_work(&self, shape: usize) -> Option<Digest> {
        let ShapeSearch { problem, start, first_allowed, .. } = &self.shapes[shape];
        let Launch { commands, data } = self.spec.launch(problem, start, first_allowed).ok()?;
        let operations = commands.expand(&data).ok()?.operations;
        let launches =
            operations.iter().filter(|operation| operation.timed).filter_map(|operation| {
                match &operation.command {
                    Command::Launch(launch) => Some(launch),
                    Command::Fill { .. } | Command::Copy { .. } => None,
                }
            });
        let sizes = launches.map(|launch| {
            let scalars = launch.args.iter().filter_map(|arg| match arg {
                Argument::Scalar(bytes) => Some(bytes),
                _ => None,
            });
            (&launch.global, &launch.local, scalars.collect::<Vec<_>>())
        });
        let options: Vec<_> = commands.programs().iter().map(|program| &program.options).collect();
        let bytes: Vec<_> = data.memories().map(|memory| memory.bytes).collect();
        let whole = Digest::of_json(&(sizes.collect::<Vec<_>>(), options, bytes, self.cold_caches));
        // Another objective picks a winner whose time says nothing of the fastest one's.
        let whole = self
            .rating
            .objective
            .as_ref()
            .map_or(whole.clone(), |part| Digest::of(format!("{whole}{part}")));
        Some(whole[..12].into())
    }

    /// A check's result does not show which problem it ran, so its detail must.
    pub(super) fn name_checked_problem(&self, trial: &Trial, outcome: &mut Outcome) {
        let Some(TuningTrial { shape, step: TuningStep::Check(kind, parameters), .. }) =
            trial.tuning()
        else {
            return;
        };
        let problem = match kind {
            CheckKind::Sanitizer => {
                let simulations = self.simulations(*shape, parameters).unwrap_or_default();
                let index = outcome.culprit().unwrap_or(0) as usize;
                simulations.into_iter().nth(index).map(|simulation| simulation.problem)
            }
            CheckKind::OtherProblems if self.library.is_none() => {
                let problems = other_problems(&self.spec, &self.shapes[*shape], parameters);
                outcome.culprit().and_then(|index| problems.get(index as usize).cloned())
            }
            CheckKind::OtherProblems | CheckKind::Shape => None,
        };
        let Some(problem) = problem.filter(|problem| !problem.is_empty()).as_ref().map(describe)
        else {
            return;
        };
        outcome.detail.add(CircumstanceKind::ForProblem, problem);
    }
}
