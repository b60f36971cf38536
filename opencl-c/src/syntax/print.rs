//! Tokens as text that a person can read.

use crate::tokens::{is_directive, is_name};

const WIDTH: usize = 110;
const KEYWORDS: [&str; 8] = ["if", "else", "for", "while", "do", "switch", "case", "return"];

#[derive(Default)]
struct Printer {
    text: String,
    line: String,
    /// For each open brace: whether it holds statements, and not values.
    braces: Vec<bool>,
    brackets: usize,
}

/// An empty token is left out.
pub fn print<'a>(tokens: impl IntoIterator<Item = &'a str>) -> String {
    let tokens: Vec<_> = tokens.into_iter().filter(|token| !token.is_empty()).collect();
    let word = |at: usize| tokens.get(at).copied().unwrap_or("");
    let mut printer = Printer::default();
    for (at, token) in tokens.iter().enumerate() {
        let before = [word(at.wrapping_sub(2)), word(at.wrapping_sub(1))];
        printer.add(before, token, word(at + 1));
    }
    printer.end_line();
    printer.text
}

impl Printer {
    fn add(&mut self, before: [&str; 2], token: &str, next: &str) {
        if is_directive(token) {
            self.end_line();
            return self.text.extend([token, "\n"]);
        }
        let closes_block = token == "}" && self.braces.pop() == Some(true);
        if closes_block || self.line.len() + token.len() > WIDTH && before[1] == "," {
            self.end_line();
        }
        if self.line.is_empty() {
            let is_continued = self.brackets > 0 && before[1] != ";";
            self.line = "    ".repeat(self.braces.len() + usize::from(is_continued));
        } else if needs_space(before, token) {
            self.line.push(' ');
        }
        self.line += token;
        match token {
            "(" => self.brackets += 1,
            ")" => self.brackets = self.brackets.saturating_sub(1),
            "{" => self.braces.push(before[1] != "=" && self.braces.last() != Some(&false)),
            _ => {}
        }
        let ends_block = closes_block && !["else", ";", ",", ")"].contains(&next);
        if ends_block
            || token == ";" && self.brackets == 0
            || token == "{" && self.braces.last() == Some(&true)
        {
            self.end_line();
            self.text += if ends_block && self.braces.is_empty() { "\n" } else { "" };
        }
    }

    fn end_line(&mut self) {
        if !self.line.is_empty() {
            self.text.extend([&std::mem::take(&mut self.line), "\n"]);
        }
    }
}

/// Two operators always get one, so that they cannot become a third.
fn needs_space([earlier, last]: [&str; 2], token: &str) -> bool {
    let is_word = |token: &str| {
        token.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
    };
    let ends_operand =
        |token: &str| is_word(token) && !KEYWORDS.contains(&token) || [")", "]"].contains(&token);
    match (last, token) {
        ("(" | "[" | "." | "->", _) | (_, ")" | "]" | "," | ";" | "->") => false,
        (_, "(" | "[" | "." | "++" | "--") if ends_operand(last) => !is_name(last) && is_word(last),
        ("-" | "+" | "*" | "&" | "!" | "~" | "++" | "--", _) if is_word(token) || token == "(" => {
            ends_operand(earlier)
        }
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tokens::tokenize;

    #[test]
    fn printed_text_has_the_same_tokens() {
        let source = "int t[2] = {1, 2}; void f(int *p) { for (int i = 0; i < 2; ++i) p[i] = - -i + +*p / *p & &t; \
            if (!p->x) { p++; } else return; s = (float2)(1.f, .5f).x - --s; }";
        let tokens = tokenize(source);
        let printed = print(tokens.iter().map(String::as_str));
        assert_eq!(tokenize(&printed), tokens);
        assert!(
            printed.contains("\n    if (!p->x) {\n        p++;\n    } else return;\n"),
            "{printed}"
        );
    }
}
