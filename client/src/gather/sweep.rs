//! Sweep files. A job's keys are `farm submit`'s flags, so both mean and accept the same.

use std::path::Path;

use farm_model::{Sweep, SweepEntry, WebhookFormat};
use farm_schedule::{Schedule, ScheduleError};
use farm_spec::{Document, SpecError, parse_milliseconds};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::PreparedJob;
use crate::disk::read_text;
use crate::error::Error;

const DEFAULT_DEADLINE_MS: u64 = 6 * 3_600_000;
const COMMON: &[&str] = &["name", "on", "each_device", "timeout", "compile_timeout", "priority"];
const KERNEL: &[&str] = &[
    "spec",
    "kernel",
    "precision",
    "alpha",
    "beta",
    "m",
    "n",
    "k",
    "shape",
    "sanitize",
    "cold_caches",
    "objective",
    "energy",
];
const LAYOUT: &[&str] = &[
    "transpose_a",
    "transpose_b",
    "lda",
    "ldb",
    "ldc",
    "batch",
    "stride_a",
    "stride_b",
    "stride_c",
];
const LIBRARY: &[&str] = &["library", "family", "precision", "shape", "cold_caches"];
const SEARCH: &[&str] = &["budget", "trials", "strategy", "seed", "where", "fresh"];
/// Flags that take no value.
const SWITCHES: &[&str] = &[
    "fresh",
    "recheck_skips",
    "sanitize",
    "cold_caches",
    "objective",
    "energy",
    "each_device",
    "transpose_a",
    "transpose_b",
];
const TESTS: &[&str] = &["suite", "filter", "baseline", "skips", "flakes", "recheck_skips"];

type JobTable = Spanned<std::collections::BTreeMap<Spanned<String>, Value>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SweepFile {
    /// Default: the file's name.
    name: Option<Spanned<String>>,
    schedule: Option<Spanned<String>>,
    #[serde(alias = "timezone")]
    time_zone: Option<Spanned<String>>,
    deadline: Option<Spanned<String>>,
    #[serde(default)]
    webhook: String,
    webhook_format: Option<Spanned<String>>,
    /// For jobs that have no selector of their own.
    on: Option<Value>,
    #[serde(default)]
    conformance: Vec<JobTable>,
    #[serde(default)]
    benchmark: Vec<JobTable>,
    #[serde(default)]
    tune: Vec<JobTable>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Conformance,
    Benchmark,
    Tune,
}

/// A sweep with its jobs' files read and checked.
pub struct PreparedSweep {
    pub sweep: Sweep,
    /// To be uploaded before it is added.
    pub arrays: Vec<farm_spec::bundle::ArraySource>,
}

/// `prepare_job` takes a job as the arguments of `farm submit`, so that flags have one parser.
pub fn sweep(
    path: &Path,
    prepare_job: impl Fn(Vec<String>) -> Result<PreparedJob, String>,
) -> Result<PreparedSweep, Error> {
    let (name, text) = (path.display().to_string(), read_text(path)?);
    let document = Document { name: &name, text: &text };
    let file: SweepFile = document.parse()?;
    let wrong = |at: &Option<Spanned<String>>, cause: String| match at {
        Some(value) => document.error(value.span(), cause),
        None => SpecError::new(&name, cause),
    };
    let or = |value: &Option<Spanned<String>>, default: &str| {
        value.as_ref().map_or(default, |v| v.get_ref().trim()).to_owned()
    };
    let deadline =
        file.deadline.as_ref().map(|time| parse_milliseconds(time.get_ref())).transpose();
    let mut sweep = Sweep {
        name: or(&file.name, &path.file_stem().unwrap_or_default().to_string_lossy()),
        schedule: or(&file.schedule, ""),
        time_zone: or(&file.time_zone, "UTC"),
        deadline_ms: deadline
            .map_err(|cause| wrong(&file.deadline, cause))?
            .unwrap_or(DEFAULT_DEADLINE_MS),
        webhook: file.webhook.trim().into(),
        webhook_format: or(&file.webhook_format, ""),
        ..Sweep::default()
    };
    if !Sweep::is_name(&sweep.name) {
        return Err(wrong(
            &file.name,
            "a sweep's `name` is up to 64 letters, digits, `-` and `_`".into(),
        )
        .into());
    }
    WebhookFormat::named(&sweep.webhook_format)
        .map_err(|cause| wrong(&file.webhook_format, cause))?;
    Schedule::parse(&sweep.schedule, &sweep.time_zone).map_err(|error| match error {
        ScheduleError::Cron(..) => wrong(&file.schedule, error.to_string()),
        ScheduleError::Zone(_) => wrong(&file.time_zone, error.to_string()),
    })?;

    let mut arrays = Vec::new();
    for (kind, jobs) in [
        (Kind::Conformance, &file.conformance),
        (Kind::Benchmark, &file.benchmark),
        (Kind::Tune, &file.tune),
    ] {
        for job in jobs {
            let here = |cause: String| document.error(job.span(), cause);
            let arguments = submit_arguments(
                kind,
                job,
                file.on.as_ref(),
                document,
                path.parent().unwrap_or(Path::new("")),
            )?;
            let prepared = prepare_job(arguments).map_err(here)?;
            let name = job
                .get_ref()
                .get("name")
                .and_then(Value::as_str)
                .map(str::trim)
                .filter(|name| !name.is_empty());
            let name = name.ok_or_else(|| here("each job needs a `name`".into()))?.to_owned();
            if sweep.entries.iter().any(|entry| entry.name == name) {
                return Err(here(format!("two jobs are named `{name}`")).into());
            }
            sweep.entries.push(SweepEntry { name, request: Some(prepared.request) });
            arrays.extend(prepared.arrays);
        }
    }
    if sweep.entries.is_empty() {
        return Err(
            SpecError::new(&name, "it has no [[conformance]], [[benchmark]] or [[tune]]").into()
        );
    }
    Ok(PreparedSweep { sweep, arrays })
}

