//! A tuning job: its winners, its best so far over time, each parameter's effect, and its failures.

use farm_workload::model::{
    ClassReport, Job, JobState, Ranked, ShapeReport, Stage, Status, TrialResult,
};
use farm_workload::text::milliseconds;
use farm_workload::value::{Value, describe};
use maud::{Markup, html};

use super::chart::{Chart, Dot};
use super::parts::{badge, counts, device, history_path, progress, table, tile, trial_path};
use crate::store::{Store, StoreError};

/// Keeps the page quick however large the job is.
const TRIALS_READ: usize = 12_000;
const DOTS_DRAWN: usize = 500;
const FAILURES_SHOWN: usize = 50;
const VALUES_SHOWN: usize = 12;

pub fn body(store: &Store, job: &Job) -> Result<Markup, StoreError> {
    let results: Vec<_> =
        store.results(job.number, 0).take(TRIALS_READ).collect::<Result<_, _>>()?;
    Ok(html! {
        @if results.len() == TRIALS_READ { p { "The charts and failures are those of its first " (TRIALS_READ) " trials." } }
        @for class in &job.classes {
            @let own: Vec<_> = results.iter().filter(|result| result.class == class.class).collect();
            section {
                h2 { (device(&class.info)) }
                p { (badge(&class.state)) " " @if class.state == JobState::Running { (progress(class)) " " } (counts(class)) (class.note) }
                @for (index, shape) in class.shapes().iter().enumerate() {
                    @let timed: Vec<_> = own.iter().filter(|r| r.trial.stage() == Stage::Search && r.trial.tuning().is_some_and(|trial| trial.shape == index))
                        .filter_map(|result| Some((*result, result.outcome.timing()?.median_ms))).collect();
                    h3 { (describe(&shape.problem)) }
                    (standings(class, shape))
                    @if timed.len() > 1 { div.columns { (best_so_far(shape, &timed)) (effects(&timed)) } }
                }
                @if let Some(overall) = class.overall() { p { "Best over all shapes: " code { (describe(&overall.parameters)) } } }
                (failures(job, &own))
            }
        }
        p { a href=(history_path(&job.name)) { "History of " (job.name) " →" } }
    })
}

fn standings(class: &ClassReport, shape: &ShapeReport) -> Markup {
    let Some(best) = shape.winner.as_ref().or(shape.leader.as_ref()) else { return html! {} };
    let role = if shape.winner.is_some() { "winner" } else { "fastest so far" };
    let label =
        format!("{role}, {}", if class.is_unverified() { "unverified" } else { "verified" });
    let is_start = |finalist: &Ranked| {
        shape.start.as_ref().is_some_and(|start| start.parameters == finalist.parameters)
    };
    let rows = html! { @for (rank, finalist) in shape.finalists.iter().enumerate() { tr {
        td {
            @if rank == 0 && shape.winner.is_some() { (badge(&"winner")) } @else if finalist.tie { (badge(&"tie")) }
            @if is_start(finalist) { " " (badge(&"start")) }
        }
        td.number { (milliseconds(finalist.timing.median_ms)) }
        td.number { (format!("{:.1}%", 100.0 * finalist.timing.spread_ms / finalist.timing.median_ms)) }
        td { code { (describe(&finalist.parameters)) } }
    } } };
    html! {
        div.tiles {
            (tile(milliseconds(best.timing.median_ms), &label, if class.is_unverified() { "unverified" } else { "" }))
            @if let Some(gflops) = best.gflops { (tile(format!("{gflops:.1}"), "GFLOPS", "")) }
            @if let Some(gain) = shape.gain() { (tile(format!("{gain:.2}×"), "the start's speed", "")) }
        }
        @if !shape.finalists.is_empty() { (table(&["Finalist", "Median", "Spread", "Configuration"], rows)) }
    }
}

