//! A running job's planner: it holds the job's plans, gets trials ready, and makes results of
//! reports. What that costs is up to the job's author, so each planner runs apart from the
//! scheduler and from other planners. It has no sockets, clock or disk.

mod class;
mod messages;
mod twins;

use std::collections::{BTreeMap, VecDeque};

use farm_model::{
    Attempt, ClassId, ClassReport, DeviceId, Disposition, Job, JobDefinition, JobPriors, JobState,
    Outcome, Report, Status, Trial, TrialResult,
};
use farm_plan::Plan;

use self::class::{ClassPlanner, TakenBack};
pub use self::messages::{Answers, ClassUpdate, Prepared, Request, RequestKind, Update};

/// Bounds an update, and so what the scheduler and the store do with it in one go.
const DRAWS_PER_STEP: usize = 512;

#[derive(Default)]
pub struct Planner {
    /// No trial gets a longer deadline than this.
    pub max_timeout_ms: Option<u64>,
    /// The classes that have not ended.
    classes: BTreeMap<ClassId, ClassPlanner>,
    /// Earlier jobs' results that it has yet to take as its own.
    reused: VecDeque<TrialResult>,
    last_result: u64,
    wall_ms: u64,
    update: Update,
}

impl Planner {
    /// For a new job. Each plan is at its beginning.
    pub fn new(plans: Vec<(ClassReport, Box<dyn Plan>)>, reused: Vec<TrialResult>) -> Self {
        let class = |(report, plan): (ClassReport, _)| {
            (report.class.clone(), ClassPlanner::new(&report, plan))
        };
        let classes = plans.into_iter().map(class).collect();
        let mut planner = Self { classes, reused: reused.into(), ..Self::default() };
        planner.announce_running_classes();
        planner
    }

    /// For a stored job. `results` come in the order of their numbers.
    pub fn restore<E>(
        job: &Job,
        definition: &JobDefinition,
        priors: &JobPriors,
        results: impl Iterator<Item = Result<TrialResult, E>>,
        unfinished: Vec<TrialResult>,
    ) -> Result<Self, E> {
        let mut plans = Vec::new();
        let mut failed = Vec::new();
        for report in job.classes.iter().filter(|report| report.state == JobState::Running) {
            match farm_plan::plan_of(definition, report) {
                Ok(mut plan) => {
                    priors.classes.get(&report.class).inspect(|priors| plan.use_priors(priors));
                    plans.push((report.clone(), plan));
                }
                Err(error) => {
                    let note = error.to_string().into();
                    let report = ClassReport { state: JobState::Failed, note, ..report.clone() };
                    failed.push(ClassUpdate {
                        report,
                        is_out_of_trials: true,
                        ..Default::default()
                    });
                }
            }
        }
        let mut planner = Self::new(plans, Vec::new());
        planner.max_timeout_ms = definition.max_timeout_ms;
        planner.update.classes = failed;
        for result in results {
            planner.share(&result?);
        }
        for trial in unfinished {
            if let Some(class) = planner.classes.get_mut(&trial.class) {
                class.restore_unfinished(trial);
            }
        }
        Ok(planner)
    }

    /// Whether [`Self::step`] has anything to do without further requests.
    pub fn has_work(&self) -> bool {
        !self.reused.is_empty()
            || !self.update.classes.is_empty()
            || self.classes.values().any(|class| class.has_news || class.is_drawing())
    }

    /// Takes in the requests, and gets trials ready until `should_pause` says that those so far
    /// have waited long enough. `None` if there is nothing to tell yet.
    pub fn step(
        &mut self,
        requests: impl IntoIterator<Item = Request>,
        mut should_pause: impl FnMut() -> bool,
    ) -> Option<Update> {
        requests.into_iter().for_each(|request| self.handle(request));
        let mut drawing: VecDeque<_> = self.classes.keys().cloned().collect();
        for _ in 0..DRAWS_PER_STEP {
            // They come first, or their trials would be handed out.
            if let Some(result) = self.reused.pop_front() {
                self.keep(TrialResult { elapsed_ms: 0, ..result });
                continue;
            }
            let Some(id) = drawing.pop_front() else { break };
            let Some(class) = self.classes.get_mut(&id).filter(|class| class.is_drawing()) else {
                continue;
            };
            if let Some((trial, outcome)) = class.draw(self.max_timeout_ms) {
                self.record(&id, trial, outcome);
            }
            drawing.push_back(id);
            if should_pause() {
                break;
            }
        }
        self.take_update()
    }

