//! Conformance jobs: a suite, and the baselines that its results are held against.

use std::path::{Path, PathBuf};

use farm_model::{
    BaselineFile, BaselineKind, ClassReport, Conformance, JobRequest, SearchOptions, Task,
};
use farm_plan::ConformancePlan;
use farm_spec::baseline::Scope;
use farm_spec::bundle::Gathered;
use farm_spec::{SpecError, suite};

use super::job::{JobOptions, PreparedJob};
use crate::disk::{Disk, read_text};
use crate::error::Error;
use crate::notice::{Notice, OnNotice};

#[derive(Default, clap::Args, serde::Deserialize)]
#[serde(default)]
pub struct ConformanceOptions {
    /// A TOML suite, a folder that `farm capture` has written, or a suite that is installed on the agents: `piglit`, `cts`, `clblast`, or a
    /// name from their config [default: the built-in suite]
    suite: Option<PathBuf>,
    /// Run only tests whose names match. Repeat it for several
    #[arg(long, value_name = "REGEX")]
    filter: Vec<String>,
    /// Known failures, as `name,Status` lines; or a folder of such files, skips and flakes for each
    /// device class, as `farm baseline` writes it
    #[arg(long, value_name = "FILE|DIR")]
    baseline: Vec<PathBuf>,
    /// Tests not to run, as one regular expression a line
    #[arg(long, value_name = "FILE")]
    skips: Vec<PathBuf>,
    /// Tests whose failures are tolerated, as one regular expression a line
    #[arg(long, value_name = "FILE")]
    flakes: Vec<PathBuf>,
    /// Run the skipped tests too, and report those that pass
    #[arg(long)]
    recheck_skips: bool,
}

pub fn conformance(
    options: ConformanceOptions,
    job: JobOptions,
    on_notice: &OnNotice,
) -> Result<PreparedJob, Error> {
    let mut task = Conformance {
        baselines: baseline_files(&options, on_notice)?,
        filters: options.filter,
        recheck_skips: options.recheck_skips,
        ..Conformance::default()
    };
    let mut uploads = Vec::new();
    let suite = options.suite.map(suite_in_folder).transpose()?;
    match suite.as_deref().map(|path| (path, path.to_string_lossy())) {
        Some((path, name)) if path.is_file() || name.contains(['/', '.']) => {
            let Gathered { bundle, arrays } = suite::gather(path, read_text(path)?, &Disk)?;
            task.suite = Some(bundle);
            uploads = arrays;
        }
        Some((_, name)) if name != "builtin" => task.installed = name.into(),
        _ => {}
    }
    let request = JobRequest::new(Task::Conformance(Conformance::default()));
    ConformancePlan::new(&request, &task, &farm_plan::suite_of(&task), &ClassReport::default())?;
    PreparedJob::new(Task::Conformance(task), uploads, SearchOptions::default(), job)
}

/// A folder stands for the suite in it. Any other path stays as it is.
pub(super) fn suite_in_folder(path: PathBuf) -> Result<PathBuf, Error> {
    let file = path.join(suite::FILE_IN_FOLDER);
    let cause = if file.is_file() {
        return Ok(file);
    } else if path.join(suite::UNFINISHED_FOLDER).exists() {
        "this capture is still being made, or was cut short. Run `farm capture` again".to_owned()
    } else if path.is_dir() && path.to_string_lossy().contains(['/', '.']) {
        format!("it is no capture, since it has no {}", suite::FILE_IN_FOLDER)
    } else {
        return Ok(path);
    };
    Err(SpecError::new(path.display(), cause).into())
}

fn baseline_files(
    options: &ConformanceOptions,
    on_notice: &OnNotice,
) -> Result<Vec<BaselineFile>, Error> {
    let mut files = Vec::new();
    for path in &options.baseline {
        match path.is_dir() {
            true => files.extend(baseline_folder(path, on_notice)?),
            false => files.push(baseline_file(path, BaselineKind::Fails)?),
        }
    }
    for path in &options.skips {
        files.push(baseline_file(path, BaselineKind::Skips)?);
    }
    for path in &options.flakes {
        files.push(baseline_file(path, BaselineKind::Flakes)?);
    }
    Ok(files)
}

/// A file that holds for every device.
pub fn baseline_file(path: &Path, kind: BaselineKind) -> Result<BaselineFile, Error> {
    let name = path.display().to_string();
    Ok(BaselineFile { name, kind, scope: String::new(), text: read_text(path)? })
}

/// A folder's files, whose names say what they list and for which devices.
pub fn baseline_folder(folder: &Path, on_notice: &OnNotice) -> Result<Vec<BaselineFile>, Error> {
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut paths: Vec<_> =
        entries.map_err(Error::at(folder))?.iter().map(|entry| entry.path()).collect();
    paths.sort();
    let mut files = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match Scope::of_file_name(&name) {
            _ if name.starts_with('.') => {}
            Some((scope, kind)) => {
                files.push(BaselineFile { scope, ..baseline_file(&path, kind)? })
            }
            None if name.ends_with(".txt") => on_notice(Notice::IgnoredBaselineFile(path)),
            None => {}
        }
    }
    Ok(files)
}
