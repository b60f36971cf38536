//! One routine's real calls with the shipped parameters, and with all that were chosen.

use farm_data::blas::{BlasCall, Routine};
use farm_expr::Bindings;
use farm_model::{CallReport, FamilyState, Timing};

use super::calls::{Failed, Shown, Subject, percent_longer, shown};
use super::settle::{Comparison, Settler};

/// A routine is timed until each of its calls is shown not to be slower, but at most this often.
const MOST_ROUNDS: u32 = 4;

/// One call's measurements. It is cleared once more of them show it not slower than slower.
#[derive(Clone, Default)]
struct Tally {
    slower: u32,
    not_slower: u32,
    /// From the last measurement until it was cleared. `before` is `None` if the shipped parameters fail.
    before: Option<Timing>,
    after: Timing,
    last: Option<Shown>,
}

impl Tally {
    fn is_cleared(&self) -> bool {
        self.not_slower > self.slower
    }

    fn add(&mut self, before: &Timing, after: &Timing) {
        if !self.is_cleared() {
            let shown = shown(before, after);
            self.slower += u32::from(shown == Shown::Slower);
            self.not_slower += u32::from(shown == Shown::NotSlower);
            self.before = Some(before.clone());
            self.after = after.clone();
            self.last = Some(shown);
        }
    }

    fn percent_longer(&self) -> f64 {
        self.before.as_ref().map_or(0.0, |before| percent_longer(before, &self.after))
    }
}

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
        let report = |tallies: Vec<Tally>| {
            let one = |(call, Tally { before, after, .. }): (&BlasCall, Tally)| CallReport {
                routine: name.clone(),
                precision,
                call: call.describe(),
                before,
                after,
                flops: call.flops(),
            };
            Comparison::Timed(calls.iter().zip(tallies).map(one).collect())
        };
        // A family whose shipped parameters fail has none to go back to.
        let optional = tuned.iter().copied().filter(|at| self.families[*at].gain.is_some());
        let optional: Vec<_> = optional.collect();
        let subject = Subject::Routine(routine, None);
        let mut variants = vec![self.settings_of(tuned.iter().copied())];
        variants.extend((!tuned.is_empty()).then(Bindings::new));
        let mut tallies = vec![Tally::default(); calls.len()];
        let mut round = 0;
        loop {
            let times = match self.measure(part, subject, variants.clone(), round)? {
                Ok(times) => times,
                Err(Failed { variant: Some(1), .. }) => {
                    variants.pop();
                    continue;
                }
                Err(Failed { variant: Some(_), detail }) if !tuned.is_empty() => {
                    // An older library may lack the routine, or a driver may fail on it.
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
                    return Some(match optional.is_empty() {
                        true => Comparison::Fails(why),
                        false => Comparison::Inconclusive(optional, why),
                    });
                }
            };
            if let [only] = &times[..] {
                let alone = |after: &Timing| Tally {
                    before: tuned.is_empty().then(|| after.clone()),
                    after: after.clone(),
                    ..Tally::default()
                };
                return Some(report(only.iter().map(alone).collect()));
            }
            for (tally, before, after) in itertools::izip!(&mut tallies, &times[1], &times[0]) {
                tally.add(before, after);
            }
            round += 1;
            let open = tallies.iter().enumerate().filter(|(_, tally)| !tally.is_cleared());
            let worst = open.max_by(|(_, a), (_, b)| {
                a.slower.cmp(&b.slower).then(a.percent_longer().total_cmp(&b.percent_longer()))
            });
            let Some((call, tally)) = worst else { return Some(report(tallies)) };
            let at = calls[call].describe();
            let why = match tally.last {
                _ if tally.slower > 1 => {
                    format!(
                        "with faster ones, {name} at {at} took {:.0}% longer",
                        tally.percent_longer()
                    )
                }
                _ if round < MOST_ROUNDS => continue,
                _ if optional.is_empty() => return Some(report(tallies)),
                Some(Shown::Disturbed) => {
                    let cause = &tally.after.disturbed;
                    let why = format!(
                        "with faster ones, the timing of {name} at {at} was disturbed ({cause})"
                    );
                    return Some(Comparison::Inconclusive(optional, why));
                }
                _ => format!("with faster ones, {name} at {at} was not shown to be as fast"),
            };
            let suspects = if tally.slower > 1 { &tuned } else { &optional };
            return Some(Comparison::Blames(self.most_harmful(routine, call, suspects)?, why));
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
