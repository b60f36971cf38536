//! What a tuning plan's results add up to.

use farm_blas::library::Method;
use farm_expr::{Bindings, describe, identity};
use farm_model::text::count;
use farm_model::{
    CircumstanceKind, ClassDetails, ClassReport, Dropped, Ranked, Reason, ReasonKind, RemarkKind,
    ShapeReport, Stage, Status, Timing, TuningReport,
};

use super::{Phase, TunePlan};

/// A winner whose times spread by more than this share of their median is called erratic.
const ERRATIC_SPREAD: f64 = 0.5;
/// Below this, a launch's own overhead makes any kernel so.
const SHORTEST_ERRATIC_MS: f64 = 0.25;

impl TunePlan {
    pub(super) fn fill_in(&self, report: &mut ClassReport) {
        let mut shapes: Vec<_> =
            (0..self.shapes.len()).map(|index| self.shape_report(index)).collect();
        let overall =
            self.best_overall().filter(|best| self.open_checks(0, &best.parameters).is_empty());
        for (index, shape) in shapes.iter_mut().enumerate() {
            let is_overall = |ranked: &&mut Ranked| {
                overall.iter().any(|best| best.parameters == ranked.parameters)
            };
            if let Some(best) = shape.finalists.iter_mut().find(is_overall) {
                best.verification =
                    Some(self.verification(index, &best.parameters, &shape.dropped));
            }
        }
        let mut dropped: Vec<_> = shapes
            .iter()
            .flat_map(|shape| &shape.dropped)
            .map(|dropped| identity(&dropped.parameters))
            .collect();
        dropped.sort();
        dropped.dedup();
        report.details = ClassDetails::Tuning(TuningReport {
            shapes,
            overall,
            unverified: self.remarks.why_unverified(&self.spec).is_some(),
            self_reference: self.spec.is_own_reference(),
            evidence: self.evidence.found.clone(),
            budget_ms: self.budget_ms,
            remarks: self.remarks.texts(),
            failures: self.failures.commonest(),
            cold_caches: self.cold_caches,
            library: None,
            capture: None,
            gemm_sets: Vec::new(),
            session: false,
            objective: self.rating.objective_in_words(),
        });
        let limit = self.budget_trials.map(|count| count.saturating_add(report.reused));
        report.total =
            self.shapes.iter().map(|s| [s.size, limit].into_iter().flatten().min()).sum();
        let note: String = match (self.phase, self.due().first(), dropped.len()) {
            (Phase::ReadingLibrary, ..) => format!("reading {}'s kernel", self.library_name()),
            (Phase::Search, ..) => "searching".into(),
            (_, Some(trial), _) if trial.stage() == Stage::Final => "timing the finalists".into(),
            (_, Some(trial), _) if trial.is_for_sanitizer() => {
                "running the winner under Oclgrind".into()
            }
            (_, Some(_), _) => "checking the winner".into(),
            (_, _, 0) => String::new(),
            (_, _, 1) => "1 fast configuration failed a final check and was dropped".into(),
            (_, _, dropped) => {
                format!("{dropped} fast configurations failed a final check and were dropped")
            }
        };
        report.note = note.into();
    }

    pub(crate) fn shape_report(&self, index: usize) -> ShapeReport {
        let shape = &self.shapes[index];
        let last = &self.finals[index];
        let rejected = self.rejected_for(index);
        let notes = |about: &Bindings| {
            let own = last.remarks(Some(about)).filter(|remark| remark.kind == RemarkKind::Note);
            own.map(|remark| remark.text.clone()).collect()
        };
        let ranked = |parameters: &Bindings, timing: &Timing, tie| Ranked {
            gflops: self.spec.flops(&shape.problem, parameters).map(|n| n / timing.median_ms / 1e6),
            parameters: Bindings::clone(parameters),
            timing: timing.clone(),
            remarks: notes(parameters),
            verification: None,
            tie,
        };
        let ranking = last.ranking(&shape.start, &rejected);
        let mut finalists: Vec<_> =
            ranking.iter().map(|((p, timing), tie)| ranked(p, timing, *tie)).collect();
        let dropped = self.dropped(index);
        // With several shapes, a finalist that has won none has not run on all of them.
        let recorded = if self.shapes.len() == 1 { finalists.len() } else { 1 };
        for finalist in finalists.iter_mut().take(recorded) {
            finalist.verification = Some(self.verification(index, &finalist.parameters, &dropped));
        }
        let winner =
            finalists.first().filter(|first| self.open_checks(index, &first.parameters).is_empty());
        let passed =
            winner.iter().flat_map(|winner| &winner.verification).flat_map(|own| &own.checked);
        let checks = passed.map(|finding| finding.detail.clone()).collect();
        let own = last
            .remarks(None)
            .filter(|remark| remark.kind == RemarkKind::Note && !self.remarks.has(remark));
        let mut remarks: Vec<_> = own.map(|remark| remark.text.clone()).collect();
        if let Some(winner) = winner {
            remarks.extend(self.doubts_about_speed(index, winner));
            remarks.extend(self.checks_ruled_out(index, &winner.parameters));
        }
        remarks.extend(self.unused_by_library(index));
        let leader = shape.leaders.iter().find(|(parameters, _)| !rejected(parameters));
        let space = shape.space_size().filter(|_| self.fixed.is_none());
        ShapeReport {
            problem: shape.problem.clone(),
            leader: leader.map(|(parameters, timing)| ranked(parameters, timing, false)),
            winner: winner.cloned(),
            start: last
                .timing(&shape.start)
                .filter(|_| !rejected(&shape.start))
                .map(|timing| ranked(&shape.start, timing, false)),
            dropped,
            tried: shape.tried,
            trade_off: shape
                .trade_off
                .front(&rejected)
                .map(|(p, timing)| ranked(p, timing, false))
                .collect(),
            device: last.device.clone(),
            work: last.work.clone(),
            space: space.map(|(size, _)| size),
            space_is_estimated: space.is_some_and(|(_, is_estimated)| is_estimated),
            finalists,
            checks,
            remarks,
        }
    }

