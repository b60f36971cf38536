//! A conformance job's tests against its device classes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use farm_model::{
    Change, ChangeKind, ClassId, Job, Status, TestStep, TrialKey, TrialResult, Verdict,
};

use crate::result::{explain_test, verdict};

/// A longer excerpt leaves out the tests that gave no class any trouble.
const ROWS_OF_A_SMALL_SUITE: usize = 30;
const ROWS_OF_A_PAGE: usize = 200;
const MAX_EXPLAINED: usize = 50;

/// Takes a job's results one at a time, so that they need not all be held.
pub struct MatrixBuilder {
    columns: HashMap<ClassId, usize>,
    rows: BTreeMap<TrialKey, Vec<Option<Cell>>>,
}

pub struct Matrix {
    /// What changed comes first, then what is not as it should be, gravest first.
    pub rows: Vec<Row>,
}

pub struct Row {
    pub test: TrialKey,
    /// One for each of the job's classes. `None` where the test has no result.
    pub cells: Vec<Option<Cell>>,
}

#[derive(Clone)]
pub struct Cell {
    pub trial: u64,
    pub status: Status,
    pub verdict: Verdict,
    /// Since the job that it was compared with.
    pub change: Option<ChangeKind>,
    /// Of a flake, or of a result that the baseline does not expect.
    pub explanation: Option<String>,
}

/// What a cell's status alone does not tell.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
pub enum Remark {
    /// It ran, though it is on the list of skips.
    #[strum(to_string = "skip list")]
    OnSkipList,
    #[strum(to_string = "flaky subtest")]
    FlakySubtest,
    #[strum(to_string = "expected")]
    ExpectedFailure,
    #[strum(to_string = "known flake")]
    KnownFlake,
    #[strum(to_string = "NEEDLESS SKIP")]
    NeedlessSkip,
    #[strum(to_string = "IMPROVED")]
    Improved,
    /// It fails the job, even where its own status is a pass or a skip.
    #[strum(to_string = "NEW")]
    Regression,
}

/// As much of a matrix as fits in one report.
pub struct Excerpt<'a> {
    pub rows: &'a [Row],
    /// How many more rows would have been shown, given room.
    pub more: usize,
    /// How many tests are left out because they passed or were skipped on every class.
    pub untroubled: usize,
    pub explained: Vec<Explained<'a>>,
}

pub struct Explained<'a> {
    pub test: &'a TrialKey,
    pub column: usize,
    pub trial: u64,
    pub explanation: &'a str,
}

impl MatrixBuilder {
    pub fn new(job: &Job) -> Self {
        let columns = job.classes.iter().map(|class| class.class.clone()).zip(0..).collect();
        Self { columns, rows: BTreeMap::new() }
    }

    pub fn add(&mut self, result: &TrialResult) {
        let Some(&column) = self.columns.get(&result.class) else { return };
        let Some(TestStep::Test) = result.trial.test_step() else { return };
        let status = result.outcome.status;
        let verdict = verdict(&result.outcome);
        let explanation = (verdict >= Verdict::Flake).then(|| explain_test(&result.outcome));
        let row = self.rows.entry(result.trial.key.clone());
        row.or_insert_with(|| vec![None; self.columns.len()])[column] =
            Some(Cell { trial: result.number, status, verdict, change: None, explanation });
    }

    /// `changes` are those since an earlier job, if it was compared with one.
    pub fn finish(self, changes: &[Change]) -> Matrix {
        let by_trial: HashMap<_, _> =
            changes.iter().filter_map(|change| Some((change.trial?, change.kind))).collect();
        let mut rows: Vec<_> =
            self.rows.into_iter().map(|(test, cells)| Row { test, cells }).collect();
        for cell in rows.iter_mut().flat_map(|row| &mut row.cells).flatten() {
            cell.change = by_trial.get(&cell.trial).copied();
        }
        rows.sort_by_cached_key(|row| {
            let change = row.gravest_change();
            (change.is_none(), change, Reverse(row.gravest_trouble()))
        });
        Matrix { rows }
    }
}

impl Matrix {
    /// Keeps the tests whose names are wanted, and that have the verdict on some class.
    pub fn filter(&mut self, is_wanted: impl Fn(&str) -> bool, verdict: Option<Verdict>) {
        let has =
            |row: &Row, verdict| row.cells.iter().flatten().any(|cell| cell.verdict == verdict);
        self.rows
            .retain(|row| is_wanted(&row.test) && verdict.is_none_or(|wanted| has(row, wanted)));
    }

    pub fn excerpt(&self) -> Excerpt<'_> {
        let is_notable =
            |row: &Row| row.gravest_change().is_some() || row.gravest_trouble().is_some();
        let notable = match self.rows.len() {
            all @ ..=ROWS_OF_A_SMALL_SUITE => all,
            _ => self.rows.partition_point(is_notable),
        };
        let shown = notable.min(ROWS_OF_A_PAGE);
        Excerpt {
            rows: &self.rows[..shown],
            more: notable - shown,
            untroubled: self.rows.len() - notable,
            explained: self.rows.iter().flat_map(Row::explained).take(MAX_EXPLAINED).collect(),
        }
    }
}

impl Row {
    fn gravest_change(&self) -> Option<ChangeKind> {
        self.cells.iter().flatten().filter_map(|cell| cell.change).min()
    }

    fn gravest_trouble(&self) -> Option<Verdict> {
        let gravest = self.cells.iter().flatten().map(|cell| cell.verdict).max();
        gravest.filter(|verdict| *verdict > Verdict::Skip)
    }

    fn explained(&self) -> impl Iterator<Item = Explained<'_>> {
        self.cells.iter().enumerate().filter_map(|(column, cell)| {
            let Cell { trial, explanation, .. } = cell.as_ref()?;
            let explanation = explanation.as_ref()?;
            Some(Explained { test: &self.test, column, trial: *trial, explanation })
        })
    }
}

impl Cell {
    pub fn remark(&self) -> Option<Remark> {
        Some(match self.verdict {
            Verdict::Skip if self.status != Status::Skip => Remark::OnSkipList,
            Verdict::Flake if self.status != Status::Flake => Remark::FlakySubtest,
            Verdict::Pass | Verdict::Skip | Verdict::Flake | Verdict::Missing => return None,
            Verdict::ExpectedFail => Remark::ExpectedFailure,
            Verdict::KnownFlake => Remark::KnownFlake,
            Verdict::NeedlessSkip => Remark::NeedlessSkip,
            Verdict::Improvement => Remark::Improved,
            Verdict::Regression => Remark::Regression,
        })
    }
}
