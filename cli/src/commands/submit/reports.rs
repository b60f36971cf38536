//! The files that the results of a job's tests can be written to when it ends.

use std::path::PathBuf;

use farm_client::Client;
use farm_model::JobId;
use farm_report::export::{junit, junit_of_refusal, markdown, markdown_of_refusal, tests_csv};

use crate::error::{Error, at};
use crate::files;

#[derive(Default, clap::Args)]
#[command(next_help_heading = None)]
pub struct Reports {
    /// Write the results to this file as JUnit XML
    #[arg(long, value_name = "FILE", conflicts_with = "detach")]
    junit: Option<PathBuf>,
    /// Write the results to this file as CSV
    #[arg(long, value_name = "FILE", conflicts_with = "detach")]
    csv: Option<PathBuf>,
    /// Write a summary to this file as Markdown
    #[arg(long, value_name = "FILE", conflicts_with = "detach")]
    markdown: Option<PathBuf>,
}

impl Reports {
    /// The kinds of job that take these flags.
    pub const KINDS: [&str; 2] = ["conformance", "fuzz"];

    pub fn check_writable(&self) -> Result<(), Error> {
        files::check_writable(self.junit.as_deref())?;
        files::check_writable(self.markdown.as_deref())?;
        files::check_writable(self.csv.as_deref())
    }

    /// CI must not show an earlier run's files for a build that does not even load.
    pub fn write_refusal(&self, cause: &str) -> Result<(), Error> {
        write_if_named(&self.junit, || junit_of_refusal(cause))?;
        write_if_named(&self.markdown, || Ok(markdown_of_refusal(cause)))
    }

    pub async fn write(&self, client: &Client, job: &JobId) -> Result<(), Error> {
        if self.junit.is_none() && self.csv.is_none() && self.markdown.is_none() {
            return Ok(());
        }
        let stored = client.stored_job(job, true).await?;
        write_if_named(&self.junit, || junit(&stored))?;
        write_if_named(&self.markdown, || Ok(markdown(&stored)))?;
        write_if_named(&self.csv, || tests_csv(&stored))
    }
}

fn write_if_named<T: AsRef<[u8]>>(
    path: &Option<PathBuf>,
    contents: impl Fn() -> Result<T, farm_report::Error>,
) -> Result<(), Error> {
    path.iter().try_for_each(|path| std::fs::write(path, contents()?).map_err(at(path)))
}