    /// For a problem below the size from which its library takes this kernel.
    fn unused_by_library(&self, index: usize) -> Option<String> {
        // A job for the whole library moves that size itself.
        let (kernel, _) = self.library.as_ref().filter(|_| !self.spec.checks.is_empty())?;
        let library = kernel.family.library;
        let crossover =
            library.families.iter().find(|family| matches!(family.method, Method::Crossover))?;
        let least =
            self.library_facts.as_ref()?.thresholds.get(crossover.parameters[0])?.as_f64()?;
        let sizes =
            kernel.family.sizes.iter().map(|(name, ..)| self.asked[index].get(*name)?.as_f64());
        (sizes.product::<Option<f64>>()? < least.powi(3)).then(|| {
            format!(
                "{} does not use this kernel at this size, so its calls will not gain from it. Below {least}x{least}x{least} \
                 it takes its direct kernel on this device. `farm submit tune-{}` tunes both, and the size between them",
                library.name, library.id
            )
        })
    }

    fn doubts_about_speed(&self, index: usize, winner: &Ranked) -> Vec<String> {
        let shape = &self.shapes[index];
        let last = &self.finals[index];
        let timing = &winner.timing;
        let timed_again = shape
            .leaders
            .iter()
            .filter(|(p, timing)| timing.is_disturbed() && last.timing(p).is_some());
        let left_out = shape.disturbed - timed_again.count();
        let left_out = (left_out > 0).then(|| {
            format!("the search had only a disturbed time for {} outside the finals. The same job will measure those again", count(left_out as u64, "configuration"))
        });
        let is_erratic = timing.spread_ms > ERRATIC_SPREAD * timing.median_ms
            && timing.median_ms > SHORTEST_ERRATIC_MS;
        let erratic = is_erratic.then(|| {
            "the winner's times are erratic: its median is the best, but its mean may not be".into()
        });
        left_out.into_iter().chain(erratic).collect()
    }

    fn dropped(&self, index: usize) -> Vec<Dropped> {
        let dropped = |(parameters, _): &(Bindings, Timing)| {
            let rejection = self.verdicts.rejection(index, parameters)?;
            let other =
                rejection.shape.filter(|shape| *shape != index).map(|shape| &self.shapes[shape]);
            let mut detail = rejection.detail.clone();
            if let Some(other) = other {
                detail.add(CircumstanceKind::ForProblem, describe(&other.problem));
                if rejection.status != Status::NotRun {
                    detail.add(
                        CircumstanceKind::Explained,
                        ". One that is wrong for any shape wins none",
                    );
                }
            }
            Some(Dropped {
                parameters: parameters.clone(),
                status: rejection.status,
                detail,
                on_other_shape: other.is_some(),
            })
        };
        self.shapes[index].leaders.iter().filter_map(dropped).collect()
    }

    /// For a plan that has nothing left to run.
    pub(super) fn why_unsuccessful(&self) -> Option<Reason> {
        let mut unsanitized = None;
        let mut unchecked = None;
        for index in 0..self.shapes.len() {
            let report = self.shape_report(index);
            let Some(winner) = report.winner else {
                return Some(self.why_no_winner(index).into());
            };
            unsanitized = unsanitized.or(self
                .verdicts
                .sanitized(&winner.parameters)
                .filter(|_| self.requires_sanitizer)
                .and_then(|verdict| verdict.clone().err()));
            unchecked = unchecked
                .or(report.dropped.into_iter().find(|dropped| dropped.status == Status::NotRun));
        }
        let unchecked = unchecked.as_ref().map(Dropped::why_unchecked);
        let unverified = self
            .remarks
            .why_unverified(&self.spec)
            .map(|why| Reason::new(ReasonKind::Unverified, why));
        unverified
            .or(unsanitized.map(|why| {
                why.with(CircumstanceKind::Introduced, "the winner was not sanitized: ")
            }))
            .or(unchecked)
    }

    fn why_no_winner(&self, index: usize) -> String {
        let shape = &self.shapes[index];
        let cause = match shape.shared_wrong_answer() {
            Some((count, detail)) => format!(
                "{count} configurations agree with each other but not with the reference ({detail}): \
                 the reference, the tolerance or code that they share is wrong"
            ),
            None if shape.leaders.is_empty() => "no configuration passed".into(),
            None => match (&self.finals[index].not_run, &self.dropped(index)[..]) {
                (Some(why), _) => format!("the finals could not be run: {why}"),
                (None, all @ [first, ..])
                    if all.iter().all(|dropped| dropped.status == Status::NotRun) =>
                {
                    format!("no finalist could be checked: {}", first.detail)
                }
                (None, _) => "no finalist passed its final checks".into(),
            },
        };
        if self.shapes.len() > 1 { format!("{}: {cause}", describe(&shape.problem)) } else { cause }
    }
}