    fn handle(&mut self, Request { class: id, elapsed_ms, wall_ms, kind }: Request) {
        self.wall_ms = wall_ms;
        // The scheduler releases an ended class's leases by itself.
        let Some(class) = self.classes.get_mut(&id) else { return };
        class.report.elapsed_ms = class.report.elapsed_ms.max(elapsed_ms);
        class.plan.set_elapsed(class.report.elapsed_ms);
        class.plan.set_time(wall_ms);
        class.look_again();
        class.has_news |= !matches!(kind, RequestKind::Trials(_));
        match kind {
            RequestKind::Trials(count) => class.wanted += count,
            RequestKind::Claim { lease, device, trial } => {
                let is_granted = class.claim(&trial, &device) && class.wants(&trial);
                class.answers.claims.push((lease, is_granted));
            }
            RequestKind::Report { device, trial, report } => {
                self.update.reported.push(report.lease);
                if class.wants(&trial) {
                    self.take_report(&id, &device, trial, *report);
                }
            }
            RequestKind::TakeBack(trial, attempt) => {
                self.take_back(&id, trial, attempt.into_iter().collect());
            }
            RequestKind::NoDevice(trial, reason) if class.wants(&trial) => {
                self.record(&id, trial, Outcome::new(Status::NotRun, reason));
            }
            RequestKind::NoDevice(..) | RequestKind::BudgetIsSpent => {}
            RequestKind::Propose(proposals) => class.plan.propose(&proposals),
            RequestKind::GiveUp(reason) => class.give_up(reason),
        }
    }

    fn take_report(&mut self, id: &ClassId, device: &DeviceId, trial: Trial, report: Report) {
        let unreadable = |error| Outcome::new(Status::NotRun, format!("{device}: {error}"));
        let mut outcome = report.outcome.decode(&trial.kind).unwrap_or_else(unreadable);
        outcome.attempts.iter_mut().for_each(|attempt| attempt.device = device.clone());
        match report.disposition {
            Disposition::Done => {
                let class = self.classes.get_mut(id);
                match class.and_then(|class| class.hold_for_twin(&trial, device, &outcome)) {
                    Some(unfinished) => self.update.unfinished.push(unfinished),
                    None => self.record(id, trial, outcome),
                }
            }
            Disposition::Returned => self.take_back(id, trial, outcome.attempts),
            Disposition::Aborted => {
                let (reason, is_skip) = (outcome.detail.clone(), outcome.status == Status::Skip);
                let status = if is_skip { Status::Skip } else { Status::NotRun };
                self.record(id, trial.clone(), Outcome { status, ..outcome });
                if let Some(class) = self.classes.get_mut(id)
                    && !class.plan.fail_part(&trial, &reason)
                {
                    class.abort(reason, is_skip);
                }
            }
        }
    }

    fn take_back(&mut self, id: &ClassId, trial: Trial, attempts: Vec<Attempt>) {
        let Some(class) = self.classes.get_mut(id).filter(|class| class.wants(&trial)) else {
            return;
        };
        match class.take_back(trial, attempts) {
            TakenBack::Queued => {}
            TakenBack::Attempted(unfinished) => self.update.unfinished.push(unfinished),
            TakenBack::GivenUp(trial, outcome) => self.record(id, trial, outcome),
        }
    }

    /// Gives a trial its one result.
    fn record(&mut self, id: &ClassId, trial: Trial, outcome: Outcome) {
        if let Some(result) = self.classes.get_mut(id).map(|class| class.conclude(trial, outcome)) {
            self.keep(TrialResult { recorded_at: self.wall_ms, ..result });
        }
    }

    fn keep(&mut self, result: TrialResult) {
        let result = TrialResult { number: self.last_result + 1, ..result };
        self.share(&result);
        self.update.results.push(result);
    }

    /// Tells every class's plan of a result.
    fn share(&mut self, result: &TrialResult) {
        self.last_result = result.number;
        for (id, class) in &mut self.classes {
            class.look_again();
            match *id == result.class {
                true => class.record(result),
                false => class.plan.record_from_other_class(result),
            }
        }
    }

    fn take_update(&mut self) -> Option<Update> {
        let changed = self.classes.values_mut().filter(|class| class.has_news);
        self.update.classes.extend(changed.map(|class| class.take_update(self.reused.is_empty())));
        let running = self.classes.len();
        self.classes.retain(|_, class| class.report.state == JobState::Running);
        if self.classes.len() < running {
            self.announce_running_classes();
        }
        (!self.update.classes.is_empty()).then(|| std::mem::take(&mut self.update))
    }

    fn announce_running_classes(&mut self) {
        let running: Vec<_> = self.classes.keys().cloned().collect();
        for class in self.classes.values_mut() {
            class.plan.set_running_classes(&running);
            class.look_again();
        }
    }
}
