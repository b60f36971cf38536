//! Suites that are installed on this host. Each kind has an adapter, in a file of its own.
//!
//! A job names a suite and a test, and nothing else. The program and its arguments come from the
//! adapter's own listing of a folder that this agent's config names, and no shell is involved.

mod clblast;
mod command;
mod cts;
mod cts_spir;
mod piglit;
mod place;

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use farm_model::{
    CircumstanceKind, DeviceInfo, DeviceKind, Outcome, Reason, ReasonKind, Status, Subtest,
};
use futures_util::future::BoxFuture;

pub use self::place::Place;
use crate::config::{AdapterKind, Config, SuiteConfig};
use crate::linux::child::describe_exit;
use crate::process::Confinement;

const MAX_TESTS: usize = 50_000;
const MAX_SUBTESTS: usize = 5000;
const SUBTESTS_NAMED: usize = 5;

trait Adapter: Send + Sync {
    /// Where Debian's package puts the suite.
    fn usual_folder(&self) -> Option<PathBuf> {
        None
    }

    fn is_installed(&self, folder: &Path) -> bool {
        folder.is_dir()
    }

    /// Whether its programs can be made to use the device at this place.
    fn can_select(&self, _place: &Place) -> bool {
        true
    }

    /// Where its programs write, whatever `TMPDIR` says.
    fn writable(&self) -> &'static [&'static str] {
        &[]
    }

    fn list(&self, suite: &SuiteConfig) -> Result<Vec<Test>, String>;

    /// The tests that a listed one is run as.
    fn split<'a>(&self, _suite: &'a Suite, listed: Test) -> BoxFuture<'a, Vec<Test>> {
        Box::pin(async { vec![listed] })
    }

    /// Makes the command use the target.
    fn aim(&self, command: &mut Command, target: &Target);

    /// Moves the command out of its own folder, which it cannot write to, if it needs to write.
    fn choose_folder(&self, _command: &mut Command, _target: &Target) -> io::Result<()> {
        Ok(())
    }

    /// An error says how the program shows that it did not run on the target.
    fn interpret(&self, test: &Test, target: &Target, run: &Finished) -> Result<Outcome, String>;
}

#[derive(Clone, Debug, Default)]
pub struct Test {
    pub name: String,
    /// Relative to the suite's folder.
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub only_on: Option<DeviceKind>,
}

/// The device that a test is to run on.
pub struct Target<'a> {
    pub info: &'a DeviceInfo,
    pub place: &'a Place,
    /// An empty folder, for this one run.
    pub scratch: &'a Path,
}

pub struct Finished<'a> {
    pub status: ExitStatus,
    /// Standard output, then standard error.
    pub output: &'a str,
}

pub struct Suite {
    adapter: &'static dyn Adapter,
    config: SuiteConfig,
    pub confinement: Confinement,
    tests: tokio::sync::Mutex<BTreeMap<String, Test>>,
}

pub struct Suites(BTreeMap<String, Arc<Suite>>);

impl Suites {
    pub fn new(config: &Config, confinement: &Confinement) -> Self {
        let mut all = config.suites.clone();
        for name in ["piglit", "clblast"] {
            all.entry(name.into()).or_default();
        }
        let suite = |(name, mut config): (String, SuiteConfig)| {
            let adapter: &dyn Adapter = match config.adapter.or(name.parse().ok()) {
                Some(AdapterKind::Cts) => &cts::Cts,
                Some(AdapterKind::Piglit) => &piglit::Piglit,
                Some(AdapterKind::Clblast) => &clblast::Clblast,
                Some(AdapterKind::Command) | None => &command::Programs,
            };
            let named = std::path::absolute(&config.folder).ok();
            if named.as_ref().is_some_and(|folder| !adapter.is_installed(folder)) {
                tracing::warn!("the suite `{name}` is not in {}", config.folder.display());
            }
            config.folder = named.or(adapter.usual_folder()).filter(|_| !config.disabled)?;
            let confinement = confinement.opening(adapter.writable());
            Some((
                name,
                Arc::new(Suite { adapter, config, confinement, tests: Default::default() }),
            ))
        };
        Self(all.into_iter().filter_map(suite).collect())
    }

    /// The names of the suites that can run on the device at this place.
    pub fn usable_at(&self, place: &Place) -> Vec<String> {
        let usable = self.0.iter().filter(|(_, suite)| {
            suite.adapter.can_select(place) && suite.adapter.is_installed(&suite.config.folder)
        });
        usable.map(|(name, _)| name.clone()).collect()
    }

    fn get(&self, name: &str) -> Result<&Arc<Suite>, String> {
        self.0.get(name).ok_or_else(|| format!("this host has no suite `{name}`"))
    }

    pub async fn list_anew(&self, name: &str) -> Result<Vec<String>, String> {
        let suite = self.get(name)?;
        let mut tests = suite.tests.lock().await;
        *tests = suite.list().await?;
        Ok(tests.keys().cloned().collect())
    }

    pub async fn find(&self, suite: &str, test: &str) -> Result<(Arc<Suite>, Test), String> {
        let suite = self.get(suite)?;
        let mut tests = suite.tests.lock().await;
        if !tests.contains_key(test) {
            *tests = suite.list().await?;
        }
        let test = tests.get(test).ok_or("this host's copy of the suite has no such test")?;
        Ok((suite.clone(), test.clone()))
    }
}

