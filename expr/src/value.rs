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
///
/// A *wide* integer, from 2^63 to 2^64 - 1, is kept as the text of its digits, which TOML, the API and
/// the preprocessor all carry exactly.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, from = "Written")]
pub enum Value {
    Int(i64),
    Float(f64),
    Text(Arc<str>),
}

/// The first variant that fits is taken, so a wide integer needs one before `Float`.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
enum Written {
    Int(i64),
    Wide(u64),
    Float(f64),
    Text(Arc<str>),
}

impl From<Written> for Value {
    fn from(written: Written) -> Self {
        match written {
            Written::Int(n) => Self::Int(n),
            Written::Wide(n) => Self::unsigned(n),
            Written::Float(x) => Self::Float(x),
            Written::Text(text) => Self::Text(text),
        }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the integer {0:.40} does not fit in 64 bits")]
pub struct IntegerTooLarge(pub String);

/// Named values, in the order in which the spec lists them.
pub type Bindings = IndexMap<String, Value>;

impl Value {
    pub fn unsigned(n: u64) -> Self {
        i64::try_from(n).map_or_else(|_| Self::Text(n.to_string().into()), Self::Int)
    }

    /// Returns `None` if the text is no finite decimal number. An integer never becomes a real.
    pub fn parse_number(text: &str) -> Option<Result<Self, IntegerTooLarge>> {
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return text.parse().ok().filter(|x: &f64| x.is_finite()).map(Self::Float).map(Ok);
        }
        let integer = text.parse().map(Self::Int).or_else(|_| text.parse().map(Self::unsigned));
        Some(integer.map_err(|_| IntegerTooLarge(text.into())))
    }

    /// The value of a wide integer.
    pub fn as_wide(&self) -> Option<u64> {
        let Self::Text(digits) = self else { return None };
        digits.trim().parse().ok().filter(|n| i64::try_from(*n).is_err())
    }

    /// The value of an integer of either width.
    pub fn as_i128(&self) -> Option<i128> {
        self.as_i64().map(i128::from).or_else(|| self.as_wide().map(i128::from))
    }

    /// The value for a place that holds only reals, where a wide integer is rounded too.
    pub fn rounded(&self) -> Option<f64> {
        self.as_f64().or_else(|| self.as_wide().map(|n| n as f64))
    }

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
