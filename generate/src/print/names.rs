//! The names of a kernel's variables, functions and types.

use std::collections::BTreeMap;

use crate::tree::{Kernel, Origin, VariableId};
use crate::types::{Record, Space, Type};

pub struct Names<'a> {
    kernel: &'a Kernel,
    pub variables: BTreeMap<VariableId, String>,
    pub functions: BTreeMap<usize, String>,
    /// Each comes after those that it holds.
    pub records: Vec<&'a Record>,
    /// It follows the names at a program's top level, where several kernels may stand.
    suffix: &'a str,
}

fn numbered(stem: &str, earlier: usize) -> String {
    if earlier == 0 { stem.into() } else { format!("{stem}{earlier}") }
}

impl<'a> Names<'a> {
    pub fn of(kernel: &'a Kernel, suffix: &'a str) -> Self {
        let mut counts = BTreeMap::new();
        let mut variables = BTreeMap::new();
        let mut records = Vec::new();
        for id in kernel.mentioned() {
            let variable = &kernel.variables[id];
            let count = counts.entry(variable.stem).or_insert(0);
            let is_at_top = (variable.origin, variable.space) == (Origin::Static, Space::Constant);
            variables
                .insert(id, numbered(variable.stem, *count) + if is_at_top { suffix } else { "" });
            *count += 1;
            variable.ty.visit(&mut |ty| match ty {
                Type::Record(record) if !records.contains(&record) => records.push(record),
                _ => {}
            });
        }
        let function = |(earlier, at)| (at, numbered("helper", earlier) + suffix);
        let functions = kernel.called().into_iter().enumerate().map(function).collect();
        Self { kernel, variables, functions, records, suffix }
    }

    pub fn record(&self, record: &Record) -> String {
        let earlier = self.records.iter().position(|own| *own == record).unwrap_or(0);
        numbered(if record.is_union { "union U" } else { "struct S" }, earlier) + self.suffix
    }

    /// C's way to give `name` the type.
    pub fn declarator(&self, ty: &Type, name: &str) -> String {
        match ty {
            Type::Number(number) => format!("{number} {name}"),
            Type::Record(record) => format!("{} {name}", self.record(record)),
            Type::Array(element, length) => {
                self.declarator(element, &format!("{name}[{}]", length.within(&self.kernel.shape)))
            }
            Type::Pointer(Space::Private, target) => self.declarator(target, &format!("*{name}")),
            Type::Pointer(space, target) => {
                format!("{space} {}", self.declarator(target, &format!("*{name}")))
            }
        }
    }

    pub fn declaration(&self, id: VariableId) -> String {
        let variable = &self.kernel.variables[id];
        let name = &self.variables[&id];
        let qualifier = |word| if variable.is_qualified { word } else { "" };
        match (variable.origin, &variable.ty) {
            (Origin::Declared, ty) => {
                format!("{}{}", qualifier("volatile "), self.declarator(ty, name))
            }
            (Origin::Static, ty) => format!("{} {}", variable.space, self.declarator(ty, name)),
            (_, Type::Array(element, _)) => {
                let pointer = Type::Pointer(variable.space, element.clone());
                self.declarator(&pointer, &format!("{}{name}", qualifier("restrict ")))
            }
            (_, ty) => self.declarator(ty, name),
        }
    }
}
