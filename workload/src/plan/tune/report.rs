//! What a tuning plan's results add up to.

use super::TunePlan;
use crate::model::{ClassReport, Ranked, ShapeReport, Stage, Timing};
use crate::plan::finals::{Final, overall};
use crate::plan::shape::ShapeSearch;
use crate::value::{Bindings, describe};

impl TunePlan {
    pub(super) fn fill_in(&self, report: &mut ClassReport) {
        let shapes = self.shapes.iter().zip(&self.finals);
        report.shapes = shapes.map(|(shape, last)| self.shape_report(shape, last)).collect();
        report.overall = overall(&self.finals, &|parameters| self.is_rejected(parameters))
            .filter(|best| self.is_confirmed(&best.parameters));
        report.unverified = !self.spec.is_verified();
        report.budget_ms = self.budget_ms;
        let limit = self.budget_trials.map(|count| count.saturating_add(report.reused));
        report.total =
            self.shapes.iter().map(|s| [s.size, limit].into_iter().flatten().min()).sum();
        let dropped = self.checked.values().filter(|passed| !**passed).count();
        report.note = match (self.stage, self.due().first().map(|trial| trial.stage)) {
            (Stage::Setup, _) => "reading CLBlast's kernel".into(),
            (Stage::Search, _) => "searching".into(),
            (_, Some(Stage::Final)) => "timing the finalists".into(),
            (_, Some(_)) => "checking the winner".into(),
            _ if dropped > 0 => {
                format!("{dropped} fast configurations failed a final check and were dropped")
            }
            _ => String::new(),
        };
    }

    pub(super) fn shape_report(&self, shape: &ShapeSearch, last: &Final) -> ShapeReport {
        let ranked = |parameters: &Bindings, timing: Timing, tie| Ranked {
            gflops: self.spec.flops(&shape.problem, parameters).map(|n| n / timing.median_ms / 1e6),
            parameters: parameters.clone(),
            timing,
            tie,
        };
        let ranking = last.ranking(&shape.start, &|parameters| self.is_rejected(parameters));
        let finalists: Vec<_> =
            ranking.iter().map(|((p, timing), tie)| ranked(p, *timing, *tie)).collect();
        ShapeReport {
            problem: shape.problem.clone(),
            leader: shape
                .leaders
                .first()
                .map(|(parameters, timing)| ranked(parameters, *timing, false)),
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
