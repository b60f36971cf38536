//! A connection to a farm, and the calls on jobs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use farm_client::location::Named;
use farm_client::{Client, Location};
use farm_model::{ExportFormat, Job, TrialResult};
use farm_report::result::{ResultLine, in_hindsight};
use farm_report::{StoredJob, export};
use pyo3::prelude::*;
use tokio_stream::StreamExt;

use crate::errors::{InputError, of_client, of_report, to_json};
use crate::job::job_json;
use crate::request::Request;
use crate::session::Session;
use crate::waiting::{locked, note, on_notice, print_notices, wait, wait_and};

#[pyclass(frozen)]
pub struct Connection(Arc<Client>);

impl Connection {
    async fn job_and_results(
        &self,
        name: &str,
        with_logs: bool,
    ) -> Result<(Job, Vec<TrialResult>), farm_client::Error> {
        let read = || async {
            let job = self.0.job(name).await?;
            let results = self.0.results(&job, with_logs).await?.collect::<Result<_, _>>().await?;
            Ok((job, results))
        };
        self.0.with_reconnect(read).await
    }
}

#[pymethods]
impl Connection {
    #[new]
    fn new(
        py: Python,
        program: PathBuf,
        coordinator: Option<String>,
        config: Option<PathBuf>,
        token_file: Option<PathBuf>,
    ) -> PyResult<Self> {
        let location =
            Location::find(Named { coordinator, config, token_file }).map_err(of_client)?;
        Ok(Self(wait(py, Client::connect(location, program, Arc::new(on_notice)))?.into()))
    }

    fn devices(&self, py: Python) -> PyResult<String> {
        let hosts = wait(py, self.0.with_reconnect(|| self.0.hosts()))?;
        Ok(to_json(&Vec::from_iter(hosts.iter().flat_map(|host| &host.devices))))
    }

    fn submit(&self, py: Python, request: &Request) -> PyResult<String> {
        Ok(job_json(&wait(py, self.0.submit(request.take()?))?))
    }

    fn open_session(&self, py: Python, request: &Request) -> PyResult<Session> {
        Ok(Session(wait(py, farm_client::Session::open(self.0.clone(), request.take()?))?.into()))
    }

    fn job(&self, py: Python, name: &str) -> PyResult<String> {
        Ok(job_json(&wait(py, self.0.with_reconnect(|| self.0.job(name)))?))
    }

    fn pause(&self, py: Python, id: &str) -> PyResult<String> {
        Ok(job_json(&wait(py, self.0.with_reconnect(|| self.0.pause_job(id)))?))
    }

    fn resume(&self, py: Python, id: &str) -> PyResult<String> {
        Ok(job_json(&wait(py, self.0.with_reconnect(|| self.0.resume_job(id)))?))
    }

    fn cancel(&self, py: Python, id: &str) -> PyResult<String> {
        Ok(job_json(&wait(py, self.0.with_reconnect(|| self.0.cancel_job(id)))?))
    }

    fn follow(&self, py: Python, id: &str, on_progress: &Bound<PyAny>) -> PyResult<String> {
        let latest = Mutex::new(None);
        let id = id.into();
        let following = self.0.follow_job(&id, |job| *locked(&latest) = Some(job_json(job)));
        let show = || {
            let news = locked(&latest).take();
            news.map_or(Ok(()), |job| on_progress.call1((job,)).map(drop))
        };
        Ok(job_json(&wait_and(py, following, show)?))
    }

    fn results(&self, py: Python, id: &str, all: bool) -> PyResult<Vec<String>> {
        let (job, results) = wait(py, self.job_and_results(id, false))?;
        let wanted = results.into_iter().filter(|result| all || result.trial.is_counted());
        Ok(wanted.map(|result| to_json(&ResultLine::of(&in_hindsight(&job, result)))).collect())
    }

    fn export(&self, py: Python, id: &str, format: &str) -> PyResult<Vec<(String, Vec<u8>)>> {
        let unknown = |_| {
            InputError::new_err(format!("there is no format `{format}`; see `farm export --help`"))
        };
        let format: ExportFormat = format.parse().map_err(unknown)?;
        let (job, results) = wait(py, self.job_and_results(id, export::needs_logs(format)))?;
        let definition = wait(py, self.0.with_reconnect(|| self.0.definition(&job.id)))?;
        let files = export::files(&StoredJob { job, definition, results }, format, note)
            .map_err(of_report)?;
        print_notices(py)?;
        Ok(files.into_iter().map(|file| (file.name, file.contents)).collect())
    }

    fn download(&self, py: Python, digest: &str) -> PyResult<Vec<u8>> {
        let digest = digest.into();
        wait(py, self.0.with_reconnect(|| self.0.download(&digest)))
    }
}
