//! What a tuning plan's results add up to.

use super::{Phase, TunePlan};
use crate::model::{
    ClassDetails, ClassReport, Ranked, ShapeReport, Stage, Timing, Trial, TuningReport,
};
use crate::plan::finals::{Final, overall};
use crate::plan::shape::ShapeSearch;
use crate::value::{Bindings, describe};

impl TunePlan {
    pub(super) fn fill_in(&self, report: &mut ClassReport) {
        let shapes = self.shapes.iter().zip(&self.finals);
        report.details = ClassDetails::Tuning(TuningReport {
            shapes: shapes.map(|(shape, last)| self.shape_report(shape, last)).collect(),
            overall: overall(&self.finals, &|parameters| self.is_rejected(parameters))
                .filter(|best| self.is_confirmed(&best.parameters)),
            unverified: !self.spec.is_verified(),
            budget_ms: self.budget_ms,
        });
        let limit = self.budget_trials.map(|count| count.saturating_add(report.reused));
        report.total =
            self.shapes.iter().map(|s| [s.size, limit].into_iter().flatten().min()).sum();
        let dropped = self.checked.values().filter(|passed| !**passed).count();
        report.note = match (self.phase, self.due().first().map(Trial::stage)) {
            (Phase::ReadingLibrary, _) => format!("reading {}'s kernel", self.library_name()),
            (Phase::Search, _) => "searching".into(),
            (_, Some(Stage::Final)) => "timing the finalists".into(),
            (_, Some(_)) => "checking the winner".into(),
            _ if dropped > 0 => {
                format!("{dropped} fast configurations failed a final check and were dropped")
            }
            _ => String::new(),
        };
    }

    pub(super) fn shape_report(&self, shape: &ShapeSearch, last: &Final) -> ShapeReport {
        let ranked = |parameters: &Bindings, timing: &Timing, tie| Ranked {
            gflops: self.spec.flops(&shape.problem, parameters).map(|n| n / timing.median_ms / 1e6),
            parameters: parameters.clone(),
            timing: timing.clone(),
            tie,
        };
        let ranking = last.ranking(&shape.start, &|parameters| self.is_rejected(parameters));
        let finalists: Vec<_> =
            ranking.iter().map(|((p, timing), tie)| ranked(p, timing, *tie)).collect();
        ShapeReport {
            problem: shape.problem.clone(),
            leader: shape
                .leaders
                .first()
                .map(|(parameters, timing)| ranked(parameters, timing, false)),
            winner: finalists.first().filter(|first| self.is_confirmed(&first.parameters)).cloned(),
            start: last.timing(&shape.start).map(|timing| ranked(&shape.start, timing, false)),
            finalists,
        }
    }

    pub(super) fn why_no_winner(&self, shape: &ShapeSearch) -> String {
        let cause = match shape.shared_wrong_answer() {
            Some((count, detail)) => format!(
                "{count} configurations agree with each other but not with the reference ({detail}): \
                 the reference, the tolerance or code that they share is wrong"
            ),
            None if shape.leaders.is_empty() => "no configuration passed".into(),
            None => "no finalist passed its final checks".into(),
        };
        if self.shapes.len() > 1 { format!("{}: {cause}", describe(&shape.problem)) } else { cause }
    }
}
