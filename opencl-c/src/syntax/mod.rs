//! One kernel and all that it uses, as tokens and as a syntax tree whose nodes point into them.

mod error;
mod parse;
mod parts;
mod print;
mod source;

use std::ops::Range;

use lang_c::ast::{
    Declaration, Expression, ExternalDeclaration, FunctionDefinition, Statement, TranslationUnit,
};
use lang_c::span::{Node, Span};

pub use self::error::Unreadable;
pub use self::parts::{Call, Part, declared_name, is_assignment};
pub use self::print::print;
use crate::declarations::{Declarations, Kernel, top_level_items};
use crate::macros::Macros;
use crate::tokens::{bracketed, is_directive};

pub struct Unit {
    /// A pragma is one token.
    pub tokens: Vec<String>,
    /// The tokens are right only on a driver for which each of these conditions is false.
    pub guesses: Vec<String>,
    pub kernel: Kernel,
    /// The kernel, and then each that it calls, directly or not.
    pub functions: Vec<Function>,
    /// Where functions stand that are never called.
    pub unused: Vec<Range<usize>>,
    /// Those outside all functions.
    pub declarations: Vec<Node<Declaration>>,
    /// Where each token starts in the parsed text.
    starts: Vec<usize>,
}

pub struct Function {
    pub name: String,
    pub name_at: usize,
    pub whole: Range<usize>,
    pub body: Range<usize>,
    pub tree: FunctionDefinition,
}

impl Function {
    /// Those of its body.
    pub fn parts(&self) -> Vec<(Part<'_>, &Span)> {
        Part::Statement(&self.tree.statement.node).walk(&self.tree.statement.span)
    }
}

impl Unit {
    /// The parser recurses, so this needs a stack of [`STACK_BYTES`].
    pub fn read(source: &str, kernel: &str, macros: &Macros) -> Result<Self, Unreadable> {
        let source::Source { tokens, guesses } = source::of_kernel(source, kernel, macros)?;
        let (TranslationUnit(items), starts) = parse::parse(&tokens)?;
        let mut kernels = Declarations::read(&tokens).kernels.into_iter();
        let kernel = kernels.find(|own| own.name == kernel).ok_or(Unreadable::Absent)?;
        let none = Vec::new;
        let mut unit = Self {
            tokens,
            guesses: guesses.into_iter().collect(),
            kernel,
            functions: none(),
            unused: Vec::new(),
            declarations: Vec::new(),
            starts,
        };
        let places = top_level_items(&unit.tokens);
        let mut defined = none();
        for item in items {
            match item.node {
                ExternalDeclaration::Declaration(own) => unit.declarations.push(own),
                ExternalDeclaration::StaticAssert(_) => {}
                ExternalDeclaration::FunctionDefinition(Node { node: tree, .. }) => {
                    let unclear =
                        || Unreadable::Syntax(unit.excerpt(unit.start(&tree.declarator.span)));
                    let name = declared_name(&tree.declarator.node).ok_or_else(unclear)?;
                    let name_at = unit.start(&name.span);
                    let place = places.iter().find(|place| place.whole.contains(&name_at));
                    let (whole, body) = place
                        .and_then(|place| Some((place.whole.clone(), place.body.clone()?)))
                        .ok_or_else(unclear)?;
                    // A pragma before a function is no part of it.
                    let pragmas =
                        unit.tokens[whole.clone()].iter().take_while(|own| is_directive(own));
                    let whole = whole.start + pragmas.count()..whole.end;
                    defined.push(Function {
                        name: name.node.name.clone(),
                        name_at,
                        whole,
                        body,
                        tree,
                    });
                }
            }
        }
        let mut wanted = vec![unit.kernel.name.clone()];
        while let Some(name) = wanted.pop() {
            for function in defined.extract_if(.., |function| function.name == name) {
                wanted.extend(unit.calls(&function).into_iter().map(|call| call.name.to_owned()));
                unit.functions.push(function);
            }
        }
        unit.unused = defined.into_iter().map(|function| function.whole).collect();
        if unit.functions.is_empty() { Err(Unreadable::Absent) } else { Ok(unit) }
    }

    /// The position of a node's first token.
    pub fn start(&self, span: &Span) -> usize {
        self.starts.partition_point(|start| *start < span.start)
    }

    pub fn range(&self, span: &Span) -> Range<usize> {
        self.start(span)..self.starts.partition_point(|start| *start < span.end)
    }

    pub fn words(&self, span: &Span) -> &[String] {
        &self.tokens[self.range(span)]
    }

    /// The tokens of the functions that run.
    pub fn code(&self) -> impl Iterator<Item = &str> {
        self.functions.iter().flat_map(|own| &self.tokens[own.whole.clone()]).map(String::as_str)
    }

    pub fn calls<'a>(&self, function: &'a Function) -> Vec<Call<'a>> {
        let parts = function.parts();
        // There, the last statement gives a value.
        let has_valued_block = parts
            .iter()
            .any(|(part, _)| matches!(part, Part::Expression(Expression::Statement(_))));
        let call = |pair: &[(Part<'a>, &Span)]| {
            let (before, (part, span)) = (pair[0].0, pair[1]);
            let stands_alone =
                matches!(before, Part::Statement(Statement::Expression(_))) && !has_valued_block;
            let name = part.called()?;
            // A span takes in the brackets around it.
            let name_at = self.range(span).find(|at| self.tokens[*at] != "(")?;
            let name = if self.tokens[name_at + 1] == "(" { name } else { "" };
            Some(Call { name, name_at, stands_alone })
        };
        parts.windows(2).filter_map(call).collect()
    }

    pub fn all_calls(&self) -> impl Iterator<Item = Call<'_>> {
        self.functions.iter().flat_map(|function| self.calls(function))
    }

    pub fn defines(&self, function: &str) -> bool {
        self.functions.iter().any(|own| own.name == function)
    }

    /// Where each argument or parameter stands that follows this name, and where the closing bracket does.
    pub fn list_after(&self, name_at: usize) -> (Vec<Range<usize>>, usize) {
        let (parts, end) = bracketed(&self.tokens, name_at + 1);
        let mut start = name_at + 2;
        let range = |part: &[String]| (start..start + part.len(), start += part.len() + 1).0;
        (parts.into_iter().map(range).filter(|range| !range.is_empty()).collect(), end - 1)
    }

    fn excerpt(&self, at: usize) -> String {
        parse::excerpt(&self.tokens, at)
    }
}

/// Enough for the longest kernel that is read, however it nests.
pub const STACK_BYTES: usize = 512 << 20;
