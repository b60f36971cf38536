//! The values that parameters and expressions take.

use std::fmt;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// The longest text that a macro may stand for.
pub const MAX_MACRO_BYTES: usize = 4096;
/// Sizes stay below this, so that multiplying by an element's size cannot overflow.
pub const MAX_SIZE: usize = 1 << 48;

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

    /// The value as a size, or with a `least` of 0 as an offset or a count.
    pub fn as_size(&self, least: usize) -> Result<usize, String> {
        let what = if least == 0 { "an offset or a count" } else { "a size" };
        let size = self.as_i64().and_then(|size| usize::try_from(size).ok());
        size.filter(|size| (least..MAX_SIZE).contains(size))
            .ok_or_else(|| format!("{what} is a whole number from {least} to 2^48, not {self}"))
    }

    /// Whether this can be the value of a `#define`.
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

/// Whether C would take it as a name.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// `base`, with the values of `changes` in place of its own or after them.
pub fn overridden(base: &Bindings, changes: &Bindings) -> Bindings {
    base.clone().into_iter().chain(changes.clone()).collect()
}

/// Writes bindings as `A=1 B=2`.
pub fn describe(bindings: &Bindings) -> String {
    write_pairs(bindings.iter())
}

/// A text that is the same for equal bindings, in whichever order they are listed.
pub fn identity(bindings: &Bindings) -> String {
    let mut pairs: Vec<_> = bindings.iter().collect();
    pairs.sort_unstable_by_key(|(name, _)| *name);
    write_pairs(pairs.into_iter())
}

fn write_pairs<'a>(pairs: impl ExactSizeIterator<Item = (&'a String, &'a Value)>) -> String {
    let mut text = String::with_capacity(16 * pairs.len());
    for (name, value) in pairs {
        text.extend([if text.is_empty() { "" } else { " " }, name, "="]);
        fmt::write(&mut text, format_args!("{value}")).expect("a string takes any text");
    }
    text
}
