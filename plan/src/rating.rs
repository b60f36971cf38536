//! What a job measures besides the time, and what it ranks configurations by.

use farm_model::{Outcome, Reply, SearchOptions, Status, Trial, TuningStep};
use farm_spec::metering::Metering;
use farm_spec::{Objective, Spec, SpecError};

pub struct Rating {
    pub objective: Option<Objective>,
    pub energy: Metering,
}

impl Rating {
    pub fn new(spec: &Spec, options: &SearchOptions) -> Result<Self, SpecError> {
        let objective = spec.objective(&options.objective)?;
        Ok(Self { energy: spec.metering(options, objective.as_ref()), objective })
    }

    /// Otherwise a slow configuration may matter as much as a fast one, and is timed as carefully.
    pub fn is_time_alone(&self) -> bool {
        self.objective.is_none() && self.energy == Metering::Off
    }

    /// Empty for the time.
    pub fn objective_in_words(&self) -> String {
        self.objective.as_ref().map(ToString::to_string).unwrap_or_default()
    }

    /// Adds metrics and scores to a pass. A configuration that can have no score does not pass.
    pub fn rate(&self, spec: &Spec, trial: &Trial, outcome: &mut Outcome) {
        let (Some(trial), Status::Pass, Reply::Timings(timings)) =
            (trial.tuning(), outcome.status, &mut outcome.reply)
        else {
            return;
        };
        let configurations = trial.step.parameters().into_iter().chain(trial.step.finalists());
        let unrated =
            (0..).zip(configurations.zip(timings)).find_map(|(index, (values, timing))| {
                let rated = spec.rate(self.objective.as_ref(), (&trial.problem, values), timing);
                Some((index, rated.err()?))
            });
        if let Some((index, cause)) = unrated {
            let is_final = matches!(trial.step, TuningStep::Final(_));
            outcome.reply = if is_final { Reply::Culprit(index) } else { Reply::Nothing };
            outcome.status = Status::LaunchError;
            outcome.detail = cause.into();
        }
    }
}
