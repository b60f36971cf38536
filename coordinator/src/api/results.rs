//! A job's results, read a page at a time as the caller takes them.

use farm_proto::v1 as api;
use farm_workload::model::TrialResult;
use farm_workload::wire::Wire;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::Replies;
use crate::services::Storage;
use crate::store::StoreError;

const RESULTS_PER_READ: usize = 512;

pub fn stream(storage: Storage, job: u64, mut after: u64, logs: bool) -> Replies<api::TrialResult> {
    let (sender, replies) = mpsc::channel(RESULTS_PER_READ);
    tokio::spawn(async move {
        loop {
            let page = storage.with(move |store| {
                let mut page: Vec<TrialResult> =
                    store.results(job, after).take(RESULTS_PER_READ).collect::<Result<_, _>>()?;
                page.iter_mut()
                    .filter(|_| logs)
                    .try_for_each(|result| store.add_logs(job, result))?;
                Ok::<_, StoreError>(page)
            });
            let page = match page.await {
                Ok(page) if page.is_empty() => return Ok(()),
                Ok(page) => page,
                Err(error) => return sender.send(Err(error.into())).await,
            };
            for result in page {
                after = result.number;
                sender.send(Ok(result.to_wire())).await?;
            }
        }
    });
    Box::pin(ReceiverStream::new(replies))
}
