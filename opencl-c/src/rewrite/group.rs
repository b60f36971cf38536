//! The size of a work-group. Independent work-items may have any. Others keep theirs, and the
//! compiler can only be told what it is.

use super::builtins::Builtin;
use super::draft::Draft;
use super::request::{AXES, Local, Obstacle, names};
use super::{ids, ties};

const SIDES_ON_A_GPU: [&[i64]; 3] =
    [&[0, 16, 32, 64, 128, 256, 512], &[1, 2, 4, 8, 16], &[1, 2, 4]];
const SIDES_ON_A_CPU: [&[i64]; 3] =
    [&[0, 1, 8, 16, 32, 64, 128, 256, 1024], &[1, 2, 4, 8, 16], &[1, 2, 4]];
/// A smaller group leaves most of a GPU's lanes idle.
const LEAST_ON_A_GPU: i64 = 32;

pub fn apply(draft: &mut Draft) -> Result<(), Obstacle> {
    free_the_launch(draft).inspect_err(|_| promise_size(draft))
}

/// Lets the kernel be launched with other sizes than the original. Each rewrite that needs that asks.
pub fn free_the_launch(draft: &mut Draft) -> Result<(), Obstacle> {
    if draft.done.takes_sizes {
        return Ok(());
    }
    let (unit, facts) = (draft.unit, draft.facts);
    ties::check_independent(unit, facts)?;
    ids::pass_as_arguments(draft)?;
    draft.done.takes_sizes = true;
    draft.done.needs_local = ties::builtins(unit).any(|kind| kind == Builtin::GroupPosition);
    draft.done.ignores_sizes = !draft.done.needs_local
        && unit.kernel.required_group.is_empty()
        && unit.all_calls().all(|call| call.name != "get_global_size");

    let sides = if facts.is_on_cpu { SIDES_ON_A_CPU } else { SIDES_ON_A_GPU };
    let all = Vec::from_iter(
        AXES[..facts.dimensions].iter().map(|axis| format!("{}{axis}", names::GROUP)),
    );
    for (name, values) in all.iter().zip(sides) {
        draft.add_parameter(name, values.iter().copied());
    }
    all[1..].iter().for_each(|name| only_in_own_groups(draft, name, 1));
    let size = all.join(" * ");
    let least = if facts.is_on_cpu { 1 } else { LEAST_ON_A_GPU };
    let limit = format!("{} == 0 || {size} >= {least} && {size} <= MAX_WORK_GROUP_SIZE", all[0]);
    draft.done.constraints.push(limit);
    Ok(())
}

/// Keeps a parameter at its first value while the kernel is launched as the original is.
pub fn only_in_own_groups(draft: &mut Draft, name: &str, first: i64) {
    draft.done.constraints.push(format!("{}X > 0 || {name} == {first}", names::GROUP));
}

fn promise_size(draft: &mut Draft) {
    if let Local::Fixed(sizes) = &draft.facts.local
        && draft.unit.kernel.required_group.is_empty()
    {
        let [x, y, z] = [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
        let attribute = format!("__attribute__((reqd_work_group_size({x}, {y}, {z})))");
        draft.define("FARM_GROUP_SIZE", names::FIXED_GROUP, &attribute, "");
        draft.slots[draft.unit.functions[0].whole.start].insert(0, "FARM_GROUP_SIZE".into());
        draft.add_switch(names::FIXED_GROUP);
    }
}
