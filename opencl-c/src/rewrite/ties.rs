//! What ties a kernel's work-items to each other, to their groups, or to their program.

use lang_c::ast::{Declaration, DerivedDeclarator, Statement};
use lang_c::span::Span;

use super::builtins::Builtin;
use super::request::{Facts, Local, Obstacle};
use crate::declarations::qualifier;
use crate::syntax::{Part, Unit};

/// Refuses a kernel that a copy in another program cannot stand in for.
pub fn check_can_be_replaced(unit: &Unit, facts: &Facts) -> Result<(), Obstacle> {
    let inner = unit.functions.iter().flat_map(|function| function.parts());
    let statics = inner.filter_map(|(part, span)| match part {
        Part::Declaration(own) if unit.words(span).contains(&"static".into()) => Some((own, span)),
        _ => None,
    });
    let outer = unit.declarations.iter().map(|own| (&own.node, &own.span));
    if outer.chain(statics).any(|(declaration, span)| can_change(unit, declaration, span)) {
        return Err(Obstacle::LastingVariable);
    }
    if builtins(unit).any(|kind| kind == Builtin::Print) {
        return Err(Obstacle::Prints);
    }
    let needs_group = |kind| matches!(kind, Builtin::GroupPosition | Builtin::Collective);
    match facts.local == Local::LeftToDriver && builtins(unit).any(needs_group) {
        true => Err(Obstacle::UnknownGroup),
        false => Ok(()),
    }
}

/// For a declaration that is not on the stack.
fn can_change(unit: &Unit, declaration: &Declaration, span: &Span) -> bool {
    declaration.declarators.iter().any(|own| {
        let declarator = &own.node.declarator;
        let is = |wanted: fn(&DerivedDeclarator) -> bool| {
            declarator.node.derived.iter().any(|own| wanted(&own.node))
        };
        let is_function = is(|own| {
            matches!(own, DerivedDeclarator::Function(_) | DerivedDeclarator::KRFunction(_))
        });
        let head = &unit.tokens[unit.start(span)..unit.range(&declarator.span).end];
        let is_pointer = is(|own| matches!(own, DerivedDeclarator::Pointer(_)));
        // A pointer's own qualifiers follow its last `*`.
        let own = head.rsplit(|word| is_pointer && word == "*").next().unwrap_or(head);
        let is_fixed = own.iter().any(|word| matches!(qualifier(word), Some("const" | "constant")));
        !(is_function
            || is_fixed
            || head.iter().any(|word| word == "typedef" || word == "sampler_t"))
    })
}

pub fn builtins(unit: &Unit) -> impl Iterator<Item = Builtin> {
    unit.all_calls()
        .filter(|call| !unit.defines(call.name))
        .filter_map(|call| Builtin::named(call.name))
}

/// Refuses a kernel whose work-items may pass data to each other through global memory.
pub fn check_no_signals(unit: &Unit) -> Result<(), Obstacle> {
    for call in unit.all_calls().filter(|call| !unit.defines(call.name)) {
        match Builtin::named(call.name) {
            None => return Err(Obstacle::UnknownFunction(call.name.into())),
            Some(Builtin::Barrier) => return Err(Obstacle::Barrier),
            Some(Builtin::Collective) => return Err(Obstacle::Collectives),
            Some(Builtin::CommutingAtomic) if call.stands_alone => {}
            Some(Builtin::CommutingAtomic | Builtin::OtherAtomic) => return Err(Obstacle::Atomics),
            Some(_) => {}
        }
    }
    let mut parts = unit.functions.iter().flat_map(|function| function.parts());
    if parts.any(|(part, _)| matches!(part, Part::Statement(Statement::Asm(_)))) {
        return Err(Obstacle::Assembly);
    }
    match unit.tokens.iter().any(|word| qualifier(word) == Some("volatile")) {
        true => Err(Obstacle::Volatile),
        false => Ok(()),
    }
}

/// Refuses a kernel whose work-items cannot run in any order and any grouping, each as a call of a
/// function. An early `return` then ends only its own item.
pub fn check_independent(unit: &Unit, facts: &Facts) -> Result<(), Obstacle> {
    check_no_signals(unit)?;
    let has = |words: &[String], wanted| words.iter().any(|word| qualifier(word) == Some(wanted));
    if unit.code().any(|word| qualifier(word) == Some("local")) {
        return Err(Obstacle::LocalMemory);
    }
    if unit.functions[1..]
        .iter()
        .any(|own| has(&unit.tokens[own.whole.start..own.name_at], "kernel"))
    {
        return Err(Obstacle::CallsKernel);
    }
    // Only a kernel's own body may have that.
    let declares_constant = unit.functions[0].parts().into_iter().any(|(part, span)| {
        let head = unit.words(span).split(|word| word == "=").next().unwrap_or_default();
        let own = head.rsplit(|word| word == "*").next().unwrap_or_default();
        matches!(part, Part::Declaration(_)) && has(own, "constant")
    });
    if declares_constant {
        return Err(Obstacle::ConstantMemory);
    }
    match facts.local == Local::Varies && builtins(unit).any(|kind| kind == Builtin::GroupPosition)
    {
        true => Err(Obstacle::GroupIds),
        false => Ok(()),
    }
}
