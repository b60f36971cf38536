//! What became of each test or configuration, in one job and in the jobs before it.

use std::cell::OnceCell;
use std::collections::HashMap;

use farm_model::{
    ClassId, ClassReport, DeviceId, Digest, FuzzStep, Job, ReasonKind, Status, TestStep, TrialKind,
    TrialResult, TuningStep, Verdict, subject_identity,
};

use crate::speed::subject;

/// How many of a class's earlier jobs are searched for a test's last result.
const JOBS_SEARCHED: usize = 20;

#[derive(Default)]
pub struct JobStatuses {
    by_class: HashMap<ClassId, HashMap<String, TrialStatus>>,
    /// Each configuration's name in this job, by [`subject_identity`].
    configurations: HashMap<String, String>,
}

#[derive(Clone)]
pub(crate) struct TrialStatus {
    pub status: Status,
    /// `None` for a configuration.
    pub verdict: Option<Verdict>,
    pub device: DeviceId,
    /// A twin that has passed too, or failed too.
    pub twin: Option<DeviceId>,
    pub passed_on_twin: Option<DeviceId>,
    pub trial: u64,
    pub reason: ReasonKind,
    /// Of a failure.
    pub cause: Option<Digest>,
    pub detail: String,
    /// The test that this is a subtest of.
    pub parent: Option<String>,
    /// Its verdict is that of one of its subtests.
    pub is_told_by_subtest: bool,
}

impl TrialStatus {
    /// Those that it had this result on.
    pub fn devices(&self) -> impl Iterator<Item = &DeviceId> {
        [&self.device].into_iter().chain(&self.twin)
    }

    /// A result that names no device may be anyone's.
    pub fn is_from(&self, device: &DeviceId) -> bool {
        self.device.is_empty() || self.devices().any(|own| own == device)
    }

    /// By the device or the suite, and not by the user's list of skips.
    pub fn is_skipped_unasked(&self) -> bool {
        self.status == Status::Skip && self.reason != ReasonKind::SkipList
    }
}

impl JobStatuses {
    pub fn add(&mut self, result: TrialResult) {
        let name = match &result.trial.kind {
            TrialKind::Conformance(TestStep::Test) | TrialKind::Fuzzing(FuzzStep::Test(_)) => {
                result.trial.key.to_string()
            }
            TrialKind::Conformance(TestStep::List | TestStep::Sample) | TrialKind::Fuzzing(_) => {
                return;
            }
            TrialKind::Tuning(trial) => match (&trial.step, result.rejects()) {
                // A rejection replaces that configuration's pass in the search.
                (TuningStep::Search(parameters), _) | (_, Some(parameters)) => {
                    let name = subject(&trial.problem, parameters);
                    self.configurations.insert(subject_identity(&name), name.clone());
                    name
                }
                (_, None) => return,
            },
        };
        let twin = result.alike_on_twin().cloned();
        let TrialResult { outcome, number, class, device, passed_on_twin, .. } = result;
        let mut of_subtests = outcome.subtests().iter().map(|subtest| subtest.verdict);
        let whole = TrialStatus {
            status: outcome.status,
            verdict: outcome.verdict(),
            device,
            twin,
            passed_on_twin,
            trial: number,
            reason: outcome.detail.kind,
            cause: outcome.status.is_failure().then(|| outcome.detail.cause().digest()),
            detail: format!("{:.300}", outcome.detail),
            parent: None,
            is_told_by_subtest: of_subtests.any(|verdict| Some(verdict) == outcome.verdict()),
        };
        let statuses = self.by_class.entry(class).or_default();
        for subtest in outcome.subtests() {
            let own = TrialStatus {
                status: subtest.status,
                verdict: Some(subtest.verdict),
                reason: ReasonKind::Other,
                cause: None,
                detail: String::new(),
                parent: Some(name.clone()),
                is_told_by_subtest: false,
                ..whole.clone()
            };
            statuses.insert(format!("{name}@{}", subtest.name), own);
        }
        statuses.insert(name, whole);
    }

    pub(crate) fn of(&self, class: &ClassReport) -> impl Iterator<Item = (&String, &TrialStatus)> {
        self.by_class.get(&class.class).into_iter().flatten()
    }

    pub(crate) fn get(&self, class: &ClassReport, name: &str) -> Option<&TrialStatus> {
        let statuses = self.by_class.get(&class.class)?;
        statuses
            .get(name)
            .or_else(|| statuses.get(self.configurations.get(&subject_identity(name))?))
    }
}

/// The jobs before one, whose results are read only if they are asked for.
pub struct Past<'a, E> {
    /// Oldest first.
    pub(crate) jobs: Vec<&'a Job>,
    statuses: Vec<OnceCell<JobStatuses>>,
    read: &'a dyn Fn(&Job) -> Result<JobStatuses, E>,
}

impl<'a, E> Past<'a, E> {
    pub fn new(jobs: &'a [Job], read: &'a dyn Fn(&Job) -> Result<JobStatuses, E>) -> Self {
        let statuses = jobs.iter().map(|_| OnceCell::new()).collect();
        Self { jobs: jobs.iter().collect(), statuses, read }
    }

    /// For a caller that has read the latest job's already.
    pub fn with_latest(mut self, statuses: JobStatuses) -> Self {
        if let Some(cell) = self.statuses.last_mut() {
            *cell = statuses.into();
        }
        self
    }

    pub(crate) fn statuses(&self, at: usize) -> Result<&JobStatuses, E> {
        if let Some(known) = self.statuses[at].get() {
            return Ok(known);
        }
        (self.read)(self.jobs[at]).map(|read| self.statuses[at].get_or_init(|| read))
    }

    /// A test's results on these classes, one for each job, newest first and each with its job.
    pub(crate) fn results<'b>(
        &'b self,
        classes: &[Option<&ClassReport>],
        name: &str,
    ) -> impl Iterator<Item = Result<(usize, &'b TrialStatus), E>> {
        let classes =
            classes.iter().enumerate().rev().filter_map(|(at, class)| Some((at, (*class)?)));
        let readable =
            classes.filter(|(at, class)| !self.jobs[*at].pruned && !class.devices.is_empty());
        readable.take(JOBS_SEARCHED).filter_map(move |(at, class)| {
            let found = self.statuses(at).map(|all| all.get(class, name)).transpose()?;
            let has_run = !found.as_ref().is_ok_and(|test| test.status == Status::NotRun);
            has_run.then(|| found.map(|test| (at, test)))
        })
    }
}
