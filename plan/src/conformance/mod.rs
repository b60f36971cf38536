//! The plan of a conformance job: every test once, longest first, each with one result.
//!
//! Agents run unexpected results again within the trial, so a result is final when it is stored.
//! A differential test has a sample before its result, which waits for the other classes' samples.

mod against;
mod differential;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use farm_model::{
    Bundle, CircumstanceKind, ClassDetails, ClassId, ClassReport, Conformance, DeviceId,
    DeviceInfo, Digest, JobRequest, Outcome, Priors, Reason, ReasonKind, Reply, Status, TestReport,
    TestStep, Trial, TrialKey, TrialKind, TrialResult, Verdict,
};
use farm_spec::baseline::{Baseline, Expected, Patterns};
use farm_spec::launch::Deadlines;
use farm_spec::suite::{Suite, Test};
use farm_spec::work::{Order, Subject, Work};
use farm_spec::{CannotRun, SpecError};
use itertools::Itertools;
use regex::RegexSet;

use self::against::Against;
use self::differential::Peers;
use super::{DeviceNeeds, Next, Placement, Plan};
use crate::plan::{Admission, History, Kind, Planned};

/// An installed test is a whole program, which compiles and runs any number of kernels.
const INSTALLED_TIMEOUT_MS: u64 = 600_000;

#[derive(Default)]
pub struct ConformancePlan {
    name: String,
    hash: Digest,
    /// The suite that agents have, if that is what runs.
    installed: Option<String>,
    is_users_suite: bool,
    class: ClassId,
    /// What other classes' results call it.
    label: String,
    timeout_ms: Option<u64>,
    compile_timeout_ms: Option<u64>,
    filters: Option<RegexSet>,
    baseline: Baseline,
    recheck_skips: bool,
    cases: HashMap<TrialKey, Test>,
    priors: Priors,
    /// `None` until an installed suite is listed.
    total: Option<u64>,
    /// The step of the trial that each unfinished test, or the listing, is due.
    due: HashMap<TrialKey, TestStep>,
    /// What is due and not handed out.
    unclaimed: BTreeSet<TrialKey>,
    /// The order to hand them out in, last first.
    queue: Vec<TrialKey>,
    /// This class's samples, of tests that have no result yet.
    samples: BTreeMap<TrialKey, Outcome>,
    peers: Peers,
    against: Against,
    verdicts: BTreeMap<Verdict, u64>,
    failure: Option<String>,
}

impl ConformancePlan {
    pub fn new(
        request: &JobRequest,
        task: &Conformance,
        bundle: &Bundle,
        class: &ClassReport,
    ) -> Result<Self, SpecError> {
        let filters: Vec<_> = task.filters.iter().map(String::as_str).collect();
        let compile = || Patterns::default().compile(&filters, "--filter", |_| "--filter".into());
        let mut plan = Self {
            name: task.installed.clone(),
            hash: Digest::of_json(&(&task.installed, &bundle.text, &bundle.sources)),
            installed: Some(task.installed.clone()).filter(|name| !name.is_empty()),
            is_users_suite: task.suite.is_some(),
            filters: (!filters.is_empty()).then(compile).transpose()?,
            baseline: Baseline::new(&task.baselines, &class.info)?,
            recheck_skips: task.recheck_skips,
            ..Self::without_tests(request, class)
        };
        if plan.installed.is_some() {
            plan.enqueue(Trial::list_tests().key, TestStep::List);
            return Ok(plan);
        }
        let Suite { name, tests, .. } = Suite::compile(bundle)?;
        let names: Vec<TrialKey> = tests.iter().map(|test| (&test.name).into()).collect();
        (plan.name, plan.cases) = (name, names.iter().cloned().zip(tests).collect());
        plan.take_tests(names).map_err(|cause| SpecError::new(&bundle.name, cause))?;
        Ok(plan)
    }

    pub(crate) fn without_tests(request: &JobRequest, class: &ClassReport) -> Self {
        let info = &class.info;
        Self {
            class: class.class.clone(),
            label: differential::label(class.only_device(), &info.name, &info.driver_label()),
            timeout_ms: request.timeout_ms,
            compile_timeout_ms: request.compile_timeout_ms,
            against: Against::of(class),
            ..Self::default()
        }
    }

