//! Arrays that are written in the suite itself, as a list or as a formula of the index `i`.

use std::collections::BTreeMap;

use toml::Spanned;

use super::file::{TestArg, npy_name};
use crate::allowance::Allowance;
use crate::data::Element;
use crate::model::{ArrayFile, Bundle, Digest};
use crate::spec::SpecError;
use crate::spec::args::element;
use crate::spec::bundle::array_file;
use crate::spec::file::{ArgFile, Many};
use crate::spec::formula::Scope;
use crate::value::Value;

/// The most that one test's inline arrays may hold, since they travel with it.
const MAX_INLINE_BYTES: usize = 256 << 10;
pub const INDEX: &str = "i";

/// Turns a test's inline arrays into named ones, so that its arguments are those of a spec.
pub struct Arrays<'a> {
    pub named: BTreeMap<String, ArrayFile>,
    pub inline: BTreeMap<Digest, Vec<u8>>,
    bundle: &'a Bundle,
    scope: &'a Scope<'a>,
    /// The scope with the index as its last name.
    indexed: Scope<'a>,
    values: &'a [Value],
    evaluation: &'a Allowance,
}

impl<'a> Arrays<'a> {
    pub fn new(
        bundle: &'a Bundle,
        scope: &'a Scope,
        values: &'a [Value],
        evaluation: &'a Allowance,
    ) -> Self {
        let names = [&scope.names[..], &[INDEX.to_owned()]].concat();
        let indexed = Scope { names, ..*scope };
        Self {
            named: BTreeMap::new(),
            inline: BTreeMap::new(),
            bundle,
            scope,
            indexed,
            values,
            evaluation,
        }
    }

    pub fn lower(&mut self, written: &Spanned<TestArg>) -> Result<Spanned<ArgFile>, SpecError> {
        let arg = written.get_ref();
        let element = element(&arg.element, self.scope)?;
        let named = [&arg.fill, &arg.expect].into_iter().flatten().filter_map(npy_name);
        for name in named.chain(arg.file.clone()).map(Spanned::into_inner) {
            self.named.extend(self.bundle.arrays.get(&name).map(|array| (name, array.clone())));
        }
        let listed =
            [&arg.fill, &arg.expect].into_iter().flatten().find_map(|w| match w.get_ref() {
                Many::List(items) => Some(items.len()),
                Many::One(_) => Some(self.named.get(npy_name(w)?.get_ref())?.length as usize),
            });
        let filed = arg.file.as_ref().and_then(|name| self.named.get(name.get_ref()));
        let length = match self.scope.optional(&arg.size)? {
            Some(size) => Some(size.size(self.values)?),
            None => filed.map(|array| array.length as usize).or(listed),
        };
        let fill = arg.fill.as_ref().map(|fill| {
            let value = match fill.get_ref() {
                Many::One(value) if !self.reads_index(value) => value.clone(),
                _ => self.name(fill, element, length)?.as_str().into(),
            };
            Ok::<_, SpecError>(Spanned::new(fill.span(), value))
        });
        let fill = fill.transpose()?;
        let expect = arg.expect.as_ref().map(|expect| match npy_name(expect) {
            Some(name) => Ok(name),
            None => Ok(Spanned::new(expect.span(), self.name(expect, element, length)?)),
        });
        let lowered = ArgFile {
            fill,
            expect: expect.transpose()?,
            name: arg.name.clone(),
            element: arg.element.clone(),
            value: arg.value.clone(),
            size: arg.size.clone(),
            local: arg.local,
            range: arg.range,
            file: arg.file.clone(),
            output: arg.output,
            tolerance: arg.tolerance.clone(),
        };
        Ok(Spanned::new(written.span(), lowered))
    }

    fn reads_index(&self, written: &Value) -> bool {
        let formula = self.indexed.formula_at(self.scope.file.clone(), written);
        formula.is_ok_and(|formula| formula.expr.slots().contains(&self.values.len()))
    }

    /// Works the array out, and gives it a name like a file's.
    fn name(
        &mut self,
        written: &Spanned<Many<Value>>,
        element: Element,
        length: Option<usize>,
    ) -> Result<String, SpecError> {
        let place = self.scope.file.at(written.span());
        let error = |cause: String| SpecError::new(&place, cause);
        let length = length.ok_or_else(|| error("the buffer needs a `size`".into()))?;
        let held: usize = self.inline.values().map(Vec::len).sum();
        if held + length * element.size() > MAX_INLINE_BYTES {
            let limit = MAX_INLINE_BYTES >> 10;
            return Err(error(format!(
                "the test's lists and formulas are past the limit of {limit} KiB; use a .npy file"
            )));
        }
        let encoded = |index: usize, value: &Value| {
            // TOML's integers end at 2^63, so a larger ulong is written as a string.
            let wide = match (element, value) {
                (Element::Ulong, Value::Text(digits)) => digits.trim().parse::<u64>().ok(),
                _ => None,
            };
            let bytes = wide.map(|wide| wide.to_le_bytes().to_vec()).or(element.encode(value));
            bytes.ok_or_else(|| error(format!("element {index}, `{value}`, is no {element}")))
        };
        let mut bytes = Vec::new();
        match written.get_ref() {
            Many::List(items) if items.is_empty() => return Err(error("the list is empty".into())),
            Many::List(items) if items.len() != length => {
                let listed = items.len();
                return Err(error(format!(
                    "the list has {listed} values, but the buffer {length}"
                )));
            }
            Many::List(items) => {
                for (index, item) in items.iter().enumerate() {
                    bytes.extend(encoded(index, item)?);
                }
            }
            Many::One(value) => {
                let formula = self.indexed.formula_at(place.clone(), value)?;
                self.evaluation.spend(length * formula.expr.operations()).map_err(error)?;
                let mut values = [self.values, &[Value::Int(0)]].concat();
                for index in 0..length {
                    values[self.values.len()] = Value::Int(index as i64);
                    bytes.extend(encoded(index, &formula.value(&values)?)?);
                }
            }
        }
        let array = array_file(element, &bytes);
        let name = format!("{}-{element}.npy", array.digest);
        self.inline.insert(array.digest.clone(), bytes);
        self.named.insert(name.clone(), array);
        Ok(name)
    }
}
