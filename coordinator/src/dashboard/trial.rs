//! One trial: each attempt's log, and how to run it again.

use axum::extract::Path;
use farm_expr::describe;
use farm_model::text::milliseconds;
use farm_model::{Stage, Status};
use farm_report::repro::folder_name;
use farm_report::result::{detail, in_hindsight, search_timing};
use maud::html;

use super::page::Page;
use super::params::{Params, whole_number};
use super::parts::{badge, cells, device_link, history_path, job_path, table, trial_path};
use super::trials::reused;
use super::{Answer, FarmState};
use crate::error::{RequestError, refuse};

pub async fn page(
    farm: FarmState,
    Path((name, number)): Path<(String, String)>,
    params: Params,
) -> Answer {
    let number = whole_number(&number, "a trial's number")?;
    let job = farm.jobs.find(&name).await?;
    let result = farm.storage.with(move |store| {
        let Some(mut result) = store.result(job.number, number)? else {
            refuse!(NotFound, "the job has no such trial")
        };
        store.add_logs(job.number, &mut result).map(|()| result).map_err(RequestError::from)
    });
    let result = in_hindsight(&job, result.await?);
    let short = job.id.short();
    let folder = folder_name(&job.id, number);
    let outcome = &result.outcome;
    let subtests = outcome.subtests().iter().filter(|subtest| subtest.status != Status::Pass);
    let body = html! {
        h1 { (result.subject()) " " (badge(&outcome.status)) @if let Some(level) = result.verification_level().filter(|level| !level.is_verified()) { " " (badge(&level)) } }
        p.lead {
            "Trial " (number) " of " a href=(job_path(&job.id)) { (job.name) " " (short) } " on " (result.model) ", driver " (result.driver_label()) ". "
            @if result.trial.stage() == Stage::Test { a href=(history_path(&result.trial.key)) { "Its history →" } }
        }
        @if let Some(trial) = result.trial.tuning().filter(|trial| !trial.problem.is_empty()) { p { "Problem: " code { (describe(&trial.problem)) } } }
        @if let Some(timing) = search_timing(&result) { p { "Median " (milliseconds(timing.median_ms)) (reused(result.reused_from.as_ref())) } }
        @if !detail(&result).is_empty() { section { pre { (detail(&result)) } } }
        @if subtests.clone().next().is_some() { section {
            h2 { "Subtests that did not pass" }
            (table(["Subtest", "Status", "Verdict"], subtests.map(|own| (&own.name, cells! { { (own.name) } { (badge(&own.status)) } { (own.verdict) } }))))
        } }
        @for (index, attempt) in outcome.attempts.iter().enumerate() { section {
            h2 { "Attempt " (index + 1) " " (badge(&attempt.status)) small { (device_link(&attempt.device)) ", " (milliseconds(attempt.duration_ms as f64)) } }
            p { (attempt.detail) }
            @if attempt.log.is_empty() { p.empty { "It printed nothing." } } @else { pre.log { (attempt.log) } }
        } }
        @if result.trial.fuzz_step().is_none() || result.trial.stage() == Stage::Test { section {
            h2 { "Reproduce it" }
            pre.log { "farm repro " (short) " " (number) " --out " (folder) "\nfarm repro --run " (folder) }
            p { a href={ (trial_path(&job.id, number)) "/repro" } { "Download that folder" } }
        } }
    };
    let page = Page::new(result.subject(), "/jobs", body).live_if(!job.state.is_finished());
    Ok(page.pinned_to(params.at(&trial_path(&job.id, number))))
}
