//! Errors that point into a file that a user wrote.

use std::fmt::Display;
use std::ops::Range;

use farm_expr::{Bindings, describe};
use serde::de::DeserializeOwned;

/// A refusal may quote its input, which may be megabytes long.
const MAX_CHARACTERS: usize = 2000;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{place}: {cause}")]
pub struct SpecError {
    /// `file:line:column`, or as much of that as is known.
    pub place: String,
    pub cause: String,
}

impl SpecError {
    pub fn new(place: impl Display, cause: impl Display) -> Self {
        Self { place: shortened(place.to_string()), cause: shortened(cause.to_string()) }
    }

    /// Names the configuration that shows the error.
    pub(super) fn with(self, parameters: &Bindings) -> Self {
        Self::new(self.place, format!("{}, with {}", self.cause, describe(parameters)))
    }
}

/// Keeps both ends, since what is wrong with a quoted word may come before or after it.
fn shortened(text: String) -> String {
    let mut starts = text.char_indices().map(|(start, _)| start);
    match (starts.nth(MAX_CHARACTERS / 2), starts.nth_back(MAX_CHARACTERS / 2)) {
        (Some(head), Some(tail)) => format!("{}…{}", &text[..head], &text[tail..]),
        _ => text,
    }
}

/// A TOML file's name and text, for turning byte offsets into places.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

impl Document<'_> {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, SpecError> {
        toml::from_str(self.text).map_err(|error| match error.span() {
            Some(span) if !span.is_empty() || span.start > 0 => self.error(span, error.message()),
            _ => SpecError::new(self.name, error.message()),
        })
    }

    pub fn place(&self, span: Range<usize>) -> String {
        // A converted file's text is not what its user wrote, so a line number would mislead.
        if self.name.to_lowercase().ends_with(".json") {
            return self.name.to_owned();
        }
        let before = self.text.get(..span.start).unwrap_or(self.text);
        let line = before.rsplit('\n').next().unwrap_or_default();
        format!("{}:{}:{}", self.name, before.matches('\n').count() + 1, line.chars().count() + 1)
    }

    pub fn error(&self, span: Range<usize>, cause: impl Display) -> SpecError {
        SpecError::new(self.place(span), cause)
    }
}
