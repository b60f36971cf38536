//! What a new fuzzing job starts with: the findings of earlier ones, and a seed of its own.

use std::collections::HashSet;

use farm_model::{Bug, ClassReport, Digest, JobId};
use farm_plan::Plan;
use itertools::Itertools;

use crate::store::{Store, StoreError};

const RUNS_CONSIDERED: usize = 2000;
const MOST_BUGS: usize = 500;

/// Those of all classes, fixed or not, since a driver may come to have another's bug, or its own again.
/// Those that have failed last come first.
pub fn known(
    store: &Store,
    plan: &dyn Plan,
    is_fresh: bool,
    retry_of: Option<u64>,
) -> Result<Vec<Bug>, StoreError> {
    let runs = store.runs_of(&plan.kernel_hash(), if is_fresh { 0 } else { RUNS_CONSIDERED })?;
    let numbers = retry_of.into_iter().chain(runs.into_iter().map(|(job, _)| job)).unique();
    let mut bugs = Vec::new();
    let mut names = HashSet::new();
    for number in numbers {
        if bugs.len() >= MOST_BUGS {
            break;
        }
        let job = store.job(number)?;
        let findings =
            job.classes.iter().filter_map(ClassReport::fuzzing).flat_map(|own| &own.findings);
        bugs.extend(
            findings.map(|own| &own.bug).filter(|bug| names.insert(bug.name.clone())).cloned(),
        );
    }
    bugs.truncate(MOST_BUGS);
    Ok(bugs)
}

/// It is short enough to type, and for JSON to carry exactly.
pub fn seed_of(job: &JobId) -> u64 {
    u64::from_str_radix(&Digest::of(&**job)[..8], 16).expect("a digest is hexadecimal")
}
