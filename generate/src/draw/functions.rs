//! Draws calls, and the functions that they call.

use super::{Context, Drawer, Visible};
use crate::mix::Feature;
use crate::tree::{Action, Block, Expr, Function, Origin};
use crate::types::{Space, Type};

impl Drawer<'_> {
    pub(super) fn call(&mut self) -> Option<Block> {
        let known = self.kernel.functions.len();
        let (function, arguments) = match known > 0 && self.chance(0.4) {
            true => {
                let function = self.below(known);
                let parameters = self.kernel.functions[function].parameters.clone();
                let argument = |id: usize| self.value_of(&self.kernel.variables[id].ty.clone());
                (function, parameters.into_iter().map(argument).collect::<Option<_>>()?)
            }
            false => self.new_function(),
        };
        let returned =
            self.kernel.functions[function].result.map(|id| self.kernel.variables[id].ty.clone());
        let result = returned.map(|ty| self.private("v", ty));
        self.visible.extend(result.map(Visible::writable));
        Some(vec![Action::Call { function, result }.of(arguments)])
    }

    /// The arguments are drawn first, so that the function has parameters which its caller can fill.
    fn new_function(&mut self) -> (usize, Vec<Expr>) {
        let mut arguments = Vec::new();
        let mut parameters = Vec::new();
        for _ in 0..1 + self.below(3) {
            let for_writing = self.chance(0.8);
            if let Some(pointer) = self
                .maybe(Feature::Pointers, 0.6)
                .then(|| self.pointer(for_writing, None))
                .flatten()
            {
                parameters.push(Visible {
                    id: self.private("p", pointer.ty),
                    is_uniform: false,
                    ..pointer.of
                });
                arguments.push(pointer.expr);
                continue;
            }
            let ty = self.element_type();
            if let Some(value) = self.value_of(&ty) {
                parameters.push(Visible::writable(self.private("a", ty)));
                arguments.push(value);
            }
        }
        let writes = parameters
            .iter()
            .any(|own| own.is_writable && self.kernel.variables[own.id].ty.is_pointer());
        let result = (!writes || self.chance(0.5)).then(|| self.element_type());
        let body = self.function_body(&parameters, result.clone());
        let function = Function {
            parameters: parameters.iter().map(|own| own.id).collect(),
            result: result.map(|ty| self.private("result", ty)),
            body,
            is_never_inlined: self.maybe(Feature::Options, 0.4),
        };
        self.kernel.functions.push(function);
        (self.kernel.functions.len() - 1, arguments)
    }

    fn function_body(&mut self, parameters: &[Visible], result: Option<Type>) -> Block {
        let is_table = |own: &&Visible| {
            let variable = &self.kernel.variables[own.id];
            (variable.origin, variable.space) == (Origin::Static, Space::Constant)
        };
        let visible = self.visible.iter().filter(is_table).chain(parameters).copied().collect();
        let context = Context {
            is_divergent: self.context.is_divergent,
            is_in_function: true,
            result: result.clone(),
            depth: self.context.depth + 1,
            ..Context::default()
        };
        let callers = (
            std::mem::replace(&mut self.visible, visible),
            std::mem::replace(&mut self.context, context),
        );
        let mut body = Vec::from_iter(result.map(|ty| self.declaration_of(ty)));
        let returned = body.first().and_then(|first| first.action.declared());
        let count = 1 + self.below(4);
        body.extend(self.statements(count));
        body.extend(returned.map(|id| Action::Return.of([Expr::variable(id)])));
        (self.visible, self.context) = callers;
        body
    }
}
