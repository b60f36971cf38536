//! A kernel that a spec names, checked against its source where that can be done by reading.

use toml::Spanned;

use super::args::Arg;
use super::error::SpecError;
use super::file;
use super::formula::{Formula, Scope};
use super::place::Place;
use crate::launch::{Argument, Call, Program};
use crate::source::{Signature, Signatures};
use crate::value::Value;

pub struct CallSpec {
    pub kernel: String,
    global: Vec<Formula>,
    local: Vec<Formula>,
    /// Positions in the spec's argument list.
    takes: Vec<usize>,
}

impl CallSpec {
    pub fn compile(
        scope: &Scope,
        kernel: &Spanned<String>,
        global: &Spanned<Vec<file::Formula>>,
        local: Option<&Spanned<Vec<file::Formula>>>,
        takes: Vec<usize>,
    ) -> Result<Self, SpecError> {
        if !(1..=3).contains(&global.get_ref().len()) {
            return Err(scope.document.error(global.span(), "`global` needs one to three sizes"));
        }
        if let Some(local) = local.filter(|local| local.get_ref().len() != global.get_ref().len()) {
            return Err(scope
                .document
                .error(local.span(), "`local` needs as many sizes as `global`"));
        }
        let sizes = |written: Option<&Spanned<Vec<file::Formula>>>| -> Result<_, SpecError> {
            written.into_iter().flat_map(Spanned::get_ref).map(|size| scope.formula(size)).collect()
        };
        let kernel = kernel.get_ref().trim().to_owned();
        Ok(Self { kernel, global: sizes(Some(global))?, local: sizes(local)?, takes })
    }

    /// Compares the arguments with the kernel's declaration. `place` is where the spec names it.
    pub fn check_against(
        &self,
        source: &Signatures,
        args: &[Arg],
        place: Place,
    ) -> Result<(), SpecError> {
        let kernel = &self.kernel;
        let pointers = match source.of(kernel) {
            Signature::Unknown => return Ok(()),
            Signature::Absent => {
                return Err(SpecError::new(place, format!("the source has no kernel `{kernel}`")));
            }
            Signature::Pointers(pointers) => pointers,
        };
        if pointers.len() != self.takes.len() {
            let (wanted, given) = (pointers.len(), self.takes.len());
            let cause =
                format!("kernel `{kernel}` takes {wanted} arguments, but the spec gives {given}");
            return Err(SpecError::new(place, cause));
        }
        let mut given = self.takes.iter().map(|&position| &args[position]).zip(pointers);
        match given.find(|(arg, pointer)| *pointer && arg.is_scalar()) {
            None => Ok(()),
            Some((arg, _)) => Err(SpecError::new(
                &arg.place,
                format!("`{}` is a scalar, but kernel `{kernel}` takes a pointer there", arg.name),
            )),
        }
    }

    /// The global and the local sizes, as they were written.
    pub fn formulas(&self) -> [Vec<String>; 2] {
        [&self.global, &self.local]
            .map(|sizes| sizes.iter().map(|size| size.text.clone()).collect())
    }

    pub fn resolve(
        &self,
        values: &[Value],
        program: Program,
        args: &[Argument],
    ) -> Result<Call, SpecError> {
        let sizes = |formulas: &[Formula]| -> Result<_, SpecError> {
            formulas.iter().map(|formula| formula.size(values)).collect()
        };
        Ok(Call {
            program,
            kernel: self.kernel.clone(),
            global: sizes(&self.global)?,
            local: sizes(&self.local)?,
            args: self.takes.iter().map(|&position| args[position].clone()).collect(),
        })
    }
}
