//! `farm baseline`: makes a job's results the expected ones.

use std::path::{Path, PathBuf};

use farm_client::gather::{baseline_file, baseline_folder};
use farm_model::{BaselineFile, BaselineKind, ClassReport};
use farm_report::StoredJob;
use farm_report::baseline::Observed;
use farm_spec::baseline::{Baseline, Scope};

use crate::error::{Error, Exit, at};
use crate::flags::JOB;
use crate::settings::Settings;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
    /// A folder, for a file of failures and one of flakes for each device class; or one .txt or
    /// .csv file. Comments and the entries of tests that did not run are kept
    #[arg(long, value_name = "FILE|DIR")]
    out: PathBuf,
    /// Make the files hold for this version of each driver only
    #[arg(long)]
    by_driver: bool,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let stored = settings.connect().await?.stored_job(&args.job, false).await?;
    let classes = stored.job.classes.iter();
    let classes: Vec<_> = classes.filter(|class| !stored.tests(class).is_empty()).collect();
    let is_list = |ending: &std::ffi::OsStr| ending == "txt" || ending == "csv";
    let is_file =
        args.out.is_file() || !args.out.is_dir() && args.out.extension().is_some_and(is_list);
    // Files are named by model and version, so builds and single devices of one version share theirs.
    let mut versions = Vec::<Vec<&ClassReport>>::new();
    for class in classes {
        let scope = Scope::of(&class.info, true);
        match versions.iter_mut().find(|version| Scope::of(&version[0].info, true) == scope) {
            Some(version) => version.push(class),
            None => versions.push(vec![class]),
        }
    }
    let mut written = Vec::new();
    match &versions[..] {
        [] => {
            return Err(Error::Usage(format!("job {} has no test results", stored.job.id.short())));
        }
        [version] if is_file && !args.by_driver => {
            let observed = Observed::of(&stored, version)?;
            written.extend(update_failures(&args.out, &observed, &Baseline::default(), true)?);
        }
        _ if is_file => {
            return Err(Error::Usage(
                "one file holds one class's baseline, for every driver version; give --out a folder".into(),
            ));
        }
        _ => {
            std::fs::create_dir_all(&args.out).map_err(at(&args.out))?;
            // A model's file also covers models whose names extend its own, which must come later.
            versions.sort_by_key(|version| Scope::of(&version[0].info, false).narrowness());
            for version in &versions {
                let model = Scope::of(&version[0].info, false);
                let alike =
                    versions.iter().filter(|other| Scope::of(&other[0].info, false) == model);
                let by_driver = args.by_driver || alike.count() > 1;
                written.extend(update_folder(&args.out, &stored, version, by_driver)?);
            }
        }
    }
    settings.output.print(&written, || match written.is_empty() {
        true => "the baseline is up to date".to_owned(),
        false => terminal::paths(&written),
    })?;
    Ok(Exit::Done)
}

fn update_folder(
    folder: &Path,
    stored: &StoredJob,
    version: &[&ClassReport],
    by_driver: bool,
) -> Result<Vec<PathBuf>, Error> {
    let class = version[0];
    let files = baseline_folder(folder, &terminal::notice)?;
    let mut observed = Observed::of(stored, version)?;
    // The new entries must go where no other file overrules them.
    let own = Scope::of(&class.info, false);
    let overrules = |file: &BaselineFile| {
        let scope = Scope::parse(&file.scope);
        file.kind == BaselineKind::Fails
            && scope.covers(&class.info)
            && scope.narrowness() > own.narrowness()
    };
    let scope = Scope::of(&class.info, by_driver || files.iter().any(overrules));
    let [fails, flakes] =
        [BaselineKind::Fails, BaselineKind::Flakes].map(|kind| folder.join(scope.file_name(kind)));
    let others: Vec<_> = files.into_iter().filter(|file| Path::new(&file.name) != fails).collect();
    let inherited = Baseline::new(&others, &class.info)?;

    let patterns = observed.take_new_flakes(&inherited);
    let old = existing(&flakes, BaselineKind::Flakes)?;
    let new = old.lines().map(|line| format!("{line}\n")).collect::<String>() + &patterns;
    let flakes = (!patterns.is_empty()).then(|| replace(&flakes, &new)).transpose()?;
    Ok(update_failures(&fails, &observed, &inherited, false)?.into_iter().chain(flakes).collect())
}

/// Returns `None` if nothing had to be written. With `even_if_empty`, a missing file is always made.
fn update_failures(
    path: &Path,
    observed: &Observed,
    inherited: &Baseline,
    even_if_empty: bool,
) -> Result<Option<PathBuf>, Error> {
    let old = existing(path, BaselineKind::Fails)?;
    let new = observed.updated_failures(&old, inherited);
    let is_needed = !new.lines().eq(old.lines()) || even_if_empty && !path.exists();
    is_needed.then(|| replace(path, &new)).transpose()
}

/// A file's text, if it is there. One that is not a baseline is refused, not written over.
fn existing(path: &Path, kind: BaselineKind) -> Result<String, Error> {
    if !path.exists() {
        return Ok(String::new());
    }
    let file = baseline_file(path, kind)?;
    Baseline::new(std::slice::from_ref(&file), &Default::default())?;
    Ok(file.text)
}

fn replace(path: &Path, text: &str) -> Result<PathBuf, Error> {
    let draft = path.with_extension("new");
    std::fs::write(&draft, text).and_then(|()| std::fs::rename(&draft, path)).map_err(at(path))?;
    Ok(path.to_owned())
}