impl Suite {
    async fn list(&self) -> Result<BTreeMap<String, Test>, String> {
        let mut listed = Vec::new();
        for test in self.adapter.list(&self.config)? {
            listed.extend(self.adapter.split(self, test).await);
        }
        let folder = self.config.folder.display();
        let count = listed.len();
        if !(1..=MAX_TESTS).contains(&count) {
            return Err(format!("{folder} holds {count} tests; a suite has 1 to {MAX_TESTS}"));
        }
        let mut tests = BTreeMap::new();
        for test in listed {
            let name = test.name.replace(char::is_control, " ").trim().to_owned();
            if tests.insert(name.clone(), test).is_some() {
                return Err(format!("{folder} holds two tests named `{name}`"));
            }
        }
        Ok(tests)
    }

    pub fn command(&self, test: &Test, target: &Target) -> io::Result<Command> {
        let mut command = command_within(&self.config, &test.program)?;
        self.adapter.aim(command.args(&test.arguments), target);
        self.adapter.choose_folder(&mut command, target).map(|()| command)
    }

    pub fn interpret(&self, test: &Test, target: &Target, run: &Finished) -> Outcome {
        let mut outcome = self.adapter.interpret(test, target, run).unwrap_or_else(|cause| {
            let detail = format!("not confirmed to run on {}: {cause}", target.info.name);
            Outcome::new(Status::NotRun, detail)
        });
        let has_failed = |subtest: &Subtest| !matches!(subtest.status, Status::Pass | Status::Skip);
        let failed: Vec<_> = outcome.subtests().iter().filter(|sub| has_failed(sub)).collect();
        if !failed.is_empty()
            && matches!(outcome.status, Status::Pass | Status::Skip | Status::Fail)
        {
            let names: Vec<_> = failed.iter().take(SUBTESTS_NAMED).map(|sub| &*sub.name).collect();
            let count = failed.len();
            let all = outcome.subtests().len();
            let words = format!("{count} of {all} subtests failed: {}", names.join("; "));
            outcome.detail = Reason::quoting(ReasonKind::Suite, words);
            outcome.status = Status::Fail;
        }
        // Of subtests that share a name, and of too many, those that failed are the ones to keep.
        let subtests = &mut outcome.test_mut().subtests;
        subtests.sort_by_key(|subtest| !has_failed(subtest));
        let mut seen = std::collections::HashSet::new();
        subtests.retain(|subtest| seen.len() < MAX_SUBTESTS && seen.insert(subtest.name.clone()));
        outcome
    }
}

/// The command for one of the suite's programs, run from its own folder. Neither `..` nor a link
/// can lead out of the suite.
fn command_within(suite: &SuiteConfig, program: &Path) -> io::Result<Command> {
    let folder = suite.folder.canonicalize()?;
    let program = suite.folder.join(program).canonicalize()?;
    if !program.starts_with(&folder) {
        let cause = format!("it is outside the suite's folder, {}", folder.display());
        return Err(io::Error::other(cause));
    }
    let mut command = Command::new(&program);
    command.current_dir(program.parent().unwrap_or(&folder)).envs(&suite.env);
    Ok(command)
}

/// Makes a folder in `scratch` that can be written to, with links to all that `original` holds.
pub fn linked_folder(original: Option<&Path>, scratch: &Path) -> io::Result<PathBuf> {
    let folder = scratch.join("run");
    std::fs::create_dir(&folder)?;
    for entry in original.map(Path::read_dir).transpose()?.into_iter().flatten().flatten() {
        std::os::unix::fs::symlink(entry.path(), folder.join(entry.file_name()))?;
    }
    Ok(folder)
}

/// The programs up to `depth` folders below `folder`, relative to it. Hidden ones are left out.
fn programs(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = PathBuf::from(entry.file_name());
        let path = entry.path();
        let is_program =
            |file: std::fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
        if name.to_string_lossy().starts_with('.') {
            continue;
        } else if depth > 0 && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            found.extend(programs(&path, depth - 1).into_iter().map(|inner| name.join(inner)));
        } else if path.metadata().is_ok_and(is_program) {
            found.push(name);
        }
    }
    found.sort();
    found
}

impl Finished<'_> {
    /// What follows `marker` on each line that has it.
    fn after<'a>(&'a self, marker: &'a str) -> impl Iterator<Item = &'a str> {
        self.output.lines().filter_map(move |line| Some(line.split_once(marker)?.1.trim()))
    }

    /// An outcome that says how the program ended, and what it printed last.
    fn ending(&self, status: Status, remark: &str) -> Outcome {
        let last = self.output.lines().map(str::trim).rfind(|line| !line.is_empty());
        let last = last.map_or(String::new(), |line| format!(": {line:.200}"));
        let explained =
            describe_exit(self.status).with(CircumstanceKind::Explained, remark.to_owned() + &last);
        Outcome::new(status, explained)
    }

    fn ending_without_device(&self) -> String {
        self.ending(Status::NotRun, " before it named a device").detail.to_string()
    }

    /// The first line that speaks of a failure, or else the last of all.
    fn first_complaint(&self) -> Reason {
        let complains = |line: &&str| {
            let line = line.to_lowercase();
            ["error", "fail", "unexpected", "could not"].iter().any(|word| line.contains(word))
        };
        let last = || self.output.lines().rfind(|line| !line.trim().is_empty());
        let line = self.output.lines().find(complains).or_else(last).unwrap_or_default().trim();
        Reason::quoting(ReasonKind::Suite, format!("{line:.200}"))
    }
}
