//! The values that parameters and expressions take.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// The longest text that a macro may stand for.
pub(crate) const MAX_MACRO_BYTES: usize = 4096;

/// A parameter value or the result of an expression. Truth values are the integers 0 and 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
pub enum Value {
    Int(i64),
    Float(f64),
    Text(Arc<str>),
}

/// Named values, in the order in which the spec lists them.
pub type Bindings = IndexMap<String, Value>;

impl Value {
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Int(n) => Some(*n as f64),
            Self::Float(x) => Some(*x),
            Self::Text(_) => None,
        }
    }

    /// The value as an integer, if it is a whole number.
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Int(n) => Some(*n),
            Self::Float(x) if x.fract() == 0.0 && x.abs() < 9e18 => Some(*x as i64),
            _ => None,
        }
    }

    /// Whether it can be the value of a `#define`.
    pub fn fits_a_macro(&self) -> bool {
        match self {
            Self::Int(_) => true,
            Self::Float(x) => x.is_finite(),
            Self::Text(text) => {
                text.len() <= MAX_MACRO_BYTES
                    && !text.contains(char::is_control)
                    && !text.ends_with('\\')
            }
        }
    }

    pub fn is_true(&self) -> bool {
        match self {
            Self::Text(text) => !text.is_empty(),
            number => number.as_f64() != Some(0.0),
        }
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Int(truth.into())
    }
}

impl From<i64> for Value {
    fn from(n: i64) -> Self {
        Self::Int(n)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

/// Prints the value as it is handed to the OpenCL preprocessor.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(n) => write!(f, "{n}"),
            // Debug keeps the point in `2.0`, without which C would see an integer.
            Self::Float(x) => write!(f, "{x:?}"),
            Self::Text(text) => f.write_str(text),
        }
    }
}

/// Writes bindings as `A=1 B=2`.
pub fn describe(bindings: &Bindings) -> String {
    let mut text = String::with_capacity(16 * bindings.len());
    for (name, value) in bindings {
        text.extend([if text.is_empty() { "" } else { " " }, name, "="]);
        fmt::write(&mut text, format_args!("{value}")).expect("a string takes any text");
    }
    text
}
