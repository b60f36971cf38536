//! Tuning jobs: a spec or a T1 file, with what it names.

use std::path::Path;

use farm_model::{DeviceInfo, SearchOptions, Task};
use farm_spec::bundle::{self, Files, Gathered};
use farm_spec::{Spec, rewrites, t1};

use super::capture::CaptureOptions;
use super::job::{JobOptions, PreparedJob};
use crate::disk::{Disk, has_extension, read_text};
use crate::error::Error;

/// `path` is a TOML spec, a T1 problem file ending in `.json`, or a capture's folder.
pub fn tuning(
    path: &Path,
    capture: CaptureOptions,
    search: SearchOptions,
    job: JobOptions,
) -> Result<PreparedJob, Error> {
    if path.is_dir() {
        return capture.prepare(path, search, job);
    }
    let text = read_text(path)?;
    capture.refuse_for_a_spec()?;
    tuning_of_text(path, text, &Disk, search, job)
}

/// For a spec that need not be on the disk. The files that it names are relative to `path`.
pub fn tuning_of_text(
    path: &Path,
    text: String,
    files: &dyn Files,
    mut search: SearchOptions,
    job: JobOptions,
) -> Result<PreparedJob, Error> {
    let Gathered { bundle, arrays } = match has_extension(path, &["json"]) {
        true => t1::gather(path, &text, files, &mut search)?,
        false => bundle::gather(path, text, files)?,
    };
    // Which parameters the rewrites add depends on the device, so the farm checks the names of those.
    let has_all_names = !rewrites::are_wanted(&bundle);
    let constraints = if has_all_names { &search.constraints[..] } else { &[] };
    let spec = Spec::compile(&bundle, &DeviceInfo::default(), constraints, None)?;
    search
        .fixed
        .iter()
        .filter(|_| has_all_names)
        .try_for_each(|values| spec.check_names(values))?;
    let objective = spec.objective(&search.objective)?;
    search.objective = objective.map(|objective| objective.to_string()).unwrap_or_default();
    PreparedJob::new(Task::Tune(bundle), arrays, search, job)
}
