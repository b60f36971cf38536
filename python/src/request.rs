//! Jobs that are ready to be submitted, from keyword arguments that are named like the command's flags.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Mutex;

use farm_client::disk::read_text;
use farm_client::gather::{self, PreparedJob, Search, Submission};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::errors::{InputError, from_json, of_client};
use crate::spec::{Overlay, table_of, with_arrays};
use crate::waiting::{locked, on_notice};

/// For each kind of job, its keywords, and whether each takes a list.
pub fn keywords() -> HashMap<String, HashMap<String, bool>> {
    let keyword = |option: &clap::Arg| {
        (option.get_id().to_string(), matches!(option.get_action(), clap::ArgAction::Append))
    };
    Submission::parser()
        .get_subcommands()
        .map(|kind| (kind.get_name().into(), kind.get_arguments().map(keyword).collect()))
        .collect()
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
        options: &str,
    ) -> PyResult<Self> {
        let capture: gather::CaptureOptions = from_json(options)?;
        let search = from_json::<Search>(options)?.into();
        let job = from_json(options)?;
        if table.is_none() && changes.is_empty() && path.is_dir() {
            let prepared = py.detach(|| gather::tuning(&path, capture, search, job));
            return Ok(Self(Some(prepared.map_err(of_client)?).into()));
        }
        capture.refuse_for_a_spec().map_err(of_client)?;
        let mut text = match table {
            Some(table) => table_of(table)?.to_string(),
            None => read_text(&path).map_err(of_client)?,
        };
        if !changes.is_empty() {
            text = with_arrays(&path.display().to_string(), &text, changes)?;
        }
        let prepared =
            py.detach(|| gather::tuning_of_text(&path, text, &Overlay(files), search, job));
        Ok(Self(Some(prepared.map_err(of_client)?).into()))
    }

    #[staticmethod]
    fn conformance(options: &str) -> PyResult<Self> {
        let prepared = gather::conformance(from_json(options)?, from_json(options)?, &on_notice);
        Ok(Self(Some(prepared.map_err(of_client)?).into()))
    }

    #[staticmethod]
    fn fuzz(options: &str) -> PyResult<Self> {
        let prepared = from_json::<gather::FuzzOptions>(options)?.prepare(from_json(options)?);
        Ok(Self(Some(prepared.map_err(of_client)?).into()))
    }
}
