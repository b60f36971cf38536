//! Promises the compiler that no two buffers share memory.
//!
//! The promise also lets it move a load past a barrier or an atomic. So it is made only where no
//! work-item reads what another writes.

use super::draft::Draft;
use super::request::{Obstacle, names};
use super::ties;
use crate::declarations::qualifier;

pub fn apply(draft: &mut Draft) -> Result<(), Obstacle> {
    let unit = draft.unit;
    let lists = unit.list_after(unit.functions[0].name_at).0;
    let mut buffers = draft.buffers();
    buffers.retain(|index| {
        unit.tokens[lists[*index].clone()].iter().all(|word| qualifier(word) != Some("restrict"))
    });
    if buffers.is_empty() {
        return Ok(());
    }
    if draft.facts.may_overlap {
        return Err(Obstacle::Overlap);
    }
    ties::check_no_signals(unit)?;
    buffers.into_iter().for_each(|index| draft.around_names[index][0].push("FARM_UNSHARED"));
    draft.define("FARM_UNSHARED", names::RESTRICT, "restrict", "");
    draft.add_switch(names::RESTRICT);
    Ok(())
}
