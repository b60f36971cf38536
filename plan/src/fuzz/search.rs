//! One class's search for bugs: which generated kernels it checks next, and which it shrinks.

use std::collections::BTreeMap;

use farm_generate::CASES_IN_BATCH;
use farm_model::{CaseRange, FuzzReply, FuzzReport, FuzzStep, Fuzzing, Status, Traits};

use super::bugs::Bugs;

const DEFAULT_BUDGET_MS: u64 = 600_000;
/// A trial of cases ends after this long, so that other jobs soon get their turn.
const TRIAL_MS: u64 = 20_000;
/// More than any device checks in that time. The rest are passed over.
const CASES_IN_TRIAL: u64 = 64 * CASES_IN_BATCH as u64;
const SHRINK_MS: u64 = 180_000;
/// Shrinking may still begin for this long after the budget is spent.
const GRACE_MS: u64 = 60_000;
/// Suspects often have one bug, which the first to be shrunk then explains.
const SHRINKS_AT_ONCE: usize = 2;
/// With this many suspects waiting, further kernels would mostly hit the same bugs.
const MOST_WAITING: usize = 8;
/// A device may have to skip a kernel, but hardly so many in a row.
const MOST_IN_VAIN: u64 = 16;

#[derive(Default)]
pub struct Search {
    task: Fuzzing,
    pub elapsed_ms: u64,
    pub wall_ms: u64,
    next_case: u64,
    /// The counts of the ranges that are handed out, by their first cases.
    checking: BTreeMap<u64, u64>,
    /// How many cases in a row have given no kernel to check, as when each would hit a known bug.
    in_vain: u64,
    /// By their numbers.
    suspects: BTreeMap<u64, Waiting>,
    /// Without the findings.
    report: FuzzReport,
}

struct Waiting {
    case: CaseRange,
    traits: Traits,
    status: Status,
    is_handed_out: bool,
}

impl Search {
    pub fn new(task: Fuzzing) -> Self {
        let is_unlimited = task.cases.is_none() && task.ends_at.is_none();
        let budget_ms = task.budget_ms.or(is_unlimited.then_some(DEFAULT_BUDGET_MS));
        Self { task, report: FuzzReport { budget_ms, ..FuzzReport::default() }, ..Self::default() }
    }

    pub fn use_seed(&mut self, unless_named: u64) {
        self.report.seed = self.task.seed.unwrap_or(unless_named);
    }

    pub fn report(&self) -> FuzzReport {
        FuzzReport {
            unexamined: self.report.unexamined + self.suspects.len() as u64,
            ..self.report.clone()
        }
    }

    /// How long it may go on, if it may pass its budget by `grace_ms`.
    fn time_left_ms(&self, grace_ms: u64) -> u64 {
        let of_budget = self
            .report
            .budget_ms
            .map(|budget| budget.saturating_add(grace_ms).saturating_sub(self.elapsed_ms));
        let of_night = self.task.ends_at.map(|end| end.saturating_sub(self.wall_ms));
        of_budget.into_iter().chain(of_night).min().unwrap_or(u64::MAX)
    }

    pub fn time_for_cases_ms(&self) -> u64 {
        self.time_left_ms(0).min(TRIAL_MS)
    }

    pub fn time_for_shrinking_ms(&self) -> u64 {
        self.time_left_ms(u64::MAX).min(SHRINK_MS)
    }

    fn cases_left(&self) -> u64 {
        let planned = self.report.cases + self.checking.values().sum::<u64>();
        let left = self.task.cases.map_or(u64::MAX, |wanted| wanted.saturating_sub(planned));
        if self.time_left_ms(0) == 0 || self.in_vain >= MOST_IN_VAIN { 0 } else { left }
    }

    pub fn shrinking(&self) -> usize {
        self.suspects.values().filter(|suspect| suspect.is_handed_out).count()
    }

    pub fn is_over(&self) -> bool {
        let has_examined_all = self.suspects.is_empty() || self.time_left_ms(GRACE_MS) == 0;
        self.cases_left() == 0
            && self.checking.is_empty()
            && self.shrinking() == 0
            && has_examined_all
    }

