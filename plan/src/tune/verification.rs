//! A finalist's record: what it has passed, what it has not been through, and what speaks against it.

use farm_expr::Bindings;
use farm_model::text::count;
use farm_model::{
    CheckKind, CircumstanceKind, Dropped, Finding, RemarkKind, Topic, TuningStep, Verification,
    VerificationLevel,
};
use itertools::Itertools;

use super::TunePlan;
use super::orders::other_problems;

const MAX_GIVEN_UP: usize = 5;

impl TunePlan {
    /// `dropped` are the shape's.
    pub(super) fn verification(
        &self,
        index: usize,
        parameters: &Bindings,
        dropped: &[Dropped],
    ) -> Verification {
        let mut record = self.comparison();
        let last = &self.finals[index];
        let of_finals = last.remarks(None).chain(last.remarks(Some(parameters)));
        for remark in
            of_finals.chain(self.verdicts.remarks(parameters)).unique_by(|remark| &remark.text)
        {
            let finding = Finding::new(remark.topic, &remark.text);
            match remark.kind {
                RemarkKind::Checked => record.checked.push(finding),
                RemarkKind::NotChecked => record.not_checked.push(finding),
                RemarkKind::Note | RemarkKind::Unverified => {}
            }
        }
        for evidence in self.overruled.iter().filter(|own| own.parameters == *parameters) {
            record.add_evidence(evidence.finding(), true);
        }
        self.add_other_problems(&mut record, index, parameters);
        self.add_races(&mut record, parameters);
        let given_up = dropped.iter().filter_map(Dropped::as_given_up);
        record.not_checked.extend(given_up.take(MAX_GIVEN_UP));
        record
    }

    /// What the comparison with the right answer is worth.
    fn comparison(&self) -> Verification {
        let (level, topic, why) = match self.remarks.why_unverified(&self.spec) {
            Some(why) => {
                (VerificationLevel::Unverified, Topic::Answer, format!("its answer: {why}"))
            }
            None if self.spec.is_own_reference() => {
                let why = "whether the starting configuration is right. Give the spec a reference of its own";
                (VerificationLevel::Unchanged, Topic::SelfReference, why.into())
            }
            None => return Verification::new(VerificationLevel::Verified),
        };
        Verification { not_checked: vec![Finding::new(topic, why)], ..Verification::new(level) }
    }

    fn add_other_problems(&self, record: &mut Verification, index: usize, parameters: &Bindings) {
        let finding = |text: String| Finding::new(Topic::OtherProblems, text);
        let is_open = self.open_checks(index, parameters).iter().any(|trial| {
            let step = trial.tuning().map(|trial| &trial.step);
            matches!(step, Some(TuningStep::Check(CheckKind::OtherProblems, _)))
        });
        match (is_open, &self.library) {
            (true, Some(_)) => {}
            (true, None) => record
                .not_checked
                .push(finding("the spec's `checks`, which only a winner runs".into())),
            (false, Some(_)) => {
                record.checked.push(finding(format!("real calls of {}", self.library_name())))
            }
            (false, None) => {
                let shape = &self.shapes[index];
                let problems = other_problems(&self.spec, shape, parameters);
                let others = problems.iter().filter(|problem| **problem != shape.problem).count();
                record
                    .checked
                    .extend((others > 0).then(|| finding(count(others as u64, "other problem"))));
                record.not_checked.extend(self.checks_ruled_out(index, parameters).map(finding));
            }
        }
    }

    pub(super) fn checks_ruled_out(&self, index: usize, winner: &Bindings) -> Option<String> {
        let run = other_problems(&self.spec, &self.shapes[index], winner).len();
        (self.library.is_none() && run < self.spec.checks.len()).then(|| {
            let left_out = self.spec.checks.len() - run;
            format!("the winner was not run on {left_out} of the spec's `checks`, which the constraints rule out for it")
        })
    }

    fn add_races(&self, record: &mut Verification, parameters: &Bindings) {
        if record.overruled.iter().any(|finding| finding.topic == Topic::Races) {
            return;
        }
        let why_not = match self.verdicts.sanitized(parameters) {
            Some(Ok(problem)) => {
                let check = format!("Oclgrind {problem}");
                return record.checked.push(Finding::new(Topic::Races, check.trim()));
            }
            Some(Err(reason)) => Finding::of(Topic::Races, reason.abridged()),
            None => Finding::new(Topic::Races, "it was not run under Oclgrind"),
        };
        record.not_checked.push(why_not);
        let alarms = self.unconfirmed_alarms.iter().filter(|own| own.parameters == *parameters);
        record.against.extend(alarms.map(|alarm| {
            let doubt = ". An earlier release raised that alarm, which may be false";
            Finding::of(Topic::Races, alarm.detail.clone().with(CircumstanceKind::Explained, doubt))
        }));
    }
}
