//! One run of a sweep.

use axum::Extension;
use axum::extract::Path;
use farm_model::{Change, JobId, RunState, SweepProblem, SweepRun};
use farm_report::diff::{DiffReport, kind_in_words};
use farm_report::night::problems::{age, detail};
use farm_report::night::{JobRow, NightReport, NightSummary, Total};
use maud::{Markup, html};

use super::actions::Action;
use super::page::Page;
use super::parts::{
    badge, cells, device_path, encoded, history_path, job_path, table, tile, trial_path, when,
};
use super::{Answer, FarmState};
use crate::access::Caller;
use crate::error::RequestError;
use crate::history;
use crate::store::{Store, StoreError};

const ABSENCES_SHOWN: usize = 100;
/// So many nights in a row are hardly ever without results.
const RECENT_RUNS: usize = 4;

/// Where a night is shown.
#[derive(Clone, Copy)]
pub enum Setting<'a> {
    /// In a report that is a file of its own, and so has no links.
    File,
    Earlier,
    /// It is its sweep's latest with results, whose problems can be accepted. With the page's address.
    Latest(&'a Caller, &'a str),
}

impl Setting<'_> {
    fn has_links(self) -> bool {
        !matches!(self, Self::File)
    }

    fn acceptance(self, run: &SweepRun, problem: &SweepProblem) -> Markup {
        let Self::Latest(caller, then) = self else { return html! {} };
        let is_accepted = problem.for_next_night().is_accepted();
        let fields = html! {
            input type="hidden" name="problem" value=(problem.id);
            input type="hidden" name="then" value=(then);
            @if !is_accepted { input name="note" maxlength="160" placeholder="Why" aria-label="Why it is accepted"; }
        };
        (if is_accepted { Action::Unaccept } else { Action::Accept })
            .form(caller, &run.sweep, fields)
    }
}

fn link(path: Option<String>, text: Markup) -> Markup {
    html! { @if let Some(path) = path { a href=(path) { (text) } } @else { (text) } }
}

/// A test or a configuration, and the sweep's job that it is of.
fn subject(subject: &str, name: &str, path: Option<String>) -> Markup {
    html! { @if subject.is_empty() { "the whole device" } @else { (link(path, html! { (subject) })) } small { (name) } }
}

fn path_of(name: &str, job: &JobId, trial: Option<u64>) -> String {
    trial.map_or_else(|| history_path(name), |trial| trial_path(job, trial))
}

pub fn tiles(night: &NightSummary) -> Markup {
    let totals = night.totals();
    html! { @if !totals.is_empty() { div.tiles { @for Total { kind, label, count } in totals {
        (tile(count, label, &if count > 0 { kind.to_string() } else { String::new() }))
    } } } }
}

pub fn changes(diff: &DiffReport, linked: bool) -> Markup {
    let row = |change: &Change| {
        cells! {
            { (badge(&kind_in_words(change.kind))) }
            { (subject(&change.subject, &change.name, linked.then(|| path_of(&change.name, &change.job, change.trial)))) }
            { (change.device) }
            { (change.detail) }
            { @for fact in &change.context { div { (fact) } } }
        }
    };
    html! {
        @if diff.changes.is_empty() {
            p.empty { "Since " (diff.before) ": " (diff.headline()) "." }
        } @else {
            (table(["Change", "What", "Device", "Detail", "Also changed there"], diff.changes.iter().map(row).enumerate()))
        }
        @if diff.unlisted > 0 { p { "And " (diff.unlisted) " more." } }
    }
}

pub fn problems(run: &SweepRun, are_accepted: bool, limit: usize, setting: Setting) -> Markup {
    let own = run.problems.iter().filter(|problem| problem.is_accepted() == are_accepted);
    let more = own.clone().count().saturating_sub(limit) as u64
        + if are_accepted { 0 } else { run.unlisted_problems };
    let row = |problem: &SweepProblem| {
        let SweepProblem { name, job, trial, device, .. } = problem;
        let path = path_of(name, job, *trial)
            + &trial.map_or(format!("&sweep={}", encoded(&run.sweep)), |_| String::new());
        let cells = cells! {
            { (badge(&problem.kind)) small { code { (problem.id) } } }
            { (subject(&problem.subject, name, setting.has_links().then_some(path))) }
            { (problem.model) small { (link((setting.has_links() && !device.is_empty() && !device.is_of_build()).then(|| device_path(device)), html! { (device) })) } }
            { (age(run, problem)) }
            { (detail(problem)) (setting.acceptance(run, problem)) }
        };
        (problem.id.clone(), cells)
    };
    html! { @if own.clone().count() > 0 { div data-key={ "accepted " (are_accepted) } {
        h2 { @if are_accepted { "Accepted" } @else { "What is wrong" } }
        (table(["Problem", "What", "Device", "When", "Detail"], own.take(limit).map(row)))
        @if more > 0 { p { "And " (more) " more." } }
    } } }
}

