//! Where something was written.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::error::Document;

/// A place's line is counted only when it is shown: doing so for every formula takes quadratic time.
#[derive(Clone)]
pub struct Place {
    name: Arc<str>,
    text: Arc<str>,
    offset: Option<usize>,
}

impl Place {
    /// A whole file. It copies the text, which the places within it share.
    pub fn of(document: Document) -> Self {
        Self { name: document.name.into(), text: document.text.into(), offset: None }
    }

    pub fn flag(name: &str) -> Self {
        Self::of(Document { name, text: "" })
    }

    pub fn at(&self, span: Range<usize>) -> Self {
        Self { offset: Some(span.start), ..self.clone() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let document = Document { name: &self.name, text: &self.text };
        match self.offset {
            Some(offset) => f.write_str(&document.place(offset..offset)),
            None => f.write_str(document.name),
        }
    }
}
