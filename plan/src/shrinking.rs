//! A session that runs smaller forms of an earlier job's trial, for `farm reduce`.

use farm_expr::Bindings;
use farm_model::{
    Bundle, CheckKind, ClassDetails, ClassReport, Digest, JobRequest, Priors, Proposal, Reason,
    ShapeReport, Trial, TrialResult, TuningReport, TuningStep,
};
use farm_spec::launch::{Deadlines, Launch};
use farm_spec::work::{Order, Readings, Work};
use farm_spec::{CannotRun, SpecError};

use super::proposals::Proposals;
use super::{DeviceNeeds, Next, Placement, Plan};
use crate::shrink::{Sizes, launches_of};

pub struct ShrinkingPlan {
    /// Those of the trial, on this class.
    launches: Vec<Launch>,
    deadlines: Deadlines,
    sanitizes: bool,
    proposals: Proposals,
}

impl ShrinkingPlan {
    pub fn new(
        request: &JobRequest,
        trial: &Trial,
        bundle: &Bundle,
        class: &ClassReport,
    ) -> Result<Self, CannotRun> {
        let mut original = request.clone();
        original.search.session = None;
        // It is the class that cannot run it, since another one did.
        let work = crate::new_plan(&original, bundle, class)?
            .work(trial)
            .map_err(|error| CannotRun::Device(error.to_string()))?;
        let (launches, deadlines) = (launches_of(&work), work.deadlines.overridden_by(request));
        Ok(Self {
            launches,
            deadlines,
            sanitizes: request.search.sanitize,
            proposals: Proposals::default(),
        })
    }

    pub fn deadlines(&self) -> Deadlines {
        self.deadlines
    }
}

impl Plan for ShrinkingPlan {
    fn use_priors(&mut self, _: &Priors) {}

    fn propose(&mut self, proposals: &[Proposal]) {
        for proposal in proposals {
            let sizes = proposal.parameters.clone();
            let step = if self.sanitizes {
                TuningStep::Check(CheckKind::Sanitizer, sizes)
            } else {
                TuningStep::Search(sizes)
            };
            self.proposals.add(proposal, &Bindings::new(), step);
        }
    }

    fn next(&mut self) -> Next {
        self.proposals.next()
    }

    fn claim(&mut self, trial: &Trial) -> bool {
        self.proposals.claim(trial)
    }

    fn wants(&self, trial: &Trial) -> bool {
        self.proposals.is_running(trial)
    }

    fn needs(&self) -> DeviceNeeds {
        DeviceNeeds { sanitizer: self.sanitizes, ..DeviceNeeds::default() }
    }

    fn work(&self, trial: &Trial) -> Result<Work, SpecError> {
        let (sizes, asked) = (
            Sizes(trial.parameters().cloned().unwrap_or_default()),
            trial.asked().cloned().unwrap_or_default(),
        );
        let launch = sizes
            .apply(&self.launches, &asked.source)
            .map_err(|cause| SpecError::new(&trial.key, cause))?;
        let order = if self.sanitizes {
            Order::Sanitize(launch.for_sanitizer().into())
        } else {
            Order::Verify(vec![launch])
        };
        Ok(Work {
            readings: Readings { outputs: asked.outputs, ..Readings::default() },
            ..Work::new(order, self.deadlines)
        })
    }

    fn placement(&self, _: &Trial) -> Placement {
        Placement::Any
    }

    fn record(&mut self, result: &TrialResult) {
        self.proposals.finish(&result.trial);
    }

    fn ending(&self) -> Option<Result<(), Reason>> {
        None
    }

    fn describe(&self, report: &mut ClassReport) {
        let shapes = vec![ShapeReport::default()];
        report.details = ClassDetails::Tuning(TuningReport {
            shapes,
            unverified: true,
            session: true,
            ..TuningReport::default()
        });
        report.note = self.proposals.in_words().into();
    }

    /// Its results are of no kernel that another job could learn from.
    fn kernel_hash(&self) -> Digest {
        Digest::of("reduce")
    }
}
