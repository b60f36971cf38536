//! Fills in `winners.h`.

use farm_expr::{Bindings, Value, describe};
use farm_model::Verification;
use farm_spec::SpecError;
use farm_spec::winners::{Entry, Rule, Winners};

use super::validity::Translator;
use crate::export::names::{comment, literal};

const TEMPLATE: &str = include_str!("winners.h");

pub fn header(winners: &Winners, stem: &str) -> Result<String, SpecError> {
    let prefix = stem.replace('-', "_");
    let prefix = if prefix.starts_with(|c: char| c.is_ascii_digit()) {
        format!("kernel_{prefix}")
    } else {
        prefix
    };
    let rules = || winners.entries.iter().map(|entry| &entry.rule);
    let problem = members(rules().map(|rule| &rule.problem));
    let parameters = members(rules().map(|rule| &rule.parameters));
    let entries = winners.entries.iter().map(|winner| entry(winner, &parameters));
    let declare = |members: &[(&String, Kind)]| match members {
        [] => "    char none;\n".to_owned(),
        _ => members.iter().map(|(name, kind)| format!("    {}{name};\n", kind.in_c())).collect(),
    };
    // Each marker is a line of its own. Users' text is only put in, and never searched.
    let entries = entries.collect::<Result<String, _>>()?;
    let line = |line: &str| match line.trim() {
        "// TITLE" => format!(
            "// The winners for {}, from farm's job {}.\n",
            comment(&winners.name),
            winners.job.short()
        ),
        "int problem_values;" => declare(&problem),
        "int parameter_values;" => declare(&parameters),
        "// ENTRIES" => entries.clone(),
        _ => {
            line.replace("tuned_", &format!("{prefix}_"))
                .replace("TUNED_", &format!("{}_", prefix.to_uppercase()))
                + "\n"
        }
    };
    Ok(TEMPLATE.lines().map(line).collect())
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Integer,
    Real,
    Word,
}

impl Kind {
    fn of(value: &Value) -> Self {
        match value {
            Value::Int(_) => Self::Integer,
            Value::Float(_) => Self::Real,
            Value::Text(_) => Self::Word,
        }
    }

    fn in_c(self) -> &'static str {
        ["long long ", "double ", "const char *"][self as usize]
    }
}

/// Each name, with a kind that holds all of its values.
fn members<'a>(all: impl Iterator<Item = &'a Bindings> + Clone) -> Vec<(&'a String, Kind)> {
    let kind = |name| {
        all.clone()
            .filter_map(|values| values.get(name))
            .map(Kind::of)
            .max()
            .unwrap_or(Kind::Integer)
    };
    all.clone().take(1).flat_map(Bindings::keys).map(|name| (name, kind(name))).collect()
}

fn entry(
    Entry { device, verified, verification, rule }: &Entry,
    parameters: &[(&String, Kind)],
) -> Result<String, SpecError> {
    let rank = device.as_ref().map_or("2".into(), |device| {
        format!(
            "farm_rank(&device, {}, {}, {})",
            literal(&device.name),
            literal(&device.platform),
            literal(&device.driver)
        )
    });
    let mut conditions = String::new();
    let mut distance = "0".to_owned();
    for (name, value) in &rule.problem {
        match value.as_f64() {
            Some(own) => distance += &format!(" + farm_apart({own:?}, (double)problem.{name})"),
            None => {
                conditions += &format!(
                    "\n        && problem.{name} && !strcmp(problem.{name}, {})",
                    literal(value.to_string())
                )
            }
        }
    }
    let assign = |(name, kind): &(&String, Kind)| match (kind, &rule.parameters[*name]) {
        (Kind::Word, value) => {
            format!("        choice->parameters.{name} = {};\n", literal(value.to_string()))
        }
        (_, value) => format!("        choice->parameters.{name} = {value};\n"),
    };
    Ok(format!(
        "    {{ // {}\n{}
    if (is_valid{conditions}
        && farm_is_nearest(&best, {rank}, {distance})) {{
        farm_set(&choice->launch, {}, global, local, offset);
        length = snprintf(choice->options, sizeof choice->options, {});
{}        choice->chosen_for = {};
        choice->is_fallback = {};
        choice->is_verified = {};
        choice->verification = {};
    }}
    }}\n",
        comment(&describe(&rule.parameters)),
        Translator::new(rule).statements()?,
        rule.launch.global.len(),
        options(rule),
        parameters.iter().map(assign).collect::<String>(),
        literal(describe(&rule.problem)),
        u8::from(device.is_none()),
        u8::from(*verified),
        literal(verification.iter().flat_map(Verification::lines).collect::<Vec<_>>().join("\n")),
    ))
}

/// A format and its arguments.
fn options(rule: &Rule) -> String {
    let escaped = rule.options.replace('%', "%%");
    let mut arguments = String::new();
    let mut parts = escaped.split('{');
    let mut format = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let known = part
            .split_once('}')
            .and_then(|(name, rest)| Some((name, rule.problem.get(name)?, rest)));
        let Some((name, value, rest)) = known else {
            format += &format!("{{{part}");
            continue;
        };
        let (conversion, cast) = if Kind::of(value) == Kind::Integer {
            ("%lld", "long long")
        } else {
            ("%.17e", "double")
        };
        format += &format!("{conversion}{rest}");
        arguments += &format!(", ({cast})problem.{name}");
    }
    literal(format) + &arguments
}
