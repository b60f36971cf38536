//! One routine's real calls with the shipped parameters, and with all that were chosen.

use farm_data::blas::{BlasCall, Routine};
use farm_expr::Bindings;
use farm_model::{CallReport, FamilyState, Timing};

use super::calls::{Failed, Subject, slowest};
use super::settle::{Comparison, Settler};

impl Settler<'_> {
    /// `None` until the results are there.
    pub fn compare(&mut self, routine: Routine) -> Option<Comparison> {
        let own = self.parts_of(routine);
        let in_state = |state| {
            own.iter().copied().filter(|at| self.families[*at].state == state).collect::<Vec<_>>()
        };
        let tuned = in_state(FamilyState::Tuned);
        let part = &self.parts[own[0]];
        in_state(FamilyState::Open).is_empty().then_some(())?;
        let has_nothing_to_show = !routine.has_answer() && tuned.is_empty();
        if has_nothing_to_show || in_state(FamilyState::Failed).len() == own.len() {
            return Some(Comparison::Timed(Vec::new()));
        }
        let precision = part.kernel.precision;
        let calls = self.plan.calls_of_routine(routine);
        let calls: Vec<_> = calls.iter().map(|call| call.in_precision(precision)).collect();
        let name = calls[0].name(precision);
        let report = |before: Option<&Vec<Timing>>, after: &[Timing]| {
            let one = |(at, (call, after)): (usize, (&BlasCall, &Timing))| CallReport {
                routine: name.clone(),
                precision,
                call: call.describe(),
                before: before.map(|times| times[at].clone()),
                after: after.clone(),
                flops: call.flops(),
            };
            Comparison::Timed(calls.iter().zip(after).enumerate().map(one).collect())
        };
        let mut variants = vec![self.settings_of(tuned.iter().copied())];
        variants.extend((!tuned.is_empty()).then(Bindings::new));
        // Parameters are given up only for a call that is slower twice.
        let mut round = 0;
        let mut slower_before = None;
        loop {
            match self.measure(part, Subject::Routine(routine, None), variants.clone(), round)? {
                Ok(times) if times.len() == 1 => {
                    return Some(report(tuned.is_empty().then_some(&times[0]), &times[0]));
                }
                Ok(times) => match slowest(&times[1], &times[0]) {
                    None => return Some(report(Some(&times[1]), &times[0])),
                    Some((call, percent)) if slower_before == Some(call) || round == 2 => {
                        let at = calls[call].describe();
                        let why =
                            format!("with faster ones, {name} at {at} took {percent:.0}% longer");
                        let part = self.most_harmful(routine, call, &tuned)?;
                        return Some(Comparison::Blames(part, why));
                    }
                    Some((call, _)) => (round, slower_before) = (round + 1, Some(call)),
                },
                Err(Failed { variant: Some(1), .. }) => drop(variants.pop()),
                Err(Failed { variant: Some(_), detail }) if !tuned.is_empty() => {
                    // An older library may lack the routine, or a driver may fail on it.
                    let subject = Subject::Routine(routine, None);
                    if !routine.has_answer()
                        && self.measure(part, subject, vec![Bindings::new()], 0)?.is_err()
                    {
                        return Some(Comparison::Timed(Vec::new()));
                    }
                    let why = format!("with faster ones, {name} failed ({detail})");
                    return Some(Comparison::Blames(self.least_gain(&tuned), why));
                }
                Err(Failed { detail, .. }) => {
                    let why = format!("{name} could not be timed ({detail})");
                    return Some(Comparison::Fails(why));
                }
            }
        }
    }

    /// The part without which the call is fastest.
    fn most_harmful(&mut self, routine: Routine, call: usize, tuned: &[usize]) -> Option<usize> {
        if let [only] = tuned {
            return Some(*only);
        }
        let without =
            |left_out: &usize| self.settings_of(tuned.iter().copied().filter(|at| at != left_out));
        let variants = tuned.iter().map(without).collect();
        let subject = Subject::Routine(routine, Some(call));
        let Ok(times) = self.measure(&self.parts[tuned[0]], subject, variants, 0)? else {
            return Some(self.least_gain(tuned));
        };
        let times = tuned.iter().zip(times).map(|(part, column)| (*part, column[0].median_ms));
        times.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(part, _)| part)
    }

    /// One whose shipped parameters fail comes last.
    fn least_gain(&self, tuned: &[usize]) -> usize {
        let gain = |at: &usize| self.families[*at].gain.unwrap_or(f64::MAX);
        tuned.iter().copied().min_by(|a, b| gain(a).total_cmp(&gain(b))).unwrap_or_default()
    }
}
