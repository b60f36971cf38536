//! One run of a sweep, and the overview, which leads with the latest.

use axum::extract::{Path, State};
use farm_report::diff::{DiffReport, kind_in_words};
use farm_report::night::problems::{age, detail};
use farm_report::night::{NightReport, NightSummary, Total};
use farm_workload::model::{JobState, RunState, SweepRun};
use maud::{Markup, html};

use super::parts::{badge, history_path, job_path, table, tile, trial_path, when};
use super::{Answer, Dashboard, Page, fleet, jobs};
use crate::error::RequestError;
use crate::insight;
use crate::store::StoreError;

const CHANGES_ON_OVERVIEW: usize = 8;
const DEVICES_ON_OVERVIEW: usize = 12;
const JOBS_SEARCHED: usize = 100;

fn link(path: Option<String>, text: Markup) -> Markup {
    html! { @if let Some(path) = path { a href=(path) { (text) } } @else { (text) } }
}

fn tiles(night: &NightSummary) -> Markup {
    let totals = night.totals();
    html! { @if !totals.is_empty() { div.tiles { @for Total { kind, label, count } in totals {
        (tile(count, label, &if count > 0 { kind.to_string() } else { String::new() }))
    } } } }
}

fn changes(diff: &DiffReport, linked: bool) -> Markup {
    let rows = html! { @for change in diff.changes { tr {
        td { (badge(&kind_in_words(change.kind))) }
        td {
            @let path = change.trial.map_or_else(|| history_path(&change.name), |trial| trial_path(&change.job, trial));
            @if change.subject.is_empty() { "the whole device" } @else { (link(linked.then_some(path), html! { (change.subject) })) }
            small { (change.name) }
        }
        td { (change.device) }
        td { (change.detail) }
        td { @for fact in &change.context { div { (fact) } } }
    } } };
    html! {
        @if diff.changes.is_empty() {
            p.empty { "Nothing changed since " (diff.before) "." }
        } @else {
            (table(&["Change", "What", "Device", "Detail", "Also changed there"], rows))
        }
        @if diff.unlisted > 0 { p { "And " (diff.unlisted) " more." } }
    }
}

/// Absent devices have a list of their own.
fn problems(run: &SweepRun, are_accepted: bool, limit: usize, linked: bool) -> Markup {
    let own = run
        .problems
        .iter()
        .filter(|it| it.is_accepted() == are_accepted && (are_accepted || !it.name.is_empty()));
    let more = own.clone().count().saturating_sub(limit) as u64
        + if are_accepted { 0 } else { run.unlisted_problems };
    let rows = html! { @for problem in own.clone().take(limit) { tr {
        td { (badge(&problem.kind)) small { code { (problem.id) } } }
        td {
            @let path = problem.trial.map_or_else(|| history_path(&problem.name), |trial| trial_path(&problem.job, trial));
            @if problem.subject.is_empty() { "the whole device" } @else { (link(linked.then_some(path), html! { (problem.subject) })) }
            small { (problem.name) }
        }
        td { (problem.model) small { (problem.device) } }
        td { (age(run, problem)) }
        td { (detail(problem)) }
    } } };
    html! { @if own.count() > 0 {
        h2 { @if are_accepted { "Accepted" } @else { "What is wrong" } }
        (table(&["Problem", "What", "Device", "When", "Detail"], rows))
        @if more > 0 { p { "And " (more) " more." } }
    } }
}

fn absences(run: &SweepRun) -> Markup {
    html! { @for absence in run.absent.iter().take(100) {
        p { (badge(&"absent")) " " code { (absence.device) } " " (absence.model) ": " (absence.reason) }
    } }
}

/// `linked` is false in the report that is a file of its own.
pub fn body(report: &NightReport, linked: bool) -> Markup {
    let (run, night) = (&report.run, report.summary());
    let rows = html! { @for row in &report.rows { tr {
        td { (link((linked && row.job.refusal.is_empty()).then(|| job_path(&row.job.job)), html! { (row.job.entry) })) }
        td { (row.device) small { (row.driver) } }
        td { (badge(&row.state)) }
        td { (row.result) }
    } } };
    html! {
        h1 { (link(linked.then(|| format!("/sweeps/{}", run.sweep)), html! { (run.sweep) })) "/" (run.number) " " (badge(&night.verdict())) }
        p.lead { (night.headline()) ". Started " (when(run.started_at)) " UTC. " @if run.has_results() { (run.note) } }
        (tiles(&night))
        @if let Some(diff) = &night.diff { section { h2 { "Changes since " (diff.before) } (changes(diff, linked)) } }
        @for list in [false, true].map(|are_accepted| problems(run, are_accepted, usize::MAX, linked)) {
            @if !list.0.is_empty() { section { (list) } }
        }
        @if !run.absent.is_empty() { section { h2 { "Absent" } (absences(run)) } }
        @if !report.rows.is_empty() { section { h2 { "Jobs" } (table(&["Job", "Device", "State", "Result"], rows)) } }
        @if let Some(delivery) = night.delivery() {
            p { "Webhook, try " (delivery.tries) ": " (delivery.outcome) }
        }
    }
}

pub async fn page(
    State(farm): State<Dashboard>,
    Path((sweep, number)): Path<(String, u64)>,
) -> Answer {
    let report = farm.storage.with(move |store| {
        let run = store
            .run(&sweep, number)?
            .ok_or_else(|| RequestError::NotFound("there is no such run".into()))?;
        Ok::<_, RequestError>(insight::night_report(store, run)?)
    });
    let report = report.await?;
    let is_live = report.run.state == RunState::Running;
    Ok(Page { title: report.run.night(), section: "/sweeps", is_live, body: body(&report, true) })
}

pub async fn overview(State(farm): State<Dashboard>) -> Answer {
    let (nights, stored) = farm
        .storage
        .with(|store| {
            let mut nights = Vec::new();
            for sweep in store.sweeps()? {
                // While a run is going, the one before still has the answer.
                let runs = store.runs(&sweep.name, u64::MAX, 3)?;
                nights.extend(
                    runs.into_iter()
                        .find(|run| !matches!(run.state, RunState::Running | RunState::Skipped)),
                );
            }
            Ok::<_, StoreError>((nights, store.jobs_before(u64::MAX, JOBS_SEARCHED)?))
        })
        .await?;
    let running = stored.iter().filter(|job| job.state == JobState::Running);
    let running: Vec<_> = running.map(|job| farm.jobs.with_progress(job.clone())).collect();
    let hosts = farm.devices.hosts().await?;
    let body = html! {
        @for run in &nights { section {
            @let night = NightSummary::of(run);
            h1 { a href={ "/sweeps/" (run.night()) } { (run.night()) } " " (badge(&night.verdict())) }
            p.lead { (night.headline()) ". Started " (when(run.started_at)) " UTC." }
            (tiles(&night))
            @if let Some(diff) = &night.diff { (changes(&diff.limited(CHANGES_ON_OVERVIEW), true)) }
            (problems(run, false, CHANGES_ON_OVERVIEW, true))
            (absences(run))
        } }
        @if !running.is_empty() {
            section { h2 { "Running now" } (jobs::rows(&running)) }
        } @else if nights.is_empty() && !stored.is_empty() {
            section { h2 { "Latest jobs" } (jobs::rows(&stored[..stored.len().min(5)])) }
        }
        section { h2 { "Fleet" } (fleet::tiles(&hosts)) (fleet::devices(&hosts, DEVICES_ON_OVERVIEW)) }
    };
    Ok(Page { title: "Overview".into(), section: "/", is_live: true, body })
}
