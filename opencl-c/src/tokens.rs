//! The tokens of OpenCL C, and what a run of them holds.

use std::sync::LazyLock;

use farm_expr::{Dialect, Expr, Value};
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
    let words: Vec<_> =
        tokens.iter().map(|token| token.trim_end_matches(['u', 'U', 'l', 'L'])).collect();
    Expr::parse(&words.join(" "), &[], Dialect::C).ok()?.eval(&[]).ok()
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
