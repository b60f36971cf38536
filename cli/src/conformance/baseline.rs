//! `farm baseline`: makes a job's results the expected ones.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use farm_workload::baseline::{Baseline, Known, Scope, entry_name, parse_entry};
use farm_workload::model::{BaselineFile, BaselineKind, ClassReport, Status, Verdict};

use super::reports::{baseline_of, tests};
use super::{read_file, read_folder};
use crate::client::Client;
use crate::error::{Error, Exit, at};
use crate::export::Stored;
use crate::show;

#[derive(clap::Args)]
pub struct BaselineArgs {
    /// A unique prefix of the job's id, or `last`
    job: String,
    /// A folder, for a file of failures and one of flakes for each device class; or one .txt or
    /// .csv file. Comments and the entries of tests that did not run are kept
    #[arg(long, value_name = "FILE|DIR")]
    out: PathBuf,
    /// Make the files hold for this version of each driver only
    #[arg(long)]
    by_driver: bool,
}

pub async fn write_baseline(client: &Client<'_>, args: BaselineArgs) -> Result<Exit, Error> {
    let stored = Stored::fetch(client, &args.job, false).await?;
    let classes = stored.job.classes.iter();
    let classes: Vec<_> = classes.filter(|class| !tests(&stored, class).is_empty()).collect();
    let is_list = |ending: &std::ffi::OsStr| ending == "txt" || ending == "csv";
    let is_file =
        args.out.is_file() || !args.out.is_dir() && args.out.extension().is_some_and(is_list);
    let mut written = Vec::new();
    match classes[..] {
        [] => {
            return Err(Error::Usage(format!("job {} has no test results", stored.job.id.short())));
        }
        [class] if is_file && !args.by_driver => {
            written.extend(update_fails(
                &args.out,
                &observed(&stored, class)?,
                &Baseline::default(),
                true,
            )?);
        }
        _ if is_file => {
            return Err(Error::Usage(
                "one file holds one class's baseline, for every driver version; give --out a folder".into(),
            ));
        }
        _ => {
            std::fs::create_dir_all(&args.out).map_err(at(&args.out))?;
            // A model's file also covers models whose names extend its own, which must come later.
            let mut classes = classes;
            classes.sort_by_key(|class| Scope::of(&class.info, false).narrowness());
            for class in &classes {
                let model = Scope::of(&class.info, false);
                let alike = classes.iter().filter(|other| Scope::of(&other.info, false) == model);
                let by_driver = args.by_driver || alike.count() > 1;
                written.extend(update_folder(&args.out, &stored, class, by_driver)?);
            }
        }
    }
    let listing = || match written.is_empty() {
        true => "the baseline is up to date".to_owned(),
        false => {
            written.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join("\n")
        }
    };
    show::either(client.settings, &written, listing).map(|()| Exit::Done)
}

/// The status of every test and subtest that ran, and is not on a list of skips or flakes.
fn observed(stored: &Stored, class: &ClassReport) -> Result<BTreeMap<String, Status>, Error> {
    let (lists, mut observed) = (baseline_of(stored, class)?, BTreeMap::new());
    let is_listed = |name: &str| lists.skipped_by(name).is_some() || lists.is_flaky(name);
    for result in tests(stored, class) {
        let (name, outcome) = (&result.trial.key, &result.outcome);
        if outcome.status != Status::NotRun && !is_listed(name) {
            observed.insert(name.to_string(), outcome.status);
            observed.extend(
                outcome.subtests().iter().map(|s| (format!("{name}@{}", s.name), s.status)),
            );
        }
    }
    observed.retain(|name, _| !is_listed(name));
    Ok(observed)
}

fn update_folder(
    folder: &Path,
    stored: &Stored,
    class: &ClassReport,
    by_driver: bool,
) -> Result<Vec<PathBuf>, Error> {
    let (files, mut observed) = (read_folder(folder)?, observed(stored, class)?);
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

    observed.retain(|name, _| !inherited.is_flaky(name));
    let flaky = observed.iter().filter(|(_, status)| **status == Status::Flake);
    let patterns: String = flaky.map(|(name, _)| format!("^{}$\n", regex::escape(name))).collect();
    let old = existing(&flakes, BaselineKind::Flakes)?;
    let new = old.lines().map(|line| format!("{line}\n")).collect::<String>() + &patterns;
    let flakes = (!patterns.is_empty()).then(|| replace(&flakes, &new)).transpose()?;
    Ok(update_fails(&fails, &observed, &inherited, false)?.into_iter().chain(flakes).collect())
}

/// Changes only the lines that the results contradict. `inherited` is what holds without this
/// file. `None` if nothing had to be written.
fn update_fails(
    path: &Path,
    observed: &BTreeMap<String, Status>,
    inherited: &Baseline,
    stands_alone: bool,
) -> Result<Option<PathBuf>, Error> {
    let old = existing(path, BaselineKind::Fails)?;
    let observed = observed.iter().filter(|(_, status)| stands_alone || **status != Status::Flake);
    let mut unlisted: BTreeMap<_, _> =
        observed.map(|(name, status)| (entry_name(name), *status)).collect();
    let statuses = unlisted.clone();
    let holds = |known: Known, status| known.verdict(status) < Verdict::Flake;
    let mut new = String::new();
    for line in old.lines() {
        let entry = parse_entry(line).ok().flatten();
        match entry.and_then(|(name, known)| Some((*statuses.get(&name)?, name, known))) {
            Some((status, _, known)) if !holds(known, status) => continue,
            Some((_, name, _)) => drop(unlisted.remove(&name)),
            None => {}
        }
        new += &format!("{line}\n");
    }
    for (name, status) in unlisted {
        if !holds(inherited.known(&name), status) {
            new += &format!("{name},{}\n", Known::of(status));
        }
    }
    let is_needed = !new.lines().eq(old.lines()) || stands_alone && !path.exists();
    is_needed.then(|| replace(path, &new)).transpose()
}

/// A file's text, if it is there. One that is not a baseline is refused, not written over.
fn existing(path: &Path, kind: BaselineKind) -> Result<String, Error> {
    if !path.exists() {
        return Ok(String::new());
    }
    let file = read_file(path, kind, String::new())?;
    Baseline::new(std::slice::from_ref(&file), &Default::default())?;
    Ok(file.text)
}

fn replace(path: &Path, text: &str) -> Result<PathBuf, Error> {
    let draft = path.with_extension("new");
    std::fs::write(&draft, text).and_then(|()| std::fs::rename(&draft, path)).map_err(at(path))?;
    Ok(path.to_owned())
}