    /// For a plan whose tests turn up while it runs. That plan makes their work itself.
    pub(crate) fn add_test(&mut self, name: TrialKey) {
        self.total = Some(self.total.unwrap_or(0) + 1);
        self.enqueue(name, TestStep::Test);
    }

    pub(crate) fn expected(&self, name: &TrialKey) -> Expected {
        self.baseline.expected(name)
    }

    pub(crate) fn test_report(&self) -> TestReport {
        let verdicts = self.verdicts.iter().map(|(verdict, count)| (verdict.to_string(), *count));
        TestReport { verdicts: verdicts.collect(), baselines: self.baseline.files.clone() }
    }

    /// Whether a test's result depends on other classes' results.
    fn is_differential(&self, name: &TrialKey) -> bool {
        self.cases.get(name).is_some_and(|test| test.differential)
    }

    fn take_tests(&mut self, mut names: Vec<TrialKey>) -> Result<(), String> {
        let all = names.len();
        names.retain(|name| self.filters.iter().all(|filters| filters.is_match(name)));
        if names.is_empty() {
            return Err(format!("none of the suite's {all} tests matches --filter"));
        }
        for name in names.into_iter().rev() {
            let step = if self.is_differential(&name) { TestStep::Sample } else { TestStep::Test };
            self.enqueue(name, step);
        }
        self.total = Some(self.due.len() as u64);
        self.sort_queue();
        Ok(())
    }

    fn enqueue(&mut self, key: TrialKey, step: TestStep) {
        self.due.insert(key.clone(), step);
        self.unclaimed.insert(key.clone());
        self.queue.push(key);
    }

    /// A test that never ran may be the longest of all, so it goes first.
    fn sort_queue(&mut self) {
        let durations = &self.priors.test_durations_ms;
        self.queue.sort_by_key(|name| durations.get(name).copied().unwrap_or(u64::MAX));
    }

    fn compare(&self, name: &TrialKey, output: &[Vec<u8>]) -> Option<Outcome> {
        if matches!(self.against, Against::Itself) {
            let why = "its output is what the other drivers' are held against";
            return Some(Outcome::new(Status::Skip, why));
        }
        let case = &self.cases.get(name)?.case;
        Some(self.peers.compare(name, case, (&self.class, &self.label), output))
    }

    /// The outcome of a differential test, by its sample alone.
    fn by_sample(&self, name: &TrialKey) -> Option<Outcome> {
        let sample = self.samples.get(name)?;
        let compared = self.compare(name, &sample.test()?.sample)?;
        Some(Outcome { attempts: sample.attempts.clone(), ..compared })
    }

    fn is_due(&self, trial: &Trial) -> bool {
        self.due.get(&trial.key).is_some_and(|step| trial.test_step() == Some(*step))
    }

    fn take_next(&mut self) -> Option<Trial> {
        let is_ready =
            |key: &&TrialKey| self.unclaimed.contains(*key) && self.peers.have_answered(key);
        let key = self.samples.keys().find(is_ready).cloned().or_else(|| {
            // One that is held back is queued again when it no longer is.
            let is_held_back =
                |key: &TrialKey| self.total.is_some() && self.against.holds_back(key);
            let is_open =
                |key: &TrialKey| self.unclaimed.contains(key) && !self.samples.contains_key(key);
            std::iter::from_fn(|| self.queue.pop()).find(|key| is_open(key) && !is_held_back(key))
        })?;
        self.unclaimed.remove(&key);
        let step = *self.due.get(&key)?;
        Some(Trial::conformance(key, step))
    }
}

impl Kind for &Conformance {
    fn bundle(&self, _: &DeviceInfo) -> Result<Bundle, CannotRun> {
        Ok(suite_of(self))
    }

    fn plan(&self, request: &JobRequest, bundle: &Bundle, class: &ClassReport) -> Planned {
        Ok(Box::new(ConformancePlan::new(request, self, bundle, class)?))
    }
}

impl Plan for ConformancePlan {
    fn admit(&self) -> Result<Admission, SpecError> {
        let asked = self.due.keys().filter_map(|name| self.cases.get(name)?.timeout_ms);
        // The job's own timeout replaces every test's, and the built-in suite's are not the user's.
        let timeout_ms =
            asked.max().filter(|_| self.timeout_ms.is_none() && self.is_users_suite).unwrap_or(0);
        let never_reused =
            self.cases.keys().filter(|name| self.is_differential(name)).cloned().collect();
        let history = History::Tests { never_reused };
        Ok(Admission { name: self.name.clone(), timeout_ms, history, ..Admission::default() })
    }

