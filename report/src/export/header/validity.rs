//! The C that says whether a configuration is valid for a device and a problem.

use farm_expr::{Operand, Value};
use farm_spec::SpecError;
use farm_spec::winners::{LaunchSizes, MAX_ROUNDS, Rule, Step};

/// Translates one rule's expressions.
pub struct Translator<'a> {
    rule: &'a Rule,
    /// They line up with the names of [`Rule::parse`].
    operands: Vec<Operand>,
}

impl<'a> Translator<'a> {
    pub fn new(rule: &'a Rule) -> Self {
        let code = |text: String, is_integer| Operand::Code { text, is_integer };
        let known =
            rule.parameters.values().chain(rule.constants.values()).cloned().map(Operand::Known);
        let asked = rule.problem.iter().map(|(name, value)| match value {
            Value::Text(_) => Operand::Known(value.clone()),
            _ => code(format!("(double)problem.{name}"), matches!(value, Value::Int(_))),
        });
        let limits =
            ["group", "local_bytes", "units"].map(|name| code(format!("device.{name}"), true));
        let variables = (0..rule.variables.len()).map(|at| code(format!("variables[{at}]"), true));
        Self { rule, operands: known.chain(asked).chain(limits).chain(variables).collect() }
    }

    fn operand(&self, text: &str) -> Result<Operand, SpecError> {
        let expr = self.rule.parse(text).map_err(|error| SpecError::new(text, error))?;
        Ok(expr.in_c(&self.operands))
    }

    fn all(&self, texts: &[String]) -> Result<Vec<String>, SpecError> {
        texts.iter().map(|text| Ok(self.operand(text)?.text())).collect()
    }

    /// Statements that leave the answer in `is_valid`, and the rule's own launch in `global`, `local`
    /// and `offset`.
    pub fn statements(mut self) -> Result<String, SpecError> {
        let rule = self.rule;
        let mut lines = vec!["int is_valid = 1;".to_owned()];
        let holds = |condition| format!("is_valid = is_valid && farm_holds({condition});");
        lines.extend(self.all(&rule.constraints)?.into_iter().map(holds));
        if !rule.steps.is_empty() {
            lines.push(format!(
                "double variables[{}] = {{0}}, rounds = 0;",
                rule.variables.len().max(1)
            ));
            lines.push("(void)variables, (void)rounds;".into());
            lines.extend(self.steps(&rule.steps, 0)?);
        }
        lines.extend(self.launch(&rule.launch)?);
        Ok(Vec::from_iter(indented(lines)).join("\n"))
    }

    fn launch(&self, launch: &LaunchSizes) -> Result<Vec<String>, SpecError> {
        let list = |texts: &[String]| {
            self.all(texts).map(|all| if all.is_empty() { "0".into() } else { all.join(", ") })
        };
        Ok(vec![
            format!(
                "const double global[3] = {{{}}}, local[3] = {{{}}}, offset[3] = {{{}}};",
                list(&launch.global)?,
                list(&launch.local)?,
                list(&launch.offset)?
            ),
            format!(
                "is_valid = is_valid && farm_fits(&device, {}, global, local, offset, {}, {});",
                launch.global.len(),
                u8::from(!launch.local.is_empty()),
                [vec!["0".into()], self.all(&launch.local_bytes)?].concat().join(" + ")
            ),
        ])
    }

    /// `depth` keeps the names of nested loops apart.
    fn steps(&mut self, steps: &[Step], depth: usize) -> Result<Vec<String>, SpecError> {
        let mut lines = Vec::new();
        for step in steps {
            match step {
                Step::Launch(launch) => lines.extend(block("{".into(), self.launch(launch)?)),
                Step::Set { variable, value } => {
                    let value = self.operand(value)?;
                    lines.push(self.set(*variable, value));
                    lines.push(format!("is_valid = is_valid && isfinite(variables[{variable}]);"));
                }
                Step::Loop { count, condition, counter, steps } => {
                    let count = self.operand(count)?.text();
                    let round = Operand::Code { text: format!("round{depth}"), is_integer: true };
                    let mut body = Vec::from_iter(counter.map(|counter| self.set(counter, round)));
                    let condition = self.operand(condition)?.text();
                    body.push(format!(
                        "is_valid = ++rounds <= {MAX_ROUNDS} && isfinite({condition});"
                    ));
                    body.push(format!("if (!farm_holds({condition})) break;"));
                    body.extend(self.steps(steps, depth + 1)?);
                    lines.push(format!("is_valid = is_valid && farm_is_size({count}, 0);"));
                    let head = format!(
                        "for (double round{depth} = 0, count{depth} = {count}; \
                         is_valid && round{depth} < count{depth}; round{depth}++) {{"
                    );
                    lines.extend(block(head, body));
                }
            }
        }
        Ok(lines)
    }

    /// The assignment. Later expressions take the variable to be of the value's kind.
    fn set(&mut self, variable: usize, value: Operand) -> String {
        let text = format!("variables[{variable}]");
        let assignment = format!("{text} = {};", value.text());
        let slot = self.operands.len() - self.rule.variables.len() + variable;
        self.operands[slot] = match value {
            word @ Operand::Known(Value::Text(_)) => word,
            number => Operand::Code { text, is_integer: number.is_integer() },
        };
        assignment
    }
}

fn indented(lines: Vec<String>) -> impl Iterator<Item = String> {
    lines.into_iter().map(|line| format!("    {line}"))
}

fn block(head: String, body: Vec<String>) -> impl Iterator<Item = String> {
    [head].into_iter().chain(indented(body)).chain(["}".into()])
}
