//! The list of jobs.

use farm_expr::describe;
use farm_model::text::count;
use farm_model::{ClassReport, Job, JobKind, JobState};
use farm_report::job::{summary_of_kernels, verification_level};
use farm_report::winner::{Standing, speed};
use maud::{Markup, html};
use strum::VariantNames;

use super::page::Page;
use super::params::{Params, matches};
use super::parts::{badge, cells, class_progress, job_path, table, when};
use super::{Answer, FarmState};
use crate::error::RequestError;
use crate::history::reviewed;
use crate::store::{Catalog, JobEntry};

const JOBS_SHOWN: usize = 50;
const CLASSES_SHOWN: usize = 8;
const KINDS: [(&str, JobKind); 3] = [
    ("tuning", JobKind::Tuning),
    ("conformance", JobKind::Conformance),
    ("fuzzing", JobKind::Fuzzing),
];

fn best(class: &ClassReport) -> Markup {
    html! {
        @if let Some(summary) = summary_of_kernels(class) { small { (summary) } }
        @else if let Some(standing) = Standing::all(class).next() {
            small {
                (standing.title()) @if class.shapes().len() > 1 { " for " (describe(standing.problem)) } ": " (speed(standing.best))
                @if standing.best.timing.is_disturbed() { " (disturbed)" }
                " with " code { (describe(&standing.best.parameters)) }
            }
        }
    }
}

fn shapes(job: &Job) -> Markup {
    let mut with_shapes = job.classes.iter().filter(|class| !class.shapes().is_empty());
    let class = with_shapes.find(|class| !class.has_many_kernels());
    html! { @if let Some([first, rest @ ..]) = class.map(ClassReport::shapes) {
        small { (describe(&first.problem)) @if !rest.is_empty() { ", and " (count(rest.len() as u64, "more shape")) } }
    } }
}

pub fn rows(jobs: &[Job]) -> Markup {
    let row = |job: &Job| {
        let cells = cells! {
            { a href=(job_path(&job.id)) { (job.name) } " " code { (job.id.short()) } (shapes(job)) }
            { (badge(&job.state)) @if !verification_level(job).is_verified() { " " (badge(&verification_level(job))) } }
            { (when(job.submitted_at)) @if !job.owner.is_empty() { small { "by " (job.owner) } } }
            {
                @for class in job.classes.iter().take(CLASSES_SHOWN) {
                    div.lane { span.model { (class.short_label()) } " " (class_progress(job, class)) (best(class)) }
                }
                @if job.classes.len() > CLASSES_SHOWN { "And " (job.classes.len() - CLASSES_SHOWN) " more." }
            }
        };
        (job.id.clone(), cells)
    };
    table(["Job", "State", "Submitted (UTC)", "Results"], jobs.iter().map(row))
}

impl FarmState {
    /// The numbers of the jobs that are wanted, newest first.
    pub(super) async fn job_numbers(
        &self,
        is_wanted: impl Fn(&JobEntry) -> bool + Send + 'static,
    ) -> Result<Vec<u64>, RequestError> {
        let find = move |all: &Catalog| {
            let wanted = all.jobs.iter().rev().filter(|(_, job)| is_wanted(job));
            wanted.map(|(number, _)| *number).collect()
        };
        self.storage.with(|store| store.with_catalog(find)).await
    }

    /// The first so many of them, with their latest progress.
    pub(super) async fn first_jobs(
        &self,
        numbers: &[u64],
        limit: usize,
    ) -> Result<Vec<Job>, RequestError> {
        let numbers = numbers[..numbers.len().min(limit)].to_vec();
        let stored =
            self.storage.with(move |store| reviewed(store, store.jobs_numbered(&numbers)?)).await?;
        Ok(stored.into_iter().map(|job| self.jobs.board.current_now(job)).collect())
    }
}

pub async fn page(farm: FarmState, params: Params) -> Answer {
    let before = params.number("before")?;
    let state = params.word::<JobState>("state")?;
    let kind =
        KINDS.into_iter().find(|(name, _)| *name == params.text("kind")).map(|(_, kind)| kind);
    let query = params.text("q").to_owned();
    let device = params.text("device").to_owned();
    let is_filtered = state.is_some() || kind.is_some() || !query.is_empty() || !device.is_empty();
    let is_wanted = move |job: &JobEntry| {
        state.is_none_or(|wanted| wanted == job.state)
            && kind.is_none_or(|wanted| Some(wanted) == job.kind)
            && (device.is_empty() || job.devices.contains(&(&device).into()))
            && matches(&job.words, &query)
    };
    let numbers = farm.job_numbers(is_wanted).await?;
    // Pages start below a job's number, so that new jobs do not shift them.
    let from = numbers.partition_point(|number| before.is_some_and(|before| *number >= before));
    let jobs = farm.first_jobs(&numbers[from..], JOBS_SHOWN).await?;
    let starting_at = |at: usize| {
        let before = numbers[..at].last().map_or(String::new(), u64::to_string);
        params.with(&[("before", &before)])
    };
    let body = html! {
        h1 { "Jobs" }
        form.filters #filters {
            (params.field("q", "Name, id, owner, model or shape"))
            (params.choice("state", "State", "any", JobState::VARIANTS))
            (params.choice("kind", "Kind", "any", KINDS.map(|(name, _)| name)))
            @if !params.text("device").is_empty() { (params.field("device", "Device")) }
            button { "Filter" }
        }
        section #jobs {
            @if !jobs.is_empty() { (rows(&jobs)) }
            @else if !numbers.is_empty() { p.empty { "There are no older jobs." } }
            @else if is_filtered { p.empty { "No job matches. " a href="/jobs" { "Show all" } } }
            @else { p.empty { "No jobs yet. Try " code { "farm submit tune-xgemm" } "." } }
        }
        p.pager #pager {
            @if from > 0 { a rel="prev" href=(starting_at(from.saturating_sub(JOBS_SHOWN))) { "← Newer jobs" } }
            @if !jobs.is_empty() { span { (from + 1) " to " (from + jobs.len()) " of " (numbers.len()) } }
            @if from + JOBS_SHOWN < numbers.len() { a rel="next" href=(starting_at(from + JOBS_SHOWN)) { "Older jobs →" } }
        }
    };
    Ok(Page::new("Jobs", "/jobs", body).live_if(true))
}