    fn use_priors(&mut self, priors: &Priors) {
        self.priors = priors.clone();
        self.sort_queue();
    }

    fn next(&mut self) -> Next {
        self.take_next().into()
    }

    fn claim(&mut self, trial: &Trial) -> bool {
        self.is_due(trial) && self.unclaimed.remove(&trial.key)
    }

    fn wants(&self, trial: &Trial) -> bool {
        self.is_due(trial) && !self.unclaimed.contains(&trial.key)
    }

    fn work(&self, trial: &Trial) -> Result<Work, SpecError> {
        let name = &trial.key;
        let defaults = Deadlines::default();
        let (subject, run_ms) = match (&self.installed, self.cases.get(name)) {
            (Some(suite), _) if trial.test_step() == Some(TestStep::List) => {
                return Ok(Work::new(Order::ListTests(suite.clone()), defaults));
            }
            (Some(suite), _) => {
                let test = name.to_string();
                (Subject::Installed { suite: suite.clone(), test }, INSTALLED_TIMEOUT_MS)
            }
            (_, Some(Test { case, timeout_ms, .. })) => {
                (Subject::Case(case.clone().into()), timeout_ms.unwrap_or(defaults.run_ms))
            }
            _ => return Err(SpecError::new(&self.name, format!("there is no test `{name}`"))),
        };
        let mut expected = self.baseline.expected(name);
        if self.is_differential(name) {
            // For the agent, giving an output is all that such a test can be expected to do.
            expected = Expected::default();
        }
        let deadlines = Deadlines {
            run_ms: self.timeout_ms.unwrap_or(run_ms),
            compile_ms: self.compile_timeout_ms.unwrap_or(defaults.compile_ms),
        };
        Ok(Work::new(Order::Test { subject, expected }, deadlines))
    }

    fn placement(&self, trial: &Trial) -> Placement {
        self.priors.failed_on.get(&trial.key).cloned().map_or(Placement::Any, Placement::Preferably)
    }

    fn also_failed_on(&self, trial: &Trial) -> Option<&DeviceId> {
        self.priors.also_failed_on.get(&trial.key).filter(|_| !self.is_differential(&trial.key))
    }

    fn wants_twin_for(&self, trial: &Trial, outcome: &Outcome) -> bool {
        let is_regression = || {
            let mut judged = outcome.clone();
            self.baseline.judge(&trial.key, &mut judged);
            judged.verdict() == Some(Verdict::Regression)
        };
        self.priors.has_twins
            && !matches!(self.against, Against::Itself)
            && outcome.status.is_failure()
            && trial.test_step() == Some(TestStep::Test)
            && !self.is_differential(&trial.key)
            && is_regression()
    }

    fn outcome_without_running(&self, trial: &Trial) -> Option<Outcome> {
        let name = Some(&trial.key).filter(|_| trial.test_step() != Some(TestStep::List))?;
        if let Some(file) = self.baseline.skipped_by(name).filter(|_| !self.recheck_skips) {
            return Some(Outcome::new(Status::Skip, Reason::new(ReasonKind::SkipList, file)));
        }
        // An unexpected difference is sampled again, to tell a flake from a regression.
        self.by_sample(name).filter(|outcome| self.baseline.expected(name).is_met_by(outcome))
    }

    fn judge(&self, trial: &mut Trial, outcome: &mut Outcome) {
        match trial.test_step() {
            None | Some(TestStep::List) => return,
            Some(TestStep::Sample) if outcome.status == Status::Pass => return,
            Some(TestStep::Sample) => trial.kind = TrialKind::Conformance(TestStep::Test),
            Some(TestStep::Test) => {}
        }
        let name = &trial.key;
        let first = self.by_sample(name).filter(|first| first != outcome);
        let output = std::mem::take(&mut outcome.test_mut().sample);
        if let Some(first) = first {
            let attempts = [first.attempts.clone(), std::mem::take(&mut outcome.attempts)].concat();
            if outcome.status != Status::NotRun {
                let second = self.compare(name, &output).filter(|_| outcome.status == Status::Pass);
                let second = second.unwrap_or_else(|| outcome.clone());
                *outcome = self.baseline.expected(name).reconcile(first, second);
            }
            outcome.attempts = attempts;
        }
        if let Some(device) = self.cases.get(name).and_then(|test| test.recorded_on.as_ref())
            && outcome.status == Status::Fail
            && outcome.detail.kind != ReasonKind::StrayWrite
        {
            let words = format!(
                ". The expected answer was recorded on {device}, which may be the wrong one"
            );
            outcome.detail.add(CircumstanceKind::Explained, words);
        }
        self.baseline.judge(name, outcome);
        self.against.amend(name, outcome);
    }

