//! An argument's type: a scalar, a vector or a struct.

use std::collections::HashMap;

use farm_data::layout::Layout;
use farm_data::{Element, Record};
use strum::VariantNames;
use toml::Spanned;

use super::file::{ArgFile, Contents, FieldFile};
use crate::launch::{Part, Passed};
use crate::spec::error::SpecError;
use crate::spec::formula::{Formula, Scope};
use crate::spec::written::stray_key;

const VECTOR_LANES: [usize; 5] = [2, 3, 4, 8, 16];

/// For each of a struct's fields, where it was written and how many scalars it has in all.
pub type Member<'a> = (&'a Spanned<FieldFile>, usize);

pub fn is_named(written: &Spanned<String>, name: &str) -> bool {
    written.get_ref().trim().eq_ignore_ascii_case(name)
}

/// Such as `float4`, as its element and its lanes.
pub fn vector(written: &Spanned<String>, scope: &Scope) -> Result<(Element, usize), SpecError> {
    let name = written.get_ref().trim();
    let (scalar, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let lanes = match digits {
        "" => Some(1),
        _ => digits.parse().ok().filter(|lanes| VECTOR_LANES.contains(lanes)),
    };
    scalar.parse().ok().zip(lanes).ok_or_else(|| {
        let scalars = Element::VARIANTS.join(", ");
        let known = format!("{scalars}, vectors such as float4, struct and sampler");
        scope.error(written.span(), format!("unknown type `{written}` (there are {known})"))
    })
}

/// The struct that an argument's `fields` make. Those that are no structs may have the `allowed` keys.
pub fn record<'a>(
    arg: &'a ArgFile,
    allowed: &str,
    scope: &Scope,
) -> Result<(Record, Vec<Member<'a>>), SpecError> {
    Ok(lay_out(&arg.element, &arg.fields, arg.packed, arg.bytes, allowed, scope)?.finish())
}

fn lay_out<'a>(
    of_type: &Spanned<String>,
    fields: &'a Option<Vec<Spanned<FieldFile>>>,
    is_packed: bool,
    bytes: Option<usize>,
    allowed: &str,
    scope: &Scope,
) -> Result<Layout<Member<'a>>, SpecError> {
    let fields = fields.as_ref().filter(|fields| !fields.is_empty());
    let fields = fields.ok_or_else(|| scope.error(of_type.span(), "a struct needs `fields`"))?;
    let mut layout = Layout::open();
    for (number, written) in (1..).zip(fields) {
        let field = written.get_ref();
        let error = |cause| scope.error(written.span(), cause);
        let is_struct = is_named(&field.element, "struct");
        let own_keys = if is_struct { "fields packed bytes" } else { allowed };
        if let Some(key) = stray_key(&field.keys(), own_keys) {
            return Err(error(format!("this field takes no `{key}`")));
        }
        let length = field.size.map(usize::from);
        let mut member = if is_struct {
            lay_out(&field.element, &field.fields, field.packed, field.bytes, allowed, scope)?
        } else {
            let (element, lanes) = vector(&field.element, scope)?;
            Layout::vector(element, lanes, (written, lanes.saturating_mul(length.unwrap_or(1))))
        };
        if let Some(length) = length {
            member = member.array(length).map_err(error)?;
        }
        let name = field.name.clone().unwrap_or_else(|| format!("field{number}"));
        match field.offset {
            Some(offset) => layout.push_at(&name, &member, offset).map_err(error)?,
            None => layout.push(&name, &member, is_packed).map_err(error)?,
        }
    }
    match bytes {
        Some(bytes) => layout.close_at(bytes).map_err(|cause| scope.error(of_type.span(), cause)),
        None => Ok(layout.close()),
    }
}

/// A scalar or a vector. A list makes a vector of a scalar type too.
pub fn vector_value(
    of_type: &Spanned<String>,
    value: &Contents,
    scope: &Scope,
) -> Result<Passed<Formula>, SpecError> {
    let (element, lanes) = vector(of_type, scope)?;
    let items = value.get_ref().items();
    let lanes = if lanes == 1 { items.len() } else { lanes };
    if lanes != 1 && !VECTOR_LANES.contains(&lanes) {
        return Err(scope.error(value.span(), "a vector must have 2, 3, 4, 8 or 16 values"));
    }
    let part = |lane| {
        Ok(Part { offset: lane * element.size(), element, value: item(value, lane, lanes, scope)? })
    };
    let parts = (0..lanes).map(part).collect::<Result<_, SpecError>>()?;
    Ok(Passed::Value { bytes: Layout::vector(element, lanes, ()).size, parts })
}

pub fn struct_value(arg: &ArgFile, scope: &Scope) -> Result<Passed<Formula>, SpecError> {
    let (record, members) = record(arg, "value", scope)?;
    // An array of vectors of three, or of structs, is several fields with one list of values.
    let mut parts = Vec::new();
    let mut taken = HashMap::new();
    for (field, (written, scalars)) in record.fields.iter().zip(members) {
        let cause = "a struct that is passed by value needs a `value` for each field";
        let unset = || scope.error(written.span(), cause);
        let values = written.get_ref().value.as_ref().ok_or_else(unset)?;
        let next = taken.entry(written.span()).or_insert(0);
        for offset in (field.offset..).step_by(field.element.size()).take(field.count) {
            let value = item(values, *next % scalars, scalars, scope)?;
            parts.push(Part { offset, element: field.element, value });
            *next += 1;
        }
    }
    Ok(Passed::Value { bytes: record.size, parts })
}

/// One of `count` values, where a single one stands for them all.
fn item(
    values: &Contents,
    index: usize,
    count: usize,
    scope: &Scope,
) -> Result<Formula, SpecError> {
    let place = scope.file.at(values.span());
    match values.get_ref().items() {
        [only] => scope.formula_at(place, only),
        items if items.len() == count => scope.formula_at(place, &items[index]),
        items => {
            Err(SpecError::new(place, format!("it takes {count} values, not {}", items.len())))
        }
    }
}
