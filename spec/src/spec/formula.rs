//! Expressions that remember where they were written.

use std::ops::Range;
use std::str::FromStr;

use farm_expr::{Dialect, Expr, Value};
use strum::VariantNames;
use toml::Spanned;

use super::error::{Document, SpecError};
use super::place::Place;
use super::written::Many;
use crate::allowance::Allowance;

#[derive(Clone)]
pub struct Formula {
    pub expr: Expr,
    pub place: Place,
    pub text: String,
    /// The formula was written as a number, which may be one that no expression can give, such as NaN.
    pub is_number: bool,
}

/// What a file's formulas are parsed against.
pub struct Scope<'a> {
    pub document: Document<'a>,
    /// The document as a place.
    pub file: &'a Place,
    /// Shared by all of the file's formulas.
    pub operations: &'a Allowance,
    pub names: Vec<String>,
    pub dialect: Dialect,
}

impl Scope<'_> {
    /// The scope with more names after its own, which come first where one is in both.
    pub fn with(&self, more: &[String]) -> Self {
        Self { names: [&self.names, more].concat(), ..*self }
    }

    pub fn error(&self, span: Range<usize>, cause: impl std::fmt::Display) -> SpecError {
        self.document.error(span, cause)
    }

    /// One of an enum's words, in any case.
    pub fn word<T: FromStr + VariantNames>(
        &self,
        written: &Spanned<String>,
        what: &str,
    ) -> Result<T, SpecError> {
        written.get_ref().trim().parse().map_err(|_| {
            let known = T::VARIANTS.join(", ");
            self.error(written.span(), format!("unknown {what} `{written}` (there are {known})"))
        })
    }

    pub fn formula(&self, written: &Spanned<Value>) -> Result<Formula, SpecError> {
        self.formula_at(self.file.at(written.span()), written.get_ref())
    }

    pub fn formula_at(&self, place: Place, written: &Value) -> Result<Formula, SpecError> {
        let text = written.to_string();
        let expr = match written {
            Value::Text(_) => Expr::parse(&text, &self.names, self.dialect)
                .map_err(|error| SpecError::new(&place, format!("in `{text:.80}`: {error}")))?,
            number => Expr::constant(number.clone()),
        };
        self.operations.spend(expr.operations()).map_err(|cause| SpecError::new(&place, cause))?;
        Ok(Formula { expr, place, text, is_number: written.as_f64().is_some() })
    }

    pub fn optional(&self, written: &Option<Spanned<Value>>) -> Result<Option<Formula>, SpecError> {
        written.as_ref().map(|written| self.formula(written)).transpose()
    }

    pub fn formulas(&self, written: &[Spanned<Value>]) -> Result<Vec<Formula>, SpecError> {
        written.iter().map(|item| self.formula(item)).collect()
    }

    /// A real number, or a real and an imaginary part.
    pub fn parts(&self, written: &Spanned<Many<Value>>) -> Result<Vec<Formula>, SpecError> {
        let place = self.file.at(written.span());
        written.get_ref().items().iter().map(|item| self.formula_at(place.clone(), item)).collect()
    }
}

impl Formula {
    pub fn error(&self, cause: impl std::fmt::Display) -> SpecError {
        SpecError::new(&self.place, format!("in `{}`: {cause}", self.text))
    }

    pub fn value(&self, values: &[Value]) -> Result<Value, SpecError> {
        self.expr.eval(values).map_err(|error| self.error(error))
    }

    pub fn number(&self, values: &[Value]) -> Result<f64, SpecError> {
        let value = self.value(values)?;
        let number = value.rounded().filter(|number| number.is_finite());
        number.ok_or_else(|| self.error(format!("`{value}` is not a finite number")))
    }

    pub fn size(&self, values: &[Value]) -> Result<usize, SpecError> {
        self.value(values)?.as_size(1).map_err(|cause| self.error(cause))
    }

    /// Whether the formula reads one of the first `count` names.
    pub fn reads_any_of(&self, count: usize) -> bool {
        self.expr.slots().first().is_some_and(|slot| *slot < count)
    }
}

/// The value of what [`Scope::parts`] gave, or the real `default` if there are no parts.
pub fn complex(parts: &[Formula], default: f64, values: &[Value]) -> Result<[f64; 2], SpecError> {
    let part = |at: usize, default| parts.get(at).map_or(Ok(default), |part| part.number(values));
    Ok([part(0, default)?, part(1, 0.0)?])
}

/// A switch that is not written is off.
pub fn is_on(switch: &Option<Formula>, values: &[Value]) -> Result<bool, SpecError> {
    switch.as_ref().map_or(Ok(false), |switch| Ok(switch.value(values)?.is_true()))
}
