//! Sweeps over their nights, and one test or kernel over its jobs.

use axum::extract::{Path, Query, State};
use farm_workload::insight::timelines;
use farm_workload::model::{Moment, Status, Sweep, SweepRun, Timeline};
use farm_workload::text::milliseconds;
use maud::{Markup, html};
use serde::Deserialize;

use super::chart::{Chart, Dot};
use super::night::verdict;
use super::parts::{badge, job_path, table, tone, trial_path, when};
use super::{Answer, Dashboard, Page};
use crate::insight;
use crate::store::StoreError;

const NIGHTS_SHOWN: usize = 60;

#[derive(Deserialize)]
pub struct Subject {
    #[serde(default)]
    name: String,
    #[serde(default)]
    sweep: String,
}

fn timetable(sweep: &Sweep) -> Markup {
    html! {
        @if sweep.schedule.is_empty() { "Runs when asked" } @else { code { (sweep.schedule) } " " (sweep.time_zone) }
        @if let Some(due) = sweep.next_due { ", next at " (when(due)) " UTC" }
        @if sweep.paused { " " (badge(&"paused")) }
    }
}

fn night_cells(run: &SweepRun) -> Markup {
    html! { td { a href={ "/sweeps/" (run.night()) } { (run.night()) } small { (when(run.started_at)) " UTC" } } td { (verdict(run)) " " (run.headline()) } }
}

pub async fn sweeps(State(farm): State<Dashboard>) -> Answer {
    let with_latest = |store: &crate::store::Store, sweep: Sweep| {
        Ok((store.runs(&sweep.name, u64::MAX, 1)?.pop(), sweep))
    };
    let sweeps: Vec<_> = farm
        .storage
        .with(move |store| {
            store
                .sweeps()?
                .into_iter()
                .map(|s| with_latest(store, s))
                .collect::<Result<_, StoreError>>()
        })
        .await?;
    let rows = html! { @for (latest, sweep) in &sweeps { tr {
        td { a href={ "/sweeps/" (sweep.name) } { (sweep.name) } }
        td { (timetable(sweep)) }
        @if let Some(run) = latest { (night_cells(run)) } @else { td colspan="2" { "None yet" } }
    } } };
    let body = html! { h1 { "Sweeps" } section {
        @if sweeps.is_empty() { p.empty { "No sweeps yet. Add one with " code { "farm sweep add FILE" } "." } }
        @else { (table(&["Sweep", "Schedule", "Latest run", "Result"], rows)) }
    } };
    Ok(Page { title: "Sweeps".into(), section: "/sweeps", is_live: true, body })
}

pub async fn sweep(State(farm): State<Dashboard>, Path(name): Path<String>) -> Answer {
    let sweep = farm.storage.sweep(&name).await?;
    let body = farm.storage.with(move |store| {
        let runs = store.runs(&sweep.name, u64::MAX, NIGHTS_SHOWN)?;
        let finished: Vec<_> = runs.iter().filter(|run| run.has_results()).cloned().collect();
        Ok::<_, StoreError>(html! {
            h1 { (sweep.name) }
            p.lead { (timetable(&sweep)) }
            @for entry in sweep.entries.iter().filter(|_| !finished.is_empty()) {
                @let sightings = insight::entry_sightings(store, &finished, &entry.name)?;
                section { h2 { (entry.name) } div.columns {
                    @for timeline in timelines(&entry.name, &sightings) { div { (chart(&timeline)) (finding(&timeline)) } }
                } }
            }
            section { h2 { "Runs" } (table(&["Run", "Result"], html! { @for run in &runs { tr { (night_cells(run)) } } })) }
        })
    });
    Ok(Page { title: name, section: "/sweeps", is_live: true, body: body.await? })
}

/// One value for each moment, with driver changes marked.
fn trend(
    timeline: &Timeline,
    note: &str,
    values: Vec<Option<f64>>,
    y_label: &dyn Fn(f64) -> String,
) -> Markup {
    let (moments, title, note) = (&timeline.moments, timeline.device.clone(), note.to_owned());
    let (mut marks, mut driver) = (Vec::new(), "");
    for (index, moment) in
        moments.iter().enumerate().filter(|(_, moment)| !moment.driver.is_empty())
    {
        if !driver.is_empty() && driver != moment.driver {
            marks.push((index as f64 - 0.5, format!("driver {}", moment.driver)));
        }
        driver = &moment.driver;
    }
    let dot = |(index, (moment, y)): (usize, (&Moment, &Option<f64>))| {
        let title = format!("{}: {}", moment.label(), y.map_or(word(moment), y_label));
        Dot { x: index as f64, y: *y, sign: tone(&word(moment)).1, title }
    };
    let dots = moments.iter().zip(&values).enumerate().map(dot).collect();
    let line = values.iter().enumerate().map(|(index, y)| Some((index as f64, (*y)?))).collect();
    let x_labels =
        [moments.first(), moments.last()].map(|moment| moment.map_or(String::new(), Moment::label));
    Chart { title, note, dots, line, marks, x_labels, y_label }.render()
}

fn word(moment: &Moment) -> String {
    if moment.status == Status::NotRun { "absent".into() } else { moment.status.to_string() }
}

/// A kernel's time, or how many of a suite's tests failed. A single test has neither.
fn chart(timeline: &Timeline) -> Markup {
    let moments = &timeline.moments;
    let times: Vec<_> =
        moments.iter().map(|moment| moment.timing.map(|timing| timing.median_ms)).collect();
    let failures: Vec<_> =
        moments.iter().map(|moment| moment.failures.map(|count| count as f64)).collect();
    html! {
        @if times.iter().any(Option::is_some) {
            (trend(timeline, &timeline.subject, times, &milliseconds))
        } @else if failures.iter().any(Option::is_some) {
            (trend(timeline, "failing tests, expected or not", failures, &|count| if count.fract() == 0.0 { count.to_string() } else { String::new() }))
        }
    }
}

fn finding(timeline: &Timeline) -> Markup {
    html! { p { @if timeline.first_bad.is_some() { (badge(&"attention")) " " } (timeline.summary) } }
}

pub async fn history(
    State(farm): State<Dashboard>,
    Query(Subject { name, sweep }): Query<Subject>,
) -> Answer {
    let (name, own) = (name.trim().to_owned(), name.trim().to_owned());
    let timelines = farm.storage.with(move |store| insight::history(store, &own, &sweep)).await?;
    let body = html! {
        h1 { "History of " (name) }
        @if timelines.is_empty() { section { p.empty { "No test, kernel or sweep entry has that name." } } }
        @for timeline in &timelines { section {
            h2 { (timeline.device) @if timeline.subject != name { small { (timeline.subject) } } }
            (finding(timeline))
            (chart(timeline))
            div.strip { @for (index, moment) in timeline.moments.iter().enumerate() {
                @let (class, sign) = tone(&word(moment));
                @if index == 0 || !moment.driver.is_empty() && timeline.moments[..index].iter().rfind(|m| !m.driver.is_empty()).is_none_or(|m| m.driver != moment.driver) {
                    span.label { "driver " (moment.driver) }
                }
                a class={ "badge " (class) } href=(moment.trial.map_or(job_path(&moment.job), |trial| trial_path(&moment.job, trial)))
                    title={ (moment.label()) ": " (word(moment)) } { (sign) }
            } }
        } }
    };
    Ok(Page { title: format!("History of {name}"), section: "/sweeps", is_live: false, body })
}
