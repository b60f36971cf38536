//! Enough of the C preprocessor to find a kernel's signature, and the macros that it lacks.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};

use indexmap::IndexMap;

use super::macros::Macros;
use super::packing::PackPragmas;
use super::tokens::{bracketed, evaluate, is_name, tokenize, value_of};
use super::without_comments;

const MAX_TOKENS: usize = 4_000_000;
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Preprocessed {
    pub tokens: Vec<String>,
    /// Names that only a directive reads, each with the position in `tokens` of that directive.
    pub read_by_directives: Vec<(usize, String)>,
    /// The numbers that `#if` compares a name with, in any branch.
    pub compared_with: HashMap<String, Vec<i64>>,
    /// Integers that the source gives a name under `#ifndef`, so that a build may give another.
    pub defaults: IndexMap<String, i64>,
    /// Where the source first defines or undefines a name that the build has given a value.
    pub redefined: IndexMap<String, String>,
    /// Those that a pragma turns on.
    pub extensions: Vec<String>,
}

struct Macro {
    parameters: Option<Vec<String>>,
    body: Vec<String>,
}

struct Preprocessor<'a> {
    given: &'a Macros,
    /// The file and line being read. `None` in the preamble.
    place: Option<(String, usize)>,
    macros: HashMap<String, Macro>,
    /// For each open `#if`: whether this branch is taken, and whether one has been.
    branches: Vec<(bool, bool)>,
    /// The name in the last directive, if that was `#ifndef`.
    just_tested: Option<String>,
    packing: PackPragmas,
    tokens_left: Cell<usize>,
    out: Preprocessed,
}

pub fn preprocess(source: &str, given: &Macros) -> Result<Preprocessed, String> {
    let mut state = Preprocessor {
        given,
        place: None,
        macros: HashMap::new(),
        branches: Vec::new(),
        just_tested: None,
        packing: PackPragmas::default(),
        tokens_left: MAX_TOKENS.into(),
        out: Preprocessed::default(),
    };
    state.read(&given.preamble())?;
    state.place = Some(("the source".into(), 1));
    state.read(&without_comments(source))?;
    Ok(state.out)
}

/// Lines with their continuations, each with the number of lines that it was.
pub fn whole_lines(text: &str) -> impl Iterator<Item = (String, usize)> {
    let mut lines = text.lines();
    std::iter::from_fn(move || {
        let mut whole = lines.next()?.to_owned();
        let mut count = 1;
        while whole.trim_end().ends_with('\\') {
            whole.truncate(whole.trim_end().len() - 1);
            let Some(next) = lines.next() else { break };
            whole += next;
            count += 1;
        }
        Some((whole, count))
    })
}

