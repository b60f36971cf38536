//! The tokens of OpenCL C, and what a run of them holds.

use std::sync::LazyLock;

use farm_expr::{Dialect, Expr, Value};
use itertools::Itertools;
use regex::Regex;

pub fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
}

/// Whether a token is a whole line for the preprocessor, as in a syntax tree's tokens.
pub(crate) fn is_directive(token: &str) -> bool {
    token.starts_with('#')
}

/// The value of an integer expression without names.
pub fn evaluate(tokens: &[String]) -> Option<i64> {
    value_of(tokens)?.as_i64()
}

pub(crate) fn value_of(tokens: &[String]) -> Option<Value> {
    let word = |token: &String| {
        let bare = token.trim_end_matches(['u', 'U', 'l', 'L']);
        let octal = bare.strip_prefix('0').and_then(|digits| u64::from_str_radix(digits, 8).ok());
        octal.map_or(bare.to_owned(), |number| number.to_string())
    };
    Expr::parse(&tokens.iter().map(word).join(" "), &[], Dialect::C).ok()?.eval(&[]).ok()
}

/// Whether an expression without names may have another value in C, whose numbers have 64 bits and
/// may be unsigned.
pub(crate) fn may_wrap(tokens: &[String]) -> bool {
    let has = |operators: &[&str]| tokens.iter().any(|token| operators.contains(&token.as_str()));
    let is_unsigned = tokens.iter().any(|token| token.contains(['u', 'U']));
    let mut numbers = tokens.chunks(1).filter_map(|token| value_of(token)?.as_i128());
    let is_large = numbers.any(|number| number > u32::MAX.into());
    (is_unsigned || is_large) && has(&["-", "~"]) || is_large && has(&["+", "*", "<<"])
}

/// The tokens after the bracket at `open` and before its match, split at their own commas.
pub fn bracketed(tokens: &[String], open: usize) -> (Vec<&[String]>, usize) {
    let mut parts = Vec::new();
    let mut start = open + 1;
    let mut depth = 0;
    for (at, token) in tokens.iter().enumerate().skip(open) {
        depth += i32::from(matches!(&**token, "(" | "[" | "{"));
        depth -= i32::from(matches!(&**token, ")" | "]" | "}"));
        if depth <= 0 || depth == 1 && token == "," {
            parts.push(&tokens[start.min(at)..at]);
            start = at + 1;
        }
        if depth <= 0 {
            return (parts, at + 1);
        }
    }
    (parts, tokens.len())
}

pub fn tokenize(text: &str) -> Vec<String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let literal =
            r#""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\.?[0-9](?:[eEpP][-+]|[0-9A-Za-z_.])*"#;
        let operator = r"\#\#|->|\+\+|--|&&|\|\||<<=?|>>=?|[-+*/%&|^<>=!]=|\.\.\.";
        Regex::new(&format!(r"{literal}|[A-Za-z_][0-9A-Za-z_]*|{operator}|\S")).expect("valid")
    });
    TOKEN.find_iter(text).map(|token| token.as_str().to_owned()).collect()
}