    fn record(&mut self, result: &TrialResult) {
        let key = &result.trial.key;
        let outcome = &result.outcome;
        let (Some(_), Some(step)) = (self.due.remove(key), result.trial.test_step()) else {
            return;
        };
        self.unclaimed.remove(key);
        match (step, &outcome.reply) {
            (TestStep::List, _) if outcome.status != Status::Pass => {
                self.failure = Some(format!("cannot list the tests: {}", outcome.detail))
            }
            (TestStep::List, reply) => {
                let names = if let Reply::TestNames(names) = reply { &names[..] } else { &[] };
                self.failure = self.take_tests(names.iter().map(Into::into).collect()).err();
            }
            (TestStep::Sample, _) => {
                self.samples.insert(key.clone(), outcome.clone());
                self.enqueue(key.clone(), TestStep::Test);
            }
            (TestStep::Test, _) => {
                self.samples.remove(key);
                self.peers.forget(key);
                *self.verdicts.entry(outcome.verdict().unwrap_or(Verdict::Missing)).or_default() +=
                    1;
            }
        }
    }

    fn record_from_other_class(&mut self, result: &TrialResult) {
        let key = &result.trial.key;
        if !self.against.has_as_peer(&result.class) {
            return;
        }
        if self.is_differential(key) && self.due.contains_key(key) {
            self.peers.record(result);
        }
        if let (Against::Class(reference), Some(TestStep::Test)) =
            (&mut self.against, result.trial.test_step())
        {
            reference.statuses.insert(key.clone(), result.outcome.status);
            self.baseline.expect_as(key, &result.outcome);
            self.queue.push(key.clone());
        }
    }

    fn set_running_classes(&mut self, classes: &[ClassId]) {
        let others =
            classes.iter().filter(|class| **class != self.class && self.against.has_as_peer(class));
        self.peers.running = others.cloned().collect();
        if let Against::Class(reference) = &mut self.against
            && !reference.has_ended
            && !classes.contains(&reference.class)
        {
            reference.has_ended = true;
            self.queue.extend(self.unclaimed.iter().cloned());
        }
    }

    fn needs(&self) -> DeviceNeeds {
        DeviceNeeds { suite: self.installed.clone(), ..DeviceNeeds::default() }
    }

    fn ending(&self) -> Option<Result<(), Reason>> {
        if !self.due.is_empty() {
            return None;
        }
        let news = self.verdicts.iter().rev().filter(|(verdict, _)| verdict.is_unexpected());
        let news = news.map(|(verdict, count)| format!("{count} {verdict}")).join(", ");
        let news = (!news.is_empty()).then(|| format!("unexpected results: {news}"));
        Some(self.failure.clone().or(news).map_or(Ok(()), |why| Err(why.into())))
    }

    fn describe(&self, report: &mut ClassReport) {
        report.details = ClassDetails::Conformance(self.test_report());
        report.total = self.total;
        report.note = match self.total {
            _ if self.due.is_empty() => Reason::default(),
            None => "listing the tests".into(),
            Some(_) if self.due.len() == self.samples.len() => {
                "waiting for other classes' outputs".into()
            }
            Some(total) => format!("running {total} tests").into(),
        };
    }

    fn kernel_hash(&self) -> Digest {
        self.hash.clone()
    }
}

/// The suite's files. An installed suite has none: they are on the agents.
pub fn suite_of(task: &Conformance) -> Bundle {
    match &task.suite {
        _ if !task.installed.is_empty() => Bundle::default(),
        Some(bundle) => bundle.clone(),
        None => farm_spec::suite::builtin(),
    }
}
