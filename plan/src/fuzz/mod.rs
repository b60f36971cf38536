//! The plan of a fuzzing job. It is a conformance job whose tests turn up while it runs.
//!
//! Each class searches by itself. A shrunk kernel then runs as a test on every class, so it gets the
//! usual blame, and all that is made of tests' results. No class ends while another may still find one.

mod bugs;
mod search;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use farm_generate::Feature;
use farm_model::text::count;
use farm_model::{
    Bug, Bundle, ClassDetails, ClassId, ClassReport, DeviceId, DeviceInfo, Digest, FuzzReply,
    FuzzStep, Fuzzing, JobRequest, Outcome, Priors, Reason, Reply, Status, Trial, TrialKind,
    TrialResult,
};
use farm_spec::launch::Deadlines;
use farm_spec::suite::generated::test_case;
use farm_spec::work::{Order, Subject, Work};
use farm_spec::{CannotRun, SpecError};

use self::bugs::{Bugs, Origin};
use self::search::Search;
use crate::conformance::ConformancePlan;
use crate::needs::DeviceNeeds;
use crate::plan::{Admission, History, Kind, Next, Placement, Plan, Planned};

const NAME: &str = "fuzz";
/// A generated kernel runs for microseconds, and compiles in under a second.
const DEADLINES: Deadlines = Deadlines { compile_ms: 60_000, run_ms: 10_000 };

struct FuzzPlan {
    class: ClassId,
    is_fresh: bool,
    deadlines: Deadlines,
    search: Search,
    bugs: Bugs,
    tests: ConformancePlan,
    running_classes: Vec<ClassId>,
    /// The classes that will find no more.
    done: BTreeSet<ClassId>,
    is_ending: bool,
}

impl Kind for &Fuzzing {
    fn bundle(&self, _: &DeviceInfo) -> Result<Bundle, CannotRun> {
        Ok(Bundle::default())
    }

    fn plan(&self, request: &JobRequest, _: &Bundle, class: &ClassReport) -> Planned {
        if let Some(unknown) = self.without.iter().find(|name| name.parse::<Feature>().is_err()) {
            return Err(SpecError::new(
                "--without",
                format!("there is no feature `{unknown:.80}`"),
            )
            .into());
        }
        let mut task = (*self).clone();
        // What the reference alone gets wrong is no news about the others.
        if class.is_reference() {
            task.cases = Some(0);
        }
        Ok(Box::new(FuzzPlan {
            class: class.class.clone(),
            is_fresh: task.fresh,
            deadlines: DEADLINES.overridden_by(request),
            search: Search::new(task),
            bugs: Bugs::default(),
            tests: ConformancePlan::without_tests(request, class),
            running_classes: Vec::new(),
            done: BTreeSet::new(),
            is_ending: false,
        }))
    }
}

fn trial(step: FuzzStep) -> Trial {
    let key = match &step {
        FuzzStep::Cases(cases) => format!("cases from {}", cases.first),
        FuzzStep::Shrink(case) => format!("shrinking case {}", case.first),
        FuzzStep::Test(bug) => bug.name.clone(),
        FuzzStep::End => "end of fuzzing".into(),
    };
    Trial { key: (&key).into(), kind: TrialKind::Fuzzing(step) }
}

fn reply_of(outcome: &Outcome) -> Option<&FuzzReply> {
    if let Reply::Fuzz(reply) = &outcome.reply { Some(reply) } else { None }
}

impl FuzzPlan {
    fn add(&mut self, bug: &Bug, origin: Origin) {
        if self.bugs.add(bug.clone(), origin) {
            self.tests.add_test((&bug.name).into());
        }
    }

    fn next_step(&mut self) -> Option<FuzzStep> {
        if let Some(test) = self.tests.next().ready() {
            return self.bugs.get(&test.key).map(|bug| FuzzStep::Test(bug.clone().into()));
        }
        if self.is_ending || !self.bugs.are_earlier_ones_tested() {
            return None;
        }
        self.search.next(&mut self.bugs).or_else(|| {
            self.is_ending = self.search.is_over();
            self.is_ending.then_some(FuzzStep::End)
        })
    }
}

impl Plan for FuzzPlan {
    fn admit(&self) -> Result<Admission, SpecError> {
        let history = History::Findings { is_fresh: self.is_fresh };
        Ok(Admission { name: NAME.into(), history, ..Admission::default() })
    }

    fn use_priors(&mut self, priors: &Priors) {
        self.search.use_seed(priors.seed);
        priors.bugs.iter().for_each(|bug| self.add(bug, Origin::EarlierJob));
        self.tests.use_priors(priors);
    }

    fn next(&mut self) -> Next {
        self.next_step().map(trial).into()
    }

    fn claim(&mut self, trial: &Trial) -> bool {
        self.tests.claim(trial)
            || !self.is_ending && trial.fuzz_step().is_some_and(|step| self.search.claim(step))
    }

    fn wants(&self, trial: &Trial) -> bool {
        match trial.fuzz_step() {
            Some(FuzzStep::End) => !self.done.contains(&self.class),
            Some(FuzzStep::Test(_)) | None => self.tests.wants(trial),
            Some(step) => self.search.wants(step),
        }
    }

