//! The Python lists in which specs and T1 files give a parameter's values, read without running Python.

use farm_expr::{Dialect, Expr, Value};
use regex::regex;

use super::files::MAX_TEXT_BYTES;
use super::limits::operations;
use crate::allowance::Allowance;

const MAX_VALUES: usize = u16::MAX as usize;
const MAX_BYTES: usize = 64 << 10;
const MAX_DEPTH: usize = 32;
/// For working out all of a file's values.
const MAX_OPERATIONS: usize = 10_000_000;

/// For working a file's values out, and for their size when they are written out.
pub fn allowances() -> (Allowance, Allowance) {
    let limit = MAX_TEXT_BYTES >> 20;
    let refusal = format!("the values are past the limit of {limit} MiB when written out");
    (operations(MAX_OPERATIONS, "the values"), Allowance::new(MAX_TEXT_BYTES, refusal))
}

pub fn spend_written(values: &[Value], written: &Allowance) -> Result<(), String> {
    values.iter().try_for_each(|value| written.spend(value.to_string().len() + ", ".len()))
}

/// Reads lists, `range`s and comprehensions over either, joined by `+`.
pub fn parse(text: &str, operations: &Allowance) -> Result<Vec<Value>, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("the list is past the limit of {MAX_BYTES} bytes"));
    }
    sum(text, 0, operations)
}

fn sum(text: &str, depth: usize, operations: &Allowance) -> Result<Vec<Value>, String> {
    if depth > MAX_DEPTH {
        return Err(format!("the lists nest deeper than {MAX_DEPTH}"));
    }
    let mut values = Vec::new();
    for term in split(text, '+') {
        let more = term_values(term.trim(), depth, operations)?;
        operations.spend(more.len())?;
        values.extend(more);
        if values.len() > MAX_VALUES {
            return Err(format!("a parameter has at most {MAX_VALUES} values"));
        }
    }
    Ok(values)
}

fn term_values(term: &str, depth: usize, operations: &Allowance) -> Result<Vec<Value>, String> {
    let comprehension = regex!(r"(?s)^(.+?)\sfor\s+([A-Za-z0-9_]+)\s+in\s(.+?)(?:\sif\s(.+))?$");
    let inside = |open: &str, close: char| term.strip_prefix(open)?.strip_suffix(close);
    if let Some(inner) = inside("list(", ')') {
        return sum(inner, depth + 1, operations);
    }
    if let Some(bounds) = inside("range(", ')') {
        return range(&items(bounds, operations)?);
    }
    let list = inside("[", ']').or(inside("(", ')'));
    let list =
        list.ok_or_else(|| format!("`{term:.60}` is not a list, a range or a comprehension"))?;
    let Some(parts) = comprehension.captures(list) else { return items(list, operations) };
    let names = [parts[2].to_owned()];
    let item = expression(&parts[1], &names)?;
    let condition = expression(parts.get(4).map_or("1", |c| c.as_str()), &names)?;
    let inputs = sum(&parts[3], depth + 1, operations)?;
    operations.spend(inputs.len().max(1) * (item.operations() + condition.operations()))?;
    let mut values = Vec::new();
    for value in inputs {
        let eval = |expr: &Expr| {
            expr.eval(std::slice::from_ref(&value)).map_err(|error| error.to_string())
        };
        if eval(&condition)?.is_true() {
            values.push(eval(&item)?);
        }
    }
    Ok(values)
}

fn expression(text: &str, names: &[String]) -> Result<Expr, String> {
    Expr::parse(text, names, Dialect::Python)
        .map_err(|error| format!("in `{:.60}`: {error}", text.trim()))
}

pub fn constant(text: &str) -> Result<Value, String> {
    expression(text, &[])?.eval(&[]).map_err(|error| error.to_string())
}

fn items(list: &str, operations: &Allowance) -> Result<Vec<Value>, String> {
    let value = |item| {
        let expr = expression(item, &[])?;
        operations.spend(expr.operations())?;
        expr.eval(&[]).map_err(|error| error.to_string())
    };
    split(list, ',').filter(|item| !item.trim().is_empty()).map(value).collect()
}

fn range(bounds: &[Value]) -> Result<Vec<Value>, String> {
    let (start, end, step) =
        match bounds.iter().map(Value::as_i64).collect::<Option<Vec<_>>>().as_deref() {
            Some(&[end]) => (0, end, 1),
            Some(&[start, end]) => (start, end, 1),
            Some(&[start, end, step]) if step != 0 => (start, end, step),
            _ => return Err("range() takes one to three integers, and a step other than 0".into()),
        };
    let steps = std::iter::successors(Some(start), |value| value.checked_add(step));
    let within = steps.take_while(|value| if step > 0 { *value < end } else { *value > end });
    Ok(within.take(MAX_VALUES + 1).map(Value::Int).collect())
}

/// Splits at each `separator` that is outside brackets and quotes.
fn split(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0_i32;
    let mut quote = None;
    text.split(move |c: char| {
        match c {
            _ if quote.is_some() => quote = quote.filter(|open| *open != c),
            '\'' | '"' => quote = Some(c),
            '[' | '(' => depth += 1,
            ']' | ')' => depth -= 1,
            _ => return depth == 0 && c == separator,
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<Value>, String> {
        super::parse(text, &Allowance::new(usize::MAX, String::new()))
    }

    #[test]
    fn python_lists_give_pythons_values() {
        for (text, expected) in [
            ("[1, 2 + 1, ]", "1 3"),
            ("[True, False]", "1 0"),
            ("['a,b', 0.5]", "a,b 0.5"),
            ("[1] + list(range(32, 96+1, 32))", "1 32 64 96"),
            ("range(3, 0, -1)", "3 2 1"),
            ("[2**i for i in range(0, 6) if i % 2 == 1]", "2 8 32"),
        ] {
            let values: Vec<_> = parse(text).unwrap().iter().map(Value::to_string).collect();
            assert_eq!(values.join(" "), expected);
        }
        for text in ["range(10**12)", "range(0, 5, 0)", "__import__('os')", "[open('x')]"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
