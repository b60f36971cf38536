//! What moves a struct's fields from their usual places: attributes, and `#pragma pack`.

use super::tokens::{bracketed, evaluate, is_name};

/// The attribute by which the preprocessor hands a `#pragma pack` on to each struct under it.
pub(crate) const PRAGMA: &str = "__pragma_pack";

/// The attributes of a struct or of a variable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Packing {
    pub is_packed: bool,
    /// The least alignment. It is zero if it cannot be worked out, as for `aligned` alone.
    pub aligned: Option<usize>,
    /// The greatest alignment of a struct's fields, from `#pragma pack`.
    pub limit: Option<usize>,
}

impl Packing {
    /// Adds the `__attribute__((…))`s that start at `at`, and gives where they end.
    pub(crate) fn read(&mut self, tokens: &[String], mut at: usize) -> usize {
        while tokens.get(at).is_some_and(|token| token == "__attribute__") {
            for attribute in bracketed(tokens, at + 2).0 {
                let Some((name, argument)) = attribute.split_first() else { continue };
                let number = evaluate(argument).and_then(|number| usize::try_from(number).ok());
                let alignment = number.filter(|number| number.is_power_of_two()).unwrap_or(0);
                match name.trim_matches('_') {
                    "packed" => self.is_packed = true,
                    "aligned" if alignment == 0 || self.aligned == Some(0) => {
                        self.aligned = Some(0)
                    }
                    "aligned" => self.aligned = self.aligned.max(Some(alignment)),
                    _ if name == PRAGMA => self.limit = Some(alignment),
                    _ => {}
                }
            }
            at = bracketed(tokens, at + 1).1;
        }
        at
    }
}

/// The state of `#pragma pack`.
#[derive(Default)]
pub(crate) struct PackPragmas {
    limit: Option<i64>,
    /// Each `push`, with its label and the limit before it.
    stack: Vec<(Option<String>, Option<i64>)>,
}

impl PackPragmas {
    /// `tokens` are what follows `pack`, such as `(push, label, 2)`.
    pub fn apply(&mut self, tokens: &[String]) {
        let mut parts = bracketed(tokens, 0).0;
        parts.retain(|part| !part.is_empty());
        let number = parts.last().and_then(|part| evaluate(part));
        // Compilers ignore the whole pragma then.
        if number.is_some_and(|number| ![0, 1, 2, 4, 8, 16].contains(&number)) {
            return;
        }
        let label = parts.get(1).map(|part| part[0].clone()).filter(|word| is_name(word));
        match parts.first().map(|part| &*part[0]) {
            None => self.limit = None,
            Some("push") => self.stack.push((label, self.limit)),
            Some("pop") => {
                let pushed =
                    self.stack.iter().rposition(|(own, _)| label.is_none() || *own == label);
                if let Some(depth) = pushed {
                    self.limit = self.stack[depth].1;
                    self.stack.truncate(depth);
                }
            }
            Some(_) => {}
        }
        if let Some(number) = number {
            self.limit = Some(number).filter(|number| *number > 0);
        }
    }

    /// What to put before `tokens`, if they start a struct's definition while a limit holds.
    pub fn attribute_for(&self, tokens: &[String]) -> Option<[String; 9]> {
        let limit = self.limit.filter(|_| tokens[0] == "struct")?.to_string();
        let tag = Packing::default().read(tokens, 1);
        let open = tag + usize::from(tokens.get(tag).is_some_and(|token| is_name(token)));
        let attribute = ["__attribute__", "(", "(", PRAGMA, "(", &limit, ")", ")", ")"];
        tokens.get(open).is_none_or(|token| token == "{").then(|| attribute.map(String::from))
    }
}
