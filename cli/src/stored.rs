//! Fetches what `farm_report` needs of a job.

use farm_client::Client;
use farm_model::Job;
use farm_report::matrix::{Matrix, MatrixBuilder};
use tokio_stream::StreamExt;

use crate::error::Error;

pub async fn matrix(client: &Client, job: &Job) -> Result<Matrix, Error> {
    let mut results = client.results(job, false).await?;
    let mut matrix = MatrixBuilder::new(job);
    while let Some(result) = results.try_next().await? {
        matrix.add(&result);
    }
    Ok(matrix.finish(&[]))
}
