//! A job of a sweep file. Its keys are `farm submit`'s flags, so both mean and accept the same.

use std::collections::BTreeMap;
use std::path::Path;

use clap::{Arg, FromArgMatches, ValueHint};
use farm_model::DriverBuild;
use farm_spec::{Document, SpecError};
use toml::{Spanned, Value};

use super::kinds::Submission;

/// The coordinator refuses this option in a sweep.
const NOT_IN_SWEEPS: &str = "wait_for_devices";

/// Fuzzing gets the devices only when no other job wants them.
const FUZZING_PRIORITY: i64 = -1000;

pub type JobTable = Spanned<BTreeMap<Spanned<String>, Value>>;

#[derive(Clone, Copy, PartialEq)]
pub enum Section {
    Conformance,
    Benchmark,
    Tune,
    Fuzz,
}

pub fn submission(
    section: Section,
    job: &JobTable,
    default_on: Option<&Value>,
    document: Document,
    folder: &Path,
) -> Result<Submission, SpecError> {
    let parser = Submission::parser();
    let kind = kind_of(section, job, document)?;
    let options = options_by_key(section, parser.find_subcommand(kind).expect("the kind exists"));
    let own_keys: &[_] = match kind {
        "conformance" | "tune" | "fuzz" => &["name"],
        "tune-clblast" => &["name", "library"],
        _ => &["name", "spec", "library"],
    };
    let known: Vec<_> =
        own_keys.iter().copied().chain(options.keys().map(String::as_str)).collect();
    let mut values = BTreeMap::new();
    values.extend(default_on.map(|on| ("on", on.clone())));
    match section {
        Section::Conformance => {}
        // A night's times must be its own, not ones taken over from the night before.
        Section::Benchmark | Section::Tune => {
            values.extend([("fresh", true.into()), ("parameters", "".into())])
        }
        Section::Fuzz => values.extend([("priority", FUZZING_PRIORITY.into())]),
    }
    for (key, value) in job.get_ref() {
        if !known.contains(&key.get_ref().as_str()) {
            let cause = format!("unknown key `{key}` (there are {})", known.join(", "));
            return Err(document.error(key.span(), cause));
        }
        let is_switch =
            options.get(key.get_ref()).is_some_and(|own| !own.get_action().takes_values());
        if let Some(wrong) = each_of(value).iter().find(|value| value.is_bool() != is_switch) {
            let wanted = if is_switch { "true or false" } else { "a value, and is no switch" };
            return Err(
                document.error(key.span(), format!("`{key}` is `{wrong}`, but takes {wanted}"))
            );
        }
        values.insert(key.get_ref(), value.clone());
    }

    let mut flags = vec![kind.to_owned()];
    let mut positional = vec!["--".to_owned()];
    for (key, value) in &values {
        let Some(option) = options.get(*key) else { continue };
        let words = if option.is_positional() { &mut positional } else { &mut flags };
        words.extend(each_of(value).iter().filter_map(|value| word(option, value, folder)));
    }
    let matches = parser.try_get_matches_from([flags, positional].concat());
    matches.and_then(|matches| Submission::from_arg_matches(&matches)).map_err(|error| {
        // What follows the first paragraph is advice on the command's usage.
        let message = error.to_string();
        let cause = message.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        document.error(job.span(), cause.split_whitespace().collect::<Vec<_>>().join(" "))
    })
}

/// A list repeats its key.
fn each_of(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// The paths of the job's builds, as the file has them.
pub fn build_paths(job: &JobTable) -> impl Iterator<Item = String> {
    let values = ["driver", "against"].into_iter().filter_map(|key| job.get_ref().get(key));
    values.flat_map(each_of).map(text_of)
}

/// The subcommand of `farm submit` that the job stands for.
fn kind_of(
    section: Section,
    job: &JobTable,
    document: Document,
) -> Result<&'static str, SpecError> {
    let keys = job.get_ref();
    match keys.get_key_value("library") {
        _ if section == Section::Conformance => Ok("conformance"),
        _ if section == Section::Fuzz => Ok("fuzz"),
        Some((_, name)) if text_of(name).trim().eq_ignore_ascii_case("clblast") => {
            Ok("tune-clblast")
        }
        Some((key, _)) => Err(document.error(key.span(), "the only `library` is \"clblast\"")),
        None if keys.contains_key("family") => {
            Err(document.error(job.span(), "a job with a `family` needs library = \"clblast\""))
        }
        None if keys.contains_key("spec") => Ok("tune"),
        None => Ok("tune-xgemm"),
    }
}

/// A benchmark is a tuning job with `--fixed`, which it calls `parameters`.
fn options_by_key(section: Section, kind: &clap::Command) -> BTreeMap<String, &Arg> {
    let key =
        |option: &Arg| option.get_long().unwrap_or(option.get_id().as_str()).replace('-', "_");
    let mut options: BTreeMap<_, _> = kind
        .get_arguments()
        .filter(|option| option.get_id() != NOT_IN_SWEEPS)
        .map(|option| (key(option), option))
        .collect();
    if let Some(fixed) = options.remove("fixed").filter(|_| section == Section::Benchmark) {
        options.retain(|_, option| !kind.get_arg_conflicts_with(fixed).contains(option));
        options.insert("parameters".into(), fixed);
    }
    options
}

/// The argument that gives `option` this value. A switch that is off has none.
fn word(option: &Arg, value: &Value, folder: &Path) -> Option<String> {
    let mut text = text_of(value);
    let is_capture = folder.join(&text).join(farm_spec::suite::FILE_IN_FOLDER).is_file();
    let is_installed = option.get_id() == "suite" && !text.contains(['/', '.']) && !is_capture
        || option.get_id() == "against" && text == DriverBuild::INSTALLED;
    if option.get_value_hint() == ValueHint::AnyPath && !is_installed {
        text = folder.join(text).display().to_string();
    }
    let long = option.get_long().map(|long| format!("--{long}"));
    match (long.or(option.get_short().map(|short| format!("-{short}"))), value.as_bool()) {
        (Some(flag), Some(is_on)) if !option.get_action().takes_values() => is_on.then_some(flag),
        (Some(flag), _) => Some(format!("{flag}={text}")),
        (None, _) => Some(text),
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Table(table) => {
            let pairs = table.iter().map(|(name, value)| format!("{name}={}", text_of(value)));
            pairs.collect::<Vec<_>>().join(",")
        }
        other => other.to_string(),
    }
}
