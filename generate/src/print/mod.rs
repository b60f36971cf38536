//! A well-formed kernel as OpenCL C.

mod expression;
mod literal;
mod names;

use crate::number::Scalar;
use itertools::Itertools;

use self::expression::Expressions;
pub use self::names::Names;
use crate::operation::Binary;
use crate::tree::{Action, Block, Expr, Kernel, Origin, Statement, VariableId};
use crate::types::Space;

/// `suffix` follows every name at the top level. The kernel is called `test`.
pub fn text(kernel: &Kernel, suffix: &str) -> String {
    let expressions = Expressions { kernel, names: Names::of(kernel, suffix) };
    let mut printer = Printer { kernel, expressions: &expressions, text: String::new(), depth: 0 };
    printer.types_and_tables();
    kernel.called().into_iter().for_each(|function| printer.function(function));
    printer.entry(suffix);
    printer.text
}

struct Printer<'a> {
    kernel: &'a Kernel,
    expressions: &'a Expressions<'a>,
    text: String,
    depth: usize,
}

impl<'a> Printer<'a> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend([&"    ".repeat(self.depth), line.as_ref(), "\n"]);
    }

    fn statics(&self, space: Space) -> Vec<VariableId> {
        let variables = &self.kernel.variables;
        let all = self.expressions.names.variables.keys().copied();
        all.filter(|id| (variables[*id].origin, variables[*id].space) == (Origin::Static, space))
            .collect()
    }

    fn types_and_tables(&mut self) {
        let names = &self.expressions.names;
        for record in &names.records {
            let member = |(at, ty)| names.declarator(ty, &format!("m{at}"));
            let members = record.members.iter().enumerate().map(member).join("; ");
            self.line(format!("{} {{ {members}; }};", names.record(record)));
        }
        for id in self.statics(Space::Constant) {
            let shape = &self.kernel.shape;
            let table = &self.kernel.variables[id];
            let contents = literal::initialiser(&table.ty, &table.initial_bytes(shape), shape);
            self.line(format!("{} = {contents};", names.declaration(id)));
        }
    }

    fn function(&mut self, at: usize) {
        let names = &self.expressions.names;
        let function = &self.kernel.functions[at];
        let parameters = match &function.parameters[..] {
            [] => "void".into(),
            all => all.iter().map(|id| names.declaration(*id)).join(", "),
        };
        let head = format!("{}({parameters})", names.functions[&at]);
        let head = match function.result {
            Some(id) => names.declarator(&self.kernel.variables[id].ty, &head),
            None => format!("void {head}"),
        };
        let attribute = if function.is_never_inlined { "__attribute__((noinline)) " } else { "" };
        self.braced(format!("{attribute}{head}"), &function.body, "}");
    }

    fn entry(&mut self, suffix: &str) {
        let names = &self.expressions.names;
        let arguments =
            names.variables.keys().filter(|id| self.kernel.variables[**id].is_argument());
        let parameters = arguments.map(|id| names.declaration(*id)).join(", ");
        if self.kernel.states_group_size {
            let sizes = self.kernel.shape.local.iter().join(", ");
            self.line(format!("__attribute__((reqd_work_group_size({sizes})))"));
        }
        self.line(format!("kernel void test{suffix}({parameters}) {{"));
        for id in self.statics(Space::Local) {
            self.line(format!("    {};", names.declaration(id)));
        }
        self.indented(&self.kernel.body);
        self.line("}");
    }

    fn indented(&mut self, block: &Block) {
        self.depth += 1;
        block.iter().for_each(|statement| self.statement(statement));
        self.depth -= 1;
    }

    fn braced(&mut self, head: String, block: &Block, end: &str) {
        self.line(head + " {");
        self.indented(block);
        self.line(end);
    }

    fn statement(&mut self, statement: &Statement) {
        let Statement { action, operands, blocks } = statement;
        let expressions = self.expressions;
        let text = |at: usize| expressions.text(&operands[at]);
        match action {
            Action::If if blocks[1].is_empty() => {
                self.braced(format!("if ({})", text(0)), &blocks[0], "}")
            }
            Action::If => {
                self.braced(format!("if ({})", text(0)), &blocks[0], "} else {");
                self.indented(&blocks[1]);
                self.line("}");
            }
            Action::For { counter, is_unrolled } => {
                if *is_unrolled {
                    self.line("#pragma unroll 2");
                }
                let start = format!("{} = {}", expressions.names.declaration(*counter), text(0));
                let step =
                    self.assignment(&Expr::variable(*counter), Some(Binary::Add), &operands[2]);
                self.braced(format!("for ({start}; {}; {step})", text(1)), &blocks[0], "}");
            }
            Action::While => self.braced(format!("while ({})", text(0)), &blocks[0], "}"),
            Action::DoWhile => {
                self.braced("do".into(), &blocks[0], &format!("}} while ({});", text(0)))
            }
            Action::Switch(labels) => {
                self.line(format!("switch ({}) {{", text(0)));
                labels.iter().zip(blocks).for_each(|(label, block)| self.case(*label, block));
                self.line("}");
            }
            Action::Labelled(label) => {
                blocks[0].iter().for_each(|inner| self.statement(inner));
                self.line(format!("done{label}:;"));
            }
            _ => {
                let declared =
                    action.declared().map(|id| expressions.names.declaration(id) + " = ");
                self.line(format!("{}{};", declared.unwrap_or_default(), self.simple(statement)));
            }
        }
    }

    /// A label must be followed by a statement, and a declaration is none.
    fn case(&mut self, label: Option<u32>, block: &Block) {
        let label = label.map_or("default:".into(), |number| format!("case {number}:"));
        let is_plain = |first: &Statement| {
            first.action.declared().is_none() && !matches!(first.action, Action::Labelled(_))
        };
        match block.first() {
            None => self.line(label + ";"),
            Some(first) if is_plain(first) => {
                self.line(label);
                self.indented(block);
            }
            Some(_) => self.braced(label, block, "}"),
        }
    }

    fn assignment(&self, target: &Expr, operator: Option<Binary>, value: &Expr) -> String {
        let expressions = self.expressions;
        // `++` adds an `int`, which may overflow where a sum in another type wraps.
        let ty = self.kernel.number_of(value);
        let adds_alike = ty == self.kernel.number_of(target) || ty == Some(Scalar::Int.times(1));
        match operator {
            Some(Binary::Add) if adds_alike && value.is_integer(1) => {
                format!("{}++", expressions.postfix(target))
            }
            Some(Binary::Add) if adds_alike && value.is_integer(-1) => {
                format!("{}--", expressions.postfix(target))
            }
            _ => format!(
                "{} {}= {}",
                expressions.text(target),
                operator.iter().join(""),
                expressions.text(value)
            ),
        }
    }

    /// A statement without blocks, and without the variable that it declares.
    fn simple(&self, statement: &Statement) -> String {
        let expressions = self.expressions;
        let all = || expressions.list(&statement.operands);
        match (&statement.action, &statement.operands[..]) {
            (Action::Declare(id), [value])
                if self.kernel.type_of(value).as_ref() == Some(&self.kernel.variables[*id].ty) =>
            {
                expressions.integer(value)
            }
            (Action::Declare(_), _) => all(),
            (Action::Assign(operator), [target, value]) => {
                self.assignment(target, *operator, value)
            }
            (Action::Call { function, .. }, _) => {
                format!("{}({})", expressions.names.functions[function], all())
            }
            (Action::Atomic { operation, .. }, _) => format!("{operation}({})", all()),
            (Action::StoreVector, [value, pointer]) => {
                let width = self.kernel.number_of(value).expect("it is well typed").width;
                format!(
                    "vstore{width}({}, 0, {})",
                    expressions.text(value),
                    expressions.text(pointer)
                )
            }
            (Action::StoreHalf(rounding), [value, pointer]) => {
                let rounding = rounding.iter().join("");
                format!(
                    "vstore_half{rounding}({}, 0, {})",
                    expressions.text(value),
                    expressions.half_pointer(pointer)
                )
            }
            (Action::Goto(label), _) => format!("goto done{label}"),
            (Action::Break, _) => "break".into(),
            (Action::Continue, _) => "continue".into(),
            (Action::Return, []) => "return".into(),
            (Action::Return, _) => format!("return {}", all()),
            (Action::Barrier { local, global }, _) => {
                let fences = [(local, "CLK_LOCAL_MEM_FENCE"), (global, "CLK_GLOBAL_MEM_FENCE")];
                format!(
                    "barrier({})",
                    fences.iter().filter(|(is_set, _)| **is_set).map(|(_, name)| name).join(" | ")
                )
            }
            _ => unreachable!("it has no blocks, and is well typed"),
        }
    }
}