    fn needs(&self) -> DeviceNeeds {
        DeviceNeeds::default()
    }

    fn work(&self, trial: &Trial) -> Result<Work, SpecError> {
        let order = match trial.fuzz_step() {
            Some(FuzzStep::Cases(cases)) => Order::CheckCases {
                cases: (**cases).clone(),
                time_ms: self.search.time_for_cases_ms(),
            },
            Some(FuzzStep::Shrink(case)) => Order::ShrinkCase {
                case: (**case).clone(),
                time_ms: self.search.time_for_shrinking_ms(),
            },
            Some(FuzzStep::Test(bug)) => Order::Test {
                subject: Subject::Case(test_case(&bug.test).into()),
                expected: self.tests.expected(&trial.key),
            },
            Some(FuzzStep::End) | None => {
                return Err(SpecError::new(NAME, "that trial runs nothing"));
            }
        };
        Ok(Work::new(order, self.deadlines))
    }

    fn placement(&self, trial: &Trial) -> Placement {
        self.tests.placement(trial)
    }

    fn also_failed_on(&self, trial: &Trial) -> Option<&DeviceId> {
        self.tests.also_failed_on(trial)
    }

    fn wants_twin_for(&self, trial: &Trial, outcome: &Outcome) -> bool {
        self.tests.wants_twin_for(trial, outcome)
    }

    fn outcome_without_running(&self, trial: &Trial) -> Option<Outcome> {
        (trial.fuzz_step() == Some(&FuzzStep::End)).then(|| Outcome::new(Status::Pass, ""))
    }

    fn judge(&self, trial: &mut Trial, outcome: &mut Outcome) {
        self.tests.judge(trial, outcome);
        let bug = reply_of(outcome).and_then(|reply| reply.bug.as_ref());
        let same_as = bug.and_then(|bug| self.bugs.same_as(&bug.signature, outcome));
        if let Reply::Fuzz(reply) = &mut outcome.reply {
            reply.same_as = same_as;
        }
    }

    fn record(&mut self, result: &TrialResult) {
        let reply = reply_of(&result.outcome);
        match result.trial.fuzz_step() {
            Some(FuzzStep::Cases(cases)) => {
                self.search.record_cases(cases, reply, result.elapsed_ms)
            }
            Some(FuzzStep::Shrink(case)) => self.search.record_shrinking(case, reply),
            Some(FuzzStep::Test(_)) | None => {
                self.bugs.record(result);
                self.tests.record(result);
            }
            Some(FuzzStep::End) => {
                // When results are replayed, nothing has asked for a next trial, which would do this.
                self.search.explain_suspects(&mut self.bugs);
                self.is_ending = true;
                self.done.insert(result.class.clone());
            }
        }
        match reply {
            Some(FuzzReply { bug: Some(bug), same_as: Some(known), .. }) => {
                self.bugs.add_variant(known, &bug.signature)
            }
            Some(FuzzReply { bug: Some(bug), .. }) => self.add(bug, Origin::ThisClass),
            _ => {}
        }
    }

    fn record_from_other_class(&mut self, result: &TrialResult) {
        if let Some(FuzzReply { bug: Some(bug), same_as: None, .. }) = reply_of(&result.outcome) {
            self.add(bug, Origin::OtherClass);
        }
        if result.trial.fuzz_step() == Some(&FuzzStep::End) {
            self.done.insert(result.class.clone());
        }
        self.tests.record_from_other_class(result);
    }

    fn set_running_classes(&mut self, classes: &[ClassId]) {
        self.running_classes = classes.to_vec();
        self.tests.set_running_classes(classes);
    }

    fn set_elapsed(&mut self, elapsed_ms: u64) {
        self.search.elapsed_ms = elapsed_ms;
    }

    fn set_time(&mut self, wall_ms: u64) {
        self.search.wall_ms = wall_ms;
    }

    fn ending(&self) -> Option<Result<(), Reason>> {
        let mut classes = self.running_classes.iter().chain([&self.class]);
        classes.all(|class| self.done.contains(class)).then_some(())?;
        let of_tests = self.tests.ending()?;
        let unexamined = self.search.report().unexamined;
        Some(of_tests.and_then(|()| {
            match unexamined {
                _ if self.search.was_in_vain() => Err("no kernel could be checked".into()),
                0 => Ok(()),
                _ => Err(format!(
                    "{} went wrong, and no time or device was left for shrinking",
                    count(unexamined, "kernel")
                )
                .into()),
            }
        }))
    }

    fn describe(&self, report: &mut ClassReport) {
        let mut fuzzing = self.search.report();
        fuzzing.findings = self.bugs.findings();
        fuzzing.passed = self.bugs.passed();
        report.details = ClassDetails::Fuzzing(self.tests.test_report(), fuzzing);
        let has_ended = self.ending().is_some();
        report.total = has_ended.then(|| report.trials());
        report.note = match self.search.shrinking() {
            _ if has_ended => Reason::default(),
            _ if self.is_ending => "waiting for the last findings".into(),
            _ if !self.bugs.are_earlier_ones_tested() => "running earlier findings".into(),
            0 => "fuzzing".into(),
            _ => "shrinking".into(),
        };
    }

    fn kernel_hash(&self) -> Digest {
        Digest::of(NAME)
    }
}
