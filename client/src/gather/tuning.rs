//! Tuning jobs: a spec or a T1 file with what it names, the built-in GEMM, or an installed library.

use std::path::Path;

use farm_model::{DeviceInfo, LibraryTuning, SearchOptions, Task, Xgemm};
use farm_spec::bundle::{self, Files, Gathered};
use farm_spec::{Spec, t1};

use super::{JobOptions, PreparedJob};
use crate::disk::{Disk, read_text};
use crate::error::Error;

/// `path` is a TOML spec, or a T1 problem file ending in `.json`.
pub fn tuning(path: &Path, search: SearchOptions, job: JobOptions) -> Result<PreparedJob, Error> {
    tuning_of_text(path, read_text(path)?, &Disk, search, job)
}

/// For a spec that need not be on the disk. The files that it names are relative to `path`.
pub fn tuning_of_text(
    path: &Path,
    text: String,
    files: &dyn Files,
    mut search: SearchOptions,
    job: JobOptions,
) -> Result<PreparedJob, Error> {
    let Gathered { bundle, arrays } =
        match path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("json")) {
            true => t1::gather(path, &text, files, &mut search)?,
            false => bundle::gather(path, text, files)?,
        };
    let spec = Spec::compile(&bundle, &DeviceInfo::default(), &search.constraints, None)?;
    search.fixed.iter().try_for_each(|values| spec.check_names(values))?;
    search.objective =
        spec.objective(&search.objective)?.map(|it| it.to_string()).unwrap_or_default();
    PreparedJob::new(Task::Tune(bundle), arrays, search, job)
}

pub fn xgemm(task: Xgemm, search: SearchOptions, job: JobOptions) -> Result<PreparedJob, Error> {
    PreparedJob::new(Task::Xgemm(task), Vec::new(), search, job)
}

pub fn library(
    task: LibraryTuning,
    search: SearchOptions,
    job: JobOptions,
) -> Result<PreparedJob, Error> {
    farm_plan::check_library_job(&task, &search)?;
    PreparedJob::new(Task::Library(task), Vec::new(), search, job)
}
