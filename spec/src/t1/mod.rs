//! T1, the autotuning community's format for problems, converted to a spec.

mod args;
mod file;
mod keys;

use std::path::Path;

use farm_expr::Value;
use farm_model::{SearchOptions, Strategy};
use toml::Table;

use self::args::WithArrays;
use self::file::{Budget, ConfigurationSpace, Kernel, T1File};
use crate::spec::bundle::{self, Files, Gathered};
use crate::spec::limits::{MAX_ARGUMENTS, at_most};
use crate::spec::{SpecError, values};

/// Bundles a T1 problem. Its search and budget go into `search`, where that leaves them open.
pub fn gather(
    path: &Path,
    text: &str,
    files: &dyn Files,
    search: &mut SearchOptions,
) -> Result<Gathered, SpecError> {
    let malformed = |error: serde_json::Error| SpecError::new(path.display(), error);
    // The keys come first, since a misspelt one would otherwise be reported as a missing one.
    keys::check(&text.parse().map_err(malformed)?, "")
        .map_err(|cause| SpecError::new(path.display(), cause))?;
    let t1: T1File = serde_json::from_str(text).map_err(malformed)?;
    let mut files = WithArrays::new(files, path.parent().unwrap_or(Path::new("")));
    let converted = apply_search(&t1, search).and_then(|()| convert(&t1, &mut files));
    let spec = converted.map_err(|cause| SpecError::new(path.display(), cause))?;
    bundle::gather(path, spec.to_string(), &files)
}

fn apply_search(t1: &T1File, search: &mut SearchOptions) -> Result<(), String> {
    let name = t1.search.as_ref().map_or(String::new(), |search| search.name.to_lowercase());
    search.strategy = match (search.strategy, name.as_str()) {
        (Strategy::Auto, "brute_force" | "exhaustive" | "deterministic") => Strategy::Exhaustive,
        (Strategy::Auto, "random" | "random_sample") => Strategy::Random,
        (chosen, _) => chosen,
    };
    let is_open = search.budget_ms.is_none() && search.budget_trials.is_none();
    for budget in t1.budget.iter().filter(|_| is_open) {
        match budget {
            Budget::TuningDuration(seconds) => search.budget_ms = Some((seconds * 1e3) as u64),
            Budget::ConfigurationCount(count) => search.budget_trials = Some(*count as u64),
            Budget::ConfigurationFraction(1.0..) => search.strategy = Strategy::Exhaustive,
            Budget::ConfigurationFraction(_) => {
                return Err(
                    "a ConfigurationFraction budget is not supported; give --budget or --trials"
                        .into(),
                );
            }
        }
    }
    Ok(())
}

/// Rewrites what T1's expressions may say and a spec's may not.
struct Rewriter(Vec<(String, String)>);

impl Rewriter {
    fn apply(&self, expression: &impl ToString) -> String {
        self.0.iter().fold(expression.to_string(), |text, (from, to)| text.replace(from, to))
    }
}

fn to_toml(value: &impl serde::Serialize) -> Result<toml::Value, String> {
    toml::Value::try_from(value).map_err(|error| error.to_string())
}

/// Every entry of one of these lists is held against every entry of another.
fn check_lengths(space: &ConfigurationSpace, kernel: &Kernel) -> Result<(), String> {
    at_most(MAX_ARGUMENTS, "TuningParameters", space.tuning_parameters.len())?;
    at_most(MAX_ARGUMENTS, "Conditions", space.conditions.len())?;
    at_most(MAX_ARGUMENTS, "ProblemSize entries", kernel.problem_size.len())?;
    at_most(MAX_ARGUMENTS, "Arguments", kernel.arguments.len())?;
    at_most(MAX_ARGUMENTS, "ReferenceArguments", kernel.reference_arguments.len())
}

