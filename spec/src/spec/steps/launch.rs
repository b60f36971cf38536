//! A step that launches a kernel, checked against its source where that can be done by reading.

use farm_expr::Bindings;
use farm_opencl_c::Signature;
use toml::Spanned;

use super::compile::Compiler;
use super::file::{LaunchKeys, StepFile};
use crate::launch::{LaunchStep, Part, Passed};
use crate::spec::arguments::{Arg, Kind};
use crate::spec::error::SpecError;
use crate::spec::formula::Formula;
use crate::spec::limits::{MAX_ARGUMENTS, at_most};
use crate::spec::macros::defines;
use crate::spec::place::Place;
use crate::spec::program::ProgramSpec;
use crate::spec::written::{self, TextOr};

/// An argument of one launch: its place among the script's, its kind, and where it is given.
type Given = (usize, Kind, Place);

impl Compiler<'_> {
    pub(super) fn launch(
        &mut self,
        kernel: &Spanned<String>,
        keys: LaunchKeys,
        step: Option<&StepFile>,
        missing: &dyn Fn(&str) -> SpecError,
    ) -> Result<LaunchStep, SpecError> {
        let around = self.around;
        let name = kernel.get_ref().trim();
        let scope = around.scope;
        if name.contains('\0') {
            return Err(scope.error(kernel.span(), "a NUL character in the kernel name"));
        }
        let [global, local, offset] = self
            .sizes(keys, missing)?
            .map(|sizes| sizes.iter().map(|size| self.term(size)).collect());
        let source = step.and_then(|step| step.source.as_ref());
        let source = source.or(around.source).ok_or_else(|| missing("a `source`"))?;
        let unsent =
            || scope.error(source.span(), format!("`{source}` was not sent with the spec"));
        let read = (around.read)(source.get_ref()).ok_or_else(unsent)?;
        let own = step.and_then(|step| step.defines.as_ref());
        let defines = own.map_or(Ok(Bindings::new()), |table| defines(table, scope.document))?;
        let is_same =
            |program: &ProgramSpec| program.digest == read.digest && program.own_defines == defines;
        let known = self.programs.iter().position(is_same);
        if known.is_none() {
            let mut program = ProgramSpec::compile(source, read, around.constants, scope)?;
            program.own_defines = defines;
            self.programs.push(program);
        }
        let given = self.arguments(keys)?;
        self.check_signature(name, read.signature(name), &given, scope.file.at(kernel.span()))?;
        Ok(LaunchStep {
            program: known.unwrap_or(self.programs.len() - 1),
            kernel: name.to_owned(),
            global,
            local,
            offset,
            args: given.into_iter().map(|(index, ..)| index).collect(),
        })
    }

    /// The global size, the local size and the offset.
    fn sizes(
        &self,
        keys: LaunchKeys,
        missing: &dyn Fn(&str) -> SpecError,
    ) -> Result<[Vec<Formula>; 3], SpecError> {
        let scope = self.around.scope;
        let written = keys.global.as_ref().ok_or_else(|| missing("`global`"))?;
        let dimensions = written.get_ref().len();
        if !(1..=3).contains(&dimensions) {
            return Err(scope.error(written.span(), "`global` needs one to three sizes"));
        }
        let sizes = |key: &str, list: &Option<Spanned<Vec<written::Formula>>>| match list {
            None => Ok(Vec::new()),
            Some(list) if list.get_ref().len() != dimensions => {
                Err(scope.error(list.span(), format!("`{key}` needs as many sizes as `global`")))
            }
            Some(list) => scope.formulas(list.get_ref()),
        };
        let (mut global, local) = (sizes("global", keys.global)?, sizes("local", keys.local)?);
        if let Some(flag) = keys.round_up.as_ref().filter(|flag| *flag.get_ref()) {
            if local.is_empty() {
                return Err(scope.error(flag.span(), "`round_up` needs `local`"));
            }
            for (size, step) in global.iter_mut().zip(&local) {
                let rounded = format!("round_up({}, {})", size.text, step.text);
                *size = scope.formula_at(size.place.clone(), &rounded.as_str().into())?;
            }
        }
        Ok([global, local, sizes("offset", keys.offset)?])
    }

    fn arguments(&mut self, keys: LaunchKeys) -> Result<Vec<Given>, SpecError> {
        let all = &self.around.args.all;
        let scope = self.around.scope;
        let Some(list) = keys.args else {
            return Ok((0..all.len()).map(|at| self.take(at, all[at].place.clone())).collect());
        };
        at_most(MAX_ARGUMENTS, "arguments", list.get_ref().len())
            .map_err(|cause| scope.error(list.span(), cause))?;
        let given = |(number, taken): (usize, &super::Taken)| {
            let place = scope.file.at(taken.span());
            Ok(match taken.get_ref() {
                TextOr::Text(name) => self.take(self.named(name, taken.span())?, place),
                TextOr::Other(file) => {
                    let arg = Arg::inline(file, number, place, scope)?;
                    (self.add(&arg), arg.kind, arg.place)
                }
            })
        };
        (1..).zip(list.get_ref()).map(given).collect()
    }

    fn take(&mut self, position: usize, place: Place) -> Given {
        let arg = &self.around.args.all[position];
        let index = self.taken.get(&position).copied().unwrap_or_else(|| self.add(arg));
        self.taken.insert(position, index);
        self.memories.extend(arg.memory());
        (index, arg.kind, place)
    }

    fn add(&mut self, arg: &Arg) -> usize {
        let passed = match &arg.passed {
            Passed::Fixed(argument) => Passed::Fixed(argument.clone()),
            &Passed::Local { ref items, item_bytes } => {
                Passed::Local { items: self.term(items), item_bytes }
            }
            Passed::Value { bytes, parts } => {
                let part = |&Part { offset, element, ref value }| Part {
                    offset,
                    element,
                    value: self.term(value),
                };
                Passed::Value { bytes: *bytes, parts: parts.iter().map(part).collect() }
            }
        };
        self.args.push(arg.clone());
        self.script.args.push((arg.name.clone(), passed));
        self.script.args.len() - 1
    }

    /// `place` is where the kernel is named.
    fn check_signature(
        &self,
        kernel: &str,
        signature: Signature,
        given: &[Given],
        place: Place,
    ) -> Result<(), SpecError> {
        let pointers = match signature {
            Signature::Unknown => return Ok(()),
            Signature::Absent => {
                return Err(SpecError::new(place, format!("the source has no kernel `{kernel}`")));
            }
            Signature::Pointers(pointers) => pointers,
        };
        if pointers.len() != given.len() {
            let (wanted, given) = (pointers.len(), given.len());
            let cause =
                format!("kernel `{kernel}` takes {wanted} arguments, but the spec gives {given}");
            return Err(SpecError::new(place, cause));
        }
        for ((index, kind, place), is_pointer) in given.iter().zip(pointers) {
            if is_pointer && !kind.is_pointer() {
                let name = &self.script.args[*index].0;
                let cause =
                    format!("`{name}` is {kind}, but kernel `{kernel}` takes a pointer there");
                return Err(SpecError::new(place, cause));
            }
        }
        Ok(())
    }
}