    /// Whether it has tried kernels, and none could be checked.
    pub fn was_in_vain(&self) -> bool {
        self.in_vain > 0 && self.report.cases == 0
    }

    /// Lays what it can on known bugs.
    pub fn explain_suspects(&mut self, bugs: &mut Bugs) {
        self.suspects.retain(|_, suspect| {
            suspect.is_handed_out || !bugs.explain(&suspect.traits, suspect.status)
        });
    }

    pub fn next(&mut self, bugs: &mut Bugs) -> Option<FuzzStep> {
        self.explain_suspects(bugs);
        let may_shrink = self.shrinking() < SHRINKS_AT_ONCE && self.time_left_ms(GRACE_MS) > 0;
        // A kernel with few traits shrinks soonest.
        let waiting = self.suspects.values().filter(|suspect| !suspect.is_handed_out);
        let step = match waiting.min_by_key(|suspect| suspect.traits.0.len()).filter(|_| may_shrink)
        {
            Some(suspect) => FuzzStep::Shrink(suspect.case.clone().into()),
            None if self.cases_left() == 0 || self.suspects.len() >= MOST_WAITING => return None,
            None => {
                // With a count to reach, no kernel may be passed over.
                let most =
                    if self.task.cases.is_some() { CASES_IN_BATCH as u64 } else { CASES_IN_TRIAL };
                FuzzStep::Cases(Box::new(CaseRange {
                    seed: self.report.seed,
                    without: self.task.without.clone(),
                    avoided: bugs.avoided(),
                    first: self.next_case,
                    count: self.cases_left().min(most),
                }))
            }
        };
        self.claim(&step).then_some(step)
    }

    pub fn claim(&mut self, step: &FuzzStep) -> bool {
        match step {
            // One from before the latest result may have a result itself.
            FuzzStep::Cases(cases) if cases.first >= self.next_case => {
                self.pass(cases);
                self.checking.insert(cases.first, cases.count);
                true
            }
            FuzzStep::Shrink(case) => {
                let suspect = self.suspects.get_mut(&case.first);
                suspect.is_some_and(|suspect| !std::mem::replace(&mut suspect.is_handed_out, true))
            }
            FuzzStep::Cases(_) | FuzzStep::Test(_) | FuzzStep::End => false,
        }
    }

    fn pass(&mut self, cases: &CaseRange) {
        let end = (cases.first + cases.count).next_multiple_of(CASES_IN_BATCH as u64);
        self.next_case = self.next_case.max(end);
    }

    pub fn wants(&self, step: &FuzzStep) -> bool {
        match step {
            FuzzStep::Cases(cases) => self.checking.contains_key(&cases.first),
            FuzzStep::Shrink(case) => {
                self.suspects.get(&case.first).is_some_and(|own| own.is_handed_out)
            }
            FuzzStep::Test(_) | FuzzStep::End => false,
        }
    }

    pub fn record_cases(&mut self, cases: &CaseRange, reply: Option<&FuzzReply>, elapsed_ms: u64) {
        self.checking.remove(&cases.first);
        self.pass(cases);
        let has_checked = reply.is_some_and(|reply| reply.cases > 0);
        self.in_vain = if has_checked { 0 } else { self.in_vain + cases.count };
        let Some(reply) = reply else { return };
        self.report.cases += reply.cases;
        self.report.lines += reply.lines;
        self.report.unrepeated += reply.unrepeated;
        self.report.fuzzed_ms = self.report.fuzzed_ms.max(elapsed_ms);
        for suspect in &reply.suspects {
            let case = CaseRange { first: suspect.number, count: 1, ..cases.clone() };
            let waiting = Waiting {
                case,
                traits: suspect.traits.clone(),
                status: suspect.status,
                is_handed_out: false,
            };
            self.suspects.insert(suspect.number, waiting);
        }
    }

    /// There is no reply if no device could take the trial.
    pub fn record_shrinking(&mut self, case: &CaseRange, reply: Option<&FuzzReply>) {
        self.suspects.remove(&case.first);
        self.report.unexamined += u64::from(reply.is_none());
        self.report.unrepeated += u64::from(reply.is_some_and(|reply| reply.bug.is_none()));
    }
}
