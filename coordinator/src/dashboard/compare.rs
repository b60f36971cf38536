//! Two jobs side by side, or one kernel across devices.

use std::collections::BTreeMap;

use farm_expr::describe;
use farm_model::selector::Selector;
use farm_model::{Best, ClassReport, Job, Verification};
use farm_report::diff::DiffReport;
use farm_report::winner::{Standing, caveats, speed};
use maud::{Markup, html};

use super::page::Page;
use super::params::Params;
use super::parts::{badge, cells, class_progress, device, job_path, state_of, table, when};
use super::{Answer, FarmState, night};
use crate::error::RequestError;
use crate::history;
use crate::store::Catalog;

/// The classes of each job that have one model.
type Sides<'a> = [Vec<&'a ClassReport>; 2];

fn side(job: &Job, classes: &[&ClassReport]) -> Markup {
    html! {
        @if classes.is_empty() { "It did not run there." }
        @for class in classes { div.lane {
            (badge(&state_of(job, class))) " " (class_progress(job, class)) small { "driver " (class.info.driver_label()) }
            @for standing in Standing::all(class) { p { small { (describe(standing.problem)) } (standing.title()) ": " (standing.one_line()) } }
        } }
    }
}

async fn two_jobs(farm: &FarmState, before: &str, after: &str) -> Result<Markup, RequestError> {
    let after = farm.jobs.find(after).await?;
    let before = match before {
        "" => {
            let own = after.clone();
            farm.storage.with(move |store| history::jobs_before(store, &own)).await?.0.pop()
        }
        named => Some(farm.jobs.find(named).await?),
    };
    let Some(before) = before else {
        return Ok(
            html! { section { p.empty { "No job named " (after.name) " came before it. Name one to compare it with." } } },
        );
    };
    let one = before.clone();
    let other = after.clone();
    let diff = farm.storage.with(move |store| history::job_diff(store, Some(one), other)).await;
    let mut models = BTreeMap::<_, Sides>::new();
    for (at, job) in [&before, &after].into_iter().enumerate() {
        job.classes
            .iter()
            .for_each(|class| models.entry(class.label()).or_default()[at].push(class));
    }
    let rows = models.iter().map(|(model, [old, new])| {
        (model, cells! { { (model) } { (side(&before, old)) } { (side(&after, new)) } })
    });
    let link = |job: &Job| html! { a href=(job_path(&job.id)) { (job.name) " " (job.id.short()) } " of " (when(job.submitted_at)) };
    Ok(html! {
        section { h2 { "From " (link(&before)) " to " (link(&after)) } (table(["Device", "Before", "After"], rows)) }
        section { h2 { "Changes" } @match &diff {
            Ok(diff) if diff.changes.is_empty() => p.empty {
                "None was found. Only tests of one name, and the times and verdicts of one problem and configuration, are compared. The table above has the rest."
            },
            Ok(diff) => (night::changes(&DiffReport::of(diff), true)),
            Err(error) => p.empty { "They cannot be worked out: " (error) "." },
        } }
    })
}

async fn across_devices(farm: &FarmState, kernel: &str) -> Result<Markup, RequestError> {
    let all = farm.best(kernel.into(), Selector::default()).await?;
    let mut problems = BTreeMap::<_, Vec<&Best>>::new();
    for best in &all {
        let caches = if best.cold_caches { ", with cold caches" } else { "" };
        problems.entry(describe(&best.problem) + caches).or_default().push(best);
    }
    problems.values_mut().for_each(|own| {
        own.sort_by(|a, b| a.winner.timing.median_ms.total_cmp(&b.winner.timing.median_ms))
    });
    let row = |best: &Best, fastest: &Best| {
        let percent =
            (100.0 * fastest.winner.timing.median_ms / best.winner.timing.median_ms).round();
        let cells = cells! {
            { (device(&best.info)) }
            { span.number { (speed(&best.winner)) } @for caveat in best.winner.verification.iter().flat_map(Verification::lines).chain(caveats(&best.winner)) { small { (caveat) } } }
            { meter max="100" value=(percent) {} " " (percent) "%" }
            { code { (describe(&best.winner.parameters)) } }
            { a href=(job_path(&best.job)) { (best.job.short()) } @if best.earlier_spec { small { "with an earlier spec" } } }
        };
        (best.class.clone(), cells)
    };
    Ok(html! {
        @if all.is_empty() { section { p.empty { "The latest source of " (kernel) " has no verified winner by time. Winners of its earlier sources are on their jobs' pages." } } }
        @for (problem, own) in &problems { section {
            h2 { (kernel) small { (problem) } }
            (table(["Device", "Best time", "Of the fastest", "Configuration", "Job"], own.iter().map(|best| row(best, own[0]))))
        } }
    })
}

pub async fn page(farm: FarmState, params: Params) -> Answer {
    let kernels = farm.storage.with(|store| store.with_catalog(Catalog::kernels)).await?;
    let found = match (params.text("kernel"), params.text("after")) {
        ("", "") if params.text("before").is_empty() => Ok(html! {}),
        ("", "") => Err(RequestError::Invalid("name the other job too".into())),
        ("", after) => two_jobs(&farm, params.text("before"), after).await,
        (kernel, _) => across_devices(&farm, kernel).await,
    };
    // The form stays, so that a mistyped id can be mended.
    let found = found.or_else(|error| match error {
        RequestError::NotFound(_) | RequestError::Invalid(_) => {
            Ok(html! { section { p role="alert" { (error) } } })
        }
        other => Err(other),
    })?;
    let body = html! {
        h1 { "Compare" }
        form.filters {
            (params.field("before", "One job's id, or none for the one before"))
            (params.field("after", "The other's id, or last"))
            button { "Compare the jobs" }
        }
        form.filters { (params.choice("kernel", "One kernel", "choose", &kernels)) button { "Compare its devices" } }
        (found)
    };
    Ok(Page::new("Compare", "/compare", body))
}
