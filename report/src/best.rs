//! The best winners of one kernel, over all of its jobs.
//!
//! Times compare only within one spec, since a size may be written anywhere in it.

use std::collections::{BTreeMap, HashMap};

use farm_expr::{Bindings, describe, identity};
use farm_model::{Best, ClassId, ClassReport, Digest, Job, Ranked, Task, VerificationLevel};

/// Jobs of which a newer one replaces an older: a class's, of the same variant of the workload.
type Lineage = (ClassId, String);

#[derive(Default)]
pub struct BestWinners {
    /// Each class's latest source that had right answers to be checked against.
    latest_source: HashMap<Lineage, Digest>,
    latest_spec: HashMap<Lineage, Digest>,
    /// By the class's label and id, the problem, and whether caches were cold.
    contests: BTreeMap<(String, ClassId, String, bool), Contest>,
}

/// The jobs of the latest spec that has been tuned for one problem.
struct Contest {
    spec: Digest,
    best: Option<Best>,
    /// What a newer job found wrong, or timed beside its own winner.
    superseded: Vec<Bindings>,
    /// A newer job found that this spec's answers prove nothing.
    is_void: bool,
}

impl BestWinners {
    /// Jobs come newest first.
    pub fn add_older(&mut self, job: &Job, class: &ClassReport, task: &Task, spec: Digest) {
        // Only a job that looked for the fastest has a say in what that is.
        let Some(tuning) =
            class.tuning().filter(|tuning| tuning.objective.is_empty() && !tuning.session)
        else {
            return;
        };
        let variant = farm_blas::workload_of(task).map(|workload| workload.variant());
        let lineage = (class.class.clone(), variant.unwrap_or_default());
        let latest_spec = self.latest_spec.entry(lineage.clone()).or_insert_with(|| spec.clone());
        // A spec without a reference replaces no other.
        if tuning.unverified && tuning.remarks.is_empty() {
            return;
        }
        let source = self.latest_source.entry(lineage).or_insert_with(|| class.kernel_hash.clone());
        for shape in tuning.shapes.iter().filter(|_| *source == class.kernel_hash) {
            let key = (
                class.info.label(),
                class.class.clone(),
                identity(&shape.problem),
                tuning.cold_caches,
            );
            let open = || Contest {
                spec: spec.clone(),
                best: None,
                superseded: Vec::new(),
                is_void: false,
            };
            let contest = self.contests.entry(key).or_insert_with(open);
            if contest.spec != spec {
                continue;
            }
            contest.is_void |= tuning.unverified;
            let winner = shape.winner.as_ref().filter(|winner| {
                class.verification(shape, &winner.parameters).level != VerificationLevel::Refuted
            });
            if let Some(winner) = winner.filter(|winner| contest.is_won_by(winner)) {
                contest.best = Some(Best {
                    kernel: job.name.clone(),
                    class: class.class.clone(),
                    info: class.info.clone(),
                    problem: shape.problem.clone(),
                    winner: winner.clone(),
                    job: job.id.clone(),
                    earlier_spec: spec != *latest_spec,
                    cold_caches: tuning.cold_caches,
                });
            }
            let timed = shape
                .finalists
                .iter()
                .filter(|finalist| winner.is_some() && !finalist.timing.is_disturbed());
            let dropped = shape.dropped.iter().map(|dropped| &dropped.parameters);
            contest
                .superseded
                .extend(timed.map(|finalist| &finalist.parameters).chain(dropped).cloned());
        }
    }

    pub fn into_list(self) -> Vec<Best> {
        let all: Vec<_> = self.contests.into_values().filter_map(|contest| contest.best).collect();
        // A winner from before builds were told apart stands until that version is tuned again.
        let is_replaced = |old: &Best| {
            let is_same_contest =
                |new: &&Best| (&new.problem, new.cold_caches) == (&old.problem, old.cold_caches);
            let mut builds =
                all.iter().filter(|new| !new.info.build.is_empty()).filter(is_same_contest);
            old.info.build.is_empty() && builds.any(|new| new.class.may_serve(&old.class))
        };
        // A job for each device has parts of its own, whose winners compete with their class's.
        let mut contests = BTreeMap::new();
        for best in all.iter().filter(|best| !is_replaced(best)) {
            let key = (
                best.info.label(),
                best.class.of_devices(),
                identity(&best.problem),
                best.cold_caches,
            );
            let rank = |best: &Best| {
                (best.earlier_spec, best.winner.timing.is_disturbed(), best.winner.timing.median_ms)
            };
            let kept: &mut &Best = contests.entry(key).or_insert(best);
            if rank(best) < rank(kept) {
                *kept = best;
            }
        }
        let mut list: Vec<_> = contests.into_values().cloned().collect();
        list.sort_by_cached_key(|best| {
            (best.info.label(), best.class.of_devices().to_string(), describe(&best.problem))
        });
        list
    }
}

impl Contest {
    fn is_won_by(&self, older: &Ranked) -> bool {
        let rank = |ranked: &Ranked| (ranked.timing.is_disturbed(), ranked.timing.median_ms);
        !self.is_void
            && !self.superseded.contains(&older.parameters)
            && self.best.as_ref().is_none_or(|best| rank(older) < rank(&best.winner))
    }
}