impl Preprocessor<'_> {
    fn read(&mut self, text: &str) -> Result<(), String> {
        let mut code = Vec::new();
        for (line, count) in whole_lines(text).chain([("#".into(), 1)]) {
            match line.trim_start().strip_prefix('#') {
                Some(directive) => {
                    let expanded = self.expand(std::mem::take(&mut code), &mut Vec::new())?;
                    self.emit(&expanded)?;
                    self.directive(directive)?;
                }
                None if self.is_active() => code.extend(tokenize(&line)),
                None => {}
            }
            self.place.iter_mut().for_each(|(_, number)| *number = number.wrapping_add(count));
        }
        Ok(())
    }

    fn emit(&mut self, mut tokens: &[String]) -> Result<(), String> {
        while let Some((token, rest)) = tokens.split_first() {
            if let [_, quoted, _, after @ ..] = rest
                && token == "_Pragma"
                && let [name, arguments @ ..] = &tokenize(quoted.trim_matches('"'))[..]
                && name == "pack"
            {
                self.pack(arguments)?;
                tokens = after;
                continue;
            }
            self.out.tokens.extend(self.packing.attribute_for(tokens).into_iter().flatten());
            self.out.tokens.push(token.clone());
            tokens = rest;
        }
        Ok(())
    }

    fn pack(&mut self, arguments: &[String]) -> Result<(), String> {
        let arguments = self.expand(arguments.to_vec(), &mut Vec::new())?;
        self.packing.apply(&arguments);
        Ok(())
    }

    fn note_redefinition(&mut self, name: &str) {
        let is_given =
            self.given.defined.contains_key(name) || self.given.assumed.contains_key(name);
        if let Some((file, line)) = self.place.as_ref().filter(|_| is_given) {
            self.out.redefined.entry(name.into()).or_insert_with(|| format!("{file}:{line}"));
        }
    }

    fn is_active(&self) -> bool {
        self.branches.last().is_none_or(|(is_taken, _)| *is_taken)
    }

    fn is_defined(&self, name: &str) -> bool {
        self.macros.contains_key(name)
            || self.given.assumed.contains_key(name)
            || self.given.driver_defines(name)
    }

    fn directive(&mut self, text: &str) -> Result<(), String> {
        let tokens = tokenize(text);
        let just_tested = self.just_tested.take();
        let Some((kind, rest)) = tokens.split_first() else { return Ok(()) };
        let name = rest.first().cloned().unwrap_or_default();
        for words in rest.windows(3).filter(|words| words[1] == "==" && is_name(&words[0])) {
            let numbers = self.out.compared_with.entry(words[0].clone()).or_default();
            numbers.extend(evaluate(&words[2..]).filter(|_| kind.ends_with("if")));
        }
        match &**kind {
            "if" | "ifdef" | "ifndef" => {
                let was_active = self.is_active();
                let holds = match &**kind {
                    "if" => was_active && self.condition(rest)?,
                    _ => was_active && self.is_defined(&name) == (kind == "ifdef"),
                };
                self.branches.push((holds, holds || !was_active));
                self.just_tested = Some(name).filter(|_| kind == "ifndef");
            }
            "elif" | "else" => {
                let (_, was_taken) = self.branches.pop().unwrap_or_default();
                let holds = !was_taken && (kind == "else" || self.condition(rest)?);
                self.branches.push((holds, holds || was_taken));
            }
            "endif" => drop(self.branches.pop()),
            _ if !self.is_active() => {}
            "define" if !rest.is_empty() => {
                let is_guard =
                    name.trim_end_matches('_').ends_with("_H") || name.contains("INCLUDE");
                let is_default = just_tested.as_ref() == Some(&name) && !is_guard;
                if let Some(number) = evaluate(&rest[1..]).filter(|_| is_default) {
                    self.out.defaults.insert(name.clone(), number);
                }
                let definition = Macro::parse(text.contains(&format!("{name}(")), rest);
                self.note_redefinition(&name);
                self.macros.insert(name, definition);
            }
            "undef" => {
                self.note_redefinition(&name);
                self.macros.remove(&name);
            }
            "line" => {
                if let (Some((file, line)), Ok(next)) = (&mut self.place, name.parse::<usize>()) {
                    *line = next.wrapping_sub(1);
                    rest[1..].iter().for_each(|named| *file = named.trim_matches('"').into());
                }
            }
            "pragma" if name == "OPENCL" && rest.last().is_some_and(|word| word == "enable") => {
                self.out.extensions.extend(rest.get(2).cloned());
            }
            "pragma" if name == "pack" => self.pack(&rest[1..])?,
            "pragma" if name == "unroll" => drop(self.note_names(rest[1..].to_vec())?),
            _ => {}
        }
        Ok(())
    }

    /// Expands a directive's expression, and notes the names that are left in it.
    fn note_names(&mut self, tokens: Vec<String>) -> Result<Vec<String>, String> {
        let tokens = self.expand(tokens, &mut Vec::new())?;
        let names = tokens.iter().filter(|token| is_name(token));
        let at = self.out.tokens.len();
        self.out.read_by_directives.extend(names.map(|name| (at, name.clone())));
        Ok(tokens)
    }

    fn condition(&mut self, tokens: &[String]) -> Result<bool, String> {
        let mut resolved = Vec::new();
        let mut rest = tokens.iter();
        while let Some(token) = rest.next() {
            if token == "defined" {
                let name = match rest.next() {
                    Some(token) if token == "(" => (rest.next(), rest.next()).0,
                    bare => bare,
                };
                resolved.push(u8::from(name.is_some_and(|name| self.is_defined(name))).to_string());
            } else {
                resolved.push(token.clone());
            }
        }
        let mut tokens = self.note_names(resolved)?;
        for name in tokens.iter_mut().filter(|token| is_name(token)) {
            let value = self.given.assumed.get(name).filter(|value| !is_name(value)).cloned();
            *name = value.unwrap_or_else(|| u8::from(self.given.driver_defines(name)).to_string());
        }
        Ok(value_of(&tokens).and_then(|value| value.as_i128()).is_some_and(|value| value != 0))
    }

    fn spend(&self, tokens: usize) -> Result<(), String> {
        let refusal = || format!("its macros expand past the limit of {MAX_TOKENS} tokens");
        self.tokens_left.set(self.tokens_left.get().checked_sub(tokens).ok_or_else(refusal)?);
        Ok(())
    }

    /// `open` holds the macros that are being expanded, which stay as they are inside themselves.
    fn expand(&self, tokens: Vec<String>, open: &mut Vec<String>) -> Result<Vec<String>, String> {
        if open.len() > MAX_DEPTH {
            return Err(format!("its macros nest deeper than {MAX_DEPTH}"));
        }
        self.spend(tokens.len())?;
        let mut out = Vec::new();
        let mut at = 0;
        while let Some(name) = tokens.get(at) {
            at += 1;
            let is_called = tokens.get(at).is_some_and(|next| next == "(");
            let found =
                self.macros.get(name).filter(|found| found.parameters.is_none() || is_called);
            let Some(found) = found.filter(|_| !open.contains(name)) else {
                out.push(name.clone());
                continue;
            };
            let mut arguments = Vec::new();
            if found.parameters.is_some() {
                (arguments, at) = bracketed(&tokens, at);
            }
            let body = self.substitute(found, &arguments, open)?;
            open.push(name.clone());
            out.extend(self.expand(body, open)?);
            open.pop();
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
        let names = parameters.as_deref().unwrap_or_default();
        for (at, token) in
            body.iter().enumerate().filter(|(_, token)| *token != "##" && *token != "#")
        {
            let is_pasted = at > 0 && body[at - 1] == "##";
            let is_raw = is_pasted || body.get(at + 1).is_some_and(|next| next == "##");
            let position = |name: &str| names.iter().position(|own| own == name);
            let argument = match position("...").filter(|_| token == "__VA_ARGS__") {
                Some(first) => {
                    Some(arguments.get(first..).unwrap_or_default().join(&",".to_owned()))
                }
                None => position(token).map(|n| arguments.get(n).copied().unwrap_or(&[]).to_vec()),
            };
            let mut tokens = VecDeque::from(match argument {
                None => vec![token.clone()],
                Some(argument) if at > 0 && body[at - 1] == "#" => {
                    vec![format!("{:?}", argument.concat())]
                }
                Some(argument) if is_raw => argument,
                Some(argument) => {
                    // The empty name counts as a level, but hides no macro.
                    open.push(String::new());
                    (self.expand(argument, open)?, open.pop()).0
                }
            });
            self.spend(tokens.iter().map(|token| token.len().div_ceil(16)).sum())?;
            if let Some(last) = out.last_mut().filter(|_| is_pasted) {
                last.extend(tokens.pop_front());
            }
            out.extend(tokens);
        }
        Ok(out)
    }
}

impl Macro {
    /// `tokens` start with its name.
    fn parse(has_bracket_after_name: bool, tokens: &[String]) -> Self {
        if !has_bracket_after_name || tokens.get(1).is_none_or(|next| next != "(") {
            return Self { parameters: None, body: tokens[1..].to_vec() };
        }
        let (parameters, end) = bracketed(tokens, 1);
        let parameters = Some(parameters.iter().map(|name| name.concat()).collect());
        Self { parameters, body: tokens[end..].to_vec() }
    }
}