pub fn absences(night: &NightSummary, setting: Setting) -> Markup {
    html! { @for absence in night.other_absences().take(ABSENCES_SHOWN) { div.absence data-key=(absence.device) {
        (badge(&"absent")) " " (link(setting.has_links().then(|| device_path(&absence.device)), html! { code { (absence.device) } }))
        " " (absence.model) ": " (absence.reason)
    } } }
}

/// A night's verdict and its reasons, for a list.
pub fn result(night: &NightSummary) -> Markup {
    html! { (badge(&night.verdict())) " " (night.explanation()) @if let Some(later) = night.later_note() { small { (later) } } }
}

pub fn lead(night: &NightSummary) -> Markup {
    let explanation = night.explanation();
    html! { p.lead {
        @if !explanation.is_empty() { (explanation) ". " }
        "Started " (when(night.run.started_at)) " UTC. " @if night.run.has_results() { (night.run.note) }
        @if let Some(later) = night.later_note() { " " strong { (later) } }
    } }
}

pub fn body(report: &NightReport, setting: Setting) -> Markup {
    let run = &report.run;
    let night = report.summary();
    let linked = setting.has_links();
    let row = |row: &JobRow| {
        cells! {
            { (link((linked && row.job.refusal.is_empty() && !row.device.is_empty()).then(|| job_path(&row.job.job)), html! { (row.job.entry) })) }
            { (row.device) small { (row.driver) } }
            { (badge(&row.state)) }
            { (row.result) }
        }
    };
    html! {
        h1 { (link(linked.then(|| format!("/sweeps/{}", run.sweep)), html! { (run.sweep) })) "/" (run.number) " " (badge(&night.verdict())) }
        (lead(&night))
        (tiles(&night))
        @if let Some(diff) = &night.diff { section #changes { h2 { "Changes since " (diff.before) } (changes(diff, linked)) (super::coverage::of(diff)) } }
        @for are_accepted in [false, true] {
            @let list = problems(run, are_accepted, usize::MAX, setting);
            @if !list.0.is_empty() { section data-key=(are_accepted) { (list) } }
        }
        @if night.other_absences().next().is_some() { section #absent { h2 { "Absent" } (absences(&night, setting)) } }
        @if !report.rows.is_empty() {
            section #jobs { h2 { "Jobs" } (table(["Job", "Device", "State", "Result"], report.rows.iter().map(row).enumerate())) }
        }
        @if let Some(delivery) = night.delivery() { p { "Webhook, try " (delivery.tries) ": " (delivery.outcome) } }
    }
}

pub fn latest_with_results(store: &Store, sweep: &str) -> Result<Option<SweepRun>, StoreError> {
    match store.runs(sweep, u64::MAX, RECENT_RUNS)?.into_iter().find(SweepRun::has_results) {
        None => Ok(history::earlier_runs(store, sweep, u64::MAX)?.into_iter().next()),
        found => Ok(found),
    }
}

pub async fn page(
    farm: FarmState,
    Extension(caller): Extension<Caller>,
    Path((sweep, run)): Path<(String, String)>,
) -> Answer {
    let name = if run == "latest" { sweep.clone() } else { format!("{sweep}/{run}") };
    let read = farm.storage.with(move |store| {
        let run = history::find_night(store, &name)?;
        let is_latest =
            latest_with_results(store, &sweep)?.is_some_and(|latest| latest.number == run.number);
        let is_latest = is_latest && store.sweep(&sweep)?.is_some();
        Ok::<_, RequestError>((history::night_report(store, run)?, is_latest))
    });
    let (report, is_latest) = read.await?;
    let path = format!("/sweeps/{}", report.run.night());
    let body =
        body(&report, if is_latest { Setting::Latest(&caller, &path) } else { Setting::Earlier });
    Ok(Page::new(report.run.night(), "/sweeps", body)
        .live_if(is_latest || run == "latest" || report.run.state == RunState::Running))
}
