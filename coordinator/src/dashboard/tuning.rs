//! A tuning job: its winners, its best so far over time, each parameter's effect, and its failures.

use std::collections::{BTreeMap, BTreeSet};

use farm_expr::describe;
use farm_model::text::{count, figure, milliseconds};
use farm_model::{Job, Status, TrialResult};
use farm_report::overview::{self, Block};
use farm_report::result::in_hindsight;
use farm_report::search::{BestWithValue, Search};
use farm_report::winner::{self, BestOverall, Finalist, Standing};
use maud::{Markup, html};

use super::chart::{Chart, Dot, round_ticks};
use super::parts::{
    badge, cells, class_heading, class_progress, encoded, job_path, state_of, table, text_table,
    tile, trial_path,
};
use super::trials::cause_of;
use crate::store::{Store, StoreError};

/// Keeps the page quick however large the job is.
const TRIALS_READ: usize = 12_000;
const CAUSES_SHOWN: usize = 20;

pub fn body(store: &Store, job: &Job) -> Result<Markup, StoreError> {
    let read = store.results(job.number, 0).take(TRIALS_READ).collect::<Result<Vec<_>, _>>()?;
    let results: Vec<_> = read.into_iter().map(|result| in_hindsight(job, result)).collect();
    Ok(html! {
        @if results.len() == TRIALS_READ { p { "The charts and causes of failure are those of its first " (TRIALS_READ) " trials." } }
        @for class in &job.classes {
            @let own: Vec<_> = results.iter().filter(|result| result.class == class.class).collect();
            section data-key=(class.class) {
                h2 { (class_heading(class)) }
                p { (badge(&state_of(job, class))) " " (class_progress(job, class)) }
                @if class.reused > 0 { p data-key="reused" {
                    a href={ (job_path(&job.id)) "/trials?q=reused&class=" (encoded(&class.class)) } { (count(class.reused, "measurement")) } " came from earlier jobs."
                } }
                (remarks(winner::remarks(class).cloned()))
                div data-key="overview" { @for block in overview::of(class) { @match block {
                    Block::Line(line) => p { (line) },
                    Block::Table { columns, rows } => (text_table(columns, rows)),
                } } }
                @for (index, shape) in class.shapes().iter().enumerate() { details data-key=(index) open[!class.has_many_kernels()] {
                    summary { @if shape.problem.is_empty() { "Its search" } @else { (describe(&shape.problem)) } }
                    div { @if let Some(found) = Standing::of(class, shape) { (standing(&found)) } }
                    @if let Some(coverage) = winner::coverage(shape) { p { (coverage) ", with " (winner::cache_state(class)) } }
                    (remarks(winner::dropped(shape)))
                    @if let Some(search) = Search::of(index, shape, &own) { div.columns { (best_so_far(&search)) (effects(&search)) } }
                } }
                @if let Some(overall) = BestOverall::of(class) { p { "Best over all shapes: " code { (describe(overall.parameters)) } " (" (overall.verification.summary()) ")" } }
                (failures(job, &own))
            }
        }
    })
}

