//! A spec's kernel arguments, from how they are written to their values for one configuration.

use std::collections::BTreeMap;
use std::str::FromStr;

use strum::VariantNames;
use toml::Spanned;

use super::error::SpecError;
use super::file::{ArgFile, ToleranceFile};
use super::formula::{Formula, Scope};
use super::place::Place;
use crate::data::{Buffer, Fill};
use crate::data::{Element, Tolerance};
use crate::launch::Argument;
use crate::model::ArrayFile;
use crate::value::Value;

pub struct Arg {
    pub name: String,
    pub place: Place,
    element: Element,
    kind: Kind,
}

enum Kind {
    Scalar(Vec<Formula>),
    Local(Formula),
    Buffer(Box<BufferArg>),
}

struct BufferArg {
    size: Formula,
    contents: Contents,
    output: bool,
    expected: Option<ArrayFile>,
    tolerance: Option<([Option<Formula>; 2], u64)>,
}

enum Contents {
    Poison,
    Constant(Formula),
    Random([f64; 2]),
    Array(ArrayFile),
}

/// The `.npy` file that a buffer starts from, given as `file` or as `fill`.
pub fn input_file(file: &ArgFile) -> Option<Spanned<String>> {
    file.file.clone().or_else(|| match file.fill.as_ref().map(|f| (f.span(), f.get_ref()))? {
        (span, Value::Text(name)) if name.to_lowercase().ends_with(".npy") => {
            Some(Spanned::new(span, name.to_string()))
        }
        _ => None,
    })
}

pub fn element(written: &Spanned<String>, scope: &Scope) -> Result<Element, SpecError> {
    Element::from_str(written.get_ref().trim()).map_err(|_| {
        let types = Element::VARIANTS.join(", ");
        scope
            .document
            .error(written.span(), format!("unknown type `{written}` (there are {types})"))
    })
}

