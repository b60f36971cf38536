//! Sweeps over their nights, and one test or kernel over its jobs.

use std::collections::BTreeSet;

use axum::Extension;
use axum::extract::Path;
use farm_model::{Moment, Sweep, SweepRun};
use farm_report::history::{HistoryReport, Point, Series, timelines};
use farm_report::night::NightSummary;
use maud::{Markup, html};

use super::actions::Action;
use super::chart::{Chart, Dot};
use super::page::Page;
use super::params::Params;
use super::parts::{badge, cells, encoded, history_path, job_path, table, tone, trial_path, when};
use super::{Answer, FarmState, night};
use crate::access::Caller;
use crate::error::RequestError;
use crate::history;
use crate::store::{Store, StoreError};

const NIGHTS_SHOWN: usize = 60;
const DISTURBED: &str = "!";
const NEW_WINNER: &str = "◆";

fn timetable(sweep: &Sweep) -> Markup {
    html! {
        @if sweep.schedule.is_empty() { "Runs when asked" } @else { code { (sweep.schedule) } " " (sweep.time_zone) }
        @if let Some(due) = sweep.next_due { ", next at " (when(due)) " UTC" }
        @if sweep.paused { " " (badge(&"paused")) }
    }
}

fn night_cells(run: &SweepRun) -> [Markup; 2] {
    cells! {
        { a href={ "/sweeps/" (run.night()) } { (run.night()) } small { (when(run.started_at)) " UTC" } }
        { (night::result(&NightSummary::of(run))) }
    }
}

pub async fn sweeps(farm: FarmState, Extension(caller): Extension<Caller>) -> Answer {
    let read = |store: &Store| {
        let with_latest = |sweep: Sweep| Ok((store.latest_run(&sweep.name)?, sweep));
        store.sweeps()?.into_iter().map(with_latest).collect::<Result<Vec<_>, StoreError>>()
    };
    let sweeps = farm.storage.with(read).await?;
    let rows = sweeps.iter().map(|(latest, sweep)| {
        let [night, result] = latest.as_ref().map_or(cells! { { "None yet" } {} }, night_cells);
        let cells = cells! {
            { a href={ "/sweeps/" (sweep.name) } { (sweep.name) } }
            { (timetable(sweep)) (Action::RunSweep.button(&caller, &sweep.name)) }
            { (night) }
            { (result) }
        };
        (&sweep.name, cells)
    });
    let body = html! { h1 { "Sweeps" } section {
        @if sweeps.is_empty() { p.empty { "No sweeps yet. Add one with " code { "farm sweep add FILE" } "." } }
        @else { (table(["Sweep", "Schedule", "Latest run", "Result"], rows)) }
    } };
    Ok(Page::new("Sweeps", "/sweeps", body).live_if(true))
}

/// The nights of a removed sweep stay.
pub async fn sweep(
    farm: FarmState,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
    params: Params,
) -> Answer {
    let title = name.clone();
    let before = params.number("before")?;
    let body = farm.storage.with(move |store| {
        let sweep = store.sweep(&name)?;
        let mut runs = store.runs(&name, before.unwrap_or(u64::MAX), NIGHTS_SHOWN + 1)?;
        let older = runs.split_off(runs.len().min(NIGHTS_SHOWN)).pop();
        let entries: Vec<_> = match (&sweep, runs.iter().find(|run| run.has_results())) {
            (None, _) if runs.is_empty() => return Err(RequestError::NotFound(format!("there is no sweep `{name:.80}`"))),
            (_, None) => Vec::new(),
            (Some(sweep), _) => sweep.entries.iter().map(|entry| &entry.name).collect(),
            (None, Some(last)) => last.jobs.iter().map(|own| &own.entry).collect(),
        };
        Ok(html! {
            h1 { (name) @if sweep.is_none() { " " (badge(&"removed")) } }
            @if let Some(sweep) = &sweep { div.lead { (timetable(sweep)) (Action::RunSweep.button(&caller, &name)) } }
            @for entry in entries {
                @let past_jobs = history::entry_history(store, &runs, entry)?;
                section data-key={ "entry " (entry) } {
                    h2 { @if sweep.is_some() { a href={ (history_path(entry)) "&sweep=" (name) } { (entry) } } @else { (entry) } }
                    div.columns { @for timeline in timelines(entry, &past_jobs) {
                        @let history = HistoryReport::of(&timeline);
                        div { (chart(&history)) (summary(&history)) (strip(history.excerpt())) }
                    } }
                }
            }
            section #runs { h2 { "Runs" } (table(["Run", "Result"], runs.iter().map(|run| (run.number, night_cells(run))))) }
            p.pager {
                @if before.is_some() { a href={ "/sweeps/" (name) } { "← The latest runs" } }
                @if let Some(older) = older { a href={ "?before=" (older.number + 1) } { "Older runs →" } }
            }
        })
    });
    Ok(Page::new(title, "/sweeps", body.await?).live_if(true))
}

