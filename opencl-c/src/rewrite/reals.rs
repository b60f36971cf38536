//! Follows whole numbers through a kernel, to find those that go into real arithmetic.
//!
//! It ignores the order of statements, and takes what it does not know for a real. An index or a
//! condition counts only if it may pick a real that the compiler knows, and would then compute with.

use std::collections::{HashMap, HashSet};

use lang_c::ast::{
    BinaryOperator, BinaryOperatorExpression, CallExpression, Constant, Declaration, Declarator,
    DerivedDeclarator, Expression, InitDeclarator, Initializer, Statement, UnaryOperator,
};
use lang_c::span::{Node, Span};
use lang_c::visit::{self, Visit};
use regex::regex;

use super::builtins::Builtin;
use crate::declarations::qualifier;
use crate::macros::Macros;
use crate::syntax::{Function, Part, Unit, declared_name, is_assignment};

pub struct Reals {
    pub are_used: bool,
    /// The positions of the names whose values reach them.
    reaching: HashSet<usize>,
}

/// Where a value can be held.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder<'a> {
    /// By its function's name and its own. A function's result has no name, nor has the whole program.
    Variable(&'a str, &'a str),
    /// One mention of a variable, by its position.
    Mention(usize),
    /// The result of an operation, by its number.
    Result(usize),
    Real,
}

#[derive(Clone, Copy, Default)]
struct Kind {
    /// For a pointer or an array, of what it holds.
    is_real: bool,
    is_pointer: bool,
}

#[derive(Default)]
struct Value<'a> {
    kind: Kind,
    from: Vec<Holder<'a>>,
}

struct Flow<'a> {
    unit: &'a Unit,
    macros: &'a Macros,
    function: &'a str,
    kinds: HashMap<Holder<'a>, Kind>,
    parameters: HashMap<&'a str, Vec<&'a str>>,
    /// The names of typedefs and structs that hold a real.
    real_types: HashSet<&'a str>,
    /// Whether an array of reals is declared, whose values a compiler may know.
    has_table: bool,
    /// Those of the branches and loops around the statement that is being read.
    conditions: Vec<Holder<'a>>,
    /// For each holder, those whose values go into it.
    sources: HashMap<Holder<'a>, Vec<Holder<'a>>>,
}

impl Reals {
    pub fn of(unit: &Unit, macros: &Macros) -> Self {
        let mut flow = Flow {
            unit,
            macros,
            function: "",
            kinds: HashMap::new(),
            parameters: HashMap::new(),
            real_types: HashSet::new(),
            has_table: false,
            conditions: Vec::new(),
            sources: HashMap::new(),
        };
        unit.declarations.iter().for_each(|own| flow.declare_all(&own.node, &own.span));
        unit.functions.iter().for_each(|function| flow.declare_function(function));
        for function in &unit.functions {
            flow.function = &function.name;
            flow.visit_statement(&function.tree.statement.node, &function.tree.statement.span);
        }
        let are_used = flow.sources.contains_key(&Holder::Real);
        let mut reaching = HashSet::new();
        let mut open = vec![Holder::Real];
        while let Some(holder) = open.pop() {
            if let Holder::Mention(at) = holder {
                reaching.insert(at);
            }
            open.extend(flow.sources.remove(&holder).unwrap_or_default());
        }
        Self { are_used, reaching }
    }

    pub fn are_reached_from(&self, position: usize) -> bool {
        self.reaching.contains(&position)
    }
}

impl Kind {
    fn is_real_number(self) -> bool {
        self.is_real && !self.is_pointer
    }
}

impl<'a> Flow<'a> {
    fn holds_real(&self, words: &[String]) -> bool {
        let is_real = |word: &str| regex!(r"^(float|double|half)\d*$").is_match(word);
        words.iter().any(|word| is_real(word) || self.real_types.contains(&**word))
    }

