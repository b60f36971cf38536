//! What can be done with a parsed expression.

use crate::bounds::{self, Bounds};
use crate::tree::{Dialect, ExprError, Node};
use crate::value::Value;
use crate::{eval, parse};

/// A parsed expression whose names are resolved to positions in a list of values.
#[derive(Clone, Debug)]
pub struct Expr {
    pub(crate) root: Node,
}

impl Expr {
    pub fn parse(text: &str, names: &[String], dialect: Dialect) -> Result<Self, ExprError> {
        parse::parse(text, names, dialect).map(|root| Self { root })
    }

    pub fn constant(value: Value) -> Self {
        Self { root: Node::Const(value) }
    }

    /// `values` lines up with the `names` that the expression was parsed against.
    pub fn eval(&self, values: &[Value]) -> Result<Value, ExprError> {
        eval::eval(&self.root, values)
    }

    /// What it can come to, given that for each name. `None` if that is not known, or it may fail.
    pub fn bounds(&self, of_name: &impl Fn(usize) -> Option<Bounds>) -> Option<Bounds> {
        bounds::bounds(&self.root, of_name)
    }

    /// The most steps that one evaluation takes.
    pub fn operations(&self) -> usize {
        self.root.measure().0
    }

    /// Positions of the names that the expression reads, ascending.
    pub fn slots(&self) -> Vec<usize> {
        let mut slots = Vec::new();
        self.root.collect_slots(&mut slots);
        slots.sort_unstable();
        slots.dedup();
        slots
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Property tests use a fixed seed, so that a failure repeats.
    pub(crate) fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
        proptest::test_runner::Config {
            cases,
            rng_seed: proptest::test_runner::RngSeed::Fixed(7),
            failure_persistence: None,
            ..Default::default()
        }
    }

    fn run(text: &str, dialect: Dialect) -> Result<Value, ExprError> {
        let names = ["N".to_owned(), "T".to_owned()];
        Expr::parse(text, &names, dialect)?.eval(&[Value::Int(7), "float".into()])
    }

    #[test]
    fn integer_expressions_follow_c() {
        for (text, expected) in [
            ("1 + 2 * 3", 7),
            ("N / 2", 3),
            ("-N / 2", -3),
            ("-N // 2", -4),
            ("-N % 2", -1),
            ("10 - 4 - 3", 3),
            ("2 ** 3 ** 2", 512),
            ("-2 ** 2", -4),
            ("1 << 4 >> 1", 8),
            ("N & N - 1 | 8", 14),
            ("0x10", 16),
            ("ceil_div(N, 2) + round_up(N, 4)", 12),
            ("min(N, 3, 5) * max(1, 2)", 6),
            ("N > 5 ? 1 : N > 3 ? 2 : 3", 1),
            ("4 if N < 5 else 6", 6),
            ("!N || N == 7 && true", 1),
            ("not N == 7 or False", 0),
            ("1 < N < 5", 0),
            ("N in [1, 7] and N not in (2, 3)", 1),
            ("T == 'float'", 1),
            ("N == 7 || 1 / 0", 1),
        ] {
            assert_eq!(run(text, Dialect::C), Ok(Value::Int(expected)), "{text}");
        }
    }

    #[test]
    fn integers_of_64_bits_stay_exact() {
        for (text, expected) in [
            ("N ? 18446744073709551615 : 0", "18446744073709551615"),
            ("0x8000000000000001", "9223372036854775809"),
            ("-9223372036854775808", "-9223372036854775808"),
            ("N < 18446744073709551614 < 18446744073709551615", "1"),
            ("18446744073709551614 == 18446744073709551615", "0"),
        ] {
            assert_eq!(run(text, Dialect::C).unwrap().to_string(), expected);
        }
    }

    #[test]
    fn python_dialect_divides_exactly() {
        assert_eq!(run("N / 2", Dialect::Python), Ok(Value::Float(3.5)));
        assert_eq!(run("-N % 2", Dialect::Python), Ok(Value::Int(1)));
        assert_eq!(run("N % (4 / 2) == 1", Dialect::Python), Ok(Value::Int(1)));
    }

    #[test]
    fn errors_name_their_cause() {
        for (text, expected) in [
            ("N / 0", "division by zero"),
            ("N % (N - 7)", "division by zero"),
            ("n + 1", "undefined name `n` (known names: N, T)"),
            ("N +", "ends too early"),
            ("N N", "unexpected `N`"),
            ("N = 3", "unexpected `=`"),
            ("sqrt(N)", "unknown function `sqrt`"),
            ("2 ** 80", "64 bits"),
            ("1 << 63", "64 bits"),
            ("18446744073709551616", "the integer 18446744073709551616 does not fit in 64 bits"),
            ("0x10000000000000000", "does not fit in 64 bits"),
            ("9223372036854775808 - 1", "9223372036854775808 is past the limit of 2^63 - 1"),
            ("T + 1", "`float` is not a number"),
        ] {
            let message = run(text, Dialect::C).unwrap_err().to_string();
            assert!(message.contains(expected), "{text}: {message}");
        }
    }

    #[test]
    fn oversized_expressions_are_refused() {
        let nested = format!("{}1{}", "(".repeat(500), ")".repeat(500));
        let doubling = (0..30).fold("N".to_owned(), |inner, _| format!("1 < ({inner}) < 2"));
        for text in
            [nested, doubling, "1+".repeat(500) + "1", "-".repeat(3000) + "1", "1".repeat(5000)]
        {
            assert_eq!(run(&text, Dialect::C), Err(ExprError::TooLarge));
        }
    }

    proptest! {
        #![proptest_config(seeded_cases(2000))]

        #[test]
        fn parentheses_never_change_a_result(text in "[-+*/%<>=!&|?:N0-9 .]{1,12}") {
            if let Ok(value) = run(&text, Dialect::C) {
                prop_assert_eq!(run(&format!("({text})"), Dialect::C), Ok(value));
            }
        }
    }
}
