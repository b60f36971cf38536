//! `farm export`. Each format turns one class of a job into files.

mod clblast;
pub mod kernel;
pub mod tables;

use std::path::{Path, PathBuf};

use farm_workload::launch::{Program, Source};
use farm_workload::model::{ClassReport, Job, JobDefinition, Stage, TrialResult};
use tokio_stream::StreamExt;

use crate::args::{Export, Format};
use crate::client::Client;
use crate::error::{Error, Exit, at};
use crate::show;

/// A job as it was stored.
pub struct Stored {
    pub job: Job,
    pub definition: JobDefinition,
    pub results: Vec<TrialResult>,
}

/// A file's name and contents.
pub type File = (String, Vec<u8>);

impl Stored {
    pub async fn fetch(client: &Client<'_>, name: &str, logs: bool) -> Result<Self, Error> {
        let job = client.job(name).await?;
        let results = client.results(&job.id, logs).await?.collect::<Result<_, _>>().await?;
        Ok(Self { definition: client.definition(&job.id).await?, results, job })
    }

    fn trials<'a>(
        &'a self,
        class: &'a ClassReport,
        shape: usize,
    ) -> impl Iterator<Item = &'a TrialResult> {
        let is_its = move |r: &&TrialResult| {
            r.class == class.class && r.trial.tuning().is_some_and(|t| t.shape == shape)
        };
        self.results.iter().filter(is_its).filter(|result| result.trial.is_counted())
    }

    /// A program's source, without its macros.
    pub fn source(&self, class: &ClassReport, program: &Program) -> Result<String, Error> {
        let found = match &program.source {
            Source::Blob(digest) => {
                let mut sources =
                    self.definition.specs.values().flat_map(|bundle| bundle.sources.values());
                sources.find(|text| farm_workload::model::Digest::of(text) == *digest).cloned()
            }
            Source::Library(_) => {
                let mut setups = self
                    .results
                    .iter()
                    .filter(|r| r.class == class.class && r.trial.stage() == Stage::Setup);
                setups.find_map(|setup| match &setup.outcome.reply {
                    farm_workload::model::Reply::Library(found) => Some(found.source.clone()),
                    _ => None,
                })
            }
        };
        found.ok_or_else(|| Error::Lacking("the job does not hold its kernel's source".into()))
    }

    /// The start of the names of a class's files. Text from users and drivers cannot leave the folder.
    pub fn stem(&self, class: &ClassReport) -> String {
        format!(
            "{:.40}-{:.40}-{:.6}",
            slug(&self.job.name),
            slug(&class.info.name),
            slug(&class.class)
        )
    }
}

pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<_> = words.map(str::to_lowercase).collect();
    if words.is_empty() { "unnamed".into() } else { words.join("-") }
}

/// Tells a shape's files apart, where a class has several.
fn shape_suffix(class: &ClassReport, shape: usize) -> String {
    if class.shapes().len() > 1 { format!("-shape{}", shape + 1) } else { String::new() }
}

/// Text that is safe inside a `//` comment.
fn comment(text: &str) -> String {
    text.replace(|c: char| c.is_control() || c == '\\', " ").replace("??/", "? ?/")
}

pub fn pretty(json: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = serde_json::to_vec_pretty(json).expect("exports have string keys");
    bytes.push(b'\n');
    bytes
}

pub fn write_all(folder: &Path, files: Vec<File>) -> Result<Vec<PathBuf>, Error> {
    let write = |(name, contents): File| {
        let path = folder.join(name);
        let parent = path.parent().unwrap_or(folder);
        std::fs::create_dir_all(parent).map_err(at(parent))?;
        std::fs::write(&path, contents).map_err(at(&path))?;
        Ok(path)
    };
    files.into_iter().map(write).collect()
}

pub async fn run(client: &Client<'_>, args: Export) -> Result<Exit, Error> {
    let stored = Stored::fetch(client, &args.job, false).await?;
    let mut files = Vec::new();
    if stored.job.kind() == Some(farm_workload::model::JobKind::Conformance) {
        files = crate::conformance::export(client, &stored, args.format).await?;
    }
    for class in stored
        .job
        .classes
        .iter()
        .filter(|_| stored.job.kind() != Some(farm_workload::model::JobKind::Conformance))
    {
        let own = match args.format {
            Format::Cl => kernel::files(&stored, class)?,
            Format::Clblast => clblast::database(&stored, class)?,
            Format::ClblastOverride => clblast::overrides(&stored, class)?,
            Format::T4 => tables::t4(&stored, class),
            Format::Csv => tables::csv(&stored, class)?,
            Format::Junit | Format::Deqp => {
                return Err(Error::Usage("that format is for conformance jobs".into()));
            }
        };
        if own.is_empty() {
            show::note(&format!("nothing to export for {}", class.info.name));
        }
        files.extend(own);
    }
    if files.is_empty() {
        let job = &stored.job;
        return Err(Error::Lacking(format!(
            "job {} ({}) has no winner to export",
            job.id.short(),
            job.state
        )));
    }
    let paths = write_all(&args.out, files)?;
    let listing =
        || paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join("\n");
    show::either(client.settings, &paths, listing).map(|()| Exit::Done)
}
