//! Users' regular expressions, compiled within one limit on the memory that they take together.

use regex::{Error, RegexBuilder, RegexSet, RegexSetBuilder};

use crate::allowance::Allowance;
use crate::spec::SpecError;

const MAX_BYTES: usize = 256 << 20;
/// What plain text takes once it is compiled, with room to spare.
const BYTES_PER_CHARACTER: usize = 128;
/// A Unicode class is a table of ranges, which is copied before the library's own limit applies.
const BYTES_PER_CLASS: usize = 4 << 10;
/// To ignore case in a class takes up to milliseconds, so it counts as this many.
const CLASSES_PER_FOLDING: usize = 100;
const SMALLEST_SET_BYTES: usize = 16 << 10;

pub struct Patterns(Allowance);

impl Default for Patterns {
    fn default() -> Self {
        let limit = MAX_BYTES >> 20;
        let refusal = format!(
            "the patterns are past the limit of {limit} MiB when compiled; \
             shorten them, or avoid \\w, \\p and (?i)"
        );
        Self(Allowance::new(MAX_BYTES, refusal))
    }
}

impl Patterns {
    /// `place` names the list, and `place_of` a pattern by its position in it.
    pub fn compile(
        &self,
        texts: &[&str],
        place: &str,
        place_of: impl Fn(usize) -> String,
    ) -> Result<RegexSet, SpecError> {
        // The library does not tell a set's size, so its limit is raised until the set fits.
        let mut bytes = SMALLEST_SET_BYTES + texts.iter().map(|text| cost(text)).sum::<usize>();
        loop {
            self.0.spend(bytes).map_err(|cause| SpecError::new(place, cause))?;
            match RegexSetBuilder::new(texts).size_limit(bytes).build() {
                Ok(set) => return Ok(set),
                Err(Error::CompiledTooBig(_)) => bytes *= 2,
                Err(error) => {
                    let located = |(index, text): (usize, &&str)| {
                        mistake(text).map(|cause| SpecError::new(place_of(index), cause))
                    };
                    let culprit = texts.iter().enumerate().find_map(located);
                    return Err(culprit.unwrap_or_else(|| SpecError::new(place, error)));
                }
            }
        }
    }
}

/// An estimate of what it takes to read a pattern, in bytes.
fn cost(text: &str) -> usize {
    let count = |starts: &[&str]| starts.iter().map(|s| text.matches(s).count()).sum::<usize>();
    let mut flags = text.split("(?").skip(1).filter_map(|rest| rest.split([':', ')', '<']).next());
    let foldings = match flags.any(|flags| flags.contains('i')) {
        true => count(&["[", r"\p", r"\P"]),
        false => 0,
    };
    let classes = count(&[r"\w", r"\W", r"\p", r"\P"]) + foldings * CLASSES_PER_FOLDING;
    text.len() * BYTES_PER_CHARACTER + classes * BYTES_PER_CLASS
}

/// With no room to compile in, the pattern is only parsed.
fn mistake(text: &str) -> Option<String> {
    let Err(Error::Syntax(error)) = RegexBuilder::new(text).size_limit(0).build() else {
        return None;
    };
    let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
    Some(format!("`{text:.80}` is not a regular expression: {cause}"))
}
