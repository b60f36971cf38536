//! Promises the compiler that each buffer starts at a multiple of 16 bytes, so that it can join the
//! loads and stores of neighbouring items. OpenCL's own buffers always do.

use super::draft::Draft;
use super::request::{Obstacle, names};

pub fn apply(draft: &mut Draft) -> Result<(), Obstacle> {
    let buffers = draft.buffers();
    if !buffers.is_empty() && !draft.facts.is_on_cpu {
        buffers.into_iter().for_each(|index| draft.around_names[index][1].push("FARM_AT_16"));
        draft.define("FARM_AT_16", names::ALIGNED, "__attribute__((align_value(16)))", "");
        draft.add_switch(names::ALIGNED);
    }
    Ok(())
}
