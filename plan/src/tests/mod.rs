//! Tuning plans, given made-up results.

mod finals;
mod sanitizer;
mod search;
mod shapes;
mod survey;

use farm_expr::{Bindings, Value, describe};
use farm_model::{
    Attempt, ClassReport, Digest, JobRequest, Outcome, Priors, Proposal, Remark, Reply,
    SearchOptions, SessionOptions, Stage, Status, Task, Timing, Topic, Trial, TrialResult,
};
use farm_spec::fixtures::{SCALE, bundle, device};

use super::*;

fn plan(extra: &str, search: SearchOptions) -> TunePlan {
    let bundle = bundle(&format!("{extra}\n{SCALE}")).unwrap();
    let request = JobRequest { search, ..JobRequest::new(Task::Tune(bundle.clone())) };
    TunePlan::new(&request, &bundle, &device(), &Digest::default()).unwrap()
}

fn step(parameters: &Bindings) -> i64 {
    parameters["STEP"].as_i64().unwrap()
}

/// Passes with `time` for the trial's configuration, or for each of its finalists.
fn timed(trial: &Trial, time: impl Fn(i64) -> f64) -> Outcome {
    let timing =
        |step| Timing { median_ms: time(step), spread_ms: 0.0, runs: 9, ..Timing::default() };
    Outcome::new(Status::Pass, "").with(Reply::Timings(steps(trial).map(timing).collect()))
}

/// The value of `STEP` in each configuration that the trial runs.
fn steps(trial: &Trial) -> impl Iterator<Item = i64> {
    let own = &trial.tuning().unwrap().step;
    own.parameters().into_iter().chain(own.finalists()).map(step)
}

/// Fails at the finalist with this `STEP`, if the trial is a final that has it.
fn failed_final(trial: &Trial, at: i64, status: Status) -> Option<Outcome> {
    let index =
        steps(trial).position(|step| step == at).filter(|_| trial.stage() == Stage::Final)?;
    Some(Outcome::new(status, "wrong").with(Reply::Culprit(index as u32)))
}

fn run(
    plan: &mut TunePlan,
    outcome: impl Fn(&Trial) -> Outcome,
) -> (Vec<TrialResult>, ClassReport) {
    let mut results = Vec::new();
    while let Some(trial) = plan.next().ready() {
        results.push(TrialResult::new(trial.clone(), outcome(&trial)));
        plan.record(&results[results.len() - 1]);
    }
    let mut report = ClassReport::default();
    plan.describe(&mut report);
    (results, report)
}

fn winner(report: &ClassReport, shape: usize) -> i64 {
    step(&report.shapes()[shape].winner.as_ref().unwrap().parameters)
}

fn two_shapes() -> Vec<Bindings> {
    [64, 128].map(|n| Bindings::from([("N".to_owned(), Value::Int(n))])).into()
}

fn earlier_winner(step: i64) -> Priors {
    Priors { winners: vec![[("STEP".to_owned(), Value::Int(step))].into()], ..Priors::default() }
}