impl Arg {
    pub fn compile(
        written: &Spanned<ArgFile>,
        scope: &Scope,
        arrays: &BTreeMap<String, ArrayFile>,
        tolerance: Option<&ToleranceFile>,
    ) -> Result<Self, SpecError> {
        let (file, place) = (written.get_ref(), scope.file.at(written.span()));
        let wrong =
            |cause: &str| SpecError::new(&place, format!("argument `{}` {cause}", file.name));
        let element = element(&file.element, scope)?;
        let array = |name: &Spanned<String>| {
            let error = |cause| scope.document.error(name.span(), format!("`{name}` {cause}"));
            match arrays.get(name.get_ref()) {
                Some(array) if array.element == element.to_string() => Ok(array.clone()),
                Some(array) => Err(error(format!("holds {}, not {element}", array.element))),
                None => Err(error("was not sent with the spec".into())),
            }
        };
        let has_data = file.fill.is_some() || file.file.is_some() || file.range.is_some();
        let output = file.output || file.expect.is_some();

        let kind = if let Some(value) = &file.value {
            if file.size.is_some() || file.local || has_data || output {
                return Err(wrong("has a `value`, so it is a scalar and takes no buffer keys"));
            }
            if ![1, 2, 4, 8, 16].contains(&value.get_ref().items().len()) {
                return Err(wrong("must have 1, 2, 4, 8 or 16 values"));
            }
            Kind::Scalar(scope.list(value.span(), value.get_ref().items())?)
        } else if file.local {
            if has_data || output {
                return Err(wrong("is local memory, which can be neither filled nor read back"));
            }
            Kind::Local(scope.optional(&file.size)?.ok_or_else(|| wrong("needs a `size`"))?)
        } else {
            let input = input_file(file).as_ref().map(array).transpose()?;
            let expected = file.expect.as_ref().map(array).transpose()?;
            let size = match (scope.optional(&file.size)?, input.as_ref().or(expected.as_ref())) {
                (Some(size), _) => size,
                (None, Some(array)) => {
                    scope.formula_at(place.clone(), &(array.length as i64).into())?
                }
                (None, None) => {
                    return Err(wrong("needs a `value` (a scalar) or a `size` (a buffer)"));
                }
            };
            let keyword = file.fill.as_ref().map(|fill| fill.get_ref().to_string().to_lowercase());
            let contents = match (input, keyword.as_deref().map(str::trim), file.range) {
                (Some(_), Some(_), _) if file.file.is_some() => {
                    return Err(wrong("has both a `file` and a `fill`"));
                }
                (None, Some("random"), range) => {
                    Contents::Random(random_range(element, range).ok_or_else(|| {
                        wrong("needs a `range` of [low, high] that its type can hold")
                    })?)
                }
                (_, _, Some(_)) => return Err(wrong("has a `range` without fill = \"random\"")),
                (Some(array), ..) => Contents::Array(array),
                (None, None, _) if output => Contents::Poison,
                (None, None | Some("zero" | "zeros"), _) => {
                    Contents::Constant(scope.formula_at(place.clone(), &Value::Int(0))?)
                }
                _ => scope.optional(&file.fill)?.map_or(Contents::Poison, Contents::Constant),
            };
            // A spec-wide tolerance is meant for reals: counts and indices stay exact.
            let tolerance = file.tolerance.as_ref().or(tolerance.filter(|_| element.is_real()));
            let tolerance = tolerance
                .map(|t| Ok(([scope.optional(&t.absolute)?, scope.optional(&t.relative)?], t.ulp)))
                .transpose()?;
            Kind::Buffer(Box::new(BufferArg { size, contents, output, expected, tolerance }))
        };
        Ok(Self { name: file.name.clone(), place, element, kind })
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self.kind, Kind::Scalar(_))
    }

    pub fn is_output(&self) -> bool {
        matches!(&self.kind, Kind::Buffer(buffer) if buffer.output)
    }

    pub fn has_expected(&self) -> bool {
        matches!(&self.kind, Kind::Buffer(buffer) if buffer.expected.is_some())
    }

    /// Whether this is a buffer whose size reads one of the first `count` names.
    pub fn size_reads(&self, count: usize) -> bool {
        matches!(&self.kind, Kind::Buffer(b) if b.size.expr.slots().iter().any(|&slot| slot < count))
    }

    /// The argument for these values. A buffer is appended to `buffers`.
    pub fn resolve(
        &self,
        values: &[Value],
        buffers: &mut Vec<Buffer>,
    ) -> Result<Argument, SpecError> {
        let element = self.element;
        let encode = |formula: &Formula| {
            let value = formula.value(values)?;
            element.encode(&value).ok_or_else(|| formula.error(format!("{value} is no {element}")))
        };
        let buffer = match &self.kind {
            Kind::Scalar(parts) => {
                let parts: Vec<_> = parts.iter().map(encode).collect::<Result<_, _>>()?;
                return Ok(Argument::Scalar(parts.concat()));
            }
            Kind::Local(size) => return Ok(Argument::Local(size.size(values)? * element.size())),
            Kind::Buffer(buffer) => buffer,
        };
        let length = buffer.size.size(values)?;
        let fitting = |array: &ArrayFile| match array.length == length as u64 {
            true => Ok(array.digest.clone()),
            false => Err(buffer.size.error(format!(
                "`{}` has {length} elements, but its file has {}",
                self.name, array.length
            ))),
        };
        let bound = |formula: &Option<Formula>| match formula {
            None => Ok(0.0),
            Some(formula) => match formula.number(values)? {
                bound if bound >= 0.0 && bound.is_finite() => Ok(bound),
                bound => Err(formula.error(format!("{bound} is no tolerance"))),
            },
        };
        let tolerance = buffer.tolerance.as_ref().map(|([absolute, relative], ulp)| {
            Ok(Tolerance { absolute: bound(absolute)?, relative: bound(relative)?, ulp: *ulp })
        });
        buffers.push(Buffer {
            name: self.name.clone(),
            element,
            length,
            fill: match &buffer.contents {
                Contents::Poison => Fill::Poison,
                Contents::Constant(formula) => Fill::Constant(encode(formula)?),
                Contents::Random([low, high]) => Fill::Random { low: *low, high: *high },
                Contents::Array(array) => Fill::Blob(fitting(array)?),
            },
            output: buffer.output,
            expected: buffer.expected.as_ref().map(fitting).transpose()?,
            tolerance: tolerance.transpose()?,
        });
        Ok(Argument::Buffer(buffers.len() - 1))
    }
}

/// Values are drawn from `low` up to, but not including, `high`.
fn random_range(element: Element, written: Option<[f64; 2]>) -> Option<[f64; 2]> {
    let [low, high] = written.unwrap_or(if element.is_real() { [-1.0, 1.0] } else { [0.0, 100.0] });
    let top = if element.is_real() { high } else { high - 1.0 };
    let fits = |x: f64| x.is_finite() && element.encode(&Value::Float(x)).is_some();
    (low < high && fits(low) && fits(top)).then_some([low, high])
}
