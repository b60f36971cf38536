//! Conformance jobs on the command line: reading their files, and writing their reports.

mod baseline;
mod matrix;
mod reports;

use std::path::{Path, PathBuf};

use farm_workload::baseline::Scope;
use farm_workload::model::{BaselineFile, BaselineKind, Conformance, DeviceInfo, JobRequest, Task};
use farm_workload::plan::ConformancePlan;
use farm_workload::spec::bundle::{Files, Gathered};
use farm_workload::suite;

pub use self::baseline::{BaselineArgs, write_baseline};
pub use self::matrix::{listing, matrix};
pub use self::reports::{Reports, export};
use crate::error::{Error, at};
use crate::settings::Disk;

#[derive(clap::Args)]
pub struct Args {
    /// A TOML suite, or a suite that is installed on the agents: `piglit`, `cts`, `clblast`, or a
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
    #[command(flatten)]
    pub reports: Reports,
}

impl Args {
    /// The task, and the arrays to upload for it.
    pub fn read(&self) -> Result<(Conformance, Vec<Vec<u8>>), Error> {
        let mut task = Conformance {
            filters: self.filter.clone(),
            baselines: self.baseline_files()?,
            recheck_skips: self.recheck_skips,
            ..Conformance::default()
        };
        let mut uploads = Vec::new();
        match self.suite.as_deref().map(|path| (path, path.to_string_lossy())) {
            Some((path, name)) if path.is_file() || name.contains(['/', '.']) => {
                let text = Disk.read_text(path).map_err(at(path))?;
                let Gathered { bundle, arrays } = suite::gather(path, text, &Disk)?;
                (task.suite, uploads) = (Some(bundle), arrays);
            }
            Some((_, name)) if name != "builtin" => task.installed = name.into(),
            _ => {}
        }
        // What is wrong on any device is refused before a farm is started or disturbed.
        let request = JobRequest::new(Task::Conformance(Conformance::default()));
        ConformancePlan::new(&request, &task, &task.bundle(), &DeviceInfo::default())?;
        Ok((task, uploads))
    }

    fn baseline_files(&self) -> Result<Vec<BaselineFile>, Error> {
        let mut files = Vec::new();
        for path in &self.baseline {
            match path.is_dir() {
                true => files.extend(read_folder(path)?),
                false => files.push(read_file(path, BaselineKind::Fails, String::new())?),
            }
        }
        for (paths, kind) in
            [(&self.skips, BaselineKind::Skips), (&self.flakes, BaselineKind::Flakes)]
        {
            for path in paths {
                files.push(read_file(path, kind, String::new())?);
            }
        }
        Ok(files)
    }
}

fn read_file(path: &Path, kind: BaselineKind, scope: String) -> Result<BaselineFile, Error> {
    let text = Disk.read_text(path).map_err(at(path))?;
    Ok(BaselineFile { name: path.display().to_string(), kind, scope, text })
}

fn read_folder(folder: &Path) -> Result<Vec<BaselineFile>, Error> {
    let entries = folder.read_dir().and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut paths: Vec<_> = entries.map_err(at(folder))?.iter().map(|entry| entry.path()).collect();
    paths.sort();
    let mut files = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match Scope::of_file_name(&name) {
            _ if name.starts_with('.') => {}
            Some((scope, kind)) => files.push(read_file(&path, kind, scope)?),
            None if name.ends_with(".txt") => crate::show::note(&format!(
                "{} is ignored: its name does not end in -fails.txt, -skips.txt or -flakes.txt",
                path.display()
            )),
            None => {}
        }
    }
    Ok(files)
}
