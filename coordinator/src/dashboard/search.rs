//! Jobs, tests, kernels, sweeps and devices, by any part of a name or id.

use maud::{Markup, html};

use super::page::Page;
use super::params::{Params, matches};
use super::parts::{encoded, history_path};
use super::{Answer, FarmState, jobs};
use crate::store::{Catalog, Store, StoreError};

const NAMES_SHOWN: usize = 100;
const ROWS_SHOWN: usize = 10;

fn names(title: &str, found: &[String], item: impl Fn(&str) -> Markup) -> Markup {
    html! { @if !found.is_empty() { section {
        h2 { (title) }
        ul { @for name in found.iter().take(NAMES_SHOWN) { li { (item(name)) } } }
        @if found.len() > NAMES_SHOWN { p { "There are more. Add a word to the search." } }
    } } }
}

fn find_names(store: &Store, query: &str) -> Result<[Vec<String>; 3], StoreError> {
    let is_wanted = |name: &str| matches(&name.to_lowercase(), query);
    let kernels = store.with_catalog(Catalog::kernels)?;
    let tests: Vec<_> = store
        .with_catalog(|all| all.tests.iter().filter(|test| is_wanted(test)).cloned().collect())?;
    let tests = tests.iter().filter(|test| store.test_results(test).next().is_some());
    let sweeps = store.sweeps()?.into_iter();
    let sweeps = sweeps.filter(|sweep| {
        is_wanted(&sweep.name) || sweep.entries.iter().any(|entry| is_wanted(&entry.name))
    });
    Ok([
        kernels.into_iter().filter(|kernel| is_wanted(kernel)).collect(),
        tests.take(NAMES_SHOWN + 1).map(ToString::to_string).collect(),
        sweeps.map(|sweep| sweep.name).collect(),
    ])
}

pub async fn page(farm: FarmState, params: Params) -> Answer {
    let query = params.text("q").to_owned();
    let fleet = farm.fleet().await?;
    let for_names = query.clone();
    let for_jobs = query.clone();
    let [kernels, tests, sweeps] =
        farm.storage.with(move |store| find_names(store, &for_names)).await?;
    let numbers = farm.job_numbers(move |job| matches(&job.words, &for_jobs)).await?;
    let latest = farm.first_jobs(&numbers, ROWS_SHOWN).await?;
    let devices = fleet.matching(&query);
    let all = |path: &str, count: usize| html! { @if count > ROWS_SHOWN { p { a href={ (path) "?q=" (encoded(&query)) } { "All " (count) " →" } } } };
    let body = html! {
        h1 { "Search" }
        form.filters { (params.field("q", "Any part of a name or id")) button { "Search" } }
        (names("Kernels", &kernels, |name| html! {
            a href=(history_path(name)) { (name) } ", " a href={ "/compare?kernel=" (encoded(name)) } { "across devices" }
        }))
        (names("Sweeps", &sweeps, |name| html! { a href={ "/sweeps/" (name) } { (name) } }))
        @if !devices.is_empty() { section { h2 { "Devices" } (fleet.table(&devices[..devices.len().min(ROWS_SHOWN)])) (all("/fleet", devices.len())) } }
        @if !latest.is_empty() { section { h2 { "Jobs" } (jobs::rows(&latest)) (all("/jobs", numbers.len())) } }
        (names("Tests", &tests, |name| html! { a href=(history_path(name)) { (name) } }))
        @if kernels.len() + tests.len() + sweeps.len() + devices.len() + latest.len() == 0 { section { p.empty { "Nothing matches." } } }
    };
    Ok(Page::new(format!("Search for {query}"), "", body))
}
