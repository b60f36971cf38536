//! A kernel while rewrites work on it.

use farm_expr::{Bindings, Value};

use super::reals::Reals;
use super::request::{Facts, Obstacle, Rewrite};
use crate::macros::Macros;
use crate::syntax::Unit;

pub struct Parameter {
    pub name: String,
    /// The first leaves the kernel as it is.
    pub values: Vec<Value>,
}

#[derive(Default)]
pub struct Rewritten {
    pub source: String,
    pub parameters: Vec<Parameter>,
    pub constraints: Vec<String>,
    /// Configurations that often win, as changes to the first values.
    pub hints: Vec<Bindings>,
    /// Whether it can be launched with other sizes than the original. It then takes the original's
    /// global size as further arguments, one `int` for each dimension.
    pub takes_sizes: bool,
    /// Whether any work-item does the same whatever the launch's sizes are.
    pub ignores_sizes: bool,
    /// Whether it is right only for the original's local size.
    pub needs_local: bool,
    /// Each argument that can become a constant, by its index, and the least level at which it does.
    pub constants: Vec<(usize, i64)>,
    pub ruled_out: Vec<(Rewrite, Obstacle)>,
}

pub struct Draft<'a> {
    pub unit: &'a Unit,
    pub facts: &'a Facts,
    pub macros: &'a Macros,
    pub reals: Reals,
    /// What stands in the place of each of the unit's tokens.
    pub slots: Vec<Vec<String>>,
    /// Directives that come before all code.
    pub preamble: String,
    /// What each of the kernel's parameters gets before its name, and after it.
    pub around_names: Vec<[Vec<&'static str>; 2]>,
    /// Values that seldom do harm, and so are part of every hint.
    pub likely: Bindings,
    pub done: Rewritten,
}

impl<'a> Draft<'a> {
    pub fn new(unit: &'a Unit, facts: &'a Facts, macros: &'a Macros) -> Self {
        let mut slots = Vec::from_iter(unit.tokens.iter().map(|token| vec![token.clone()]));
        unit.unused.iter().for_each(|function| slots[function.clone()].fill(Vec::new()));
        Self {
            unit,
            facts,
            macros,
            reals: Reals::of(unit, macros),
            slots,
            preamble: String::new(),
            around_names: vec![Default::default(); unit.kernel.parameters.len()],
            likely: Bindings::new(),
            done: Rewritten::default(),
        }
    }

    pub fn add_parameter<T: Into<Value>>(
        &mut self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = T>,
    ) {
        let values = values.into_iter().map(Into::into).collect();
        self.done.parameters.push(Parameter { name: name.into(), values });
    }

    pub fn has_parameter(&self, name: &str) -> bool {
        self.done.parameters.iter().any(|parameter| parameter.name == name)
    }

    /// Adds a parameter that is off or on, and is likely to be better on.
    pub fn add_switch(&mut self, name: &str) {
        self.add_parameter(name, [0, 1]);
        self.likely.insert(name.into(), 1.into());
    }

    /// Defines a macro as `then` where a condition holds, and elsewhere as `otherwise`.
    pub fn define(&mut self, name: &str, condition: &str, then: &str, otherwise: &str) {
        let [then, otherwise] = [then, otherwise].map(|text| format!("#define {name} {text}"));
        self.preamble +=
            &format!("#if {condition}\n{then}\n#else\n{}\n#endif\n", otherwise.trim_end());
    }

    /// The indices of the kernel's pointers to global or constant memory that are written with a `*`.
    pub fn buffers(&self) -> Vec<usize> {
        let unit = self.unit;
        let lists = unit.list_after(unit.functions[0].name_at).0;
        let all = unit.kernel.parameters.iter().zip(lists).enumerate();
        let buffers = all.filter(|(_, (parameter, range))| {
            let words = &unit.tokens[range.clone()];
            !parameter.is("local")
                && words.contains(&"*".into())
                && words.last() == Some(&parameter.name)
        });
        buffers.map(|(index, _)| index).collect()
    }
}
