//! A function's nodes as a list, for questions that need no recursion.

use lang_c::ast::{
    BinaryOperator, Declaration, Declarator, DeclaratorKind, Expression, Identifier, Statement,
};
use lang_c::span::{Node, Span};
use lang_c::visit::{self, Visit};

#[derive(Clone, Copy)]
pub enum Part<'a> {
    Declaration(&'a Declaration),
    Statement(&'a Statement),
    Expression(&'a Expression),
}

pub struct Call<'a> {
    /// Empty if anything but a name is called.
    pub name: &'a str,
    pub name_at: usize,
    /// Whether it is a statement of its own, so that nothing reads its result.
    pub stands_alone: bool,
}

#[derive(Default)]
struct Collector<'a>(Vec<(Part<'a>, &'a Span)>);

impl<'a> Visit<'a> for Collector<'a> {
    fn visit_declaration(&mut self, declaration: &'a Declaration, span: &'a Span) {
        self.0.push((Part::Declaration(declaration), span));
        visit::visit_declaration(self, declaration, span);
    }

    fn visit_statement(&mut self, statement: &'a Statement, span: &'a Span) {
        self.0.push((Part::Statement(statement), span));
        visit::visit_statement(self, statement, span);
    }

    fn visit_expression(&mut self, expression: &'a Expression, span: &'a Span) {
        self.0.push((Part::Expression(expression), span));
        visit::visit_expression(self, expression, span);
    }
}

impl<'a> Part<'a> {
    /// It and all that it holds, each before its own parts.
    pub fn walk(self, span: &'a Span) -> Vec<(Self, &'a Span)> {
        let mut collector = Collector::default();
        match self {
            Self::Declaration(declaration) => collector.visit_declaration(declaration, span),
            Self::Statement(statement) => collector.visit_statement(statement, span),
            Self::Expression(expression) => collector.visit_expression(expression, span),
        }
        collector.0
    }

    pub fn is_loop(self) -> bool {
        matches!(
            self,
            Self::Statement(Statement::For(_) | Statement::While(_) | Statement::DoWhile(_))
        )
    }

    /// The function's name, if it is a call.
    pub fn called(self) -> Option<&'a str> {
        let Self::Expression(Expression::Call(call)) = self else { return None };
        let Expression::Identifier(name) = &call.node.callee.node else { return Some("") };
        Some(&name.node.name)
    }
}

pub fn declared_name(declarator: &Declarator) -> Option<&Node<Identifier>> {
    match &declarator.kind.node {
        DeclaratorKind::Abstract => None,
        DeclaratorKind::Identifier(name) => Some(name),
        DeclaratorKind::Declarator(inner) => declared_name(&inner.node),
    }
}

pub fn is_assignment(operator: &BinaryOperator) -> bool {
    use BinaryOperator::*;
    let arithmetic = [Assign, AssignPlus, AssignMinus, AssignMultiply, AssignDivide, AssignModulo];
    let of_bits =
        [AssignShiftLeft, AssignShiftRight, AssignBitwiseAnd, AssignBitwiseXor, AssignBitwiseOr];
    arithmetic.contains(operator) || of_bits.contains(operator)
}
