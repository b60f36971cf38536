//! `#include MACRO`, where the header may differ from one configuration to the next.
//!
//! Every header that it can name is written out, each under an `#if`. That cannot compare text, so
//! a build also gets a number for the value of each macro that takes part in the choice.

use farm_expr::{Bindings, Value, overridden};
use farm_opencl_c::macros::{EITHER_DRIVER, Macros};
use farm_opencl_c::preprocess::preprocess;
use farm_search::space::Parameter;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::allowance::Allowance;

const VALUE_PREFIX: &str = "FARM_VALUE_OF_";
const MARKER: &str = "FARM_INCLUDES";
const MAX_CHOICES: usize = 256;

/// What the builds of a source may define.
#[derive(Default)]
pub struct Builds {
    pub options: String,
    pub macros: Vec<Parameter>,
}

/// A header's name with its quotes or brackets, and the condition under which it is the one.
pub(super) type Choice = (String, String);

pub fn value_macro(name: &str, value: &Value) -> (String, Value) {
    let digest = blake3::hash(value.to_string().as_bytes());
    let number = u32::from_be_bytes(*digest.as_bytes().first_chunk().expect("a digest is longer"));
    (format!("{VALUE_PREFIX}{name}"), Value::Int(i64::from(number >> 1) + 1))
}

/// The macros whose numbers a written-out source compares.
pub fn value_macros_in(source: &str) -> Vec<String> {
    let names = source.split(VALUE_PREFIX).skip(1).filter_map(|rest| rest.split(' ').next());
    names.unique().map(str::to_owned).collect()
}

impl Builds {
    /// The headers that `words` may stand for, after the text `before`.
    pub(super) fn choices(
        &self,
        before: &str,
        words: &str,
        reading: &Allowance,
    ) -> Result<Vec<Choice>, String> {
        let text = format!("{before}{MARKER} {words}\n");
        let read: Vec<_> =
            self.macros.iter().filter(|parameter| text.contains(&parameter.name)).collect();
        let first: Bindings = read.iter().copied().map(Parameter::first).collect();
        let header_with = |changed: &Bindings| {
            reading.spend(2 * text.len())?;
            self.header(&text, &overridden(&first, changed))
        };
        let mut combinations = vec![Bindings::new()];
        for Parameter { name, values } in read {
            let with = |others: &Bindings, value: &Value| -> Bindings {
                others.clone().into_iter().chain([(name.clone(), value.clone())]).collect()
            };
            // Even with one value it is compared, since a job may give it another.
            let mut matters = words.contains(name);
            for others in &combinations {
                let usual = header_with(others)?;
                for value in &values[1..] {
                    matters = matters || header_with(&with(others, value))? != usual;
                }
            }
            if matters && combinations.len() * values.len() > MAX_CHOICES {
                return Err(format!(
                    "the header depends on more than {MAX_CHOICES} combinations of values"
                ));
            } else if matters {
                let pairs = combinations.iter().cartesian_product(values);
                combinations = pairs.map(|(others, value)| with(others, value)).collect();
            }
        }
        let mut conditions = IndexMap::<_, Vec<_>>::new();
        for values in combinations {
            let tests = values.iter().map(|(name, value)| value_macro(name, value));
            let tests: String =
                tests.map(|(name, number)| format!(" && {name} == {number}")).collect();
            if let Some(header) = header_with(&values)? {
                conditions.entry(header).or_default().push(format!("1{tests}"));
            }
        }
        Ok(conditions.into_iter().map(|(header, any)| (header, any.join(" || "))).collect())
    }

    fn header(&self, text: &str, values: &Bindings) -> Result<Option<String>, String> {
        let mut macros = Macros::in_options(&self.options);
        let numbers = values.iter().map(|(name, value)| value_macro(name, value));
        let all = values.clone().into_iter().chain(numbers);
        macros.defined.extend(all.map(|(name, value)| (name, value.to_string())));
        let mut headers = Vec::new();
        for driver in EITHER_DRIVER {
            let tokens = preprocess(text, &Macros { driver, ..macros.clone() })?.tokens;
            let marker = tokens.iter().rposition(|token| token == MARKER);
            let named = marker.map(|at| tokens[at + 1..].concat());
            headers.extend(named.filter(|name| name.starts_with(['"', '<'])));
        }
        match &headers[..] {
            [one, other] if one != other => Err(format!(
                "a driver's own macros choose between {one} and {other}; include each under its own #if"
            )),
            _ => Ok(headers.pop()),
        }
    }
}
