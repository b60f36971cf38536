//! What can be taken away from a job: its exports, its own files, and a trial's repro folder.

use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use farm_model::{ExportFormat, Job, JobDefinition};
use farm_report::{File, export};
use flate2::Compression;
use flate2::write::GzEncoder;
use maud::{Markup, html};

use super::FarmState;
use super::params::whole_number;
use super::parts::job_path;
use crate::error::RequestError;

type Download = Result<Response, RequestError>;

/// With more files than this, the list starts folded.
const FILES_SHOWN: usize = 12;

/// The spec and the sources of each class, each once.
fn own_files(definition: &JobDefinition) -> Vec<(&str, &str)> {
    let mut files = Vec::new();
    for bundle in definition.specs.values() {
        for (name, text) in [(&bundle.name, &bundle.text)].into_iter().chain(&bundle.sources) {
            let file = (&**name, &**text);
            files.extend((!text.is_empty() && !files.contains(&file)).then_some(file));
        }
    }
    files
}

pub fn links(job: &Job, definition: &JobDefinition) -> Markup {
    let path = job_path(&job.id);
    let files = own_files(definition);
    let formats = export::formats(job, &definition.request.task);
    html! { section #downloads {
        h2 { "Downloads" }
        ul { @for format in formats {
            li data-key=(format) { a href={ (path) "/export/" (format) } { (format) } ": " (export::description(format)) }
        } }
        @if !files.is_empty() { details open[files.len() <= FILES_SHOWN] {
            summary { "The spec and the sources, with their includes written out" }
            p.links { @for (index, (name, _)) in files.iter().enumerate() { a href={ (path) "/files/" (index) } { (name) } } }
        } }
    } }
}

/// `how` is `inline` or `attachment`.
fn named(how: &str, name: &str, kind: &str, contents: Vec<u8>) -> Response {
    let name = name.rsplit('/').next().unwrap_or(name);
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c), "_");
    let headers = [
        (header::CONTENT_TYPE, kind.into()),
        (header::CONTENT_DISPOSITION, format!("{how}; filename=\"{name:.200}\"")),
    ];
    (headers, contents).into_response()
}

async fn archive(folder: String, files: Vec<File>) -> Download {
    let name = format!("{folder}.tar.gz");
    let pack = move || {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for File { name, contents } in files {
            let mut entry = tar::Header::new_gnu();
            entry.set_size(contents.len() as u64);
            entry.set_mode(0o644);
            entry.set_mtime(crate::clock::wall_clock() / 1000);
            archive.append_data(&mut entry, format!("{folder}/{name}"), &contents[..])?;
        }
        archive.into_inner()?.finish()
    };
    let packed = tokio::task::spawn_blocking(pack).await?;
    let packed = packed.map_err(|error| RequestError::Internal(error.to_string()))?;
    Ok(named("attachment", &name, "application/gzip", packed))
}

pub async fn export(farm: FarmState, Path((job, format)): Path<(String, String)>) -> Download {
    let format: ExportFormat =
        format.parse().map_err(|_| RequestError::NotFound("there is no such format".into()))?;
    let job = farm.jobs.find(&job).await?;
    let folder = format!("{}-{format}", job.id.short());
    let mut made = farm.exports.make(job, format).await?;
    let notes = File::new("NOTES.txt", made.notes.join("\n") + "\n");
    made.files.extend((!made.notes.is_empty()).then_some(notes));
    match <[File; 1]>::try_from(made.files) {
        Ok([one]) => Ok(named("attachment", &one.name, "application/octet-stream", one.contents)),
        Err(files) => archive(folder, files).await,
    }
}

pub async fn file(farm: FarmState, Path((job, index)): Path<(String, String)>) -> Download {
    let index = whole_number(&index, "a file's number")?;
    let number = farm.jobs.find(&job).await?.number;
    let definition = farm.storage.with(move |store| store.definition(number)).await?;
    let found = own_files(&definition).into_iter().nth(index as usize);
    let (name, text) =
        found.ok_or_else(|| RequestError::NotFound("the job has no such file".into()))?;
    Ok(named("inline", name, "text/plain; charset=utf-8", text.into()))
}

pub async fn repro(farm: FarmState, Path((job, trial)): Path<(String, String)>) -> Download {
    let trial = whole_number(&trial, "a trial's number")?;
    let job = farm.jobs.find(&job).await?;
    archive(farm_report::repro::folder_name(&job.id, trial), farm.exports.repro(job, trial).await?)
        .await
}
