//! Unrolls the innermost `for` loops that have no hint of their own.
//!
//! A loop with a barrier is left alone. So is one whose counter becomes a real, since a compiler may
//! work out with constants what it would otherwise approximate.

use lang_c::ast::Statement;

use super::builtins::Builtin;
use super::draft::Draft;
use super::request::{Obstacle, names};
use crate::syntax::Part;
use crate::tokens::is_directive;

pub fn apply(draft: &mut Draft) -> Result<(), Obstacle> {
    let unit = draft.unit;
    let mut starts = Vec::new();
    let mut obstacle = None;
    for (part, span) in unit.functions.iter().flat_map(|function| function.parts()) {
        let Part::Statement(Statement::For(own)) = part else { continue };
        let start = unit.start(span);
        let inside = part.walk(span).split_off(1);
        let has_hint = is_directive(&unit.tokens[start - 1])
            || unit.tokens[start.saturating_sub(8)..start]
                .iter()
                .any(|word| word.contains("unroll"));
        if has_hint || inside.iter().any(|(part, _)| part.is_loop()) {
            continue;
        }
        let mut step = own.node.step.iter().flat_map(|step| unit.range(&step.span));
        if inside
            .iter()
            .any(|(part, _)| part.called().and_then(Builtin::named) == Some(Builtin::Barrier))
        {
            obstacle = Some(Obstacle::Barrier);
        } else if !draft.facts.may_round && step.any(|at| draft.reals.are_reached_from(at)) {
            obstacle = Some(Obstacle::Rounding);
        } else {
            starts.push(start);
        }
    }
    if starts.is_empty() {
        return obstacle.map_or(Ok(()), Err);
    }
    let name = names::UNROLL;
    for start in starts {
        draft.slots[start].splice(
            ..0,
            [format!("#if {name}"), format!("#pragma unroll {name}"), "#endif".into()],
        );
    }
    draft.add_parameter(name, [0, 4, 8]);
    Ok(())
}
