//! A session that runs smaller forms of an earlier job's trial, for `farm reduce`.

mod sizes;
mod symptom;

use farm_expr::Bindings;
use farm_model::{
    Bundle, CheckKind, ClassDetails, ClassReport, DeviceInfo, Digest, JobRequest, Proposal, Reason,
    ShapeReport, Trial, TrialResult, TuningReport, TuningStep,
};
use farm_spec::launch::{Deadlines, Launch};
use farm_spec::work::{Order, Readings, Work};
use farm_spec::{CannotRun, SpecError};

pub use self::sizes::{Sizes, launches_of};
pub use self::symptom::{Symptom, reads_open_group_size};
use super::proposals::Proposals;
use super::{DeviceNeeds, Next, Plan};
use crate::plan::{Admission, Kind, Planned};

struct ReducePlan {
    /// Those of the trial, on this class.
    launches: Vec<Launch>,
    deadlines: Deadlines,
    sanitizes: bool,
    proposals: Proposals,
}

pub(crate) struct Reduce<'a> {
    pub trial: &'a Trial,
    /// The kind of the job that ran the trial.
    pub original: Box<dyn Kind + 'a>,
}

impl Kind for Reduce<'_> {
    fn bundle(&self, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
        self.original.bundle(device)
    }

    fn plan(&self, request: &JobRequest, bundle: &Bundle, class: &ClassReport) -> Planned {
        let mut original = request.clone();
        original.search.session = None;
        let work = self.original.plan(&original, bundle, class)?.work(self.trial);
        // It is the class that cannot run the trial, since another one did.
        let work = work.map_err(|error| CannotRun::Device(error.to_string()))?;
        Ok(Box::new(ReducePlan {
            launches: launches_of(&work),
            deadlines: work.deadlines.overridden_by(request),
            sanitizes: request.search.sanitize,
            proposals: Proposals::default(),
        }))
    }
}

impl Plan for ReducePlan {
    fn admit(&self) -> Result<Admission, SpecError> {
        let timeout_ms = self.deadlines.longest_changed();
        Ok(Admission { name: "reduce".into(), timeout_ms, ..Admission::default() })
    }

    fn propose(&mut self, proposals: &[Proposal]) {
        for proposal in proposals {
            let sizes = proposal.parameters.clone();
            let step = match self.sanitizes {
                true => TuningStep::Check(CheckKind::Sanitizer, sizes),
                false => TuningStep::Search(sizes),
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
        let sizes = Sizes(trial.parameters().cloned().unwrap_or_default());
        let asked = trial.asked().cloned().unwrap_or_default();
        let launch = sizes.apply(&self.launches, &asked.source);
        let launch = launch.map_err(|cause| SpecError::new(&trial.key, cause))?;
        let order = match self.sanitizes {
            true => Order::Sanitize(launch.for_sanitizer().into()),
            false => Order::Verify(vec![launch]),
        };
        let readings = Readings { outputs: asked.outputs, ..Readings::default() };
        Ok(Work { readings, ..Work::new(order, self.deadlines) })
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