fn standing(standing: &Standing) -> Markup {
    let label = format!("{}, {}", standing.title(), standing.verification.summary());
    let level = standing.verification.level;
    let steps = standing.steps();
    let score = standing.best.timing.score.as_ref();
    let trade_off = standing.trade_off();
    let row = |finalist: &Finalist| {
        cells! {
            { @for role in &finalist.roles { (badge(role)) " " } }
            { span.number { (milliseconds(finalist.ranked.timing.median_ms)) } }
            { span.number { (finalist.spread()) } }
            { code { (describe(&finalist.ranked.parameters)) } (winner::further_figures(&finalist.ranked.timing)) }
        }
    };
    html! {
        div.tiles {
            (tile(milliseconds(standing.best.timing.median_ms), &label, &if level.is_verified() { String::new() } else { level.to_string() }))
            @if let Some(score) = score { (tile(figure(score.value), &winner::objective(score), "")) }
            @if let Some(energy) = winner::energy(&standing.best.timing) { (tile(energy, "energy of a run", "")) }
            @if let Some(gflops) = standing.best.gflops { (tile(format!("{gflops:.1}"), "GFLOPS", "")) }
            @if let Some(gain) = standing.gain { (tile(format!("{gain:.2}×"), if score.is_some() { "as good as the start" } else { "the start's speed" }, "")) }
        }
        p.best data-key="best" { "With " code { (describe(&standing.best.parameters)) } }
        (remarks(standing.verification.notes().into_iter().chain(standing.caveats())))
        @if !standing.finalists.is_empty() {
            (table(["Finalist", "Median", "Spread", "Configuration"], standing.finalists.iter().map(row).enumerate()))
        }
        @if !trade_off.is_empty() { h3 { "Time against energy" } (text_table(["Time", "Energy", "Configuration"], trade_off)) }
        @if !steps.is_empty() { (text_table(["Step", "Name", "Launches", "Time", "Share"], steps)) }
    }
}

fn remarks(lines: impl IntoIterator<Item = String>) -> Markup {
    html! { @for line in lines { p { (line) } } }
}

fn best_so_far(search: &Search) -> Markup {
    let mut dots = Vec::new();
    let mut line = Vec::new();
    let mut best = None;
    for trial in search.sample() {
        let x = trial.elapsed_ms as f64;
        if trial.is_record {
            line.extend([best.replace(trial.speed), best].map(|speed| Some((x, speed?))));
        }
        let title = format!("{}: {}", milliseconds(trial.time_ms), describe(trial.parameters));
        dots.push(Dot { x, y: Some(trial.speed), title, ..Dot::default() });
    }
    let end = dots.last().map_or(0.0, |dot| dot.x);
    line.push(best.map(|speed| (end, speed)));

    let x_ticks = round_ticks(end / 1e3).into_iter().map(|(at, label)| (at * 1e3, label + " s"));
    let x_ticks = x_ticks.filter(|(at, _)| *at <= end).collect();
    let title = "Best so far".into();
    let note = "with a dot for each trial, over the search's seconds".into();
    Chart { title, note, unit: search.unit, dots, line, x_ticks, ..Chart::default() }.render()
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

/// Each status's commonest cause comes before any second one, so that many like build errors cannot
/// hide one crash.
fn failures(job: &Job, results: &[&TrialResult]) -> Markup {
    let mut causes = BTreeMap::new();
    for result in results.iter().filter(|result| result.outcome.status != Status::Pass) {
        causes.entry(cause_of(result)).or_insert((*result, 0)).1 += 1;
    }
    let mut causes = Vec::from_iter(causes);
    let mut statuses = BTreeSet::new();
    causes.sort_by_key(|(_, (first, count))| (std::cmp::Reverse(*count), first.number));
    let (commonest, further): (Vec<_>, Vec<_>) =
        causes.iter().partition(|(_, (first, _))| statuses.insert(first.outcome.status));
    let trials = format!("{}/trials", job_path(&job.id));
    let rows = commonest.iter().chain(&further).take(CAUSES_SHOWN).map(|(cause, (first, n))| {
        let cells = cells! {
            { (badge(&first.outcome.status)) }
            { a.number href={ (trials) "?cause=" (cause) } { (count(*n, "trial")) } }
            { (format!("{:.400}", first.outcome.detail)) }
            { a href=(trial_path(&job.id, first.number)) { code { (first.subject_with_problem()) } } }
        };
        (cause, cells)
    });
    html! { @if !causes.is_empty() { div data-key="failures" {
        h3 { "Failures, by cause" }
        (table(["Status", "How many", "Detail", "The first"], rows))
        @if causes.len() > CAUSES_SHOWN { p { a href={ (trials) "?sort=status" } { "And " (count((causes.len() - CAUSES_SHOWN) as u64, "more cause")) } } }
    } } }
}
