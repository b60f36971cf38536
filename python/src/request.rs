//! Jobs that are ready to be submitted, from keyword arguments that are named like the command's flags.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use farm_client::disk::read_text;
use farm_client::gather::{self, ConformanceOptions, JobOptions, PreparedJob};
use farm_expr::Bindings;
use farm_model::{SearchOptions, Strategy};
use farm_spec::parse_milliseconds;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde::Deserialize;

use crate::errors::{InputError, from_json, of_client};
use crate::spec::{Overlay, table_of, with_arrays};
use crate::waiting::{locked, on_notice};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Job {
    on: Vec<String>,
    each_device: bool,
    priority: i32,
    timeout: Option<String>,
    compile_timeout: Option<String>,
    drivers: Vec<PathBuf>,
    against: Option<PathBuf>,
    wait_for_devices: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Search {
    strategy: Strategy,
    budget: Option<String>,
    trials: Option<std::num::NonZeroU64>,
    seed: u64,
    fresh: bool,
    shapes: Vec<Bindings>,
    r#where: Vec<String>,
    fixed: Option<Bindings>,
    sanitize: bool,
    cold_caches: bool,
    objective: String,
    energy: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Tests {
    suite: Option<PathBuf>,
    filter: Vec<String>,
    baseline: Vec<PathBuf>,
    skips: Vec<PathBuf>,
    flakes: Vec<PathBuf>,
    recheck_skips: bool,
}

fn milliseconds(time: Option<String>) -> PyResult<Option<u64>> {
    time.as_deref().map(parse_milliseconds).transpose().map_err(InputError::new_err)
}

fn job_options(json: &str) -> PyResult<JobOptions> {
    let Job {
        on,
        each_device,
        priority,
        timeout,
        compile_timeout,
        drivers,
        against,
        wait_for_devices,
    } = from_json(json)?;
    Ok(JobOptions {
        selectors: on,
        each_device,
        priority,
        timeout_ms: milliseconds(timeout)?,
        compile_timeout_ms: milliseconds(compile_timeout)?,
        drivers,
        against,
        wait_for_devices_ms: milliseconds(wait_for_devices)?,
    })
}

fn search_options(json: &str) -> PyResult<SearchOptions> {
    let Search {
        strategy,
        budget,
        trials,
        seed,
        fresh,
        shapes,
        r#where,
        fixed,
        sanitize,
        cold_caches,
        objective,
        energy,
    } = from_json(json)?;
    let (budget_ms, budget_trials, constraints) =
        (milliseconds(budget)?, trials.map(Into::into), r#where);
    Ok(SearchOptions {
        strategy,
        budget_ms,
        budget_trials,
        seed,
        fresh,
        shapes,
        constraints,
        fixed,
        sanitize,
        cold_caches,
        objective,
        energy,
        session: None,
    })
}

#[pyclass(frozen)]
pub struct Request(Mutex<Option<PreparedJob>>);

impl Request {
    pub fn take(&self) -> PyResult<PreparedJob> {
        locked(&self.0)
            .take()
            .ok_or_else(|| InputError::new_err("the request has been submitted already"))
    }
}

#[pymethods]
impl Request {
    /// The spec is `table` if there is one, and the file at `path` otherwise.
    #[staticmethod]
    fn tuning(
        py: Python,
        path: PathBuf,
        table: Option<&Bound<PyDict>>,
        changes: Vec<(String, String, String)>,
        files: HashMap<PathBuf, PathBuf>,
        search: &str,
        job: &str,
    ) -> PyResult<Self> {
        let mut text = match table {
            Some(table) => table_of(table)?.to_string(),
            None => read_text(&path).map_err(of_client)?,
        };
        if !changes.is_empty() {
            text = with_arrays(&path.display().to_string(), &text, changes)?;
        }
        let (search, job) = (search_options(search)?, job_options(job)?);
        let prepared =
            py.detach(|| gather::tuning_of_text(&path, text, &Overlay(files), search, job));
        Ok(Self(Some(prepared.map_err(of_client)?).into()))
    }

    #[staticmethod]
    fn conformance(tests: &str, job: &str) -> PyResult<Self> {
        let Tests { suite, filter, baseline, skips, flakes, recheck_skips } = from_json(tests)?;
        let options = ConformanceOptions {
            suite,
            filters: filter,
            baselines: baseline,
            skips,
            flakes,
            recheck_skips,
        };
        Ok(Self(
            Some(gather::conformance(options, job_options(job)?, &on_notice).map_err(of_client)?)
                .into(),
        ))
    }
}