    /// `words` are those of its type.
    fn declare(&mut self, words: &[String], declarator: &'a Declarator) -> &'a str {
        let name = declared_name(declarator).map_or("", |name| &name.node.name);
        let is_real = self.holds_real(words);
        // Two variables of one function may share a name.
        let kind = self.kinds.entry(Holder::Variable(self.function, name));
        let kind = kind.or_insert(Kind { is_real, is_pointer: true });
        kind.is_real |= is_real;
        kind.is_pointer &= !declarator.derived.is_empty();
        name
    }

    fn declare_all(&mut self, declaration: &'a Declaration, span: &Span) {
        let unit = self.unit;
        let end = declaration
            .declarators
            .first()
            .map_or(unit.range(span).end, |own| unit.start(&own.span));
        let words = &unit.tokens[unit.start(span)..end];
        let names = Vec::from_iter(
            declaration
                .declarators
                .iter()
                .map(|own| self.declare(words, &own.node.declarator.node)),
        );
        if self.holds_real(words) {
            self.has_table |=
                unit.words(span).split(|word| word == "=").next().is_some_and(|head| {
                    head.contains(&"[".into())
                        && !head.iter().any(|word| qualifier(word) == Some("local"))
                });
            let tags = words.windows(2).filter(|pair| pair[0] == "struct" || pair[0] == "union");
            self.real_types.extend(tags.map(|pair| &*pair[1]).filter(|tag| *tag != "{"));
            self.real_types.extend(names.into_iter().filter(|_| words.contains(&"typedef".into())));
        }
    }

    fn declare_function(&mut self, function: &'a Function) {
        let unit = self.unit;
        self.function = &function.name;
        let head = &unit.tokens[function.whole.start..function.name_at];
        let result =
            Kind { is_real: self.holds_real(head), is_pointer: head.contains(&"*".into()) };
        self.kinds.insert(Holder::Variable(self.function, ""), result);
        let mut names = Vec::new();
        for derived in &function.tree.declarator.node.derived {
            let DerivedDeclarator::Function(list) = &derived.node else { continue };
            for Node { node, span } in &list.node.parameters {
                names.extend(
                    node.declarator.as_ref().map(|own| self.declare(unit.words(span), &own.node)),
                );
            }
        }
        self.parameters.insert(self.function, names);
        for (part, span) in function.parts() {
            if let Part::Declaration(declaration) = part {
                self.declare_all(declaration, span);
            }
        }
    }

    fn flow(&mut self, value: &Value<'a>, into: Holder<'a>) {
        self.sources.entry(into).or_default().extend(&value.from);
    }

    fn store(&mut self, value: &Value<'a>, into: Holder<'a>) {
        self.flow(value, into);
        if self.kinds.get(&into).is_some_and(|kind| kind.is_real) && !value.kind.is_pointer {
            self.flow(value, Holder::Real);
        }
    }

    /// For a real that is set or given only under the open conditions.
    fn choose(&mut self, chosen: &'a Node<Expression>) {
        let is_load = |(part, _): (Part, _)| match part {
            Part::Expression(Expression::BinaryOperator(own)) => {
                own.node.operator.node == BinaryOperator::Index && !self.has_table
            }
            _ => part.called().and_then(Builtin::named) == Some(Builtin::Memory),
        };
        if !Part::Expression(&chosen.node).walk(&chosen.span).into_iter().any(is_load) {
            self.sources.entry(Holder::Real).or_default().extend(&self.conditions);
        }
    }

    /// The result of arithmetic on all of them, which is real if any is.
    fn combine(&mut self, values: Vec<Value<'a>>) -> Value<'a> {
        let is_real = values.iter().any(|value| value.kind.is_real_number());
        let result = if is_real { Holder::Real } else { Holder::Result(self.sources.len()) };
        self.sources
            .entry(result)
            .or_default()
            .extend(values.into_iter().flat_map(|value| value.from));
        Value {
            kind: Kind { is_real, is_pointer: false },
            from: Vec::from_iter((!is_real).then_some(result)),
        }
    }

    fn value(&mut self, expression: &'a Expression, span: &'a Span) -> Value<'a> {
        let real = || Value { kind: Kind { is_real: true, is_pointer: false }, from: Vec::new() };
        let pointing = |is_pointer, value: Value<'a>| Value {
            kind: Kind { is_pointer, ..value.kind },
            ..value
        };
        match expression {
            Expression::Identifier(own) => self.mention(&own.node.name, self.unit.start(&own.span)),
            Expression::Constant(own) if matches!(own.node, Constant::Float(_)) => real(),
            Expression::Constant(_)
            | Expression::StringLiteral(_)
            | Expression::SizeOfTy(_)
            | Expression::SizeOfVal(_) => Value::default(),
            Expression::Member(own) => pointing(false, self.of(&own.node.expression)),
            Expression::Call(own) => {
                self.call(&own.node, Part::Expression(expression).called().unwrap_or(""))
            }
            Expression::BinaryOperator(own) => self.binary(&own.node),
            Expression::UnaryOperator(own) => {
                match (&own.node.operator.node, self.of(&own.node.operand)) {
                    (UnaryOperator::Address, value) => pointing(true, value),
                    (UnaryOperator::Indirection, value) => pointing(false, value),
                    (_, value) => value,
                }
            }
            Expression::Cast(own) => {
                let words = self.unit.words(&own.node.type_name.span);
                let kind = Kind {
                    is_real: self.holds_real(words),
                    is_pointer: words.contains(&"*".into()),
                };
                let value = Value { kind, ..self.of(&own.node.expression) };
                if kind.is_pointer { value } else { self.combine(vec![value]) }
            }
            Expression::Conditional(own) => {
                let (outer, condition) = (self.conditions.len(), self.of(&own.node.condition));
                self.conditions.extend(condition.from);
                let branches = [&own.node.then_expression, &own.node.else_expression];
                let both = Vec::from(branches.map(|branch| self.of(branch)));
                let is_pointer = both.iter().any(|value| value.kind.is_pointer);
                let is_real = both.iter().any(|value| value.kind.is_real);
                branches.into_iter().filter(|_| is_real).for_each(|branch| self.choose(branch));
                self.conditions.truncate(outer);
                Value { kind: Kind { is_real, is_pointer }, ..self.combine(both) }
            }
            Expression::Comma(all) => {
                let values = Vec::from_iter(all.iter().map(|own| self.of(own)));
                let is_real = values.iter().any(|value| value.kind.is_real_number());
                let from = values.into_iter().flat_map(|value| value.from).collect();
                Value { kind: Kind { is_real, is_pointer: false }, from }
            }
            _ => {
                let unit = self.unit;
                let mentions = unit.range(span).map(|at| self.mention(&unit.tokens[at], at));
                let all = mentions.chain([real()]).collect();
                self.combine(all)
            }
        }
    }

