//! The C preprocessor, which also notes the macros that a source lacks.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use regex::regex;

use super::expansion::{Expander, FINAL, Macro};
use super::macros::{Macros, VERSIONED};
use super::packing::PackPragmas;
use super::tokens::{evaluate, is_name, may_wrap, tokenize, value_of};
use super::without_comments;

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
    /// Each as a whole line, with its position in `tokens`.
    pub pragmas: Vec<(usize, String)>,
    /// The first directive that a compiler would follow, and that could not be followed here.
    pub unfollowed: Option<String>,
    /// Conditions that were taken to be false, and that only the driver can decide.
    pub guesses: IndexSet<String>,
}

struct Preprocessor<'a> {
    given: &'a Macros,
    /// The file and line being read. `None` in the preamble.
    place: Option<(String, usize)>,
    expander: Expander,
    /// For each open `#if`: whether this branch is taken, and whether one has been.
    branches: Vec<(bool, bool)>,
    /// The name in the last directive, if that was `#ifndef`.
    just_tested: Option<String>,
    packing: PackPragmas,
    out: Preprocessed,
}

pub fn preprocess(source: &str, given: &Macros) -> Result<Preprocessed, String> {
    let mut state = Preprocessor {
        given,
        place: None,
        expander: Expander::default(),
        branches: Vec::new(),
        just_tested: None,
        packing: PackPragmas::default(),
        out: Preprocessed::default(),
    };
    state.read(&given.preamble())?;
    state.place = Some(("the source".into(), 1));
    state.read(&without_comments(source))?;
    Ok(state.out)
}

/// Those of the assumed macros that decide what the preprocessor gives, and so cannot stay as names.
pub fn read_by_preprocessor(source: &str, given: &Macros) -> Vec<String> {
    let mut defined = given.clone();
    defined.defined.extend(std::mem::take(&mut defined.assumed));
    let (Ok(with_names), Ok(with_values)) =
        (preprocess(source, given), preprocess(source, &defined))
    else {
        return Vec::new();
    };
    let value =
        |token: &String| given.assumed.get(token).map_or(vec![token.clone()], |own| tokenize(own));
    let is_pasted = !with_names.tokens.iter().flat_map(value).eq(with_values.tokens);
    let is_read = |name: &&String| {
        is_pasted || with_names.read_by_directives.iter().any(|(_, own)| own == *name)
    };
    given.assumed.keys().filter(is_read).cloned().collect()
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
        let mut open_brackets = 0;
        for (line, count) in whole_lines(text).chain([("#".into(), 1)]) {
            match line.trim_start().strip_prefix('#') {
                // It may stand among a macro's arguments.
                Some(directive)
                    if open_brackets > 0 && regex!(r"^\s*(if|el|endif)").is_match(directive) =>
                {
                    self.directive(directive)?;
                }
                Some(directive) => {
                    open_brackets = 0;
                    let expanded =
                        self.expander.expand(std::mem::take(&mut code), &mut Vec::new())?;
                    self.emit(&expanded)?;
                    self.directive(directive)?;
                }
                None if self.is_active() => {
                    let tokens = tokenize(&line);
                    open_brackets += tokens
                        .iter()
                        .map(|own| i32::from(own == "(") - i32::from(own == ")"))
                        .sum::<i32>();
                    code.extend(tokens);
                }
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
            {
                self.pragma(&tokenize(quoted.trim_matches('"')))?;
                tokens = after;
                continue;
            }
            self.out.tokens.extend(self.packing.attribute_for(tokens).into_iter().flatten());
            self.out.tokens.push(token.trim_start_matches(FINAL).into());
            tokens = rest;
        }
        Ok(())
    }

    /// `tokens` are what follows the word `pragma`.
    fn pragma(&mut self, tokens: &[String]) -> Result<(), String> {
        let Some((name, written)) = tokens.split_first() else { return Ok(()) };
        let mut arguments = written.to_vec();
        match &**name {
            "OPENCL" if written.last().is_some_and(|word| word == "enable") => {
                self.out.extensions.extend(written.get(1).cloned());
            }
            "pack" => {
                let arguments = self.expander.expand(arguments, &mut Vec::new())?;
                self.packing.apply(&arguments);
                return Ok(());
            }
            "push_macro" | "pop_macro" => self.cannot_follow("pragma", tokens),
            "unroll" | "clang" => arguments = self.note_names(arguments)?,
            _ => {}
        }
        let line = format!("#pragma {name} {}", arguments.join(" "));
        self.out.pragmas.push((self.out.tokens.len(), line.trim_end().into()));
        Ok(())
    }

    fn cannot_follow(&mut self, directive: &str, tokens: &[String]) {
        self.out.unfollowed.get_or_insert_with(|| format!("#{directive} {:.80}", tokens.join(" ")));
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
        self.expander.macros.contains_key(name)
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
                    "ifdef" => {
                        was_active && self.condition(&tokenize(&format!("defined {name}")))?
                    }
                    _ => was_active && self.condition(&tokenize(&format!("!defined {name}")))?,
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
                let written = text.trim_start()[kind.len()..].trim_start();
                let definition = Macro::parse(written[name.len()..].starts_with('('), rest);
                self.note_redefinition(&name);
                self.expander.macros.insert(name, definition);
            }
            "undef" => {
                self.note_redefinition(&name);
                self.expander.macros.remove(&name);
            }
            "line" => {
                if let (Some((file, line)), Ok(next)) = (&mut self.place, name.parse::<usize>()) {
                    *line = next.wrapping_sub(1);
                    rest[1..].iter().for_each(|named| *file = named.trim_matches('"').into());
                }
            }
            "pragma" => self.pragma(rest)?,
            "include" | "include_next" | "error" => self.cannot_follow(kind, rest),
            _ => {}
        }
        Ok(())
    }

    /// Expands a directive's expression, and notes the names that are left in it.
    fn note_names(&mut self, tokens: Vec<String>) -> Result<Vec<String>, String> {
        let mut tokens = self.expander.expand(tokens, &mut Vec::new())?;
        tokens.iter_mut().for_each(|token| token.retain(|letter| letter != FINAL));
        let names = tokens.iter().filter(|token| is_name(token));
        let at = self.out.tokens.len();
        self.out.read_by_directives.extend(names.map(|name| (at, name.clone())));
        Ok(tokens)
    }

    fn condition(&mut self, written: &[String]) -> Result<bool, String> {
        let digit = |name: &str| u8::from(self.is_defined(name)).to_string();
        let mut tokens = self.note_names(with_defined_as(written, digit))?;
        for name in tokens.iter_mut().filter(|token| is_name(token)) {
            let value = self.given.assumed.get(name).filter(|value| !is_name(value)).cloned();
            *name = value.unwrap_or_else(|| u8::from(self.given.driver_defines(name)).to_string());
        }
        let value = value_of(&tokens).and_then(|value| value.as_i128());
        if value.is_none() || may_wrap(&tokens) {
            self.cannot_follow("if", &tokens);
        }
        let holds = value.is_some_and(|value| value != 0);
        self.note_guess(written, holds)?;
        Ok(holds)
    }

    /// Keeps a condition that reads a name which neither the source nor the build has defined.
    fn note_guess(&mut self, written: &[String], holds: bool) -> Result<(), String> {
        let is_own = |name: &str| {
            self.expander.macros.contains_key(name) && !VERSIONED.contains(&name)
                || self.given.assumed.contains_key(name)
        };
        let asked = |name: &str| if is_own(name) { "1".into() } else { format!("defined({name})") };
        let mut unexpanded = VERSIONED.map(String::from).into();
        let mut tokens = self.expander.expand(with_defined_as(written, asked), &mut unexpanded)?;
        tokens.iter_mut().for_each(|token| token.retain(|letter| letter != FINAL));
        if tokens.iter().any(|token| is_name(token)) {
            let condition = tokens.join(" ");
            self.out.guesses.insert(if holds { format!("!({condition})") } else { condition });
        }
        Ok(())
    }
}

