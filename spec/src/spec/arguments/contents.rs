//! What a `fill` or an `expect` says that a buffer holds.

use std::collections::BTreeMap;

use farm_data::npy::Items;
use farm_data::{Element, Fill, INDEX, IndexFormula, Record};
use farm_expr::{Dialect, Value};
use farm_model::ArrayFile;
use itertools::Itertools;
use toml::Spanned;

use super::file::{self, npy_name};
use crate::spec::error::SpecError;
use crate::spec::formula::{Formula, Scope};
use crate::spec::place::Place;
use crate::spec::written::Many;

/// The most operations for one formula over a whole buffer, which each host works out once.
const MAX_EVALUATION: usize = 4_000_000_000;

pub enum Contents {
    Poison,
    Zero,
    Constant(Formula),
    Indexed { formula: Formula, reads: Vec<(String, usize)>, dialect: Dialect },
    Random(Fill),
    File(ArrayFile, Items),
    Listed { bytes: Vec<u8>, count: usize, place: Place },
    Fields(Vec<Contents>),
}

pub struct Reader<'a> {
    pub scope: &'a Scope<'a>,
    /// The scope with the index as its last name.
    pub indexed: Scope<'a>,
    pub arrays: &'a BTreeMap<String, ArrayFile>,
}

impl<'a> Reader<'a> {
    pub fn new(scope: &'a Scope<'a>, arrays: &'a BTreeMap<String, ArrayFile>) -> Self {
        Self { scope, indexed: scope.with(&[INDEX.to_owned()]), arrays }
    }

    /// The file that `expect` names. In a spec, that need not end in `.npy`.
    pub fn answer_file(&self, expect: &file::Contents) -> Option<Spanned<String>> {
        npy_name(expect).or_else(|| match expect.get_ref() {
            Many::One(Value::Text(name)) if self.arrays.contains_key(&**name) => {
                Some(Spanned::new(expect.span(), name.to_string()))
            }
            _ => None,
        })
    }

    pub fn array(&self, name: &Spanned<String>) -> Result<(&ArrayFile, Items), SpecError> {
        let error = |cause| self.scope.error(name.span(), format!("`{name}` {cause}"));
        let array =
            self.arrays.get(name.get_ref()).ok_or_else(|| error("was not sent with the spec"))?;
        Ok((array, Items::from_text(&array.element).ok_or_else(|| error("has an unknown type"))?))
    }

    pub fn file(&self, name: &Spanned<String>, wanted: &Items) -> Result<Contents, SpecError> {
        let (array, held) = self.array(name)?;
        let fits = match (&held, wanted) {
            (Items::Structs(held), Items::Structs(wanted)) => held.scalars().eq(wanted.scalars()),
            (Items::Scalars(held), Items::Structs(wanted)) => wanted.scalars().all(|e| e == *held),
            (held, wanted) => held == wanted,
        };
        let cause = || format!("`{name}` holds {}, not {}", describe(&held), describe(wanted));
        match fits {
            true => Ok(Contents::File(array.clone(), held)),
            false => Err(self.scope.error(name.span(), cause())),
        }
    }

    /// A list gives every scalar in order, and leaves padding out.
    pub fn list(&self, written: &file::Contents, items: &Items) -> Result<Contents, SpecError> {
        let values = written.get_ref().items();
        let place = self.scope.file.at(written.span());
        let elements: Vec<_> = match items {
            Items::Scalars(element) => vec![*element],
            Items::Structs(record) => record.scalars().take(values.len()).collect(),
        };
        if values.is_empty() {
            return Err(SpecError::new(place, "the list is empty"));
        }
        let mut bytes = Vec::new();
        for (index, (value, element)) in values.iter().zip(elements.iter().cycle()).enumerate() {
            let encoded = element.encode_item(index, value);
            bytes.extend(encoded.map_err(|cause| SpecError::new(&place, cause))?);
        }
        Ok(Contents::Listed { bytes, count: values.len(), place })
    }

    /// A number, or an expression that may read the index.
    pub fn formula(&self, written: &file::Contents) -> Result<Contents, SpecError> {
        let place = self.scope.file.at(written.span());
        let (Many::One(value), None) = (written.get_ref(), npy_name(written)) else {
            let cause = "a list or a file gives whole structs, not one field";
            return Err(SpecError::new(place, cause));
        };
        let formula = self.indexed.formula_at(place, value)?;
        let mut slots = formula.expr.slots();
        if slots.pop() != Some(self.scope.names.len()) {
            return Ok(Contents::Constant(formula));
        }
        let reads = slots.into_iter().map(|slot| (self.scope.names[slot].clone(), slot)).collect();
        Ok(Contents::Indexed { formula, reads, dialect: self.scope.dialect })
    }
}

fn describe(items: &Items) -> String {
    let Items::Structs(Record { fields, .. }) = items else { return items.to_text() };
    let field = |field: &farm_data::Field| match field.count {
        1 => field.element.to_string(),
        count => format!("{count} {}", field.element),
    };
    format!("structs of ({})", fields.iter().map(field).join(", "))
}

impl Contents {
    pub fn formulas(&self) -> Vec<&Formula> {
        match self {
            Self::Constant(formula) | Self::Indexed { formula, .. } => vec![formula],
            Self::Fields(fields) => fields.iter().flat_map(Self::formulas).collect(),
            Self::Poison | Self::Zero | Self::Random(_) | Self::File(..) | Self::Listed { .. } => {
                Vec::new()
            }
        }
    }

    /// How many scalars a file or a list gives.
    pub fn scalars(&self) -> Option<usize> {
        match self {
            Self::File(array, items) => Some(array.length as usize * items.scalars()),
            Self::Listed { count, .. } => Some(*count),
            _ => None,
        }
    }

    /// For `length` scalars of `element`, or for that many structs of `record`.
    pub fn resolve(
        &self,
        values: &[Value],
        element: Element,
        length: usize,
        record: Option<&Record>,
    ) -> Result<Fill, SpecError> {
        Ok(match self {
            Self::Poison => Fill::Poison,
            Self::Zero => Fill::Constant(vec![0; element.size()]),
            Self::Constant(formula) => {
                let value = formula.value(values)?;
                let unfit = || formula.error(format!("{value} is no {element}"));
                Fill::Constant(element.encode(&value).ok_or_else(unfit)?)
            }
            Self::Indexed { formula, reads, dialect } => {
                let wrong = |cause| SpecError::new(&formula.place, cause);
                if length.saturating_mul(formula.expr.operations()) > MAX_EVALUATION {
                    return Err(wrong(format!(
                        "over {length} elements, it is past the limit of {MAX_EVALUATION} operations"
                    )));
                }
                let values = reads.iter().map(|(name, slot)| (name.clone(), values[*slot].clone()));
                let text = formula.text.clone();
                let dialect = *dialect;
                let formula = IndexFormula { text, values: values.collect(), dialect };
                // Most mistakes show at one of the ends.
                formula.elements(element, [0, length - 1].into_iter()).map_err(wrong)?;
                Fill::Formula(formula)
            }
            Self::Random(fill) => fill.clone(),
            Self::File(array, _) => Fill::Blob(array.digest.clone()),
            Self::Listed { bytes, .. } => Fill::Listed(bytes.clone()),
            Self::Fields(all) => {
                let fields = all.iter().zip(record.into_iter().flat_map(|record| &record.fields));
                let fills =
                    fields.map(|(own, f)| own.resolve(values, f.element, length * f.count, None));
                Fill::Fields(fills.collect::<Result<_, _>>()?)
            }
        })
    }
}
