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
use super::{Answer, FarmState, coverage, night};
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

/// What is shown below the form.
#[derive(Default)]
struct Found {
    body: Markup,
    /// With whole ids, which `last` and a prefix stand for only now.
    address: Option<String>,
    is_live: bool,
}

impl From<Markup> for Found {
    fn from(body: Markup) -> Self {
        Self { body, ..Self::default() }
    }
}

async fn two_jobs(farm: &FarmState, params: &Params) -> Result<Found, RequestError> {
    let after = farm.jobs.find(params.text("after")).await?;
    let named = match params.text("before") {
        "" => None,
        name => Some(farm.jobs.find(name).await?),
    };
    let named_id = named.as_ref().map_or("", |job| &*job.id);
    let address =
        Some(format!("/compare{}", params.with(&[("before", named_id), ("after", &after.id)])));
    let is_live = named.iter().chain([&after]).any(|job| !job.state.is_finished());
    let body = farm.storage.with(move |store| {
        let before = match &named {
            None => history::jobs_before(store, &after)?.0.pop(),
            named => named.clone(),
        };
        Ok::<_, RequestError>(match before {
            None => html! { section { p.empty { "No job named " (after.name) " came before it. Name one to compare it with." } } },
            Some(before) => html! {
                (side_by_side(&before, &after))
                section #changes { h2 { "Changes" } @match history::job_diff(store, named, after) {
                    Ok(diff) => (changes(&DiffReport::of(&diff))),
                    Err(error) => p.empty { "They cannot be worked out: " (error) "." },
                } }
            },
        })
    });
    Ok(Found { body: body.await?, address, is_live })
}

fn changes(diff: &DiffReport) -> Markup {
    html! {
        p.lead { @if diff.has_alarms() { (badge(&"attention")) " " } (diff.headline()) }
        @if !diff.changes.is_empty() { (night::changes(diff, true)) }
        (coverage::of(diff))
    }
}

fn side_by_side(before: &Job, after: &Job) -> Markup {
    let mut models = BTreeMap::<_, Sides>::new();
    for (at, job) in [before, after].into_iter().enumerate() {
        job.classes
            .iter()
            .for_each(|class| models.entry(class.label()).or_default()[at].push(class));
    }
    let rows = models.iter().map(|(model, [old, new])| {
        (model, cells! { { (model) } { (side(before, old)) } { (side(after, new)) } })
    });
    let link = |job: &Job| html! { a href=(job_path(&job.id)) { (job.name) " " (job.id.short()) } " of " (when(job.submitted_at)) };
    html! { section { h2 { "From " (link(before)) " to " (link(after)) } (table(["Device", "Before", "After"], rows)) } }
}

async fn across_devices(farm: &FarmState, kernel: &str) -> Result<Markup, RequestError> {
    let all = farm.best(kernel.into(), Selector::default()).await?;
    let mut problems = BTreeMap::<_, Vec<&Best>>::new();
    for best in &all {
        let caches = if best.cold_caches { ", with cold caches" } else { "" };
        // The first spec's order of the values stands for all.
        let first = all.iter().find(|other| other.problem == best.problem).unwrap_or(best);
        problems.entry(describe(&first.problem) + caches).or_default().push(best);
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
        ("", "") if params.text("before").is_empty() => Ok(Found::default()),
        ("", "") => Err(RequestError::Invalid("name the other job too".into())),
        ("", _) => two_jobs(&farm, &params).await,
        (kernel, _) => across_devices(&farm, kernel).await.map(Found::from),
    };
    // The form stays, so that a mistyped id can be mended.
    let found = found.or_else(|error| match error {
        RequestError::NotFound(_) | RequestError::Invalid(_) => {
            Ok(html! { section { p role="alert" { (error) } } }.into())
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
        (found.body)
    };
    Ok(Page::new("Compare", "/compare", body).live_if(found.is_live).pinned_to(found.address))
}
