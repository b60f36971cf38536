//! Has a C parser read OpenCL C, by putting C's words in the places of OpenCL's own.

use lang_c::ast::TranslationUnit;
use lang_c::driver::{Config, parse_preprocessed};

use super::error::Unreadable;
use crate::declarations::{OPENCL_QUALIFIERS, builtin_type};
use crate::tokens::{bracketed, is_directive};

const MAX_TOKENS: usize = 50_000;
/// The parser's time grows with the square of this.
const MAX_TOKENS_IN_A_ROW: usize = 2_000;
const MAX_NESTING: i32 = 100;
const FURTHER_TYPES: [&str; 6] = [
    "atomic_long",
    "atomic_ulong",
    "atomic_flag",
    "cl_mem_fence_flags",
    "memory_order",
    "memory_scope",
];

/// The tree, and where each token starts in the text that it points into.
pub fn parse(tokens: &[String]) -> Result<(TranslationUnit, Vec<usize>), Unreadable> {
    let mut text = String::new();
    let mut starts = Vec::new();
    let mut depth = 0;
    let mut in_a_row = 0;
    let mut attribute_end = 0;
    for (at, token) in tokens.iter().enumerate() {
        depth += i32::from(matches!(&**token, "(" | "[" | "{"));
        depth -= i32::from(matches!(&**token, ")" | "]" | "}"));
        in_a_row = if matches!(&**token, ";" | ",") { 0 } else { in_a_row + 1 };
        if depth > MAX_NESTING || at == MAX_TOKENS || in_a_row > MAX_TOKENS_IN_A_ROW {
            return Err(Unreadable::TooLarge);
        }
        if token == "__attribute__" {
            attribute_end = bracketed(tokens, at + 1).1;
        }
        starts.push(text.len());
        text.extend([if at < attribute_end { "" } else { in_c(token) }, " "]);
    }
    match parse_preprocessed(&Config::with_clang(), text) {
        Ok(parsed) => Ok((parsed.unit, starts)),
        Err(error) => {
            let at = starts.partition_point(|start| *start < error.offset);
            Err(Unreadable::Syntax(excerpt(tokens, at)))
        }
    }
}

fn in_c(token: &str) -> &str {
    let is_half = token.starts_with(|first: char| first.is_ascii_digit() || first == '.')
        && token.ends_with(['h', 'H']);
    match token {
        "void" | "float" | "double" => token,
        "vec_step" => "sizeof",
        _ if is_half => "1.0",
        _ if is_directive(token) => "",
        _ if OPENCL_QUALIFIERS.contains(&token.strip_prefix("__").unwrap_or(token)) => "const",
        _ if builtin_type(token).is_some() || FURTHER_TYPES.contains(&token) => "int",
        _ => token,
    }
}

pub fn excerpt(tokens: &[String], at: usize) -> String {
    let near = tokens.iter().skip(at.saturating_sub(3)).take(7);
    format!("{:.80}", Vec::from_iter(near.map(String::as_str)).join(" "))
}
