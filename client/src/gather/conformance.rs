//! Conformance jobs: a suite, and the baselines that its results are held against.

use std::path::{Path, PathBuf};

use farm_model::{
    BaselineFile, BaselineKind, ClassReport, Conformance, JobRequest, SearchOptions, Task,
};
use farm_plan::ConformancePlan;
use farm_spec::baseline::Scope;
use farm_spec::bundle::Gathered;
use farm_spec::suite;

use super::{JobOptions, PreparedJob};
use crate::disk::{Disk, read_text};
use crate::error::Error;
use crate::notice::{Notice, OnNotice};

#[derive(Clone, Debug, Default)]
pub struct ConformanceOptions {
    /// A TOML suite, or the name of one that is installed on the agents. Default: the built-in one.
    pub suite: Option<PathBuf>,
    pub filters: Vec<String>,
    /// Files of known failures, or folders of such files, skips and flakes.
    pub baselines: Vec<PathBuf>,
    pub skips: Vec<PathBuf>,
    pub flakes: Vec<PathBuf>,
    pub recheck_skips: bool,
}

pub fn conformance(
    options: ConformanceOptions,
    job: JobOptions,
    on_notice: &OnNotice,
) -> Result<PreparedJob, Error> {
    let mut task = Conformance {
        baselines: baseline_files(&options, on_notice)?,
        filters: options.filters,
        recheck_skips: options.recheck_skips,
        ..Conformance::default()
    };
    let mut uploads = Vec::new();
    match options.suite.as_deref().map(|path| (path, path.to_string_lossy())) {
        Some((path, name)) if path.is_file() || name.contains(['/', '.']) => {
            let Gathered { bundle, arrays } = suite::gather(path, read_text(path)?, &Disk)?;
            (task.suite, uploads) = (Some(bundle), arrays);
        }
        Some((_, name)) if name != "builtin" => task.installed = name.into(),
        _ => {}
    }
    let request = JobRequest::new(Task::Conformance(Conformance::default()));
    ConformancePlan::new(&request, &task, &farm_plan::suite_of(&task), &ClassReport::default())?;
    PreparedJob::new(Task::Conformance(task), uploads, SearchOptions::default(), job)
}

fn baseline_files(
    options: &ConformanceOptions,
    on_notice: &OnNotice,
) -> Result<Vec<BaselineFile>, Error> {
    let mut files = Vec::new();
    for path in &options.baselines {
        match path.is_dir() {
            true => files.extend(baseline_folder(path, on_notice)?),
            false => files.push(baseline_file(path, BaselineKind::Fails)?),
        }
    }
    for (paths, kind) in
        [(&options.skips, BaselineKind::Skips), (&options.flakes, BaselineKind::Flakes)]
    {
        for path in paths {
            files.push(baseline_file(path, kind)?);
        }
    }
    Ok(files)
}

/// A file that holds for every device.
pub fn baseline_file(path: &Path, kind: BaselineKind) -> Result<BaselineFile, Error> {
    let (name, text) = (path.display().to_string(), read_text(path)?);
    Ok(BaselineFile { name, kind, scope: String::new(), text })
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
