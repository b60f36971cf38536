//! What a library's plan has found so far.

use farm_model::{
    ClassDetails, ClassReport, FamilyReport, FamilyState, LibraryReport, ShapeReport, Stage,
    TuningReport,
};

use super::LibraryPlan;
use crate::Plan;

impl LibraryPlan {
    pub(super) fn fill_in(&self, report: &mut ClassReport) {
        let families = self.settlement.families.clone();
        let calls = self.settlement.calls.clone();
        let mut whole = TuningReport {
            budget_ms: self.budget_ms,
            remarks: self.remarks.clone(),
            cold_caches: self.cold_caches,
            ..TuningReport::default()
        };
        report.total = Some(report.reused);
        for (part, family) in self.parts.iter().zip(&families) {
            let mut own = ClassReport::default();
            part.search.iter().for_each(|search| search.describe(&mut own));
            if let ClassDetails::Tuning(TuningReport { shapes, failures, evidence, .. }) =
                own.details
            {
                report.total = report.total.zip(own.total).map(|(sum, own)| sum + own);
                let shapes = shapes.into_iter().map(|shape| with_applied_winner(shape, family));
                whole.shapes.extend(shapes);
                whole.failures.extend(failures);
                whole.evidence.extend(evidence);
            }
        }
        whole.library = Some(LibraryReport { families, calls });
        report.details = ClassDetails::Tuning(whole);
        let note: String = match self.settlement.due.first().map(|trial| trial.stage()) {
            Some(Stage::Setup) => format!("reading {}'s kernels", self.library.name),
            _ if self.is_searching() => "searching".into(),
            Some(Stage::Final) => "timing the finalists".into(),
            Some(_) => format!("calling {}", self.library.name),
            None => String::new(),
        };
        report.note = note.into();
    }

    pub(super) fn why_unsuccessful(&self) -> Option<String> {
        let failed =
            self.settlement.families.iter().filter(|family| family.state == FamilyState::Failed);
        let cause = |FamilyReport { family, precision, note, .. }: &FamilyReport| {
            format!("{family} in {precision} precision: {note}")
        };
        let mut causes = failed.map(cause).chain(self.settlement.failures.clone());
        let first = causes.next()?;
        let more = causes.count();
        Some(if more > 0 { format!("{first} (and {more} more)") } else { first })
    }
}

/// The winner is what the library is to use, which need not be the fastest kernel.
fn with_applied_winner(mut shape: ShapeReport, family: &FamilyReport) -> ShapeReport {
    match shape.finalists.iter().position(|finalist| finalist.parameters == family.parameters) {
        _ if family.parameters.is_empty() => shape.winner = None,
        Some(rank @ 1..) => {
            shape.finalists[..=rank].rotate_right(1);
            shape.winner = Some(shape.finalists[0].clone());
            let remark = "other finalists are faster alone, but real calls did not bear that out";
            shape.remarks.push(remark.into());
        }
        Some(0) | None => {}
    }
    shape
}
