//! One trial: each attempt's log, and how to run it again.

use axum::extract::{Path, State};
use farm_workload::model::{Stage, Status};
use farm_workload::text::milliseconds;
use maud::html;

use super::parts::{badge, history_path, job_path, table};
use super::{Answer, Dashboard, Page};
use crate::error::RequestError;

pub async fn page(
    State(farm): State<Dashboard>,
    Path((name, number)): Path<(String, u64)>,
) -> Answer {
    let job = farm.jobs.find(&name).await?;
    let result = farm.storage.with(move |store| {
        let mut result = store
            .result(job.number, number)?
            .ok_or_else(|| RequestError::NotFound("the job has no such trial".into()))?;
        store.add_logs(job.number, &mut result).map(|()| result).map_err(RequestError::from)
    });
    let (result, short) = (result.await?, job.id.short());
    let outcome = &result.outcome;
    let subtests = outcome.subtests().iter().filter(|subtest| subtest.status != Status::Pass);
    let body = html! {
        h1 { (result.subject()) " " (badge(&outcome.status)) @if result.unverified { " " (badge(&"unverified")) } }
        p.lead {
            "Trial " (number) " of " a href=(job_path(&job.id)) { (job.name) " " (short) } " on " (result.model) ", driver " (result.driver_label()) ". "
            @if result.trial.stage() == Stage::Test { a href=(history_path(&result.trial.key)) { "Its history →" } }
        }
        @if !outcome.detail.is_empty() { section { pre { (outcome.detail) } } }
        @if subtests.clone().next().is_some() { section {
            h2 { "Subtests that did not pass" }
            (table(&["Subtest", "Status", "Verdict"], html! { @for subtest in subtests { tr {
                td { (subtest.name) } td { (badge(&subtest.status)) } td { (subtest.verdict) }
            } } }))
        } }
        @for (index, attempt) in outcome.attempts.iter().enumerate() { section {
            h2 { "Attempt " (index + 1) " " (badge(&attempt.status)) small { (attempt.device) ", " (milliseconds(attempt.duration_ms as f64)) } }
            p { (attempt.detail) }
            @if attempt.log.is_empty() { p.empty { "It printed nothing." } } @else { pre.log { (attempt.log) } }
        } }
        section {
            h2 { "Reproduce it" }
            pre.log { "farm repro " (short) " " (number) " --out bug\nfarm repro --run bug" }
        }
    };
    Ok(Page { title: result.subject(), section: "/jobs", is_live: false, body })
}
