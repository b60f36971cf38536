//! The configurations that a search tried, and how each ended up.

use farm_expr::{Bindings, Value};
use farm_model::{ClassReport, Timing, TrialResult, TuningStep};

use crate::result::{counts_for_shape, detail, is_verified, limit_to_record};
use crate::stored::StoredJob;

pub struct Tried<'a> {
    pub problem: &'a Bindings,
    pub parameters: &'a Bindings,
    pub search: &'a TrialResult,
    /// The search's result, or that of the final or check which the configuration then failed.
    pub deciding: &'a TrialResult,
    /// The deciding result's, or why one that was right here cannot win. A winner's ends with its record.
    pub detail: String,
    pub is_verified: bool,
}

/// In the order in which they were recorded.
pub fn tried<'a>(stored: &'a StoredJob, class: &ClassReport, shape: usize) -> Vec<Tried<'a>> {
    let late = stored.results_of(class).filter(|late| counts_for_shape(class, late, shape));
    let rejections: Vec<_> = late.filter_map(|late| Some((late.rejects()?, late))).collect();
    let tried = |search: &'a TrialResult| {
        let trial = search.trial.tuning().filter(|trial| trial.shape == shape)?;
        let TuningStep::Search(parameters) = &trial.step else { return None };
        let rejection = rejections.iter().find(|(rejected, _)| *rejected == parameters);
        let deciding = rejection.map_or(search, |(_, late)| late);
        let dropped =
            class.shapes()[shape].dropped.iter().find(|dropped| dropped.parameters == *parameters);
        let mut judged = deciding.clone();
        limit_to_record(class, &mut judged);
        let mut parts =
            vec![match dropped.filter(|dropped| dropped.on_other_shape || rejection.is_none()) {
                Some(dropped) => format!("dropped: {}", dropped.detail),
                None => detail(&judged),
            }];
        let winner =
            class.shapes()[shape].winner.iter().filter(|own| own.parameters == *parameters);
        let record = winner.flat_map(|winner| &winner.verification);
        parts.extend(record.map(|record| format!("winner: {}", record.lines().join("; "))));
        parts.retain(|part| !part.is_empty());
        let is_verified = is_verified(&judged);
        let detail = parts.join("; ");
        Some(Tried { problem: &trial.problem, parameters, search, deciding, detail, is_verified })
    };
    stored.results_of(class).filter_map(tried).collect()
}

/// What was measured or worked out besides the time.
pub fn figures_of(timing: &Timing) -> Bindings {
    let energy = timing.energy.iter().flat_map(|energy| {
        [("energy_j", energy.joules), ("energy_uncertainty_j", energy.uncertainty_joules)]
    });
    let energy = energy.map(|(name, value)| (name.to_owned(), Value::Float(value)));
    energy.chain(timing.metrics.clone()).collect()
}
