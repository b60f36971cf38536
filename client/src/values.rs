//! How options' values are read.

use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use farm_expr::{Bindings, Value};
use farm_model::Precision;
use farm_spec::parse_milliseconds;
use strum::VariantNames;

/// A time such as `2m`. Python may also give a number of seconds.
#[derive(Clone, Copy, serde::Deserialize)]
#[serde(try_from = "Value")]
pub struct Time {
    pub milliseconds: u64,
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_milliseconds(text).map(|milliseconds| Self { milliseconds })
    }
}

impl TryFrom<Value> for Time {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        match value.as_f64() {
            Some(seconds) => format!("{:.0}ms", seconds * 1000.0).parse(),
            None => value.to_string().parse(),
        }
    }
}

pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS.iter().map(PossibleValue::new))
        .try_map(|name| name.parse::<T>())
}

pub fn matrix_size() -> impl TypedValueParser<Value = i64> {
    clap::value_parser!(i64).range(1..=i64::from(i32::MAX))
}

pub fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("expected a finite number")
}

pub fn precision(text: &str) -> Result<Precision, String> {
    let is_meant = |precision: &Precision| {
        let code = precision.code();
        let names =
            [precision.to_string(), code.to_string(), format!("fp{code}"), format!("f{code}")];
        let short = [precision.letter().to_string(), precision.element().to_string()];
        names.iter().chain(&short).any(|name| name.eq_ignore_ascii_case(text))
    };
    let unknown = || format!("there are {}", Precision::VARIANTS.join(", "));
    Precision::ALL.into_iter().find(is_meant).ok_or_else(unknown)
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
        Some((key, value)) if !key.is_empty() => Ok((key.into(), value.into())),
        _ => Err(format!("`{text}` is not NAME=VALUE")),
    }
}

pub fn values(text: &str) -> Result<Bindings, String> {
    let binding = |part| {
        let (name, value) = pair(part)?;
        let number = Value::parse_number(&value).transpose().map_err(|error| error.to_string())?;
        Ok((name, number.unwrap_or_else(|| value.as_str().into())))
    };
    text.split(',').filter(|part| !part.trim().is_empty()).map(binding).collect()
}

pub fn shape(text: &str) -> Result<Bindings, String> {
    let sizes: Result<Vec<i64>, _> =
        text.split(['x', 'X']).map(|size| size.trim().parse()).collect();
    if let Ok(&[m, n, k]) = sizes.as_deref() {
        let sizes = [("M", m), ("N", n), ("K", k)];
        return Ok(sizes.map(|(name, size)| (name.to_owned(), size.into())).into());
    }
    let shape = values(text)?;
    match shape.values().find(|value| value.rounded().is_none()) {
        Some(text) => Err(format!("`{text}` is not a number")),
        None => Ok(shape),
    }
}
