//! A tuning spec as it is written. docs/specs.md describes each key.

use indexmap::IndexMap;
use serde::Deserialize;
use toml::Spanned;

use crate::expr::Dialect;
use crate::value::Value;

/// A number, or a string that holds an expression.
pub type Formula = Spanned<Value>;
pub type Table<T> = IndexMap<Spanned<String>, T>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SpecFile {
    /// Defaults to the kernel's name.
    pub name: Option<String>,
    pub source: Spanned<String>,
    pub kernel: Spanned<String>,
    pub global: Spanned<Vec<Formula>>,
    /// Absent: the driver chooses.
    pub local: Option<Spanned<Vec<Formula>>>,
    #[serde(default)]
    pub constraints: Vec<Formula>,
    #[serde(default, alias = "build_options")]
    pub options: Many<String>,
    #[serde(default)]
    pub include: Vec<String>,
    #[serde(default)]
    pub requires: Vec<String>,
    pub timeout: Option<Spanned<String>>,
    pub compile_timeout: Option<Spanned<String>>,
    pub flops: Option<Formula>,
    #[serde(default)]
    pub dialect: Dialect,
    /// Problem values that are not made macros.
    #[serde(default)]
    pub run_time: Vec<Spanned<String>>,
    #[serde(default)]
    pub problem: Table<Spanned<Value>>,
    pub parameters: Table<Vec<Spanned<Value>>>,
    #[serde(default)]
    pub start: Table<Value>,
    pub args: Vec<Spanned<ArgFile>>,
    pub tolerance: Option<ToleranceFile>,
    pub reference: Option<Spanned<ReferenceFile>>,
    /// Other problems that the winner must also get right.
    #[serde(default)]
    pub checks: Vec<Table<Value>>,
}

/// Suites have more ways than specs to write what a buffer starts from and must end as.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArgFile<Fill = Value, Expect = String> {
    pub name: String,
    #[serde(rename = "type")]
    pub element: Spanned<String>,
    /// Makes it a scalar, or with a list a vector.
    pub value: Option<Spanned<Many<Value>>>,
    /// Makes it a buffer of this many elements.
    pub size: Option<Formula>,
    #[serde(default)]
    pub local: bool,
    pub fill: Option<Spanned<Fill>>,
    pub range: Option<[f64; 2]>,
    pub file: Option<Spanned<String>>,
    #[serde(default)]
    pub output: bool,
    pub expect: Option<Spanned<Expect>>,
    pub tolerance: Option<ToleranceFile>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToleranceFile {
    pub absolute: Option<Formula>,
    pub relative: Option<Formula>,
    #[serde(default)]
    pub ulp: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReferenceFile {
    pub kernel: Option<Spanned<String>>,
    /// Defaults to the tuned kernel's.
    pub source: Option<Spanned<String>>,
    pub global: Option<Spanned<Vec<Formula>>>,
    pub local: Option<Spanned<Vec<Formula>>>,
    /// Names of the arguments that it takes. Defaults to all.
    pub args: Option<Vec<Spanned<String>>>,
    pub gemm: Option<GemmFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GemmFile {
    pub m: Formula,
    pub n: Formula,
    pub k: Formula,
    /// Two parts make the matrices complex.
    pub alpha: Spanned<Many<Value>>,
    pub beta: Spanned<Many<Value>>,
    pub column_major: Option<Formula>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a value or a list of values")]
pub enum Many<T> {
    One(T),
    List(Vec<T>),
}

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl<T> Many<T> {
    pub fn items(&self) -> &[T] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::List(items) => items,
        }
    }
}
