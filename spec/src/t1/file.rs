//! The parts of a T1 file that matter here. `keys` lists all that it may have.

use farm_expr::Value;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct T1File {
    pub configuration_space: ConfigurationSpace,
    pub kernel_specification: Kernel,
    pub search: Option<Search>,
    #[serde(default)]
    pub budget: Vec<Budget>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ConfigurationSpace {
    pub tuning_parameters: Vec<Parameter>,
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Parameter {
    pub name: String,
    /// A Python list.
    pub values: String,
    #[serde(default)]
    pub default: serde_json::Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Condition {
    pub expression: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Search {
    pub name: String,
}

#[derive(Deserialize)]
#[serde(tag = "Type", content = "BudgetValue")]
pub enum Budget {
    /// In seconds.
    TuningDuration(f64),
    ConfigurationCount(f64),
    ConfigurationFraction(f64),
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Kernel {
    pub language: String,
    pub kernel_name: String,
    pub kernel_file: String,
    #[serde(default)]
    pub compiler_options: Vec<String>,
    /// `OpenCL` counts work-items; the others count work-groups.
    pub global_size_type: Option<String>,
    pub global_size: Option<Sizes>,
    pub local_size: Sizes,
    /// With the grid divisors, Kernel Tuner's way to give the global size.
    #[serde(default, deserialize_with = "one_or_more")]
    pub problem_size: Vec<i64>,
    pub grid_div_x: Option<Vec<String>>,
    pub grid_div_y: Option<Vec<String>>,
    pub grid_div_z: Option<Vec<String>>,
    #[serde(default)]
    pub arguments: Vec<Argument>,
    #[serde(default)]
    pub reference_arguments: Vec<Reference>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Sizes {
    pub x: Value,
    pub y: Option<Value>,
    pub z: Option<Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Argument {
    pub name: Option<String>,
    #[serde(rename = "Type")]
    pub element: String,
    pub memory_type: MemoryType,
    pub access_type: Option<AccessType>,
    pub size: Option<Value>,
    /// Kernel Tuner's mark for an output.
    #[serde(default)]
    pub output: serde_json::Value,
    #[serde(flatten)]
    pub contents: Contents,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Reference {
    pub target_name: String,
    pub validation_method: Option<Validation>,
    pub validation_threshold: Option<f64>,
    #[serde(flatten)]
    pub contents: Contents,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Contents {
    pub fill_type: Option<FillType>,
    pub fill_value: Option<Value>,
    pub data_source: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum MemoryType {
    Scalar,
    Vector,
    Local,
    Symbol,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum AccessType {
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

#[derive(Clone, Copy, Debug, Deserialize)]
pub enum FillType {
    Constant,
    Random,
    BinaryRaw,
    /// A Python expression of the index `i`.
    Generator,
    Script,
    BinaryHDF,
}

#[derive(Clone, Copy, Deserialize)]
pub enum Validation {
    AbsoluteDifference,
    SideBySideComparison,
    SideBySideRelativeComparison,
}

fn one_or_more<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<i64>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "ProblemSize is a whole number, or a list of them")]
    enum Sizes {
        One(i64),
        More(Vec<i64>),
    }
    Ok(match Option::deserialize(deserializer)? {
        None => Vec::new(),
        Some(Sizes::One(size)) => vec![size],
        Some(Sizes::More(sizes)) => sizes,
    })
}
