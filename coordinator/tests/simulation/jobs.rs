//! The kinds of job that are submitted, and what each must come to.

use std::collections::BTreeSet;

use farm_coordinator::planner::Planner;
use farm_coordinator::scheduler::NewJob;
use farm_model::selector::Selector;
use farm_model::*;

use crate::agent::{Agent, CRASHES, MODELS, number};

const CONFIGURATIONS: i64 = 6;
const SPEC: &str =
    "source = 'k.cl'\nkernel = 'k'\nglobal = [1]\nproblem.N = 1\nchecks = [{ N = 2 }]
    parameters.P = [1, 2, 3, 4, 5, 6]\nreference = { kernel = 'k', global = [1] }
    args = [{ name = 'y', type = 'int', size = 'N', output = true }]";
/// [`Agent`] knows by a test's name what it does.
const TESTS: [(&str, Verdict); 5] = [
    ("passes", Verdict::Pass),
    ("fails", Verdict::Regression),
    ("listed", Verdict::Pass),
    ("agreed", Verdict::Pass),
    ("disputed", Verdict::Regression),
];
pub const INSTALLED_TESTS: usize = 3;
const FUZZED_CASES: u64 = 100;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Tuning,
    Suite,
    InstalledSuite,
    Fuzzing,
}

pub fn test_names() -> impl Iterator<Item = &'static str> {
    TESTS.into_iter().map(|(name, _)| name)
}

impl Kind {
    pub fn request(self) -> JobRequest {
        let sources = [("k.cl".to_owned(), "#define NAME k".to_owned())];
        let bundle = |text| Bundle { text, sources: sources.clone().into(), ..Bundle::default() };
        let test = |(index, name)| {
            let (is_differential, answer) = match index < INSTALLED_TESTS {
                true => (false, "expect = [0]"),
                false => (true, "output = true"),
            };
            format!(
                "[[test]]\nname = '{name}'\nsource = 'k.cl'\nkernel = 'k'\nglobal = [1]
                differential = {is_differential}
                args = [{{ name = 'y', type = 'uchar', size = 1, {answer} }}]\n"
            )
        };
        let skips =
            BaselineFile { kind: BaselineKind::Skips, text: "listed".into(), ..Default::default() };
        JobRequest::new(match self {
            Self::Tuning => Task::Tune(bundle(SPEC.into())),
            Self::Fuzzing => {
                Task::Fuzz(Fuzzing { cases: Some(FUZZED_CASES), ..Fuzzing::default() })
            }
            Self::Suite => {
                let suite = Some(bundle(test_names().enumerate().map(test).collect()));
                Task::Conformance(Conformance { suite, ..Conformance::default() })
            }
            Self::InstalledSuite => Task::Conformance(Conformance {
                installed: "suite".into(),
                baselines: vec![skips],
                ..Conformance::default()
            }),
        })
    }
}

/// As admission would make it, on every class.
pub fn admit(id: JobId, request: JobRequest, priors: &Priors) -> NewJob {
    let class = |info: DeviceInfo| ClassReport { class: info.class(), info, ..Default::default() };
    let classes = MODELS.map(Agent::info).map(class);
    let spec = |class: &ClassReport| {
        (class.class.clone(), farm_plan::bundle_of(&request, &class.info).unwrap())
    };
    let (specs, priority) = (classes.iter().map(spec).collect(), request.priority);
    let definition = JobDefinition::new(request, specs);
    let plan = |class: &ClassReport| {
        let mut plan = farm_plan::plan_of(&definition, class).unwrap();
        plan.use_priors(priors);
        (class.clone(), plan)
    };
    let mut planner = Box::new(Planner::new(classes.iter().map(plan).collect(), Vec::new()));
    let priors = classes.iter().map(|class| (class.class.clone(), priors.clone())).collect();
    NewJob {
        first_update: planner.step([], || true).unwrap(),
        job: Job { id, priority, classes: classes.into(), ..Job::default() },
        selector: Selector::default(),
        priors: JobPriors { classes: priors },
        definition,
        planner,
    }
}

/// Panics unless a job that ran to its end is whole and true. Returns what it was.
pub fn check(job: &Job, task: &Task, results: &[TrialResult]) -> &'static str {
    for class in &job.classes {
        let own = results.iter().filter(|r| r.class == class.class && r.trial.is_counted());
        if let Some(fuzzing) = class.fuzzing() {
            let found =
                (fuzzing.cases, fuzzing.findings.len(), fuzzing.passed.len(), fuzzing.unexamined);
            assert_eq!(found, (FUZZED_CASES, 1, MODELS.len() - 1, 0), "{job:#?}");
            continue;
        }
        if let Task::Conformance(task) = task {
            let count = if task.suite.is_some() { TESTS.len() } else { INSTALLED_TESTS };
            let found: BTreeSet<_> =
                own.map(|r| (&*r.trial.key, r.outcome.verdict().unwrap())).collect();
            let right = TESTS[..count].iter().map(|&(name, verdict)| match name {
                "listed" if !task.baselines.is_empty() => (name, Verdict::Skip),
                _ => (name, verdict),
            });
            assert_eq!(found, right.collect());
            assert!(class.note.words.starts_with("unexpected results"), "{class:#?}");
            continue;
        }
        assert_eq!(job.state, JobState::Succeeded, "{job:#?}");
        assert_eq!(number(&class.shapes()[0].winner.as_ref().unwrap().parameters), CONFIGURATIONS);
        let found: BTreeSet<_> =
            own.map(|r| (number(r.trial.parameters().unwrap()), r.outcome.status)).collect();
        let status = |p| if p == CRASHES { Status::Crash } else { Status::Pass };
        assert_eq!(found, (1..=CONFIGURATIONS).map(|p| (p, status(p))).collect());
    }
    match task {
        Task::Conformance(task) if task.suite.is_some() => "suite checked",
        Task::Conformance(_) => "installed suite checked",
        Task::Fuzz(_) => "fuzzing job checked",
        _ => "tuning job checked",
    }
}
