//! The configuration for a device that the job did not run on.

use std::collections::HashMap;

use farm_expr::{Bindings, identity};
use farm_model::{ClassReport, ShapeReport, VerificationLevel};

use crate::export::trials::tried;
use crate::stored::StoredJob;

/// Of those that have passed all of a winner's checks on one class, and were measured on every class
/// that ran: the least costly, as a geometric mean. It comes with such a class, and its shape.
pub fn best_across_classes<'a>(
    stored: &'a StoredJob,
    problem: &Bindings,
) -> Option<(&'a ClassReport, &'a ShapeReport, &'a Bindings)> {
    let own = |class: &'a ClassReport| {
        Some((
            class,
            class.shapes().iter().enumerate().find(|(_, shape)| shape.problem == *problem)?,
        ))
    };
    let searches: Vec<_> =
        stored.job.classes.iter().filter(|class| class.has_run()).filter_map(own).collect();
    let costs: Vec<_> = searches
        .iter()
        .map(|(class, (index, shape))| costs(stored, class, *index, shape))
        .collect();
    let candidates = searches.iter().flat_map(|&(class, (_, shape))| {
        // Finalists that did not win have had no check on other problems, or under Oclgrind.
        let has_further_checks = class.shapes().len() > 1
            || stored.results_of(class).any(|result| result.trial.is_for_sanitizer())
            || farm_plan::tuning_spec(&stored.definition, class, problem)
                .is_ok_and(|spec| !spec.checks.is_empty());
        let checked = shape.finalists.iter().take(if has_further_checks { 1 } else { usize::MAX });
        let overall = class.overall().map(|overall| &overall.parameters);
        checked
            .filter(|_| shape.winner.is_some())
            .map(|ranked| &ranked.parameters)
            .chain(overall)
            .filter(move |parameters| {
                class.verification(shape, parameters).level != VerificationLevel::Refuted
            })
            .map(move |parameters| (class, shape, parameters))
    });
    let log_cost = |parameters| {
        costs.iter().map(|own| Some(own.get(&identity(parameters))?.ln())).sum::<Option<f64>>()
    };
    let rated = candidates.filter_map(|candidate| Some((log_cost(candidate.2)?, candidate)));
    rated.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, candidate)| candidate)
}

/// Of all that passed on a class, and were not dropped there. A final's figure replaces the search's.
fn costs(
    stored: &StoredJob,
    class: &ClassReport,
    index: usize,
    shape: &ShapeReport,
) -> HashMap<String, f64> {
    let searched = tried(stored, class, index).into_iter().filter_map(|trial| {
        Some((identity(trial.parameters), trial.deciding.outcome.timing()?.cost()))
    });
    let mut costs: HashMap<_, _> = searched
        .chain(
            shape
                .finalists
                .iter()
                .map(|finalist| (identity(&finalist.parameters), finalist.timing.cost())),
        )
        .collect();
    for dropped in &shape.dropped {
        costs.remove(&identity(&dropped.parameters));
    }
    costs
}
