//! A class's part in a job that holds one driver's results against another's.

use std::collections::HashMap;

use farm_model::{ClassId, ClassReport, Outcome, Status, TrialKey, Verdict};

#[derive(Default)]
pub enum Against {
    #[default]
    Nothing,
    /// Others are held against this class, so whatever it does is expected.
    Itself,
    Class(Reference),
}

#[derive(Default)]
pub struct Reference {
    pub class: ClassId,
    pub has_ended: bool,
    pub statuses: HashMap<TrialKey, Status>,
}

impl Against {
    pub fn of(report: &ClassReport) -> Self {
        match &report.against {
            class if class.is_empty() => Self::Nothing,
            class if *class == report.class => Self::Itself,
            class => Self::Class(Reference { class: class.clone(), ..Reference::default() }),
        }
    }

    /// Whether that class's outputs are compared with this one's, in a differential test.
    pub fn has_as_peer(&self, class: &ClassId) -> bool {
        match self {
            Self::Nothing => true,
            Self::Itself => false,
            Self::Class(reference) => reference.class == *class,
        }
    }

    /// A test runs only once it is known what to expect of it.
    pub fn holds_back(&self, test: &TrialKey) -> bool {
        matches!(self, Self::Class(reference) if !reference.has_ended && !reference.statuses.contains_key(test))
    }

    /// Only what is worse than on the reference fails the job. A test that no longer runs is worse.
    pub fn amend(&self, test: &TrialKey, outcome: &mut Outcome) {
        let status = outcome.status;
        let before = match self {
            Self::Nothing => return,
            Self::Itself => None,
            // A test that the reference lacks is new, unless the reference stopped early, which fails the job itself.
            Self::Class(reference) => reference.statuses.get(test).copied(),
        };
        let amended = |verdict, status| match verdict {
            Verdict::Regression if !matches!(self, Self::Itself) => verdict,
            Verdict::Regression | Verdict::Improvement | Verdict::NeedlessSkip => match status {
                Status::Pass => Verdict::Pass,
                Status::Skip => Verdict::Skip,
                _ => Verdict::ExpectedFail,
            },
            other => other,
        };
        let reply = outcome.test_mut();
        reply.subtests.iter_mut().for_each(|sub| sub.verdict = amended(sub.verdict, sub.status));
        reply.verdict = match (before, status) {
            (Some(Status::Pass), Status::Skip)
            | (Some(Status::Fail), Status::BuildError | Status::LaunchError) => {
                Some(Verdict::Regression)
            }
            (Some(Status::NotRun), _) => Some(Verdict::Missing),
            _ => reply.verdict.map(|verdict| amended(verdict, status)),
        };
    }
}
