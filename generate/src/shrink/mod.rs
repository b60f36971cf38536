//! Shrinks a case that a driver gets wrong. Its caller runs the candidates, several to a build.
//!
//! Every candidate is a legal case with a right answer of its own, so an edit need not keep the meaning.

mod expressions;
mod statements;
mod whole;

use std::collections::HashSet;

use crate::case::{Case, program};
use crate::interpret::Divergence;
use crate::traits;
use crate::tree::Kernel;

/// Makes the edit with this number, if it applies. `None` once the number is past the pass's last.
type Pass = fn(&Case, usize) -> Option<Option<Kernel>>;

/// Those that take away most come first.
const PASSES: [Pass; 10] = [
    whole::keep_one_output,
    statements::remove,
    statements::unwrap,
    whole::simplify_launch,
    expressions::replace,
    expressions::read_from_input,
    statements::inline,
    expressions::store_operand,
    whole::simplify_variable,
    whole::simplify_types,
];
const MOST_EDITS_AT_ONCE: usize = 16;

#[derive(Clone, Copy, Default, PartialEq)]
struct Cursor {
    pass: usize,
    edit: usize,
}

struct Candidate {
    case: Case,
    /// Where to go on if it fails too.
    resume: Cursor,
    edits: usize,
}

pub struct Shrinker {
    /// Each case that has failed, the smallest last.
    failed: Vec<Case>,
    cursor: Cursor,
    has_shrunk_this_round: bool,
    /// How many edits to try at once. Success raises it.
    stride: usize,
    offered: Vec<Candidate>,
    /// Cases that the driver gets right, or is about to be asked for.
    tried: HashSet<String>,
}

impl Shrinker {
    pub fn new(case: Case) -> Self {
        Self {
            failed: vec![case],
            cursor: Cursor::default(),
            has_shrunk_this_round: false,
            stride: 4,
            offered: Vec::new(),
            tried: HashSet::new(),
        }
    }

    /// Each case that has failed, the smallest last.
    pub fn failed(&self) -> &[Case] {
        &self.failed
    }

    /// Up to `most` smaller cases with the same build options, the most promising first. There are
    /// none once no single edit is left to try. Tell [`Self::learn`] what became of them.
    pub fn candidates(&mut self, most: usize) -> Vec<Case> {
        let best = self.failed.last().expect("the first has failed").clone();
        self.offered.clear();
        while self.offered.len() < most {
            let Some(single) = self.next_edit(&best, self.cursor) else {
                if self.cursor.pass + 1 < PASSES.len() {
                    self.cursor = Cursor { pass: self.cursor.pass + 1, edit: 0 };
                } else if self.offered.is_empty() && std::mem::take(&mut self.has_shrunk_this_round)
                {
                    self.cursor = Cursor::default();
                } else {
                    break;
                }
                continue;
            };
            if self
                .offered
                .first()
                .is_some_and(|first| first.case.options() != single.case.options())
            {
                break;
            }
            self.cursor = Cursor { edit: single.resume.edit + 1, ..single.resume };
            let bolder = if self.offered.is_empty() { self.bolder(&single) } else { Vec::new() };
            for candidate in bolder.into_iter().chain([single]) {
                if self.tried.insert(identity(&candidate.case)) {
                    self.offered.push(candidate);
                }
            }
        }
        self.offered.iter().map(|candidate| candidate.case.clone()).collect()
    }

    /// `first_failing` is a position among the last candidates. Those after it need not have run.
    pub fn learn(&mut self, first_failing: Option<usize>) {
        let Some(position) = first_failing else {
            self.stride = 1;
            return;
        };
        for untried in self.offered.drain(position + 1..) {
            self.tried.remove(&identity(&untried.case));
        }
        let Some(Candidate { case, resume, edits }) = self.offered.pop() else { return };
        self.stride = (if position == 0 { 4 * edits } else { 2 * edits }).min(MOST_EDITS_AT_ONCE);
        self.cursor = resume;
        self.has_shrunk_this_round = true;
        self.failed.push(case);
    }

    /// The first edit of the cursor's pass, from the cursor on, that gives a legal and smaller case.
    fn next_edit(&self, case: &Case, from: Cursor) -> Option<Candidate> {
        let limit = size(&case.kernel);
        let mut edits =
            (from.edit..).map_while(|edit| Some((edit, PASSES[from.pass](case, edit)?)));
        edits.find_map(|(edit, kernel)| {
            let kernel = kernel.filter(|kernel| kernel.is_well_formed() && size(kernel) < limit)?;
            Some(Candidate { case: Case::new(kernel)?, resume: Cursor { edit, ..from }, edits: 1 })
        })
    }

    /// The same with the edits that follow it too: as many as the stride, and half as many.
    fn bolder(&self, single: &Candidate) -> Vec<Candidate> {
        let mut found: Vec<Candidate> = Vec::new();
        for edits in 2..=self.stride {
            let last = found.last().unwrap_or(single);
            let next = self.next_edit(&last.case, last.resume);
            let Some(next) = next.filter(|next| next.case.options() == single.case.options())
            else {
                break;
            };
            found.push(Candidate { edits, ..next });
        }
        let most = found.len() + 1;
        found.retain(|candidate| candidate.edits == most || candidate.edits == most / 2);
        found.reverse();
        found
    }
}

fn identity(case: &Case) -> String {
    format!("{}{:?}{}", program(&[case]), case.shape(), case.options())
}

/// Every step lowers this, so shrinking ends.
fn size(kernel: &Kernel) -> usize {
    let text = crate::print::text(kernel, "");
    let shape = &kernel.shape;
    let launch =
        shape.items() + shape.group_items() + 20 * (shape.dimensions + kernel.options.len());
    // A trait that the bug does not need would make it look like another bug.
    let mut traits = traits::sorted(kernel, Divergence::default());
    traits.notable.remove(traits::GROUPS_OF_ONE);
    let traits = 3 * traits.plain.len() + 60 * traits.notable.len();
    text.len() + 30 * text.lines().count() + 5 * kernel.expressions().len() + traits + launch
}
