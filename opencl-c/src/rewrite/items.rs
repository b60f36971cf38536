//! Several of the original's work-items for each work-item, in each dimension and with either
//! stride. It is legal where the launch's sizes are free.

use super::draft::Draft;
use super::group::{free_the_launch, only_in_own_groups};
use super::request::{AXES, Obstacle, names};

const COUNTS: [&[i64]; 3] = [&[1, 2, 4, 8, 16], &[1, 2, 4, 8], &[1, 2, 4]];
/// More would take long to compile, since each may be a copy of the kernel.
const MOST_ITEMS: i64 = 32;

pub fn apply(draft: &mut Draft) -> Result<(), Obstacle> {
    free_the_launch(draft)?;
    let mut all = Vec::new();
    for (axis, counts) in AXES.iter().zip(COUNTS).take(draft.facts.dimensions) {
        let [group, items, spread] =
            [names::GROUP, names::ITEMS, names::SPREAD].map(|name| format!("{name}{axis}"));
        draft.add_parameter(&items, counts.iter().copied());
        draft.add_parameter(&spread, [0, 1]);
        only_in_own_groups(draft, &items, 1);
        // Otherwise both strides are the same.
        draft.done.constraints.push(format!("{spread} == 0 || {items} > 1 && {group} > 1"));
        all.push(items);
    }
    let count = all.join(" * ");
    draft.add_parameter(names::TOGETHER, [0, 1]);
    draft.done.constraints.push(format!("{count} <= {MOST_ITEMS}"));
    draft.done.constraints.push(format!("{} == 0 || {count} > 1", names::TOGETHER));
    Ok(())
}