    fn of(&mut self, expression: &'a Node<Expression>) -> Value<'a> {
        self.value(&expression.node, &expression.span)
    }

    fn mention(&mut self, name: &'a str, at: usize) -> Value<'a> {
        let scopes = [self.function, ""].map(|scope| Holder::Variable(scope, name));
        let Some((variable, kind)) =
            scopes.into_iter().find_map(|own| Some((own, *self.kinds.get(&own)?)))
        else {
            let is_whole =
                self.macros.assumed.get(name).is_some_and(|value| value.parse::<i64>().is_ok())
                    || regex!("^(CLK_|true$|false$|NULL$|[US]?(CHAR|SHRT|INT|LONG)_M)")
                        .is_match(name);
            return Value {
                kind: Kind { is_real: !is_whole, is_pointer: false },
                from: Vec::new(),
            };
        };
        Value { kind, from: vec![variable, Holder::Mention(at)] }
    }

    fn binary(&mut self, own: &'a BinaryOperatorExpression) -> Value<'a> {
        use BinaryOperator::*;
        let operator = &own.operator.node;
        let (left, right) = (self.of(&own.lhs), self.of(&own.rhs));
        let is_test =
            matches!(operator, Less | Greater | LessOrEqual | GreaterOrEqual | Equals | NotEquals);
        let is_buffer = self.function == self.unit.kernel.name
            && self
                .unit
                .kernel
                .parameters
                .iter()
                .any(|buffer| self.unit.words(&own.lhs.span) == [&*buffer.name]);
        let picks = *operator == Index || left.kind.is_pointer && !right.kind.is_pointer;
        if picks && left.kind.is_real && self.has_table && !is_buffer {
            self.flow(&right, Holder::Real);
        }
        let is_in_buffer = |target: &Expression| {
            !self.has_table && matches!(target, Expression::BinaryOperator(_))
        };
        if is_assignment(operator) && left.kind.is_real_number() && !is_in_buffer(&own.lhs.node) {
            self.choose(&own.rhs);
        }
        match (left.kind.is_pointer, right.kind.is_pointer) {
            _ if *operator == Index => {
                Value { kind: Kind { is_pointer: false, ..left.kind }, ..left }
            }
            (true, false) if !is_test => left,
            _ if is_assignment(operator) => {
                left.from.iter().for_each(|holder| self.flow(&right, *holder));
                let kind = left.kind;
                Value { kind, ..self.combine(vec![left, right]) }
            }
            (false, true) if *operator == Plus => right,
            (true, _) | (_, true) => Value::default(),
            _ if is_test => Value { kind: Kind::default(), ..self.combine(vec![left, right]) },
            _ => self.combine(vec![left, right]),
        }
    }

    fn call(&mut self, call: &'a CallExpression, name: &'a str) -> Value<'a> {
        let mut values = Vec::from_iter(call.arguments.iter().map(|own| self.of(own)));
        if let Some(parameters) = self.parameters.get(name).cloned() {
            for (value, parameter) in values.iter().zip(parameters) {
                self.store(value, Holder::Variable(name, parameter));
            }
            let result = Holder::Variable(name, "");
            return Value { kind: self.kinds[&result], from: vec![result] };
        }
        let says_real = regex!("float|double|half|image[fh]$").is_match(name);
        if Builtin::named(name) == Some(Builtin::Memory) {
            let is_real = says_real || values.iter().any(|value| value.kind.is_real);
            return Value { kind: Kind { is_real, is_pointer: false }, from: Vec::new() };
        }
        values
            .push(Value { kind: Kind { is_real: says_real, is_pointer: false }, from: Vec::new() });
        let mut result = self.combine(values);
        result.kind.is_real &= says_real || !regex!("^(convert|as)_").is_match(name);
        result
    }

    fn initialise(&mut self, variable: Holder<'a>, initializer: &'a Initializer) {
        match initializer {
            Initializer::Expression(own) => {
                let value = self.of(own);
                self.store(&value, variable);
            }
            Initializer::List(all) => {
                all.iter().for_each(|own| self.initialise(variable, &own.node.initializer.node))
            }
        }
    }
}

impl<'a> Visit<'a> for Flow<'a> {
    fn visit_expression(&mut self, expression: &'a Expression, span: &'a Span) {
        self.value(expression, span);
    }

    fn visit_init_declarator(&mut self, own: &'a InitDeclarator, _: &'a Span) {
        if let Some((name, initializer)) =
            declared_name(&own.declarator.node).zip(own.initializer.as_ref())
        {
            self.initialise(Holder::Variable(self.function, &name.node.name), &initializer.node);
        }
    }

    fn visit_statement(&mut self, statement: &'a Statement, span: &'a Span) {
        let outer = self.conditions.len();
        let condition = match statement {
            Statement::If(own) => Some(&own.node.condition),
            Statement::Switch(own) => Some(&own.node.expression),
            Statement::While(own) => Some(&own.node.expression),
            Statement::DoWhile(own) => Some(&own.node.expression),
            Statement::For(own) => own.node.condition.as_ref(),
            _ => None,
        };
        let condition = condition.map(|own| self.of(own)).unwrap_or_default();
        self.conditions.extend(condition.from);
        match statement {
            Statement::Return(Some(result)) => {
                let value = self.of(result);
                if self.kinds[&Holder::Variable(self.function, "")].is_real {
                    self.choose(result);
                }
                self.store(&value, Holder::Variable(self.function, ""));
            }
            // With constant bounds, a compiler knows each value of the counter.
            Statement::For(own) => {
                let unit = self.unit;
                let mut known = Vec::from_iter(
                    [&own.node.condition, &own.node.step]
                        .into_iter()
                        .flatten()
                        .map(|own| self.of(own)),
                );
                known.retain(|value| !value.kind.is_real);
                let known = self.combine(known);
                for name in own.node.step.iter().flat_map(|step| unit.words(&step.span)) {
                    self.flow(&known, Holder::Variable(self.function, name));
                }
            }
            _ => {}
        }
        visit::visit_statement(self, statement, span);
        self.conditions.truncate(outer);
    }
}
