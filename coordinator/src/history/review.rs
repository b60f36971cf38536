//! Jobs as they are shown: with what other jobs have found against their winners.

use farm_model::Job;
use farm_plan::Review;

use crate::store::{Store, StoreError};

pub fn reviewed(store: &Store, mut jobs: Vec<Job>) -> Result<Vec<Job>, StoreError> {
    let mut review = Review::new(store.evidence()?);
    for job in &mut jobs {
        if review.may_change(job)
            && let Some(definition) = store.definition_if_whole(job.number)?
        {
            review.apply(job, &definition);
        }
    }
    Ok(jobs)
}
