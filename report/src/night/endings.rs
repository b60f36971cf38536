//! Which of the earlier problems a night shows to be over. One is over only if the night could have shown it.

use farm_model::{
    ClassReport, DeviceId, JobState, ProblemKind, Status, SweepProblem, Verdict, is_same_subject,
};

use super::findings::{Findings, Line};
use crate::speed::Timed;

impl<E> Findings<'_, E> {
    /// Of a problem that the night's results do not show.
    pub(super) fn what_is_left(
        &self,
        known: &SweepProblem,
        lines: &[Line],
    ) -> Option<SweepProblem> {
        let home = lines.iter().find(|line| line.class.has_device(&known.device));
        let Some(Line { class, .. }) = home.or_else(|| lines.iter().find(|line| line.had(known)))
        else {
            let is_missed = known.device.is_empty() && !self.run.absent.is_empty()
                || known.devices().any(|device| self.is_away(device));
            return (is_missed || lines.is_empty()).then(|| known.clone());
        };
        let is_whole = class.state != JobState::Cancelled;
        let is_over = match known.kind {
            ProblemKind::Absent
                if known.subject.is_empty() && self.was_left_without_devices(class) =>
            {
                true
            }
            _ if !class.has_run() && !class.skipped => false,
            _ if known.subject.is_empty() => is_whole,
            ProblemKind::Disturbed => true,
            ProblemKind::Slower => {
                let mut all = Timed::all(self.job, class).chain(Timed::best_times(self.job, class));
                match all.find(|timed| is_same_subject(&timed.subject(), &known.subject)) {
                    Some(timed) => {
                        let ran_elsewhere =
                            timed.device().is_some_and(|device| *device != known.device)
                                && (self.is_away(&known.device)
                                    || home.is_some() && class.class == known.class);
                        !timed.ranked.timing.is_disturbed() && !ran_elsewhere
                    }
                    None => self.is_redefined && is_whole,
                }
            }
            ProblemKind::Failing | ProblemKind::Absent | ProblemKind::Outdated => {
                match self.statuses.get(class, &known.subject).map(|now| now.status) {
                    None => is_whole && self.has_gone_for_good(class, &known.subject),
                    Some(Status::NotRun | Status::Flake) => false,
                    Some(status)
                        if known.kind == ProblemKind::Failing
                            && self.is_unmended(class, known, status) =>
                    {
                        return self.on_devices_yet_to_pass(known);
                    }
                    Some(_) => true,
                }
            }
        };
        (!is_over).then(|| known.clone())
    }

    /// Whether only a pass on its own devices can end it. Otherwise the user's files now excuse it.
    fn is_unmended(&self, class: &ClassReport, known: &SweepProblem, status: Status) -> bool {
        status == Status::Pass
            || self.statuses.get(class, &known.subject).is_some_and(|now| {
                now.is_skipped_unasked()
                    || now.verdict == Some(Verdict::Regression) && !now.is_told_by_subtest
            })
    }

    fn on_devices_yet_to_pass(&self, known: &SweepProblem) -> Option<SweepProblem> {
        let has_passed = |device: &DeviceId| {
            let classes = self.job.classes.iter();
            let mut results = classes.filter_map(|class| self.statuses.get(class, &known.subject));
            results.any(|now| now.status == Status::Pass && now.is_from(device))
        };
        let mut left =
            known.devices().filter(|device| self.expects(device) && !has_passed(device)).cloned();
        Some(SweepProblem { device: left.next()?, twin: left.next(), ..known.clone() })
    }

    /// For a test, subtest or configuration that has no result.
    fn has_gone_for_good(&self, class: &ClassReport, subject: &str) -> bool {
        match subject.rsplit_once('@').and_then(|(test, _)| self.statuses.get(class, test)) {
            // A test that crashes has no subtests to tell of.
            Some(parent) => {
                matches!(parent.status, Status::Pass | Status::Fail | Status::Skip)
                    && !parent.is_skipped_unasked()
            }
            None => self.is_redefined,
        }
    }
}
