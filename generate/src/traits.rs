//! The constructs that a kernel has. Those left in a shrunk kernel stand for its bug.

use std::collections::BTreeSet;

use crate::interpret::Divergence;
use crate::number::{Number, Value};
use crate::operation::{Atomic, Binary, Operation};
use crate::tree::{Action, Block, Expr, Kernel, Node, Origin};
use crate::types::{Space, Type};

/// Each is an identifier, such as `barrier-in-loop` or `mad_sat`. Stores hold them, so none is renamed.
pub type Traits = BTreeSet<String>;

pub const GROUPS_OF_ONE: &str = "groups-of-one";
/// On scalar integers, these also make indices and conditions.
const PLAIN_OPERATORS: [&str; 9] =
    ["add", "subtract", "remainder", "and", "xor", "compare", "not", "both", "cast"];

pub struct Sorted {
    pub notable: Traits,
    pub plain: Traits,
}

pub fn sorted(kernel: &Kernel, divergence: Divergence) -> Sorted {
    let Finder { notable, plain, .. } = Finder::search(kernel, divergence);
    Sorted { notable, plain }
}

pub fn all(kernel: &Kernel, divergence: Divergence) -> Traits {
    let Sorted { mut notable, mut plain } = sorted(kernel, divergence);
    notable.append(&mut plain);
    notable
}

/// Whether an array, a struct or a union has such a part, at any depth.
fn holds(whole: &Type, is_wanted: fn(&Type) -> bool) -> bool {
    let mut has_one = false;
    whole.visit(&mut |part| has_one |= part != whole && is_wanted(part));
    has_one && !whole.is_pointer()
}

fn is_vector(ty: &Type) -> bool {
    ty.number().is_some_and(Number::is_vector)
}

struct Finder<'a> {
    kernel: &'a Kernel,
    notable: Traits,
    plain: Traits,
}

/// What a statement stands in.
#[derive(Clone, Copy, Default)]
struct Within {
    a_loop: bool,
    a_branch: bool,
}

impl<'a> Finder<'a> {
    fn search(kernel: &'a Kernel, divergence: Divergence) -> Self {
        let mut finder = Self { kernel, notable: Traits::new(), plain: Traits::new() };
        finder.block(&kernel.body, Within::default());
        kernel.expressions().into_iter().for_each(|expr| finder.expression(expr));
        finder.variables();
        finder.note_if(divergence.in_a_branch, "divergent-branch");
        finder.note_if(divergence.in_a_loop, "divergent-loop");
        finder
            .notable
            .extend(kernel.options.iter().map(|option| option.trim_start_matches("-cl-").into()));
        finder.note_if(kernel.shape.group_items() == 1, GROUPS_OF_ONE);
        finder.note_if(kernel.shape.dimensions > 1, "dimensions");
        finder.note_if(kernel.shape.offset != [0; 3], "global-offset");
        finder.note_if(kernel.states_group_size, "required-group-size");
        finder
    }

    fn note(&mut self, name: impl ToString) {
        self.notable.insert(name.to_string());
    }

    fn note_if(&mut self, is_there: bool, name: &str) {
        self.notable.extend(is_there.then(|| name.into()));
    }

    fn variables(&mut self) {
        for variable in self.kernel.mentioned().into_iter().map(|id| &self.kernel.variables[id]) {
            let is_declared = variable.origin == Origin::Declared;
            let is_table = (variable.origin, variable.space) == (Origin::Static, Space::Constant);
            let is_written_out = is_declared || is_table;
            self.note_if(
                is_table && self.has_infinity(&variable.ty, &variable.contents),
                "infinity-in-table",
            );
            self.note_if(variable.space == Space::Local, "local-memory");
            self.note_if(variable.space == Space::Constant, "constant-memory");
            self.note_if(is_declared && variable.is_qualified, "volatile");
            self.note_if(is_written_out && holds(&variable.ty, is_vector), "vector-in-aggregate");
            self.note_if(
                is_declared && holds(&variable.ty, |part| part.number().is_none()),
                "nested-aggregate",
            );
            variable.ty.visit(&mut |ty| match ty {
                Type::Record(record) => self.note(if record.is_union { "union" } else { "struct" }),
                Type::Array(..) => self.note_if(is_declared, "array"),
                Type::Pointer(..) => self.note("pointer"),
                Type::Number(number) => self.note_if(number.width == 3, "three-components"),
            });
        }
    }

    fn has_infinity(&self, ty: &Type, bytes: &[u8]) -> bool {
        let own =
            ty.number().filter(|own| own.scalar.is_real()).map(|own| Value::from_bytes(own, bytes));
        let mut parts = ty.parts(&self.kernel.shape).into_iter();
        own.is_some_and(|value| (0..value.ty.width).any(|lane| value.real(lane).is_infinite()))
            || parts.any(|(part, offset)| self.has_infinity(part, &bytes[offset..]))
    }

