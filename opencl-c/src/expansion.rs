//! The macros that a source has defined, and what its tokens become through them.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};

use crate::tokens::bracketed;

const MAX_TOKENS: usize = 4_000_000;
const MAX_DEPTH: usize = 64;
/// Marks a macro's name that has come out of that macro, and so is never expanded.
pub const FINAL: char = '\u{1}';

pub struct Macro {
    parameters: Option<Vec<String>>,
    body: Vec<String>,
}

#[derive(Default)]
pub struct Expander {
    pub macros: HashMap<String, Macro>,
    tokens_spent: Cell<usize>,
}

impl Expander {
    fn spend(&self, tokens: usize) -> Result<(), String> {
        self.tokens_spent.update(|spent| spent + tokens);
        let refusal = || format!("its macros expand past the limit of {MAX_TOKENS} tokens");
        (self.tokens_spent.get() <= MAX_TOKENS).then_some(()).ok_or_else(refusal)
    }

    /// `open` holds the macros that are being expanded, which stay as they are inside themselves.
    pub fn expand(
        &self,
        tokens: Vec<String>,
        open: &mut Vec<String>,
    ) -> Result<Vec<String>, String> {
        if open.len() > MAX_DEPTH {
            return Err(format!("its macros nest deeper than {MAX_DEPTH}"));
        }
        self.spend(tokens.len())?;
        let mut out = Vec::new();
        let mut at = 0;
        // An expansion may end in a macro's name, whose arguments follow it.
        let mut carried = None;
        while let Some(name) = carried.take().or_else(|| (tokens.get(at).cloned(), at += 1).0) {
            let is_called = |at: usize| tokens.get(at).is_some_and(|next| next == "(");
            if open.contains(&name) {
                out.push(format!("{FINAL}{name}"));
                continue;
            }
            let found = self.macros.get(&name);
            let Some(found) = found.filter(|found| found.parameters.is_none() || is_called(at))
            else {
                out.push(name);
                continue;
            };
            let mut arguments = Vec::new();
            if found.parameters.is_some() {
                (arguments, at) = bracketed(&tokens, at);
            }
            let body = self.substitute(found, &arguments, open)?;
            open.push(name);
            let mut expansion = self.expand(body, open)?;
            open.pop();
            carried = expansion.pop_if(|_| is_called(at));
            out.extend(expansion);
        }
        Ok(out)
    }

    fn substitute(
        &self,
        Macro { parameters, body }: &Macro,
        arguments: &[&[String]],
        open: &mut Vec<String>,
    ) -> Result<Vec<String>, String> {
        let mut out: Vec<String> = Vec::new();
        // Nothing is pasted to an empty argument, or to the comma of `, ## __VA_ARGS__`.
        let mut can_be_pasted_to = false;
        let names = parameters.as_deref().unwrap_or_default();
        for (at, token) in
            body.iter().enumerate().filter(|(_, token)| *token != "##" && *token != "#")
        {
            let is_pasted = at > 0 && body[at - 1] == "##";
            let is_raw = is_pasted || body.get(at + 1).is_some_and(|next| next == "##");
            let position = |name: &str| names.iter().position(|own| own == name);
            // GNU C lets the remaining arguments have a name, as in `rest...`.
            let of_rest = format!("{}...", if token == "__VA_ARGS__" { "" } else { token });
            let argument = match position(&of_rest) {
                Some(first) => {
                    Some(arguments.get(first..).unwrap_or_default().join(&",".to_owned()))
                }
                None => position(token).map(|n| arguments.get(n).copied().unwrap_or(&[]).to_vec()),
            };
            let mut tokens = VecDeque::from(match argument {
                None => vec![token.clone()],
                Some(argument) if at > 0 && body[at - 1] == "#" => {
                    vec![format!("{:?}", spelling(&argument))]
                }
                Some(argument) if is_raw => argument,
                Some(argument) => {
                    // The empty name counts as a level, but hides no macro.
                    open.push(String::new());
                    (self.expand(argument, open)?, open.pop()).0
                }
            });
            self.spend(tokens.iter().map(|token| token.len().div_ceil(16)).sum())?;
            let is_joined = is_pasted && can_be_pasted_to;
            can_be_pasted_to = tokens.back().map_or(is_joined, |last| last != ",");
            if let Some(last) = out.last_mut().filter(|_| is_joined) {
                last.extend(tokens.pop_front());
                last.retain(|letter| letter != FINAL);
            }
            out.extend(tokens);
        }
        Ok(out)
    }
}

/// With spaces only where two words would run together.
fn spelling(tokens: &[String]) -> String {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    tokens.iter().map(|token| token.trim_start_matches(FINAL)).fold(String::new(), |text, token| {
        let gap =
            if text.ends_with(is_in_word) && token.starts_with(is_in_word) { " " } else { "" };
        text + gap + token
    })
}

impl Macro {
    /// `tokens` start with its name.
    pub fn parse(has_bracket_after_name: bool, tokens: &[String]) -> Self {
        if !has_bracket_after_name || tokens.get(1).is_none_or(|next| next != "(") {
            return Self { parameters: None, body: tokens[1..].to_vec() };
        }
        let (parameters, end) = bracketed(tokens, 1);
        let parameters = Some(parameters.iter().map(|name| name.concat()).collect());
        Self { parameters, body: tokens[end..].to_vec() }
    }
}
