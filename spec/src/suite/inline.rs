//! Arrays that are written in the suite itself, as a list or as a formula of the index `i`.
//!
//! Small ones are worked out when the suite is submitted. That shows a mistake in any element at
//! once.

use std::collections::BTreeMap;

use farm_data::{Buffer, Fill};
use farm_model::Digest;

use crate::allowance::Allowance;

/// The most that one test's inline arrays may hold, since they travel with it.
const MAX_INLINE_BYTES: usize = 256 << 10;

pub type Inline = BTreeMap<Digest, Vec<u8>>;

/// Moves the buffer's lists and small formulas into `inline`.
pub fn work_out(
    buffer: &mut Buffer,
    inline: &mut Inline,
    evaluation: &Allowance,
) -> Result<(), String> {
    let mut as_blob = |buffer: &Buffer, fill: &Fill| {
        let held: usize = inline.values().map(Vec::len).sum();
        let bytes = match fill {
            Fill::Listed(bytes) if held + bytes.len() > MAX_INLINE_BYTES => {
                let limit = MAX_INLINE_BYTES >> 10;
                return Err(format!(
                    "the test's lists are past the limit of {limit} KiB; use a .npy file"
                ));
            }
            Fill::Listed(bytes) => bytes.clone(),
            _ if held + buffer.bytes() > MAX_INLINE_BYTES => return Ok(fill.clone()),
            Fill::Constant(one) => one.repeat(buffer.length),
            Fill::Formula(formula) => {
                evaluation.spend(buffer.length * formula.operations())?;
                formula.elements(buffer.element, 0..buffer.length)?
            }
            Fill::Poison
            | Fill::Random { .. }
            | Fill::RandomWide { .. }
            | Fill::Blob(_)
            | Fill::Fields(_) => {
                return Ok(fill.clone());
            }
        };
        let digest = Digest::of(&bytes);
        inline.insert(digest.clone(), bytes);
        Ok(Fill::Blob(digest))
    };
    if !matches!(buffer.fill, Fill::Constant(_)) {
        buffer.fill = as_blob(buffer, &buffer.fill)?;
    }
    buffer.expected = buffer.expected.as_ref().map(|fill| as_blob(buffer, fill)).transpose()?;
    Ok(())
}