/// In speed, not time, so that a few very slow trials do not flatten the rest.
fn best_so_far(shape: &ShapeReport, timed: &[(&TrialResult, f64)]) -> Markup {
    let flops =
        shape.leader.as_ref().and_then(|leader| Some(leader.gflops? * leader.timing.median_ms));
    let (scale, unit) = flops.map_or((1000.0, "runs a second"), |scale| (scale, "GFLOPS"));
    let (mut dots, mut line, mut best) = (Vec::new(), Vec::new(), 0.0);
    for (index, (result, time)) in timed.iter().enumerate() {
        let (x, speed) = (result.elapsed_ms as f64, scale / time);
        let is_record = speed > best;
        if is_record {
            line.extend([(best > 0.0).then_some((x, best)), Some((x, speed))]);
            best = speed;
        }
        if is_record || index + 1 == timed.len() || index % timed.len().div_ceil(DOTS_DRAWN) == 0 {
            let title = format!("{}: {}", milliseconds(*time), result.subject());
            dots.push(Dot { x, y: Some(speed), sign: "", title });
        }
    }
    let end = dots.last().map_or(0.0, |dot| dot.x);
    line.push(Some((end, best)));
    let (title, note) = ("Best so far".into(), format!("{unit}, with a dot for each trial"));
    let y_label =
        &|speed: f64| if speed < 100.0 { format!("{speed:.1}") } else { format!("{speed:.0}") };
    Chart {
        title,
        note,
        dots,
        line,
        marks: Vec::new(),
        x_labels: ["0 s".into(), milliseconds(end)],
        y_label,
    }
    .render()
}

/// The best time with each value. A mean would mostly show where the search chose to look.
fn effects(timed: &[(&TrialResult, f64)]) -> Markup {
    let fastest = timed.iter().map(|(_, time)| *time).fold(f64::MAX, f64::min);
    let effect = |(index, name): (usize, &String)| {
        let mut bests: Vec<(&Value, f64)> = Vec::new();
        for (value, time) in timed.iter().filter_map(|(result, time)| {
            Some((result.trial.parameters()?.get_index(index)?.1, *time))
        }) {
            match bests.iter().position(|(known, _)| *known == value) {
                Some(known) => bests[known].1 = bests[known].1.min(time),
                None if bests.len() < 4 * VALUES_SHOWN => bests.push((value, time)),
                None => {}
            }
        }
        bests.sort_by(|a, b| a.1.total_cmp(&b.1));
        bests.truncate(VALUES_SHOWN);
        bests.sort_by(|a, b| a.0.as_f64().unwrap_or(0.0).total_cmp(&b.0.as_f64().unwrap_or(0.0)));
        html! { @if bests.len() > 1 { div.effect {
            h4 { (name) }
            @for (value, time) in bests {
                @let share = (100.0 * fastest / time).round();
                code { (value) } meter max="100" value=(share) title=(milliseconds(time)) {} span { (share) "%" }
            }
        } } }
    };
    html! { figure {
        figcaption { "Effect of each parameter" small { "the best speed with each value" } }
        div.effects { @for parameter in timed[0].0.trial.parameters().into_iter().flat_map(|own| own.keys()).enumerate() { (effect(parameter)) } }
    } }
}

fn failures(job: &Job, results: &[&TrialResult]) -> Markup {
    let failed: Vec<_> =
        results.iter().filter(|result| result.outcome.status != Status::Pass).collect();
    let rows = html! { @for result in failed.iter().take(FAILURES_SHOWN) { tr {
        td { a href=(trial_path(&job.id, result.number)) { (badge(&result.outcome.status)) } }
        td { code { (result.subject()) } }
        td { (result.outcome.detail) }
    } } };
    html! { @if !failed.is_empty() {
        h3 { "Failures" @if failed.len() > FAILURES_SHOWN { " (" (FAILURES_SHOWN) " of " (failed.len()) ")" } }
        (table(&["Status", "Configuration", "Detail"], rows))
    } }
}
