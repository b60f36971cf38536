//! A job's winners as an application carries them, and the choice among them.
//!
//! This is the JSON of `farm export --format header`. The C header beside it makes the same choice.

use farm_expr::{Bindings, Dialect, Expr, ExprError, Value};
use farm_model::{JobId, Limits};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Winners {
    pub name: String,
    pub job: JobId,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// `None` for a configuration that is best across all of the job's classes.
    pub device: Option<DeviceName>,
    pub verified: bool,
    #[serde(flatten)]
    pub rule: Rule,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeviceName {
    pub name: String,
    pub platform: String,
    pub driver: String,
}

/// A configuration, with the expressions that say where it is valid and how it is launched there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rule {
    /// What it was tuned for. Its words must match, and its numbers should be near.
    pub problem: Bindings,
    pub parameters: Bindings,
    /// What else the expressions can read.
    pub constants: Bindings,
    /// `{NAME}` stands for one of the problem's numbers.
    pub options: String,
    pub dialect: Dialect,
    pub constraints: Vec<String>,
    /// Empty for a spec with steps.
    pub global: Vec<String>,
    pub local: Vec<String>,
    pub offset: Vec<String>,
    /// For each argument in local memory.
    pub local_bytes: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Choice {
    pub options: String,
    pub global_size: Vec<usize>,
    pub local_size: Vec<usize>,
    pub offset: Vec<usize>,
    pub parameters: Bindings,
    pub tuned_for: Bindings,
    pub is_fallback: bool,
    pub verified: bool,
}

impl Winners {
    /// The nearest that is valid: of this device and driver, else of this device, else of all.
    pub fn choose(
        &self,
        device: &DeviceName,
        limits: &Limits,
        problem: &Bindings,
    ) -> Result<Option<Choice>, String> {
        let first = self.entries.first().into_iter();
        let names: Vec<_> = first.flat_map(|entry| entry.rule.problem.keys().cloned()).collect();
        if problem.len() != names.len() || !names.iter().all(|name| problem.contains_key(name)) {
            return Err(format!("the problem needs just these values: {}", names.join(", ")));
        }
        let rank = |entry: &Entry| match &entry.device {
            Some(own) if own == device => Some(0),
            Some(own) => {
                ((&own.name, &own.platform) == (&device.name, &device.platform)).then_some(1)
            }
            None => Some(2),
        };
        let valid = self.entries.iter().filter_map(|entry| {
            Some((rank(entry)?, entry.rule.distance(problem)?, entry.apply(limits, problem)?))
        });
        Ok(valid.min_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).map(|(.., choice)| choice))
    }
}

impl Rule {
    /// A rule's expressions read the parameters, the constants, the problem and the device's limits,
    /// in that order.
    pub fn parse(&self, text: &str) -> Result<Expr, ExprError> {
        let own = self.parameters.keys().chain(self.constants.keys()).chain(self.problem.keys());
        let names: Vec<_> = own
            .cloned()
            .chain(Limits::default().constants().map(|(name, _)| name.into()))
            .collect();
        Expr::parse(text, &names, self.dialect)
    }

    /// Sizes are compared by their ratios. `None` if a word differs.
    fn distance(&self, problem: &Bindings) -> Option<f64> {
        let apart =
            |(name, own): (&String, &Value)| match (own.as_f64(), problem.get(name)?.as_f64()) {
                (Some(own), Some(other)) => Some((own.abs().ln_1p() - other.abs().ln_1p()).abs()),
                _ => (*own == problem[name]).then_some(0.0),
            };
        self.problem.iter().map(apart).sum()
    }
}

impl Entry {
    /// Returns `None` if the configuration is not valid for this device and problem.
    fn apply(&self, limits: &Limits, problem: &Bindings) -> Option<Choice> {
        let rule = &self.rule;
        let typed = |(name, own): (&String, &Value)| match own {
            Value::Int(_) => problem.get(name)?.as_i64().map(Value::Int),
            Value::Float(_) => problem.get(name)?.as_f64().map(Value::Float),
            Value::Text(_) => Some(own.clone()),
        };
        let asked: Vec<_> = rule.problem.iter().map(typed).collect::<Option<_>>()?;
        let values = rule.parameters.values().chain(rule.constants.values()).chain(&asked).cloned();
        let values: Vec<_> = values.chain(limits.constants().map(|(_, value)| value)).collect();
        let value = |text: &String| rule.parse(text).ok()?.eval(&values).ok();
        let sizes = |texts: &[String], least| {
            texts.iter().map(|text| value(text)?.as_size(least).ok()).collect::<Option<Vec<_>>>()
        };
        let (global_size, local_size) = (sizes(&rule.global, 1)?, sizes(&rule.local, 1)?);
        let holds = |text| value(text).is_some_and(|value| value.is_true());
        let mut sides = local_size.iter().zip(&limits.max_work_item_sizes);
        let group: f64 = local_size.iter().map(|size| *size as f64).product();
        let is_valid = rule.constraints.iter().all(holds)
            && global_size.iter().zip(&local_size).all(|(global, local)| global % local == 0)
            && sides.all(|(size, most)| *size as u64 <= *most)
            && group <= limits.max_work_group_size as f64
            && sizes(&rule.local_bytes, 1)?.iter().sum::<usize>() as u64
                <= limits.local_memory_bytes;
        let fill_in = |options: String, (name, value): (&String, &Value)| {
            options.replace(&format!("{{{name}}}"), &value.to_string())
        };
        is_valid.then_some(Choice {
            options: rule.problem.keys().zip(&asked).fold(rule.options.clone(), fill_in),
            offset: sizes(&rule.offset, 0)?,
            parameters: rule.parameters.clone(),
            tuned_for: rule.problem.clone(),
            is_fallback: self.device.is_none(),
            verified: self.verified,
            global_size,
            local_size,
        })
    }
}
