//! A job's results, read a page at a time as the caller takes them.

use farm_model::wire::Wire;
use farm_proto::v1 as api;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::Replies;
use crate::services::Storage;
use crate::store::RESULTS_PER_READ;

pub fn stream(storage: Storage, job: u64, mut after: u64, logs: bool) -> Replies<api::TrialResult> {
    let (sender, replies) = mpsc::channel(RESULTS_PER_READ);
    tokio::spawn(async move {
        loop {
            let page = storage.with(move |store| store.page_of_results(job, after, logs));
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
