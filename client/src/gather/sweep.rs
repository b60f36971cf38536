//! Sweep files.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use farm_model::{DriverBuild, JobRequest, Sweep, SweepEntry, WebhookFormat};
use farm_schedule::{Schedule, ScheduleError};
use farm_spec::{Document, SpecError, parse_milliseconds};
use serde::Deserialize;
use toml::{Spanned, Value};

use super::driver::{PlainFile, driver, name_of};
use super::sweep_job::{JobTable, Section, build_paths, submission};
use crate::disk::read_text;
use crate::error::Error;
use crate::notice::OnNotice;

const DEFAULT_DEADLINE_MS: u64 = 6 * 3_600_000;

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
    #[serde(default)]
    fuzz: Vec<JobTable>,
}

/// A sweep with its jobs' files read and checked.
pub struct PreparedSweep {
    pub sweep: Sweep,
    /// To be uploaded before the sweep is added.
    pub arrays: Vec<farm_spec::bundle::ArraySource>,
    /// The files of its drivers, to be uploaded likewise.
    pub files: Vec<PlainFile>,
}

pub fn sweep(path: &Path, on_notice: &OnNotice) -> Result<PreparedSweep, Error> {
    let name = path.display().to_string();
    let text = read_text(path)?;
    let document = Document { name: &name, text: &text };
    let file: SweepFile = document.parse()?;
    let wrong = |at: &Option<Spanned<String>>, cause: String| match at {
        Some(value) => document.error(value.span(), cause),
        None => SpecError::new(&name, cause),
    };
    let or = |value: &Option<Spanned<String>>, default: &str| {
        value.as_ref().map_or(default, |given| given.get_ref().trim()).to_owned()
    };
    let deadline = file.deadline.as_ref().map(|time| parse_milliseconds(time.get_ref()));
    let deadline = deadline.transpose().map_err(|cause| wrong(&file.deadline, cause))?;
    let mut sweep = Sweep {
        name: or(&file.name, &path.file_stem().unwrap_or_default().to_string_lossy()),
        schedule: or(&file.schedule, ""),
        time_zone: or(&file.time_zone, "UTC"),
        deadline_ms: deadline.unwrap_or(DEFAULT_DEADLINE_MS),
        webhook: file.webhook.trim().into(),
        webhook_format: or(&file.webhook_format, ""),
        ..Sweep::default()
    };
    if !Sweep::is_name(&sweep.name) {
        let cause = "a sweep's `name` is up to 64 letters, digits, `-` and `_`";
        return Err(wrong(&file.name, cause.into()).into());
    }
    WebhookFormat::named(&sweep.webhook_format)
        .map_err(|cause| wrong(&file.webhook_format, cause))?;
    Schedule::parse(&sweep.schedule, &sweep.time_zone).map_err(|error| match error {
        ScheduleError::Cron(..) => wrong(&file.schedule, error.to_string()),
        ScheduleError::Zone(_) => wrong(&file.time_zone, error.to_string()),
    })?;

    let mut arrays = Vec::new();
    let mut files = Vec::new();
    let folder = path.parent().unwrap_or(Path::new(""));
    for (section, jobs) in [
        (Section::Conformance, &file.conformance),
        (Section::Benchmark, &file.benchmark),
        (Section::Tune, &file.tune),
        (Section::Fuzz, &file.fuzz),
    ] {
        for job in jobs {
            let here = |cause: String| document.error(job.span(), cause);
            let submission = submission(section, job, file.on.as_ref(), document, folder)?;
            let prepared =
                submission.prepare(on_notice).map_err(|error| here(error.to_string()))?;
            let name = job.get_ref().get("name").and_then(Value::as_str);
            let name = name.map(str::trim).filter(|name| !name.is_empty());
            let name = name.ok_or_else(|| here("each job needs a `name`".into()))?.to_owned();
            if sweep.entries.iter().any(|entry| entry.name == name) {
                return Err(here(format!("two jobs are named `{name}`")).into());
            }
            sweep.entries.push(entry(name, prepared.request, job, folder)?);
            arrays.extend(prepared.arrays);
            files.extend(prepared.files);
        }
    }
    if sweep.entries.is_empty() {
        return Err(SpecError::new(
            &name,
            "it has no [[conformance]], [[benchmark]], [[tune]] or [[fuzz]]",
        )
        .into());
    }
    Ok(PreparedSweep { sweep, arrays, files })
}

/// A build is named as the file writes it, so that it is the same one from wherever the sweep is added.
fn entry(
    name: String,
    mut request: JobRequest,
    job: &JobTable,
    folder: &Path,
) -> Result<SweepEntry, Error> {
    let mut paths = BTreeMap::new();
    for written in build_paths(job) {
        let path = folder.join(&written);
        let as_read = name_of(&path);
        let Some(build) = request.drivers.iter_mut().find(|build| build.name == as_read) else {
            continue;
        };
        build.name = name_of(Path::new(&written));
        if request.against == as_read {
            request.against = build.name.clone();
        }
        // Not resolved, since a link may be what is replaced each night.
        let path = std::path::absolute(&path).map_err(Error::at(&path))?;
        paths.insert(build.name.clone(), path.display().to_string());
    }
    Ok(SweepEntry { name, request: Some(request), build_paths: paths })
}

/// For a coordinator, which reads a sweep's build anew each night. `keep` gets each of its files.
pub fn read_build(
    path: &Path,
    keep: &dyn Fn(&Path) -> io::Result<()>,
) -> Result<DriverBuild, String> {
    let (build, files) = driver(path).map_err(|error| error.to_string())?;
    files.iter().try_for_each(|file| keep(&file.path)).map_err(|error| error.to_string())?;
    Ok(build)
}
