//! The configurations that no other beats in both time and energy.

use farm_expr::Bindings;
use farm_model::Timing;

/// More are kept than that, since some may be dropped later.
const MAX_KEPT: usize = 4096;
const MAX_SHOWN: usize = 32;

/// Fastest first.
#[derive(Default)]
pub struct TradeOff(Vec<(Bindings, Timing)>);

impl TradeOff {
    pub fn add(&mut self, parameters: &Bindings, timing: &Timing) {
        if timing.energy.is_some() {
            let rank = self.0.partition_point(|(_, other)| other.median_ms <= timing.median_ms);
            self.0.insert(rank, (parameters.clone(), timing.clone()));
        }
        if self.0.len() > MAX_KEPT {
            self.0 = self.front(&|_| false).cloned().collect();
        }
    }

    pub fn front<'a>(
        &'a self,
        rejected: &'a dyn Fn(&Bindings) -> bool,
    ) -> impl Iterator<Item = &'a (Bindings, Timing)> {
        let mut least = f64::INFINITY;
        let saves_energy = move |(_, timing): &&(Bindings, Timing)| {
            let joules = timing.energy.as_ref().map_or(f64::INFINITY, |energy| energy.joules);
            let before = least;
            least = least.min(joules);
            joules < before
        };
        let kept = self.0.iter().filter(move |(parameters, _)| !rejected(parameters));
        kept.filter(saves_energy).take(MAX_SHOWN)
    }
}

#[cfg(test)]
mod tests {
    use farm_model::Energy;

    use super::*;

    #[test]
    fn a_slower_configuration_stays_only_if_it_saves_energy() {
        let mut all = TradeOff::default();
        for (n, median_ms, joules) in [(0, 3.0, 1.0), (1, 1.0, 5.0), (2, 2.0, 6.0), (3, 4.0, 1.0)] {
            let energy = Some(Energy { joules, ..Energy::default() });
            all.add(
                &[("N".into(), n.into())].into(),
                &Timing { median_ms, energy, ..Timing::default() },
            );
        }
        let front = |rejected: i64| {
            let is_rejected = |values: &Bindings| values["N"] == rejected.into();
            all.front(&is_rejected)
                .filter_map(|(values, _)| values["N"].as_i64())
                .collect::<Vec<_>>()
        };
        assert_eq!(front(-1), [1, 0]);
        assert_eq!(front(1), [2, 0]);
    }
}