fn chart(history: &HistoryReport) -> Markup {
    let (points, Some(series)) = (&history.points, history.series()) else { return html! {} };
    let (values, is_count, note) = match series {
        Series::Milliseconds(times) => (times, false, history.timeline.subject.clone()),
        Series::FailingTests(counts) => (counts, true, "expected or not".into()),
    };
    let (unit, scale) = match values.iter().flatten().copied().fold(0.0, f64::max) {
        _ if is_count => ("failing tests", 1.0),
        ..1.0 => ("µs", 1e3),
        ..1000.0 => ("ms", 1.0),
        _ => ("s", 1e-3),
    };
    let mark = |(index, point): (usize, &Point)| {
        let before = points[..index].iter().rev().find(|point| !point.moment.driver.is_empty());
        let driver = point.moment.driver_beside(before.unwrap_or(point).moment);
        (index as f64 - 0.5, format!("driver {driver}, from {}", point.label))
    };
    // The last value is written out, and so are those on both sides of the step.
    let is_labelled = |index: usize| {
        points.iter().rposition(|point| point.value().is_some()) == Some(index)
            || points[index..].iter().take(2).any(|point| point.is_first_bad)
    };
    let dot = |(index, (point, y)): (usize, (&Point, &Option<f64>))| Dot {
        x: index as f64,
        y: y.map(|y| y * scale),
        sign: match y {
            None => tone(&point.status).1,
            Some(_) if point.is_disturbed() => DISTURBED,
            Some(_) if point.has_new_winner => NEW_WINNER,
            Some(_) => "",
        },
        label: point.value().filter(|_| is_labelled(index)).unwrap_or_default(),
        title: in_words(point),
    };
    let dots: Vec<_> = points.iter().zip(&values).enumerate().map(dot).collect();
    let new_drivers = points.iter().enumerate().filter(|(_, point)| point.has_new_driver);
    let ends = BTreeSet::from([0, points.len() - 1]);
    let legend = [
        (DISTURBED, "disturbed time"),
        (NEW_WINNER, "new winner"),
        (tone("missed").1, "missed night, or absent device"),
    ];
    let legend = legend.iter().filter(|(sign, _)| dots.iter().any(|dot| dot.sign == *sign));
    let stretch = |(point, dot): (&Point, &Dot)| {
        point.has_new_work.then_some(None).into_iter().chain([dot.y.map(|y| (dot.x, y))])
    };
    Chart {
        title: history.timeline.device.clone(),
        line: points.iter().zip(&dots).flat_map(stretch).collect(),
        legend: legend.map(|(sign, meaning)| format!("{sign} {meaning}")).collect(),
        marks: new_drivers.map(mark).collect(),
        x_ticks: ends.into_iter().map(|at| (at as f64, shortened(&points[at].label))).collect(),
        note,
        unit,
        dots,
        is_count,
    }
    .render()
}

/// A night of a sweep with a long name is known by its number.
fn shortened(label: &str) -> String {
    let night = label.rsplit_once('/').filter(|_| label.len() > 16);
    night.map_or(label.into(), |(_, number)| format!("night {number}"))
}

fn summary(history: &HistoryReport) -> Markup {
    let disturbed = history.points.iter().filter(|point| point.is_disturbed()).count();
    html! { p {
        // It is about the results, and knows nothing of what a sweep has accepted.
        @if history.needs_attention() { span.warn { "! " } }
        (history.timeline.summary)
        @if disturbed > 0 { ". Disturbed times: " (disturbed) " of " (history.points.len()) }
    } }
}

/// Its night, and all that is known of it beyond a plain pass.
fn in_words(point: &Point) -> String {
    let status = Some(point.status.clone()).filter(|status| status != "pass");
    let facts: Vec<_> = status.into_iter().chain(point.value()).chain(point.remarks()).collect();
    format!("{}: {}", point.label, facts.join(", ")).trim_end_matches(": ").into()
}

fn strip<'a>(points: impl Iterator<Item = &'a Point<'a>>) -> Markup {
    let path = |Moment { job, night, trial, missed, .. }: &Moment| match trial {
        _ if *missed => format!("/sweeps/{night}"),
        Some(trial) => trial_path(job, *trial),
        None => job_path(job),
    };
    html! { div.strip { @for point in points {
        @let (class, sign) = tone(if point.is_disturbed() { "disturbed" } else { &point.status });
        @if point.starts_driver { span.label { "driver " (point.moment.driver_label()) } }
        a class={ "badge " (class) } href=(path(point.moment)) { (sign) " " (in_words(point)) }
    } } }
}

pub async fn history(farm: FarmState, params: Params) -> Answer {
    let name = params.text("name");
    let own = params.clone();
    let read =
        move |store: &Store| history::subject_history(store, own.text("name"), own.text("sweep"));
    let timelines = farm.storage.with(read).await?;
    let sweeps = farm.storage.with(|store| store.sweeps()).await?;
    let chosen = Some(params.text("sweep")).filter(|sweep| !sweep.is_empty());
    let sweeps: BTreeSet<_> = sweeps.iter().map(|sweep| &*sweep.name).chain(chosen).collect();
    let body = html! {
        h1 { "History of " (name) }
        form.filters {
            (params.field("name", "Test, kernel or sweep entry"))
            (params.choice("sweep", "Sweep", "all jobs", sweeps))
            button { "Show" }
        }
        @if timelines.is_empty() { section { p.empty {
            "No test, kernel or sweep entry has that name" @if let Some(sweep) = chosen { " in " (sweep) ". The trends of a removed sweep are on its own page" } ". "
            a href={ "/search?q=" (encoded(name)) } { "Search for it" }
        } } }
        @for timeline in &timelines { section {
            h2 { (timeline.device) @if timeline.subject != name { small { (timeline.subject) } } }
            @let history = HistoryReport::of(timeline);
            (summary(&history))
            (chart(&history))
            (strip(history.points.iter()))
        } }
    };
    Ok(Page::new(format!("History of {name}"), "/sweeps", body))
}
