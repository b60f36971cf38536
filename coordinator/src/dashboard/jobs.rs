//! The list of jobs, and the frame of one job's page.

use axum::extract::{Path, Query, State};
use farm_report::job::{duration, is_unverified};
use farm_workload::model::{Job, JobKind, JobState};
use maud::{Markup, html};
use serde::Deserialize;

use super::parts::{badge, counts, job_path, progress, table, when};
use super::{Answer, Dashboard, Page, matrix, tuning};
use crate::store::StoreError;

const JOBS_SHOWN: usize = 50;

#[derive(Deserialize)]
pub struct Paging {
    before: Option<u64>,
    #[serde(default)]
    from: usize,
}

pub fn rows(jobs: &[Job]) -> Markup {
    let rows = html! { @for job in jobs { tr {
        td { a href=(job_path(&job.id)) { (job.name) } small { (job.id.short()) } }
        td { (badge(&job.state)) @if is_unverified(job) { " " (badge(&"unverified")) } }
        td { (when(job.submitted_at)) }
        td { @for class in &job.classes { div.lane {
            span { (format!("{:.44}", class.short_label())) }
            @if job.state == JobState::Running { (progress(class)) }
            span { (counts(class)) @if class.state == JobState::Running { (class.note) } }
        } } }
    } } };
    table(&["Job", "State", "Submitted (UTC)", "Device classes"], rows)
}

pub async fn list(State(farm): State<Dashboard>, Query(paging): Query<Paging>) -> Answer {
    let jobs = farm.jobs.list(paging.before, JOBS_SHOWN).await?;
    let body = html! {
        h1 { "Jobs" }
        section { @if jobs.is_empty() { p.empty { "No jobs yet. Try " code { "farm submit tune-xgemm" } "." } } @else { (rows(&jobs)) } }
        @if let Some(last) = jobs.get(JOBS_SHOWN - 1) { p { a href={ "/jobs?before=" (last.number) } { "Older jobs →" } } }
    };
    Ok(Page { title: "Jobs".into(), section: "/jobs", is_live: paging.before.is_none(), body })
}

pub async fn page(
    State(farm): State<Dashboard>,
    Path(name): Path<String>,
    Query(paging): Query<Paging>,
) -> Answer {
    let job = farm.jobs.find(&name).await?;
    let (title, is_live) =
        (format!("{} {}", job.name, job.id.short()), job.state == JobState::Running);
    let body = farm.storage.with(move |store| {
        let night = store.night_of(&job.id)?;
        let details = match job.kind() {
            Some(JobKind::Conformance) => matrix::body(store, &job, paging.from)?,
            Some(JobKind::Tuning) | None => tuning::body(store, &job)?,
        };
        Ok::<_, StoreError>(html! {
            h1 { (job.name) " " (badge(&job.state)) }
            p.lead {
                "Job " code { (job.id.short()) } ", submitted " (when(job.submitted_at)) " UTC"
                @if let Some(took) = duration(&job) { ", took " (took) }
                @if !night.is_empty() { ", in " a href={ "/sweeps/" (night) } { (night) } }
                @if job.pruned { ". Retention has removed its trials" }
                "."
            }
            (details)
        })
    });
    Ok(Page { title, section: "/jobs", is_live, body: body.await? })
}
