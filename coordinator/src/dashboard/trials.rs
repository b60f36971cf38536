//! All trials of a job, sorted and filtered.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use axum::extract::Path;
use farm_expr::{Value, describe};
use farm_model::text::milliseconds;
use farm_model::{ClassId, Digest, Job, JobId, Stage, Status, TrialResult};
use farm_report::result::{detail, in_hindsight, search_timing};
use maud::{Markup, html};
use strum::VariantNames;

use super::page::Page;
use super::params::{Params, matches};
use super::parts::{badge, cells, device_link, job_path, table, trial_path};
use super::{Answer, FarmState};
use crate::error::RequestError;
use crate::store::Store;

const TRIALS_SHOWN: usize = 200;
const ORDERS: [&str; 4] = ["time", "status", "name", "device"];

/// The same for a class's trials that failed alike.
pub fn cause_of(result: &TrialResult) -> Digest {
    Digest::of_json(&(&result.class, result.outcome.status, result.outcome.detail.cause()))[..12]
        .into()
}

/// A configuration's own time, or how long a test took.
fn time_ms(result: &TrialResult) -> Option<f64> {
    let of_test = result.trial.test_step().map(|_| result.outcome.duration_ms() as f64);
    search_timing(result).map(|timing| timing.median_ms).or(of_test)
}

fn sort_key(result: &TrialResult, order: &str) -> Option<Value> {
    let text = |text: String| Some(Value::Text(text.into()));
    match order {
        "" => Some(Value::Int(result.number as i64)),
        "time" => time_ms(result).map(Value::Float),
        "status" => text(result.outcome.status.to_string()),
        "name" => text(result.subject()),
        "device" => text(result.device.to_string()),
        parameter => result.trial.parameters()?.get(parameter).cloned(),
    }
}

fn by_value(one: &Value, other: &Value) -> Ordering {
    let as_numbers = one.as_f64().zip(other.as_f64()).map(|(a, b)| a.total_cmp(&b));
    as_numbers.unwrap_or_else(|| one.to_string().cmp(&other.to_string()))
}

/// Only numbers and keys are held, since a job may have a million trials.
fn find(
    store: &Store,
    job: &Job,
    params: &Params,
) -> Result<(Vec<u64>, BTreeSet<String>), RequestError> {
    let (status, stage) = (params.word::<Status>("status")?, params.word::<Stage>("stage")?);
    let (query, cause, class) =
        (params.text("q"), params.text("cause"), ClassId::from(params.text("class")));
    let (mut found, mut parameters) = (Vec::new(), BTreeSet::new());
    for result in store.results(job.number, 0) {
        let result = in_hindsight(job, result?);
        for name in result.trial.parameters().iter().flat_map(|values| values.keys()) {
            parameters.extend((!parameters.contains(name)).then(|| name.clone()));
        }
        let words = || {
            let problem =
                result.trial.tuning().map(|trial| describe(&trial.problem)).unwrap_or_default();
            let TrialResult { device, model, .. } = &result;
            let reused = result.reused_from.as_ref().map_or("", |_| "reused");
            format!("{} {problem} {device} {model} {} {reused}", result.subject(), detail(&result))
                .to_lowercase()
        };
        if status.is_none_or(|wanted| wanted == result.outcome.status)
            && stage.is_none_or(|wanted| wanted == result.trial.stage())
            && (class.is_empty() || class == result.class)
            && (cause.is_empty() || *cause == *cause_of(&result))
            && (query.is_empty() || matches(&words(), query))
        {
            found.push((sort_key(&result, params.text("sort")), result.number));
        }
    }
    let is_descending = params.text("order") == "descending";
    // Those that have no such value come last either way.
    found.sort_by(|(one, _), (other, _)| match (one, other) {
        (Some(one), Some(other)) if is_descending => by_value(other, one),
        (Some(one), Some(other)) => by_value(one, other),
        _ => one.is_none().cmp(&other.is_none()),
    });
    Ok((found.into_iter().map(|(_, number)| number).collect(), parameters))
}

pub fn reused(from: Option<&JobId>) -> Markup {
    html! { @if let Some(job) = from { " " (badge(&"reused")) " from " a href=(job_path(job)) { (job.short()) } } }
}

fn row(job: &Job, result: &TrialResult) -> (u64, [Markup; 5]) {
    let has_shapes = job.classes.iter().any(|class| class.shapes().len() > 1);
    let cells = cells! {
        { a href=(trial_path(&job.id, result.number)) { (result.number) } }
        {
            code { (result.subject()) }
            @if let Some(trial) = result.trial.tuning().filter(|_| has_shapes) { small { (describe(&trial.problem)) } }
        }
        { (badge(&result.outcome.status)) small { (format!("{:.300}", detail(result))) } }
        { span.number { (time_ms(result).map(milliseconds).unwrap_or_default()) } (reused(result.reused_from.as_ref())) }
        { (device_link(&result.device)) small { (result.model) } }
    };
    (result.number, cells)
}

pub async fn page(farm: FarmState, Path(name): Path<String>, params: Params) -> Answer {
    let job = farm.jobs.find(&name).await?;
    let title = format!("Trials of {} {}", job.name, job.id.short());
    let is_live = !job.state.is_finished();
    let address = params.at(&format!("{}/trials", job_path(&job.id)));
    let body = farm.storage.with(move |store| {
        let (numbers, parameters) = find(store, &job, &params)?;
        let (shown, pager) = params.page(&numbers, TRIALS_SHOWN)?;
        let results = shown.iter().filter_map(|number| store.result(job.number, *number).transpose());
        let results = results.map(|read| read.map(|result| in_hindsight(&job, result))).collect::<Result<Vec<_>, _>>()?;
        let mut narrowed = vec![("cause", "that failed alike"), ("class", "of one device class")];
        narrowed.retain(|(name, _)| !params.text(name).is_empty());
        Ok::<_, RequestError>(html! {
            h1 { "Trials of " a href=(job_path(&job.id)) { (job.name) " " (job.id.short()) } }
            form.filters #filters {
                (params.field("q", "Name, NAME=VALUE, device or detail"))
                (params.choice("status", "Status", "any", Status::VARIANTS))
                (params.choice("stage", "Stage", "any", Stage::VARIANTS))
                (params.choice("sort", "Sort by", "number", ORDERS.into_iter().chain(parameters.iter().map(String::as_str))))
                (params.choice("order", "Order", "ascending", ["descending"]))
                @for (name, _) in &narrowed { input type="hidden" name=(name) value=(params.text(name)); }
                button { "Show" }
            }
            @for (name, what) in narrowed { p { "Only trials " (what) ". " a href=(params.with(&[(name, ""), ("from", "")])) { "Show the others too" } } }
            section #trials {
                @if job.pruned { p.empty { "Retention has removed its trials." } }
                @else if results.is_empty() { p.empty { "No trial matches." } }
                @else { (table(["Trial", "What", "Status", "Time", "Device"], results.iter().map(|result| row(&job, result)))) }
            }
            (pager)
        })
    });
    Ok(Page::new(title, "/jobs", body.await?).live_if(is_live).pinned_to(address))
}
