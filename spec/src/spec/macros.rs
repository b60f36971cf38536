//! What may be a macro's name and value.

use farm_expr::{Bindings, MAX_MACRO_BYTES, Value, is_identifier};
use toml::Spanned;

use super::error::{Document, SpecError};
use super::written::{Table, bindings};

/// A table of macros that a test or a step defines.
pub fn defines(table: &Table<Spanned<Value>>, document: Document) -> Result<Bindings, SpecError> {
    for (name, value) in table {
        check_macro_name(name, document)?;
        check_macro_value(value, document)?;
    }
    Ok(bindings(table))
}

pub fn check_macro_name(name: &Spanned<String>, document: Document) -> Result<(), SpecError> {
    let text = name.get_ref();
    match is_identifier(text) {
        true => Ok(()),
        false => Err(document.error(name.span(), format!("`{text}` cannot be a macro's name"))),
    }
}

pub fn check_macro_value(value: &Spanned<Value>, document: Document) -> Result<(), SpecError> {
    if value.get_ref().fits_a_macro() {
        return Ok(());
    }
    let cause = format!(
        "this cannot be a macro's value, which is a finite number or one line of at most \
         {MAX_MACRO_BYTES} bytes"
    );
    Err(document.error(value.span(), cause))
}
