//! What earlier jobs know of a new job's tests.

use std::collections::{BTreeSet, HashSet};

use farm_model::{ClassReport, DeviceId, Priors, Reply, Status, TrialKey, TrialResult, Verdict};
use farm_plan::Plan;

use crate::store::{Store, StoreError};

const RUNS_CONSIDERED: usize = 200;
/// How many runs on other classes are looked at for this one's devices.
const RUNS_RELATED: usize = 16;
/// More than one, since the latest may have had a filter.
const RUNS_READ: usize = 4;

/// The latest duration of each test, on this class where it ran there, else on another. Also the
/// devices on which a test has failed, and not passed since.
pub fn priors(
    store: &Store,
    plan: &dyn Plan,
    class: &ClassReport,
    usable: &BTreeSet<&DeviceId>,
) -> Result<Priors, StoreError> {
    let mut runs = store.runs_of(&plan.kernel_hash(), RUNS_CONSIDERED)?;
    // The same devices may have been of another class, before their driver changed.
    let mut others = BTreeSet::new();
    for (job, ran_on) in runs.iter().filter(|(_, ran_on)| *ran_on != class.class).take(RUNS_RELATED)
    {
        let is_related = |report: &ClassReport| {
            report.class == *ran_on && report.devices.iter().any(|device| class.has_device(device))
        };
        if store.job(*job)?.classes.iter().any(is_related) {
            others.insert(ran_on.clone());
        }
    }
    runs.sort_by_key(|(_, ran_on)| *ran_on != class.class && !others.contains(ran_on));
    let mut priors = Priors::default();
    let mut passed = HashSet::new();
    for (job, ran_on) in runs.into_iter().take(RUNS_READ) {
        for result in store.results(job, 0) {
            let result = result?;
            let twin = result.alike_on_twin().cloned();
            let TrialResult { class, device, trial, outcome, .. } = result;
            if class != ran_on || outcome.attempts.is_empty() {
                continue;
            }
            let own = outcome.attempts.iter().filter(|attempt| attempt.device == device);
            let total = own.map(|attempt| attempt.duration_ms).sum();
            priors.test_durations_ms.entry(trial.key.clone()).or_insert(total);
            for place in [device].into_iter().chain(twin).map(|place| (trial.key.clone(), place)) {
                if outcome.status == Status::Pass {
                    passed.insert(place);
                } else if outcome.status.is_failure()
                    && !passed.contains(&place)
                    && *priors.failed_on.entry(place.0.clone()).or_insert(place.1.clone())
                        != place.1
                {
                    priors.also_failed_on.entry(place.0).or_insert(place.1);
                }
            }
        }
    }
    priors.has_twins = usable.len() > 1;
    for failed_on in [&mut priors.failed_on, &mut priors.also_failed_on] {
        failed_on.retain(|_, device| usable.len() > 1 && usable.contains(device));
    }
    Ok(priors)
}

/// What a retry keeps: the list of tests, and those that passed on their own.
pub fn passes(
    store: &Store,
    never_reused: &HashSet<TrialKey>,
    class: &ClassReport,
    job: u64,
) -> Result<Vec<TrialResult>, StoreError> {
    let id = store.job(job)?.id;
    let mut kept = Vec::new();
    for result in store.results(job, 0) {
        let result = result?;
        let is_good = matches!(result.outcome.reply, Reply::TestNames(_))
            || result.outcome.verdict() == Some(Verdict::Pass);
        if is_good && result.class == class.class && !never_reused.contains(&result.trial.key) {
            let reused_from = result.reused_from.clone().or(Some(id.clone()));
            kept.push(TrialResult { reused_from, ..result });
        }
    }
    Ok(kept)
}
