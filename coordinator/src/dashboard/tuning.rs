//! A tuning job: its winners, its best so far over time, each parameter's effect, and its failures.

use farm_report::library;
use farm_report::search::{BestWithValue, Search};
use farm_report::winner::{self, BestOverall, Role, Standing};
use farm_workload::model::{ClassReport, Job, JobState, LibraryReport, Status, TrialResult};
use farm_workload::text::milliseconds;
use farm_workload::value::describe;
use maud::{Markup, html};

use super::chart::{Chart, Dot};
use super::parts::{badge, class_heading, counts, history_path, progress, table, tile, trial_path};
use crate::store::{Store, StoreError};

/// Keeps the page quick however large the job is.
const TRIALS_READ: usize = 12_000;
const FAILURES_SHOWN: usize = 50;

pub fn body(store: &Store, job: &Job) -> Result<Markup, StoreError> {
    let results: Vec<_> =
        store.results(job.number, 0).take(TRIALS_READ).collect::<Result<_, _>>()?;
    Ok(html! {
        @if results.len() == TRIALS_READ { p { "The charts and failures are those of its first " (TRIALS_READ) " trials." } }
        @for class in &job.classes {
            @let own: Vec<_> = results.iter().filter(|result| result.class == class.class).collect();
            section {
                h2 { (class_heading(class)) }
                p { (badge(&class.state)) " " @if class.state == JobState::Running { (progress(class)) " " } (counts(class)) (class.note) }
                (remarks(winner::remarks(class).cloned()))
                @if let Some(report) = class.library_report() { (whole_library(class, report)) }
                @for (index, shape) in class.shapes().iter().enumerate() {
                    h3 { (describe(&shape.problem)) }
                    @if let Some(found) = Standing::of(class, shape) { (standing(&found)) }
                    @if let Some(coverage) = winner::coverage(shape) { p { (coverage) ", with " (winner::cache_state(class)) } }
                    (remarks(winner::dropped(shape)))
                    @if let Some(search) = Search::of(index, shape, &own) { div.columns { (best_so_far(&search)) (effects(&search)) } }
                }
                @if let Some(overall) = BestOverall::of(class) { p { "Best over all shapes: " code { (describe(overall.parameters)) } } }
                (failures(job, &own))
            }
        }
        p { a href=(history_path(&job.name)) { "History of " (job.name) " →" } }
    })
}

fn whole_library(class: &ClassReport, report: &LibraryReport) -> Markup {
    let rows = |rows: Vec<Vec<String>>| html! { @for row in rows { tr { @for cell in row { td { (cell) } } } } };
    html! {
        (remarks([library::summary(report)].into_iter().chain(library::caveat(report))))
        (table(&library::FAMILY_COLUMNS, rows(report.families.iter().map(|it| library::family_row(class, it)).collect())))
        @if !report.calls.is_empty() { (table(&library::CALL_COLUMNS, rows(report.calls.iter().map(library::call_row).collect()))) }
    }
}

fn standing(standing: &Standing) -> Markup {
    let label = format!("{}, {}", standing.title(), standing.verification());
    let steps = standing.steps();
    let rows = html! { @for finalist in &standing.finalists { tr {
        td { @for role in &finalist.roles { @if *role == Role::Start { " " } (badge(role)) } }
        td.number { (milliseconds(finalist.ranked.timing.median_ms)) }
        td.number { (finalist.spread()) }
        td { code { (describe(&finalist.ranked.parameters)) } }
    } } };
    html! {
        div.tiles {
            (tile(milliseconds(standing.best.timing.median_ms), &label, if standing.is_verified { "" } else { "unverified" }))
            @if let Some(gflops) = standing.best.gflops { (tile(format!("{gflops:.1}"), "GFLOPS", "")) }
            @if let Some(gain) = standing.gain { (tile(format!("{gain:.2}×"), "the start's speed", "")) }
        }
        (remarks(standing.caveats().into_iter().chain(standing.checks())))
        @if !standing.finalists.is_empty() { (table(&["Finalist", "Median", "Spread", "Configuration"], rows)) }
        @if !steps.is_empty() {
            (table(&["Step", "Name", "Launches", "Time", "Share"], html! { @for step in &steps { tr { @for cell in step { td { (cell) } } } } }))
        }
    }
}

fn remarks(lines: impl IntoIterator<Item = String>) -> Markup {
    html! { @for line in lines { p { (line) } } }
}

fn best_so_far(search: &Search) -> Markup {
    let (mut dots, mut line, mut best) = (Vec::new(), Vec::new(), None);
    for trial in search.sample() {
        let x = trial.elapsed_ms as f64;
        if trial.is_record {
            line.extend([best.replace(trial.speed), best].map(|speed| Some((x, speed?))));
        }
        let title = format!("{}: {}", milliseconds(trial.time_ms), describe(trial.parameters));
        dots.push(Dot { x, y: Some(trial.speed), sign: "", title });
    }
    let end = dots.last().map_or(0.0, |dot| dot.x);
    line.push(best.map(|speed| (end, speed)));
    let (title, note) =
        ("Best so far".into(), format!("{}, with a dot for each trial", search.unit));
    let x_labels = ["0 s".into(), milliseconds(end)];
    let y_label =
        &|speed: f64| if speed < 100.0 { format!("{speed:.1}") } else { format!("{speed:.0}") };
    Chart { title, note, dots, line, marks: Vec::new(), x_labels, y_label }.render()
}

fn effects(search: &Search) -> Markup {
    html! { figure {
        figcaption { "Effect of each parameter" small { "the best speed with each value" } }
        div.effects { @for effect in search.effects() { div.effect {
            h4 { (effect.parameter) }
            @for BestWithValue { value, time_ms, percent } in effect.values {
                code { (value) } meter max="100" value=(percent) title=(milliseconds(time_ms)) {} span { (percent) "%" }
            }
        } } }
    } }
}

fn failures(job: &Job, results: &[&TrialResult]) -> Markup {
    let failed: Vec<_> =
        results.iter().filter(|result| result.outcome.status != Status::Pass).collect();
    let rows = html! { @for result in failed.iter().take(FAILURES_SHOWN) { tr {
        td { a href=(trial_path(&job.id, result.number)) { (badge(&result.outcome.status)) } }
        td { code { (result.subject_with_problem()) } }
        td { (result.outcome.detail) }
    } } };
    html! { @if !failed.is_empty() {
        h3 { "Failures" @if failed.len() > FAILURES_SHOWN { " (" (FAILURES_SHOWN) " of " (failed.len()) ")" } }
        (table(&["Status", "Configuration", "Detail"], rows))
    } }
}
