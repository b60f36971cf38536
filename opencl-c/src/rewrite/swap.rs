//! Swaps the first two dimensions, for a kernel whose neighbours in memory lie along the second. It is
//! legal where the launch's sizes are free.

use super::draft::Draft;
use super::group::{free_the_launch, only_in_own_groups};
use super::request::{Obstacle, names};

pub fn apply(draft: &mut Draft) -> Result<(), Obstacle> {
    if draft.facts.dimensions > 1 {
        free_the_launch(draft)?;
        draft.add_parameter(names::SWAP, [0, 1]);
        only_in_own_groups(draft, names::SWAP, 0);
    }
    Ok(())
}