    fn block(&mut self, block: &Block, within: Within) {
        for statement in block {
            let mut inner = within;
            let mut values =
                statement.operands.iter().filter_map(|value| self.kernel.type_of(value));
            self.note_if(values.any(|ty| matches!(ty, Type::Record(_))), "record-copy");
            match &statement.action {
                Action::For { .. } | Action::While | Action::DoWhile => {
                    self.note("loop");
                    self.note_if(within.a_loop, "nested-loops");
                    self.note_if(statement.action == Action::DoWhile, "do-loop");
                    inner.a_loop = true;
                }
                Action::If | Action::Switch(_) => {
                    self.note("branch");
                    self.note_if(statement.action != Action::If, "switch");
                    inner.a_branch = true;
                }
                Action::Barrier { .. } => {
                    self.note("barrier");
                    self.note_if(within.a_loop, "barrier-in-loop");
                    self.note_if(within.a_branch, "barrier-in-branch");
                }
                Action::Call { function, .. } => {
                    let function = &self.kernel.functions[*function];
                    self.note("call");
                    self.note_if(function.is_never_inlined, "noinline");
                    self.block(&function.body, within);
                }
                Action::Goto(_) => self.note("goto"),
                Action::Break | Action::Continue => self.note_if(within.a_loop, "jump-in-loop"),
                Action::Return => self.note_if(within.a_branch || within.a_loop, "early-return"),
                Action::Atomic { operation, result } => {
                    self.note("atomic");
                    self.note_if(result.is_some(), "atomic-result");
                    // Shrinking makes it an addition, unless the bug needs another.
                    self.note_if(*operation != Atomic::Add, &operation.to_string());
                }
                Action::StoreVector => self.note("vstore"),
                Action::StoreHalf(_) => self.note("vstore_half"),
                Action::Assign(operator) => {
                    let target = &statement.operands[0];
                    self.note_if(matches!(target.node, Node::Operation(_)), "swizzle-store");
                    operator.iter().for_each(|operator| self.binary(*operator, target));
                }
                Action::Declare(_) | Action::Labelled(_) => {}
            }
            statement.blocks.iter().for_each(|block| self.block(block, inner));
        }
    }

    fn binary(&mut self, operator: Binary, left: &Expr) {
        let name =
            if operator.is_comparison() { "compare".into() } else { format!("{operator:?}") };
        self.operator(&name, left);
    }

    fn operator(&mut self, name: &str, operand: &Expr) {
        let name = name.to_lowercase();
        match self.kernel.number_of(operand).unwrap_or(Number::INT) {
            ty if ty.scalar.is_real() => self.note(format!("real-{name}")),
            ty if ty.is_vector() => self.note(format!("vector-{name}")),
            _ if PLAIN_OPERATORS.contains(&&*name) => drop(self.plain.insert(name)),
            _ => self.note(name),
        }
    }

    fn expression(&mut self, expr: &Expr) {
        let is_real =
            |expr: &Expr| self.kernel.number_of(expr).is_some_and(|ty| ty.scalar.is_real());
        let operation = match &expr.node {
            Node::Operation(operation) => operation,
            Node::LoadVector(_) => return self.note("vload"),
            Node::LoadHalf => return self.note("vload_half"),
            _ => return,
        };
        let first = &expr.operands[0];
        let conversion = || match (is_real(first), is_real(expr)) {
            (false, false) => "integer-conversion",
            (false, true) => "integer-to-real",
            (true, false) => "real-to-integer",
            (true, true) => "real-conversion",
        };
        match operation {
            Operation::Unary(operator) => self.operator(&format!("{operator:?}"), first),
            Operation::Binary(operator) => self.binary(*operator, first),
            Operation::Conditional => self.operator("conditional", first),
            Operation::Cast(_) if !is_real(first) && !is_real(expr) => self.operator("cast", first),
            Operation::Cast(_) => self.note(conversion()),
            Operation::Convert(how) => {
                let name = conversion();
                self.note(name);
                self.notable.extend(how.saturates.then(|| format!("saturated-{name}")));
                self.notable.extend(how.rounding.map(|_| format!("rounded-{name}")));
            }
            Operation::Reinterpret(_) => drop(self.plain.insert("as_type".into())),
            Operation::Compose(_) => drop(self.plain.insert("vector-literal".into())),
            Operation::Swizzle(_) => drop(self.plain.insert("swizzle".into())),
            Operation::Builtin(builtin) => self.note(builtin),
        }
    }
}
