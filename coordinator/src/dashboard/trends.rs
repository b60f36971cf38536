//! Sweeps over their nights, and one test or kernel over its jobs.

use axum::extract::{Path, Query, State};
use farm_report::history::{HistoryReport, Point, Series, timelines};
use farm_report::night::NightSummary;
use farm_workload::model::{Sweep, SweepRun};
use farm_workload::text::milliseconds;
use maud::{Markup, html};
use serde::Deserialize;

use super::chart::{Chart, Dot};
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
    let night = NightSummary::of(run);
    html! { td { a href={ "/sweeps/" (run.night()) } { (run.night()) } small { (when(run.started_at)) " UTC" } } td { (badge(&night.verdict())) " " (night.headline()) } }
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
                @let past_jobs = insight::entry_history(store, &finished, &entry.name)?;
                section { h2 { (entry.name) } div.columns {
                    @for timeline in timelines(&entry.name, &past_jobs) {
                        @let history = HistoryReport::of(&timeline);
                        div { (chart(&history)) (summary(&history)) }
                    }
                } }
            }
            section { h2 { "Runs" } (table(&["Run", "Result"], html! { @for run in &runs { tr { (night_cells(run)) } } })) }
        })
    });
    Ok(Page { title: name, section: "/sweeps", is_live: true, body: body.await? })
}

/// One value for each point, with driver changes marked.
fn trend(
    history: &HistoryReport,
    note: &str,
    values: Vec<Option<f64>>,
    y_label: &dyn Fn(f64) -> String,
) -> Markup {
    let (points, title, note) = (&history.points, history.timeline.device.clone(), note.to_owned());
    let upgrades = points.iter().enumerate().filter(|(_, point)| point.has_new_driver);
    let mark = |(index, point): (usize, &Point)| {
        let before = points[..index].iter().rev().find(|it| !it.moment.driver.is_empty());
        let driver = point.moment.driver_beside(before.unwrap_or(point).moment);
        (index as f64 - 0.5, format!("driver {driver}"))
    };
    let dot = |(index, (point, y)): (usize, (&Point, &Option<f64>))| {
        let title = format!("{}: {}", point.label, y.map_or(point.status.clone(), y_label));
        Dot { x: index as f64, y: *y, sign: tone(&point.status).1, title }
    };
    let dots = points.iter().zip(&values).enumerate().map(dot).collect();
    let line = values.iter().enumerate().map(|(index, y)| Some((index as f64, (*y)?))).collect();
    let x_labels = [points.first(), points.last()]
        .map(|point| point.map_or(String::new(), |it| it.label.clone()));
    Chart { title, note, dots, line, marks: upgrades.map(mark).collect(), x_labels, y_label }
        .render()
}

fn chart(history: &HistoryReport) -> Markup {
    let whole = |count: f64| if count.fract() == 0.0 { count.to_string() } else { String::new() };
    match history.series() {
        Some(Series::Milliseconds(times)) => {
            trend(history, &history.timeline.subject, times, &milliseconds)
        }
        Some(Series::FailingTests(counts)) => {
            trend(history, "failing tests, expected or not", counts, &whole)
        }
        None => html! {},
    }
}

fn summary(history: &HistoryReport) -> Markup {
    html! { p { @if history.needs_attention() { (badge(&"attention")) " " } (history.timeline.summary) } }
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
            @let history = HistoryReport::of(timeline);
            (summary(&history))
            (chart(&history))
            div.strip { @for Point { moment, label, status, starts_driver, .. } in &history.points {
                @let (class, sign) = tone(status);
                @if *starts_driver { span.label { "driver " (moment.driver_label()) } }
                a class={ "badge " (class) } href=(moment.trial.map_or(job_path(&moment.job), |trial| trial_path(&moment.job, trial)))
                    title={ (label) ": " (status) } { (sign) }
            } }
        } }
    };
    Ok(Page { title: format!("History of {name}"), section: "/sweeps", is_live: false, body })
}
