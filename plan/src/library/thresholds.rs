//! Families that only real calls can tune. They are timed with the new kernels in place.

use farm_blas::library::{Family, Method};
use farm_expr::Bindings;
use farm_model::{FamilyReport, FamilyState, Ranked, Timing};

use super::Part;
use super::calls::{Failed, SQUARES, Subject, clear_gain, mean_ms, slowest};
use super::settle::{Decision, Settler};

/// A crossover is a multiple of this, as in the library's database.
const STEP: usize = 64;
/// The second kernel has taken over once it has led at this many sizes in a row.
const LEADS: usize = 2;

/// Each value with its times for the same calls.
type Table = Vec<(i64, Vec<Timing>)>;

fn parameters(part: &Part, value: i64) -> Bindings {
    [(part.kernel.family.parameters[0].into(), value.into())].into()
}

impl Settler<'_> {
    /// Does nothing for a kernel.
    pub fn decide_threshold(&mut self, at: usize) {
        let part = &self.parts[at];
        let family = self.parts[at].kernel.family;
        let shipped = part.shipped.as_ref().and_then(|values| values.first()?.1.as_i64());
        let Some(shipped) = shipped.filter(|_| family.kernel().is_none() && part.failure.is_none())
        else {
            return;
        };
        self.families[at] = part.report(None);
        let kernels: Vec<_> =
            self.parts_of(family.built_by).into_iter().filter(|other| *other != at).collect();
        if kernels.iter().any(|other| self.families[*other].state == FamilyState::Open) {
            return;
        }
        let base = self.settings_of(kernels);
        let with = |value| {
            base.clone().into_iter().chain(family.settings(&parameters(part, value))).collect()
        };
        let table = match family.method {
            Method::Choice(values) => self.time_choices(part, values, shipped, &with),
            Method::Crossover | Method::Search(_) => self.time_crossovers(part, shipped, &with),
        };
        self.families[at] = match table {
            None => return,
            Some(Ok(table)) => self.choose(part, table, shipped),
            Some(Err(why)) => part.report(Some(Decision::Failed(format!("real calls: {why}")))),
        };
    }

    fn time_choices(
        &mut self,
        part: &Part,
        values: &[i64],
        shipped: i64,
        with: &dyn Fn(i64) -> Bindings,
    ) -> Option<Result<Table, String>> {
        let mut values: Vec<_> =
            values.iter().copied().filter(|value| *value != shipped).chain([shipped]).collect();
        let checked = part.kernel.family.checked_calls.len();
        loop {
            let variants = values.iter().map(|value| with(*value)).collect();
            match self.measure(part, Subject::Family, variants, 0)? {
                Ok(times) => {
                    let timed =
                        times.iter().map(|column| column.iter().skip(checked).cloned().collect());
                    return Some(Ok(values.into_iter().zip(timed).collect()));
                }
                Err(Failed { variant: Some(wrong), .. }) if values.len() > 1 => {
                    _ = values.remove(*wrong)
                }
                Err(failed) => return Some(Err(failed.detail.clone())),
            }
        }
    }

    /// Both kernels are timed at each size. That gives what any crossover would make of those sizes.
    fn time_crossovers(
        &mut self,
        part: &Part,
        shipped: i64,
        with: &dyn Fn(i64) -> Bindings,
    ) -> Option<Result<Table, String>> {
        let mut sizes: Vec<(usize, Timing, Timing)> = Vec::new();
        for group in 0..SQUARES.len() {
            let calls = self.plan.squares(part.kernel, group);
            let leads = sizes
                .iter()
                .rev()
                .take_while(|(_, below, above)| above.median_ms < below.median_ms);
            if calls.is_empty() || leads.count() >= LEADS {
                break;
            }
            let variants = vec![with(Family::NEVER), with(0)];
            let times = match self.measure(part, Subject::Squares(group), variants, 0)? {
                Ok(times) => times,
                Err(failed) => return Some(Err(failed.detail.clone())),
            };
            let sides = calls.iter().map(|call| call.1[0]);
            sizes.extend(itertools::izip!(sides, times[0].clone(), times[1].clone()));
        }
        let between =
            sizes.windows(2).map(|two| ((two[0].0 + two[1].0) / 2).next_multiple_of(STEP));
        let values =
            [STEP].into_iter().chain(between).chain(sizes.last().map(|last| last.0 + STEP));
        let row = |value: i64| {
            let taken = sizes
                .iter()
                .map(|(side, below, above)| if (*side as i64) < value { below } else { above });
            (value, taken.cloned().collect())
        };
        let others = values.map(|size| size as i64).filter(|size| *size != shipped);
        Some(Ok(others.chain([shipped]).map(row).collect()))
    }

    fn choose(&self, part: &Part, mut table: Table, shipped: i64) -> FamilyReport {
        table.sort_by(|a, b| mean_ms(&a.1).total_cmp(&mean_ms(&b.1)));
        let harm = |(value, _): &(i64, _)| self.harm_of(part, &parameters(part, *value));
        let mut harmless = table.iter().filter(|row| harm(row).is_none());
        let why_not = table.iter().find_map(harm).unwrap_or("nothing faster was found".into());
        let decision = match table.iter().find(|(value, _)| *value == shipped) {
            None => harmless.next().map_or(Decision::Failed(why_not), |(value, _)| {
                Decision::Tuned(parameters(part, *value), None)
            }),
            Some((_, before)) => {
                let better = |(value, after): &(i64, Vec<Timing>)| {
                    // Two crossovers share most of their times, which would thin a gain out.
                    let both = before.iter().cloned().zip(after.iter().cloned());
                    let (old, new): (Vec<_>, Vec<_>) = both.filter(|(old, new)| old != new).unzip();
                    clear_gain(&old, &new).filter(|_| slowest(&old, &new).is_none())?;
                    let gain = mean_ms(before) / mean_ms(after);
                    Some(Decision::Tuned(parameters(part, *value), Some(gain)))
                };
                harmless.find_map(better).unwrap_or(Decision::Shipped(why_not))
            }
        };
        let candidate = |(value, times): &(i64, Vec<Timing>)| Ranked {
            parameters: parameters(part, *value),
            timing: Timing { median_ms: mean_ms(times), spread_ms: 0.0, ..times[0].clone() },
            ..Ranked::default()
        };
        let problem = part.kernel.family.sizes_with(&self.plan.shape);
        let candidates = table.iter().map(candidate).collect();
        FamilyReport { problem, candidates, ..part.report(Some(decision)) }
    }
}