/// Puts one token in the place of each `defined NAME`.
fn with_defined_as(tokens: &[String], answer: impl Fn(&str) -> String) -> Vec<String> {
    let mut rest = tokens.iter();
    let next = || {
        let token = rest.next()?;
        if token != "defined" {
            return Some(token.clone());
        }
        let name = match rest.next() {
            Some(token) if token == "(" => (rest.next(), rest.next()).0,
            bare => bare,
        };
        Some(answer(name.map_or("", String::as_str)))
    };
    std::iter::from_fn(next).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn macros_expand_as_in_a_compiler() {
        for (source, expected) in [
            ("#define MIN(a) a\n#define N (MIN(3))\nN", "( 3 )"),
            ("#define F(a) a + 1\n#define G F\nG(2) G", "2 + 1 F"),
            (
                "#define CAT(a, b) a ## b\n#define F2(a) -a\nCAT(F, 2)(x) CAT(, y) CAT(z, )",
                "- x y z",
            ),
            ("#define J(a, b) q a ## b\nJ(, y)", "q y"),
            ("#define x x + 1\n#define F(a) a\nF(x)", "x + 1"),
            ("#define F(a, b) b a\nF(1,\n#if 0\n2\n#else\n3\n#endif\n)", "3 1"),
            ("#define f(a) f\nf(1)(2)", "f ( 2 )"),
            ("#define P(f, ...) p(f, ## __VA_ARGS__)\nP(a, b)", "p ( a , b )"),
            ("#define V(x...) (v) (x)\nV(a, b) x", "( v ) ( a , b ) x"),
        ] {
            assert_eq!(preprocess(source, &Macros::default()).unwrap().tokens.join(" "), expected);
        }
    }

    #[test]
    fn pragmas_keep_their_places_and_what_cannot_be_followed_is_named() {
        let source = "#define N 4\n#define P(a) _Pragma(#a)\na\n#pragma unroll N\nb P(unroll 2) c\n#include <d.h>";
        let read = preprocess(source, &Macros::default()).unwrap();
        assert_eq!(read.pragmas, [(1, "#pragma unroll 4".into()), (2, "#pragma unroll 2".into())]);
        assert_eq!(read.unfollowed.unwrap(), "#include < d . h >");
    }
}
