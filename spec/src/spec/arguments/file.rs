//! An argument as specs and suites write it. docs/arguments.md describes each key.

use farm_expr::Value;
use serde::Deserialize;
use toml::Spanned;

use crate::spec::written::{Formula, Many};

/// A keyword, a number, an expression, a list or a file's name.
pub type Contents = Spanned<Many<Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArgFile {
    /// An argument that is written inside a step needs no name.
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub element: Spanned<String>,
    pub value: Option<Contents>,
    pub size: Option<Formula>,
    #[serde(default)]
    pub local: bool,
    pub fill: Option<Contents>,
    pub range: Option<[Value; 2]>,
    pub file: Option<Spanned<String>>,
    #[serde(default)]
    pub output: bool,
    /// A kernel may leave anything in it.
    #[serde(default)]
    pub scratch: bool,
    pub expect: Option<Contents>,
    pub tolerance: Option<ToleranceFile>,
    pub image: Option<Spanned<ImageFile>>,
    /// The buffer that it is a part of.
    pub of: Option<Spanned<String>>,
    pub offset: Option<Formula>,
    #[serde(default)]
    pub null: bool,
    pub fields: Option<Vec<Spanned<FieldFile>>>,
    #[serde(default)]
    pub packed: bool,
    /// A struct's whole size.
    pub bytes: Option<usize>,
    pub addressing: Option<Spanned<String>>,
    pub filter: Option<Spanned<String>>,
    #[serde(default, alias = "normalised")]
    pub normalized: bool,
    /// Whether the kernel is meant to read its bytes as another type. If that is not said, it may do
    /// so only with a buffer of bytes.
    pub reinterpret: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImageFile {
    pub size: Vec<Formula>,
    pub layers: Option<Formula>,
    pub order: Spanned<String>,
    #[serde(default, alias = "normalised")]
    pub normalized: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldFile {
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub element: Spanned<String>,
    /// Makes it an array.
    pub size: Option<std::num::NonZeroUsize>,
    pub fields: Option<Vec<Spanned<FieldFile>>>,
    #[serde(default)]
    pub packed: bool,
    pub bytes: Option<usize>,
    /// In bytes, from the start of the struct that has the field.
    pub offset: Option<usize>,
    pub value: Option<Contents>,
    pub fill: Option<Contents>,
    pub range: Option<[Value; 2]>,
    pub tolerance: Option<ToleranceFile>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToleranceFile {
    pub absolute: Option<Formula>,
    pub relative: Option<Formula>,
    #[serde(default)]
    pub ulp: u64,
    pub outliers: Option<Formula>,
    #[serde(default)]
    pub any_order: bool,
    #[serde(default)]
    pub bits: bool,
}

impl ArgFile {
    /// Whether each key is given. A `tolerance` is let pass anywhere.
    pub(super) fn keys(&self) -> [(&'static str, bool); 19] {
        [
            ("value", self.value.is_some()),
            ("size", self.size.is_some()),
            ("local", self.local),
            ("fill", self.fill.is_some()),
            ("range", self.range.is_some()),
            ("file", self.file.is_some()),
            ("output", self.output),
            ("scratch", self.scratch),
            ("expect", self.expect.is_some()),
            ("image", self.image.is_some()),
            ("of", self.of.is_some()),
            ("offset", self.offset.is_some()),
            ("null", self.null),
            ("fields", self.fields.is_some()),
            ("packed", self.packed),
            ("bytes", self.bytes.is_some()),
            ("addressing", self.addressing.is_some()),
            ("filter", self.filter.is_some()),
            ("normalized", self.normalized),
        ]
    }
}

impl FieldFile {
    pub(super) fn keys(&self) -> [(&'static str, bool); 7] {
        [
            ("fields", self.fields.is_some()),
            ("packed", self.packed),
            ("bytes", self.bytes.is_some()),
            ("value", self.value.is_some()),
            ("fill", self.fill.is_some()),
            ("range", self.range.is_some()),
            ("tolerance", self.tolerance.is_some()),
        ]
    }
}

/// The `.npy` file that a `fill` or an `expect` names, if it names one.
pub fn npy_name(written: &Contents) -> Option<Spanned<String>> {
    match written.get_ref() {
        Many::One(Value::Text(name)) if name.to_lowercase().ends_with(".npy") => {
            Some(Spanned::new(written.span(), name.to_string()))
        }
        _ => None,
    }
}
