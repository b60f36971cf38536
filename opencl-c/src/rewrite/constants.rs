//! Puts a scalar's value in the places where the kernel reads it.
//!
//! The scalar must never be changed, hidden or pointed to. Without a tolerance, a place whose value
//! goes into real arithmetic keeps the argument, since `x / 3` need not round as `x / n` does.

use farm_expr::Element;
use lang_c::ast::{Expression, Statement, UnaryOperator};
use lang_c::span::Node;

use super::draft::Draft;
use super::request::{Obstacle, names};
use crate::declarations::{Type, Variable};
use crate::syntax::{Part, Unit, is_assignment};

/// A scalar up to this size is taken for a setting, such as a radius, which stays when the input changes.
const LARGEST_SETTING: f64 = 16.0;

pub fn apply(draft: &mut Draft) -> Result<(), Obstacle> {
    let (unit, facts) = (draft.unit, draft.facts);
    let mut obstacle = None;
    for (index, (parameter, bytes)) in unit.kernel.parameters.iter().zip(&facts.scalars).enumerate()
    {
        let Some((element, bytes)) = element_of(parameter).zip(bytes.as_ref()) else { continue };
        let Some(mut places) =
            reads_of(unit, &parameter.name).filter(|_| bytes.len() == element.size())
        else {
            continue;
        };
        let rounds = |at: &mut usize| {
            !facts.may_round && (element.is_real() || draft.reals.are_reached_from(*at))
        };
        if places.extract_if(.., rounds).count() > 0 {
            obstacle = Some(Obstacle::Rounding);
        }
        let Some(literal) = literal(element, bytes).filter(|_| !places.is_empty()) else {
            continue;
        };
        let level =
            if element.is_real() || element.read(bytes).abs() <= LARGEST_SETTING { 1 } else { 2 };
        let name = format!("FARM_VALUE_OF_{}", parameter.name);
        draft.define(&name, &format!("{} >= {level}", names::CONSTANTS), &literal, &parameter.name);
        places.into_iter().for_each(|at| draft.slots[at] = vec![name.clone()]);
        draft.done.constants.push((index, level));
    }
    let has_level =
        |level: &i64| *level == 0 || draft.done.constants.iter().any(|(_, own)| own == level);
    match Vec::from_iter((0..=2).filter(has_level))[..] {
        [] | [_] => return obstacle.map_or(Ok(()), Err),
        ref levels => draft.add_parameter(names::CONSTANTS, levels.iter().copied()),
    }
    Ok(())
}

fn element_of(parameter: &Variable) -> Option<Element> {
    let Type::Number(name) = &parameter.of_type else { return None };
    name.parse().ok().filter(|_| !parameter.points())
}

fn literal(element: Element, bytes: &[u8]) -> Option<String> {
    Some(match element {
        Element::Half => return None,
        Element::Float | Element::Double if !element.read(bytes).is_normal() => return None,
        Element::Float => format!("({:e}f)", element.read(bytes) as f32),
        Element::Double => format!("({:e})", element.read(bytes)),
        _ => match element.read_integer(bytes) {
            number if i32::try_from(number.abs()).is_ok() => format!("(({element}){number})"),
            number => format!("(({element}){:#x}UL)", number as u64),
        },
    })
}

/// Where the kernel's body reads one of its parameters. Returns `None` if it does anything else with it.
fn reads_of(unit: &Unit, name: &str) -> Option<Vec<usize>> {
    use UnaryOperator::{Address, PostDecrement, PostIncrement, PreDecrement, PreIncrement};
    let is_it = |own: &Node<Expression>| matches!(&own.node, Expression::Identifier(own) if own.node.name == name);
    let mut places = Vec::new();
    for (part, _) in unit.functions[0].parts() {
        let is_more_than_read = match part {
            Part::Expression(Expression::Identifier(own)) if own.node.name == name => {
                places.push(unit.start(&own.span));
                false
            }
            Part::Expression(Expression::UnaryOperator(own)) => {
                matches!(
                    own.node.operator.node,
                    Address | PostDecrement | PostIncrement | PreDecrement | PreIncrement
                ) && is_it(&own.node.operand)
            }
            Part::Expression(Expression::BinaryOperator(own)) => {
                is_assignment(&own.node.operator.node) && is_it(&own.node.lhs)
            }
            Part::Statement(own) => matches!(own, Statement::Asm(_)),
            Part::Declaration(_) | Part::Expression(_) => false,
        };
        if is_more_than_read {
            return None;
        }
    }
    // Any other mention declares something that hides it.
    let body = unit.functions[0].body.clone();
    let is_field = |at: &usize| matches!(&*unit.tokens[at - 1], "." | "->");
    let mentions = body.filter(|at| unit.tokens[*at] == name && !is_field(at));
    (mentions.count() == places.len()).then_some(places)
}
