//! The start of a kernel, up to where it first touches memory, as a function that says whether an
//! item gets that far.
//!
//! Most kernels start with a check of their bounds. Once a work-item knows that all of its items pass
//! it, the compiler drops those branches, and can load for all items at once. The answer only picks
//! between two ways to run the same items, so it cannot change a result.

use lang_c::ast::{
    BinaryOperator, BlockItem, Expression, ForInitializer, MemberOperator, Statement, UnaryOperator,
};
use lang_c::span::{Node, Span};

use super::builtins::Builtin;
use super::draft::Draft;
use crate::syntax::{Part, Unit};
use crate::tokens::{is_directive, tokenize};

/// The function's body. Returns `None` if every item gets there.
pub fn body(draft: &Draft) -> Option<Vec<String>> {
    let kernel = &draft.unit.functions[0];
    let end = first_effect(draft.unit, &kernel.tree.statement)?;
    let mut tokens = Vec::new();
    let mut depth = 0;
    for token in
        draft.slots[kernel.body.start..end].iter().flatten().filter(|token| !is_directive(token))
    {
        depth += i32::from(token == "{") - i32::from(token == "}");
        tokens.push(token.clone());
        tokens.extend((token == "return").then(|| "false".into()));
    }
    let has_branch = tokens.iter().any(|token| token == "if");
    let is_in_block = tokens.last().is_some_and(|last| matches!(&**last, "{" | "}" | ";"));
    // No loop gets a second round, since what makes it end may be cut off.
    let ends = vec!["return false; }"; depth as usize - usize::from(is_in_block)];
    let own_end = if is_in_block { "}" } else { "" };
    tokens.extend(tokenize(&format!("return true; {own_end} {}", ends.concat())));
    has_branch.then_some(tokens)
}

/// Where the first statement starts that cannot be run twice at no cost.
fn first_effect(unit: &Unit, statement: &Node<Statement>) -> Option<usize> {
    let own_start = unit.start(&statement.span);
    let is_plain =
        |own: &Node<Expression>| only_computes(unit, Part::Expression(&own.node), &own.span);
    match &statement.node {
        Statement::Compound(items) => items.iter().find_map(|item| match &item.node {
            BlockItem::Statement(own) => first_effect(unit, own),
            BlockItem::Declaration(own)
                if only_computes(unit, Part::Declaration(&own.node), &own.span) =>
            {
                None
            }
            BlockItem::Declaration(_) | BlockItem::StaticAssert(_) => {
                Some(after_last_statement(unit, &item.span))
            }
        }),
        Statement::If(own) if is_plain(&own.node.condition) => {
            let mut branches =
                [&own.node.then_statement].into_iter().chain(&own.node.else_statement);
            branches.find_map(|branch| first_effect(unit, branch))
        }
        Statement::For(own) => {
            let starts_plainly = match &own.node.initializer.node {
                ForInitializer::Declaration(own) => {
                    only_computes(unit, Part::Declaration(&own.node), &own.span)
                }
                ForInitializer::Expression(own) => is_plain(own),
                ForInitializer::Empty | ForInitializer::StaticAssert(_) => true,
            };
            let can_enter = starts_plainly
                && own.node.condition.iter().all(|condition| is_plain(condition))
                && matches!(own.node.statement.node, Statement::Compound(_));
            let inside = can_enter.then(|| first_effect(unit, &own.node.statement)).flatten();
            Some(
                inside
                    .filter(|end| unit.tokens[own_start..*end].contains(&"if".into()))
                    .unwrap_or(own_start),
            )
        }
        Statement::Expression(own) if own.iter().all(|own| is_plain(own)) => None,
        Statement::Return(None) => None,
        _ => Some(own_start),
    }
}

/// A declaration may have attributes before its first word.
fn after_last_statement(unit: &Unit, declaration: &Span) -> usize {
    let before = &unit.tokens[..unit.start(declaration)];
    before.iter().rposition(|token| matches!(&**token, ";" | "{" | "}")).map_or(0, |at| at + 1)
}

fn only_computes(unit: &Unit, part: Part, span: &Span) -> bool {
    part.walk(span).into_iter().all(|(part, _)| match (part, part.called()) {
        (_, Some(name)) => {
            !unit.defines(name)
                && matches!(
                    Builtin::named(name),
                    Some(Builtin::Pure | Builtin::Position | Builtin::GroupPosition)
                )
        }
        (Part::Expression(Expression::BinaryOperator(own)), _) => {
            own.node.operator.node != BinaryOperator::Index
        }
        (Part::Expression(Expression::UnaryOperator(own)), _) => {
            own.node.operator.node != UnaryOperator::Indirection
        }
        (Part::Expression(Expression::Member(own)), _) => {
            own.node.operator.node == MemberOperator::Direct
        }
        (Part::Statement(_), _) => false,
        (Part::Expression(_) | Part::Declaration(_), _) => true,
    })
}
