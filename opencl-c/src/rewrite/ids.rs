//! Makes a work-item's position an argument of each function that asks for it, so that one real
//! work-item can stand for several.

use std::collections::HashSet;

use itertools::Itertools;

use super::builtins::Builtin;
use super::draft::Draft;
use super::request::{AXES, Facts, Local, Obstacle, size_name};
use crate::syntax::Call;
use crate::tokens::{evaluate, tokenize};

/// The names of an item's place in the original launch, counted from its offset, and of that launch's sizes.
pub fn names(dimensions: usize) -> Vec<String> {
    let axes = AXES[..dimensions].iter();
    let places = axes.clone().map(|axis| format!("farm_place_{}", axis.to_lowercase()));
    places.chain(axes.map(|axis| size_name(axis))).collect()
}

/// Changes nothing if it fails.
pub fn pass_as_arguments(draft: &mut Draft) -> Result<(), Obstacle> {
    let unit = draft.unit;
    let asks = |call: &Call| {
        !unit.defines(call.name)
            && matches!(Builtin::named(call.name), Some(Builtin::Position | Builtin::GroupPosition))
    };
    let mut answers = Vec::new();
    for call in unit.all_calls().filter(asks) {
        let (arguments, close) = unit.list_after(call.name_at);
        let axis = arguments.first().map_or(Some(0), |own| evaluate(&unit.tokens[own.clone()]));
        let axis = axis
            .and_then(|axis| usize::try_from(axis).ok())
            .filter(|axis| *axis < AXES.len())
            .ok_or(Obstacle::ComputedDimension)?;
        answers.push((call.name_at..=close, answer(call.name, axis, draft.facts)));
    }
    for (range, answer) in answers {
        draft.slots[range.clone()].fill(Vec::new());
        draft.slots[*range.start()] = tokenize(&answer);
    }

    let mut askers = HashSet::from([&*unit.kernel.name]);
    let calls = Vec::from_iter(unit.functions.iter().map(|own| (&*own.name, unit.calls(own))));
    while let Some((name, _)) = calls.iter().find(|(name, calls)| {
        !askers.contains(name) && calls.iter().any(|call| asks(call) || askers.contains(call.name))
    }) {
        askers.insert(name);
    }
    let names = names(draft.facts.dimensions);
    let called: HashSet<_> = unit.all_calls().map(|call| call.name_at).collect();
    for (at, pair) in unit.tokens.windows(2).enumerate() {
        if askers.contains(&*pair[0]) && pair[1] == "(" && !draft.slots[at].is_empty() {
            let (own, close) = unit.list_after(at);
            let is_void = unit.tokens[at + 2..close] == ["void"];
            draft.slots[at + 2].retain(|_| !is_void);
            let comma = if own.is_empty() || is_void { "" } else { "," };
            let kind = if called.contains(&at) { "" } else { "const size_t " };
            let added = names.iter().map(|name| format!("{kind}{name}")).join(",");
            draft.slots[close].splice(..0, tokenize(&format!("{comma}{added}")));
        }
    }
    Ok(())
}

/// What a function such as `get_global_id` gives, as an expression of the same type.
fn answer(function: &str, axis: usize, facts: &Facts) -> String {
    let names = names(facts.dimensions);
    let (place, size) = match axis < facts.dimensions {
        true => (&*names[axis], &*names[facts.dimensions + axis]),
        false => ("((size_t)0)", "((size_t)1)"),
    };
    let local = match &facts.local {
        Local::Fixed(sizes) => sizes.get(axis).copied().unwrap_or(1),
        Local::LeftToDriver | Local::Varies => 1,
    };
    match function {
        "get_global_id" if facts.has_offset => format!("(get_global_offset({axis}) + {place})"),
        "get_global_id" => place.into(),
        "get_global_size" => size.into(),
        "get_local_id" => format!("({place} % {local})"),
        "get_group_id" => format!("({place} / {local})"),
        "get_local_size" => format!("((size_t){local})"),
        "get_num_groups" => format!("({size} / {local})"),
        "get_work_dim" => "get_work_dim()".into(),
        _ => format!("{function}({axis})"),
    }
}
