//! The frame of one job's page.

use axum::Extension;
use axum::extract::Path;
use farm_model::{JobKind, JobState};
use farm_report::job::duration;
use maud::html;

use super::actions::Action;
use super::page::Page;
use super::params::Params;
use super::parts::{badge, encoded, history_path, job_path, when};
use super::{Answer, FarmState, downloads, findings, matrix, tuning};
use crate::access::Caller;
use crate::error::RequestError;

pub async fn page(
    farm: FarmState,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Answer {
    let job = farm.jobs.find(&name).await?;
    let title = format!("{} {}", job.name, job.id.short());
    let is_live = !job.state.is_finished();
    let address = params.at(&job_path(&job.id));
    let body = farm.storage.with(move |store| {
        let night = store.night_of(&job.id)?;
        let definition = store.definition_if_whole(job.number)?;
        let details = match job.kind() {
            Some(JobKind::Conformance) => matrix::body(store, &job, &params)?,
            Some(JobKind::Fuzzing) => html! { (findings::body(&job)) (matrix::body(store, &job, &params)?) },
            Some(JobKind::Tuning) | None => tuning::body(store, &job)?,
        };
        Ok::<_, RequestError>(html! {
            h1 { (job.name) " " (badge(&job.state)) }
            p.lead {
                "Job " code { (job.id.short()) } ", submitted " (when(job.submitted_at)) " UTC"
                @if !job.owner.is_empty() { " by " (job.owner) }
                @if let Some(took) = duration(&job) { ", took " (took) }
                @if !night.is_empty() { ", in " a href={ "/sweeps/" (night) } { (night) } }
                @if job.pruned { ". Retention has removed its trials" }
                "."
                @if job.state == JobState::Paused { " Resume it with " code { "farm wait " (job.id.short()) } "." }
            }
            div.links #links {
                a href={ (job_path(&job.id)) "/trials" } { "All trials" }
                a href="#downloads" { "Downloads" }
                a href=(history_path(&job.name)) { "History" }
                a href={ "/compare?after=" (job.id.short()) } { "Compare with another job" }
                @if job.kind() == Some(JobKind::Tuning) { a href={ "/compare?kernel=" (encoded(&job.name)) } { "Compare devices" } }
                @if job.state.is_finished() { @if !job.is_session() { (Action::Retry.button(&caller, &job.id)) } }
                @else if caller.may_steer(&job).is_ok() { (Action::Cancel.button(&caller, &job.id)) }
            }
            (details)
            @if let Some(definition) = definition { (downloads::links(&job, &definition)) }
        })
    });
    Ok(Page::new(title, "/jobs", body.await?).live_if(is_live).pinned_to(address))
}
