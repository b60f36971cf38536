//! Build options that trade accuracy for speed. They need the user's tolerance.

use super::draft::Draft;
use super::request::{Obstacle, names};

pub fn apply(draft: &mut Draft) -> Result<(), Obstacle> {
    match (draft.reals.are_used, draft.facts.may_round) {
        (false, _) => {}
        (true, false) => return Err(Obstacle::Rounding),
        (true, true) => {
            draft.add_parameter(names::MATH, ["", "-cl-mad-enable", "-cl-fast-relaxed-math"])
        }
    }
    Ok(())
}
