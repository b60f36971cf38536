//! A job's winners as an application carries them, and the choice among them.
//!
//! This is the JSON of `farm export --format header`. The C header beside it makes the same choice.

use std::collections::HashMap;

use farm_expr::{Bindings, Dialect, Expr, ExprError, Value};
use farm_model::{JobId, Limits, Verification};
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
    /// `None` in the files of releases before 0.3.0.
    #[serde(default)]
    pub verification: Option<Verification>,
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
    #[serde(flatten)]
    pub launch: LaunchSizes,
    /// The counters and variables of the steps.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LaunchSizes {
    pub global: Vec<String>,
    pub local: Vec<String>,
    pub offset: Vec<String>,
    /// For each argument in local memory.
    pub local_bytes: Vec<String>,
}

/// As much of a step as decides the sizes of launches. A variable is named by its place in the rule's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Launch(LaunchSizes),
    Set {
        variable: usize,
        value: String,
    },
    /// A step with a condition is a loop of one round.
    Loop {
        count: String,
        condition: String,
        counter: Option<usize>,
        steps: Vec<Step>,
    },
}

/// A configuration is not valid for a problem on which its loops take more rounds in all.
pub const MAX_ROUNDS: usize = 1_000_000;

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
    pub verification: Option<Verification>,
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
    /// A rule's expressions read the parameters, the constants, the problem, the device's limits and
    /// the variables, in that order.
    pub fn parse(&self, text: &str) -> Result<Expr, ExprError> {
        let own = self.parameters.keys().chain(self.constants.keys()).chain(self.problem.keys());
        let names: Vec<_> = own
            .cloned()
            .chain(Limits::default().constants().map(|(name, _)| name.into()))
            .chain(self.variables.iter().cloned())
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
        let values = values.chain(limits.constants().map(|(_, value)| value));
        let values = values.chain(rule.variables.iter().map(|_| Value::Int(0))).collect();
        let mut walk = Walk { rule, limits, values, parsed: HashMap::new(), rounds: 0 };
        for constraint in &rule.constraints {
            walk.value(constraint).filter(Value::is_true)?;
        }
        let [global_size, local_size, offset] = walk.launch(&rule.launch)?;
        walk.steps(&rule.steps)?;
        let fill_in = |options: String, (name, value): (&String, &Value)| {
            options.replace(&format!("{{{name}}}"), &value.to_string())
        };
        Some(Choice {
            options: rule.problem.keys().zip(&asked).fold(rule.options.clone(), fill_in),
            offset,
            parameters: rule.parameters.clone(),
            tuned_for: rule.problem.clone(),
            is_fallback: self.device.is_none(),
            verified: self.verified,
            verification: self.verification.clone(),
            global_size,
            local_size,
        })
    }
}

/// Works a rule out for one device and problem. Its methods return `None` where that is not valid.
struct Walk<'a> {
    rule: &'a Rule,
    limits: &'a Limits,
    values: Vec<Value>,
    parsed: HashMap<&'a str, Option<Expr>>,
    rounds: usize,
}

impl<'a> Walk<'a> {
    fn value(&mut self, text: &'a str) -> Option<Value> {
        let expr = self.parsed.entry(text).or_insert_with(|| self.rule.parse(text).ok());
        expr.as_ref()?.eval(&self.values).ok()
    }

    fn set(&mut self, variable: usize, value: Value) -> Option<()> {
        let first = self.values.len() - self.rule.variables.len();
        *self.values[first..].get_mut(variable)? = value;
        Some(())
    }

    /// The global size, the local size and the offset.
    fn launch(&mut self, launch: &'a LaunchSizes) -> Option<[Vec<usize>; 3]> {
        let limits = self.limits;
        let mut sizes = |texts: &'a [String], least| -> Option<Vec<_>> {
            texts.iter().map(|text| self.value(text)?.as_size(least).ok()).collect()
        };
        let global = sizes(&launch.global, 1)?;
        let local = sizes(&launch.local, 1)?;
        let offset = sizes(&launch.offset, 0)?;
        let local_bytes: usize = sizes(&launch.local_bytes, 1)?.iter().sum();
        let mut sides = local.iter().zip(&limits.max_work_item_sizes);
        let group: f64 = local.iter().map(|size| *size as f64).product();
        let fits = global.iter().zip(&local).all(|(global, local)| global % local == 0)
            && sides.all(|(size, most)| *size as u64 <= *most)
            && group <= limits.max_work_group_size as f64
            && local_bytes as u64 <= limits.local_memory_bytes;
        fits.then_some([global, local, offset])
    }

    fn steps(&mut self, steps: &'a [Step]) -> Option<()> {
        for step in steps {
            match step {
                Step::Launch(launch) => drop(self.launch(launch)?),
                Step::Set { variable, value } => {
                    let value = self.value(value)?;
                    self.set(*variable, value)?;
                }
                Step::Loop { count, condition, counter, steps } => {
                    for round in 0..self.value(count)?.as_size(0).ok()? {
                        self.rounds = Some(self.rounds + 1).filter(|all| *all <= MAX_ROUNDS)?;
                        if let Some(counter) = counter {
                            self.set(*counter, Value::Int(round as i64))?;
                        }
                        if !self.value(condition)?.is_true() {
                            break;
                        }
                        self.steps(steps)?;
                    }
                }
            }
        }
        Some(())
    }
}
