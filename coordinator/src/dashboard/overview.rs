//! The morning's page: every sweep in a line, what needs attention, running jobs, and the fleet.

use axum::Extension;
use farm_model::text::count;
use farm_model::{JobState, RunState, Sweep, SweepRun};
use farm_report::night::NightSummary;
use maud::{Markup, html};

use super::night::{self, Setting};
use super::page::Page;
use super::parts::{badge, cells, table, when};
use super::{Answer, FarmState, jobs};
use crate::access::Caller;
use crate::store::{Store, StoreError};

const ROWS_SHOWN: usize = 8;
const DEVICES_SHOWN: usize = 12;
const RUNNING_SHOWN: usize = 30;
const LATEST_SHOWN: usize = 5;
/// Skipped runs pile up while one is going.
const RUNS_READ: usize = 3;

struct Morning {
    sweep: Sweep,
    /// The latest night that has ended, with results or without.
    night: Option<SweepRun>,
    /// The latest with results, if that is an earlier one. Its problems still stand.
    with_results: Option<SweepRun>,
}

impl Morning {
    fn read(store: &Store, sweep: Sweep) -> Result<Self, StoreError> {
        let mut runs = store.runs(&sweep.name, u64::MAX, RUNS_READ)?.into_iter();
        let night = runs.find(|run| !matches!(run.state, RunState::Running | RunState::Skipped));
        if night.as_ref().is_some_and(SweepRun::has_results) {
            return Ok(Self { sweep, night, with_results: None });
        }
        let with_results = night::latest_with_results(store, &sweep.name)?;
        Ok(match night {
            None => Self { sweep, night: with_results, with_results: None },
            night => Self { sweep, night, with_results },
        })
    }

    fn needs_attention(&self) -> bool {
        self.night.as_ref().is_some_and(|run| !NightSummary::of(run).is_clean())
    }

    /// The night whose problems stand.
    fn latest_list(&self) -> Option<&SweepRun> {
        self.with_results.as_ref().or(self.night.as_ref())
    }

    /// A clean night has them too, for what can be taken back.
    fn has_details(&self) -> bool {
        self.needs_attention() || self.latest_list().is_some_and(|run| !run.problems.is_empty())
    }

    fn row(&self) -> (&str, [Markup; 3]) {
        let sweep = &self.sweep;
        let night = self.night.as_ref().map(NightSummary::of);
        let cells = cells! {
            { a href={ "/sweeps/" (sweep.name) } { (sweep.name) } @if sweep.paused { " " (badge(&"paused")) } }
            { @if let Some(run) = &self.night { a href={ "/sweeps/" (run.night()) } { (run.night()) } small { (when(run.started_at)) " UTC" } } }
            { @match night { Some(night) => { (night::result(&night)) }, None => "No night has ended yet" } }
        };
        (&sweep.name, cells)
    }

    fn details(&self, run: &SweepRun, caller: &Caller) -> Markup {
        let night = NightSummary::of(run);
        let setting = Setting::Latest(caller, "/");
        html! { section data-key={ "sweep " (run.sweep) } {
            h2 { a href={ "/sweeps/" (run.night()) } { (run.night()) } " " (badge(&night.verdict())) @if self.sweep.paused { " " (badge(&"paused")) } }
            (night::lead(&night))
            @if self.needs_attention() {
                (night::tiles(&night))
                @if let Some(diff) = &night.diff { (night::changes(&diff.limited(ROWS_SHOWN), true)) }
            }
            @for are_accepted in [false, true] {
                (night::problems(self.latest_list().unwrap_or(run), are_accepted, ROWS_SHOWN, setting))
            }
            (night::absences(&night, setting))
        } }
    }
}

fn headline(mornings: &[Morning]) -> String {
    let counted =
        |holds: fn(&Morning) -> bool| mornings.iter().filter(|morning| holds(morning)).count();
    let troubled = counted(Morning::needs_attention);
    let paused = counted(|morning| morning.sweep.paused);
    let not_run = counted(|morning| morning.night.is_none());
    let parts = [
        (troubled, if troubled == 1 { "needs attention" } else { "need attention" }),
        (mornings.len() - troubled - not_run, "clean"),
        (not_run, "not run yet"),
        (paused, "paused"),
    ];
    let parts: Vec<_> =
        parts.iter().filter(|(n, _)| *n > 0).map(|(n, words)| format!("{n} {words}")).collect();
    format!("{}: {}", count(mornings.len() as u64, "sweep"), parts.join(", "))
}

pub async fn page(farm: FarmState, Extension(caller): Extension<Caller>) -> Answer {
    let read = |store: &Store| -> Result<Vec<_>, _> {
        store.sweeps()?.into_iter().map(|sweep| Morning::read(store, sweep)).collect()
    };
    let mut mornings = farm.storage.with(read).await?;
    mornings.sort_by_cached_key(|morning| !morning.needs_attention());
    let numbers = farm.job_numbers(|job| job.state == JobState::Running).await?;
    let running = farm.first_jobs(&numbers, RUNNING_SHOWN).await?;
    let latest =
        if running.is_empty() { farm.jobs.list(None, LATEST_SHOWN).await? } else { Vec::new() };
    let fleet = farm.fleet().await?;
    let devices = fleet.matching("");
    let body = html! {
        h1 { @if mornings.is_empty() { "Overview" } @else { (headline(&mornings)) } }
        @if !mornings.is_empty() { section #sweeps { (table(["Sweep", "Latest night", "Result"], mornings.iter().map(Morning::row))) } }
        @for morning in mornings.iter().filter(|morning| morning.has_details()) { @if let Some(run) = &morning.night { (morning.details(run, &caller)) } }
        @if !running.is_empty() { section #running {
            h2 { "Running now" }
            (jobs::rows(&running))
            @if numbers.len() > RUNNING_SHOWN { p { a href="/jobs?state=running" { "All " (numbers.len()) " →" } } }
        } }
        @if !latest.is_empty() { section #latest { h2 { "Latest jobs" } (jobs::rows(&latest)) } }
        section #fleet {
            h2 { "Fleet" }
            (fleet.tiles())
            @if !devices.is_empty() { (fleet.table(&devices[..devices.len().min(DEVICES_SHOWN)])) }
            @if devices.len() > DEVICES_SHOWN { p { a href="/fleet" { "All " (devices.len()) " →" } } }
            (fleet.advice())
        }
    };
    Ok(Page::new("Overview", "/", body).live_if(true))
}
