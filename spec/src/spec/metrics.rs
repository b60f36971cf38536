//! A spec's `[metrics]`, and the objective that a job ranks its configurations by.

use farm_expr::{Bindings, Value, is_identifier};
use farm_model::{Score, SearchOptions, Timing};

use super::formula::{Formula, Scope};
use super::written::{self, Table};
use super::{Spec, SpecError};
use crate::metering::Metering;

/// The two measured quantities, as objectives and in formulas. The metrics follow them.
const OBJECTIVES: [&str; 2] = ["time", "energy"];
const MEASURED: [&str; 2] = ["time_ms", "energy_j"];

pub struct Metrics(Vec<Metric>);

struct Metric {
    name: String,
    formula: Formula,
    reads_energy: bool,
}

/// Any but the least time.
#[derive(Clone, Debug, PartialEq)]
pub struct Objective {
    name: String,
    is_maximized: bool,
    /// Among the measured quantities and the metrics.
    position: usize,
}

impl std::fmt::Display for Objective {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{}", if self.is_maximized { "max:" } else { "" }, self.name)
    }
}

impl Metrics {
    /// Each may read those before it.
    pub fn compile(table: &Table<written::Formula>, scope: &Scope) -> Result<Self, SpecError> {
        let mut metrics = Self(Vec::new());
        let mut names = MEASURED.map(String::from).to_vec();
        for (name, written) in table {
            let text = name.get_ref();
            if !is_identifier(text)
                || OBJECTIVES.contains(&&**text)
                || names.contains(text)
                || scope.names.contains(text)
            {
                let cause = format!(
                    "`{text}` cannot be a metric's name, which is a word that names nothing else"
                );
                return Err(scope.error(name.span(), cause));
            }
            let formula = scope.with(&names).formula(written)?;
            let slots = formula.expr.slots().into_iter();
            let mut read = slots.filter_map(|slot| slot.checked_sub(scope.names.len()));
            let reads_energy = read.any(|position| metrics.reads_energy(position));
            metrics.0.push(Metric { name: text.clone(), formula, reads_energy });
            names.push(text.clone());
        }
        Ok(metrics)
    }

    fn reads_energy(&self, position: usize) -> bool {
        let metric = position.checked_sub(MEASURED.len());
        metric.map_or(position == 1, |index| self.0[index].reads_energy)
    }

    /// The measured quantities and the metrics. One that cannot be worked out is its cause in words.
    fn evaluate(&self, mut values: Vec<Value>, time_ms: f64, joules: Option<f64>) -> Vec<Value> {
        let own = values.len();
        values.push(Value::Float(time_ms));
        values.push(joules.map_or("no energy was measured".into(), Value::Float));
        for metric in &self.0 {
            let number = metric.formula.number(&values);
            values.push(number.map_or_else(|error| Value::from(&*error.cause), Value::Float));
        }
        values.split_off(own)
    }
}

impl Spec {
    pub fn objective(&self, written: &str) -> Result<Option<Objective>, SpecError> {
        let (direction, name) = written.split_once(':').unwrap_or(("min", written));
        let is_maximized = direction.trim().eq_ignore_ascii_case("max");
        let metrics = self.metrics.0.iter().map(|metric| &*metric.name);
        let known: Vec<_> = OBJECTIVES.into_iter().chain(metrics).collect();
        let among = |names: &[&str]| names.iter().position(|known| *known == name.trim());
        let position = among(&known).or(among(&MEASURED));
        match position.filter(|_| is_maximized || direction.trim().eq_ignore_ascii_case("min")) {
            _ if written.is_empty() => Ok(None),
            Some(0) if !is_maximized => Ok(None),
            Some(position) => {
                Ok(Some(Objective { name: known[position].into(), is_maximized, position }))
            }
            None => Err(SpecError::new(
                "--objective",
                format!(
                    "`{written:.80}` is not NAME or max:NAME, for one of: {}. The spec's [metrics] can add more",
                    known.join(", ")
                ),
            )),
        }
    }

    pub fn metering(&self, options: &SearchOptions, objective: Option<&Objective>) -> Metering {
        if objective.is_some_and(|objective| self.metrics.reads_energy(objective.position)) {
            Metering::Required
        } else if options.energy || self.metrics.0.iter().any(|metric| metric.reads_energy) {
            Metering::IfMetered
        } else {
            Metering::Off
        }
    }

    /// Gives a measurement its metrics and its score. An error says why it can have no score.
    pub fn rate(
        &self,
        objective: Option<&Objective>,
        (problem, parameters): (&Bindings, &Bindings),
        timing: &mut Timing,
    ) -> Result<(), String> {
        if self.metrics.0.is_empty() && objective.is_none() {
            return Ok(());
        }
        let values = self.values(problem, parameters).map_err(|error| error.cause)?;
        let time_ms = timing.median_ms;
        let energy = timing.energy.clone();
        let joules = energy.as_ref().map(|energy| energy.joules);
        let all = self.metrics.evaluate(values.clone(), time_ms, joules);
        let named = self.metrics.0.iter().zip(&all[MEASURED.len()..]);
        timing.metrics = named
            .filter(|(_, value)| value.as_f64().is_some())
            .map(|(metric, value)| (metric.name.clone(), value.clone()))
            .collect();
        let Some(&Objective { ref name, is_maximized, position }) = objective else {
            return Ok(());
        };
        // Configurations are compared by ratios.
        let value = all[position].as_f64().filter(|value| value.is_normal() && *value > 0.0);
        let value = value.ok_or_else(|| {
            format!("the objective `{name}` must be a number above zero: {}", all[position])
        })?;
        let moved = |time_ms, joules| {
            let all = self.metrics.evaluate(values.clone(), time_ms, joules);
            all[position].as_f64().map_or(0.0, |other| other - value)
        };
        let by_time = moved(time_ms + timing.uncertainty_ms(), joules);
        let by_energy =
            moved(time_ms, energy.map(|energy| energy.joules + energy.uncertainty_joules));
        let uncertainty = by_time.hypot(by_energy);
        timing.score = Some(Score { objective: name.clone(), is_maximized, value, uncertainty });
        Ok(())
    }
}