fn flag_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Table(table) => table
            .iter()
            .map(|(name, value)| format!("{name}={}", flag_value(value)))
            .collect::<Vec<_>>()
            .join(","),
        other => other.to_string(),
    }
}

/// The job as the arguments of `farm submit`.
fn submit_arguments(
    kind: Kind,
    job: &JobTable,
    default_on: Option<&Value>,
    document: Document,
    folder: &Path,
) -> Result<Vec<String>, SpecError> {
    let keys = job.get_ref();
    let (command, known) = match kind {
        Kind::Conformance => ("conformance", [COMMON, TESTS].concat()),
        _ => {
            let own = if kind == Kind::Tune { SEARCH } else { &["parameters"] };
            match keys.get_key_value("library") {
                Some((_, name)) if flag_value(name).trim().eq_ignore_ascii_case("clblast") => {
                    ("tune-clblast", [COMMON, LIBRARY, own].concat())
                }
                Some((key, _)) => {
                    return Err(document.error(key.span(), "the only `library` is \"clblast\""));
                }
                None if keys.contains_key("family") => {
                    return Err(document
                        .error(job.span(), "a job with a `family` needs library = \"clblast\""));
                }
                None => (
                    if keys.contains_key("spec") { "tune" } else { "tune-xgemm" },
                    [COMMON, KERNEL, LAYOUT, own].concat(),
                ),
            }
        }
    };
    if let Some(key) = keys.keys().find(|key| !known.contains(&key.get_ref().as_str())) {
        return Err(document
            .error(key.span(), format!("unknown key `{key}` (there are {})", known.join(", "))));
    }
    // A night's times must be its own, not ones taken over from the night before.
    let (yes, none) = (Value::Boolean(true), Value::String(String::new()));
    let defaults = [
        ("on", default_on),
        ("fresh", (kind != Kind::Conformance).then_some(&yes)),
        ("parameters", (kind == Kind::Benchmark).then_some(&none)),
    ];
    let defaults = defaults
        .into_iter()
        .filter(|(key, _)| !keys.contains_key(*key))
        .filter_map(|(key, value)| Some((key, value?)));

    let (mut words, mut last) = (vec![command.to_owned()], Vec::new());
    for (key, value) in
        keys.iter().map(|(key, value)| (key.get_ref().as_str(), value)).chain(defaults)
    {
        for value in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            let (flag, text) = (key.replace('_', "-"), flag_value(value));
            let path = || folder.join(&text).display().to_string();
            match (key, value.as_bool()) {
                ("name" | "library", _) => {}
                (_, Some(is_set)) if SWITCHES.contains(&key) => {
                    words.extend(is_set.then(|| format!("--{flag}")))
                }
                ("suite", _) if !text.contains(['/', '.']) => last.push(text),
                ("spec" | "suite", _) => last.push(path()),
                ("baseline" | "skips" | "flakes", _) => words.push(format!("--{flag}={}", path())),
                ("parameters", _) => words.push(format!("--fixed={text}")),
                ("m" | "n" | "k", _) => words.push(format!("-{key}={text}")),
                _ => words.push(format!("--{flag}={text}")),
            }
        }
    }
    Ok([words, vec!["--".into()], last].concat())
}
