//! Every allowed point, in the order of the space's walk.

use std::collections::HashSet;

use super::{Proposal, Strategy};
use crate::space::{Cursor, Point, Space, Step};

/// Bounds one call to about ten milliseconds, since the job's results wait for it.
const STEPS_PER_CALL: u64 = 50_000;

pub struct Exhaustive {
    cursor: Cursor,
}

impl Exhaustive {
    pub fn new(space: &Space) -> Self {
        Self { cursor: space.cursor() }
    }
}

impl Strategy for Exhaustive {
    fn propose(&mut self, space: &Space, taken: &HashSet<Point>) -> Proposal {
        let mut steps = STEPS_PER_CALL;
        loop {
            match space.advance(&mut self.cursor, &mut steps) {
                Step::Found(point) if taken.contains(&point) => {}
                Step::Found(point) => return Proposal::Try(point),
                Step::Paused => return Proposal::Later,
                Step::End => return Proposal::Exhausted,
            }
        }
    }
}