fn convert(t1: &T1File, files: &mut WithArrays) -> Result<Table, String> {
    let space = &t1.configuration_space;
    let kernel = &t1.kernel_specification;
    let language = &kernel.language;
    if !language.eq_ignore_ascii_case("OpenCL") {
        return Err(format!("its Language is {language}, and farm runs only OpenCL kernels"));
    }
    let is_known = |kind: &&String| {
        ["OpenCL", "CUDA", "Vulkan"].iter().any(|known| known.eq_ignore_ascii_case(kind))
    };
    if let Some(kind) = kernel.global_size_type.as_ref().filter(|kind| !is_known(kind)) {
        return Err(format!("unknown GlobalSizeType `{kind}` (there are OpenCL, CUDA, Vulkan)"));
    }
    check_lengths(space, kernel)?;
    let (operations, written) = values::allowances();
    let sizes = kernel.problem_size.iter().enumerate();
    let mut rewriter = Rewriter(
        sizes.map(|(index, size)| (format!("ProblemSize[{index}]"), size.to_string())).collect(),
    );
    if kernel.global_size.is_none() && kernel.problem_size.is_empty() {
        return Err("the kernel needs a GlobalSize, or a ProblemSize".into());
    }
    if let [size] = kernel.problem_size[..] {
        rewriter.0.push(("ProblemSize".into(), size.to_string()));
    }
    let mut parameters = Table::new();
    let mut start = Table::new();
    for file::Parameter { name, values, default } in &space.tuning_parameters {
        let values = values::parse(values, &operations)
            .map_err(|cause| format!("Values of `{name}`: {cause}"))?;
        values::spend_written(&values, &written)?;
        let numbers: Vec<_> = values.iter().filter_map(Value::as_i64).collect();
        for (function, extreme) in [("max", numbers.iter().max()), ("min", numbers.iter().min())] {
            rewriter.0.extend(
                extreme.map(|extreme| (format!("{function}({name})"), extreme.to_string())),
            );
        }
        let default = serde_json::from_value::<Value>(default.get(0).unwrap_or(default).clone());
        if let Some(default) = default.ok().filter(|default| values.contains(default)) {
            start.insert(name.clone(), to_toml(&default)?);
        }
        if parameters.insert(name.clone(), to_toml(&values)?).is_some() {
            return Err(format!("there are two parameters named `{name}`"));
        }
    }
    let (global, local): (Vec<_>, Vec<_>) =
        geometry(kernel).map(|(g, l)| (rewriter.apply(&g), rewriter.apply(&l))).unzip();
    let constraints: Vec<_> =
        space.conditions.iter().map(|condition| rewriter.apply(&condition.expression)).collect();
    let entries = [
        ("source", kernel.kernel_file.as_str().into()),
        ("kernel", kernel.kernel_name.as_str().into()),
        ("options", kernel.compiler_options.clone().into()),
        ("dialect", "python".into()),
        ("global", global.into()),
        ("local", local.into()),
        ("constraints", constraints.into()),
        ("parameters", parameters.into()),
        ("start", start.into()),
        ("args", args::convert(kernel, &rewriter, files)?.into()),
    ];
    Ok(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

/// The global and local size, in work-items, of each of the three dimensions.
fn geometry(kernel: &Kernel) -> impl Iterator<Item = (String, String)> {
    let each = |sizes: &file::Sizes| {
        [Some(&sizes.x), sizes.y.as_ref(), sizes.z.as_ref()]
            .map(|size| size.map_or("1".into(), Value::to_string))
    };
    let counts_groups =
        kernel.global_size_type.as_ref().is_some_and(|kind| !kind.eq_ignore_ascii_case("OpenCL"));
    let divisors = [&kernel.grid_div_x, &kernel.grid_div_y, &kernel.grid_div_z];
    let given = kernel.global_size.as_ref().map_or(["1"; 3].map(String::from), each);
    let sizes = given.into_iter().zip(each(&kernel.local_size)).enumerate();
    sizes.map(move |(axis, (global, local))| {
        match (divisors[axis], kernel.problem_size.get(axis)) {
            (Some(divisors), Some(size)) if !divisors.is_empty() => {
                (format!("ceil_div({size}, ({})) * ({local})", divisors.join(") * (")), local)
            }
            (_, size) if kernel.global_size.is_none() => {
                (format!("round_up({}, {local})", size.unwrap_or(&1)), local)
            }
            _ if counts_groups => (format!("({global}) * ({local})"), local),
            _ => (global, local),
        }
    })
}
