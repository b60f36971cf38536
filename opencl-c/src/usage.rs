//! What a kernel's code suggests about how it is meant to be launched.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;

use super::declarations::{Declarations, builtin_type, qualifier};
use super::tokens::{bracketed, is_name};

const KEYWORDS: &str = "if else for while do switch case default break continue return goto sizeof \
    struct union enum true false NULL INFINITY NAN MAXFLOAT HUGE_VAL HUGE_VALF CHAR_BIT";
const BUILTIN_PREFIXES: [&str; 14] = [
    "__", "CL_", "CLK_", "cl_", "M_", "FLT_", "DBL_", "HALF_", "FP_", "memory_", "atomic_",
    "CHAR_M", "SCHAR_M", "UCHAR_M",
];
const BUILTIN_LIMITS: [&str; 6] = ["SHRT", "USHRT", "INT", "UINT", "LONG", "ULONG"];
const ASSIGNMENTS: [&str; 13] =
    ["=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"];

pub fn is_builtin(name: &str) -> bool {
    let limit_of = name.strip_suffix("_MAX").or(name.strip_suffix("_MIN"));
    KEYWORDS.split_whitespace().any(|word| word == name)
        || BUILTIN_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || limit_of.is_some_and(|of| BUILTIN_LIMITS.contains(&of))
        || qualifier(name).is_some()
        || builtin_type(name).is_some()
}

/// A name that the source reads, and neither declares nor defines.
#[derive(Default)]
pub struct Undefined {
    pub positions: Vec<usize>,
    pub is_type: bool,
}

pub fn undefined_names(tokens: &[String], declared: &Declarations) -> IndexMap<String, Undefined> {
    let word = |at: usize| tokens.get(at).map_or("", |token| token);
    let is_free = |at: usize| {
        is_name(word(at)) && !is_builtin(word(at)) && !declared.types.contains_key(word(at))
    };
    // `A b` and `global A *b` start declarations, whatever `A` is.
    let is_type = |at: usize| {
        let follows_qualifier = qualifier(word(at.wrapping_sub(1))).is_some();
        builtin_type(word(at)).is_some()
            || declared.types.contains_key(word(at))
            || is_free(at) && (is_free(at + 1) || follows_qualifier && word(at + 1) == "*")
    };
    let mut known = HashSet::new();
    let mut types = HashSet::new();
    // The bracket depths at which a comma leads to another declared name.
    let mut depth = 0;
    let mut lists = Vec::new();
    let mut expects_name = false;
    for at in 0..tokens.len() {
        let previous = word(at.wrapping_sub(1));
        let is_tag = ["struct", "union", "enum"].contains(&previous);
        match word(at) {
            "(" | "[" | "{" => {
                depth += 1;
                let is_enum =
                    word(at) == "{" && [previous, word(at.wrapping_sub(2))].contains(&"enum");
                // As in `float (*rows)[4]`.
                expects_name = is_enum || expects_name && word(at) == "(" && word(at + 1) == "*";
                lists.extend(is_enum.then_some(depth));
            }
            ")" | "]" | "}" | ";" => {
                lists.retain(|list| *list < depth);
                depth -= i32::from(word(at) != ";");
                expects_name = word(at) == "}"
                    && matches!(word(at + 2), ";" | "[" | "=" | ",")
                    && is_free(at + 1);
            }
            "," => expects_name = lists.last() == Some(&depth),
            name if is_tag || previous == "goto" || is_type(at) => {
                if is_tag || !is_type(at) { &mut known } else { &mut types }.insert(name);
                expects_name = true;
                lists.extend((lists.last() != Some(&depth)).then_some(depth));
            }
            name if name == "*" || qualifier(name).is_some() => {}
            name => known.extend(std::mem::take(&mut expects_name).then_some(name)),
        }
    }
    let mut found = IndexMap::<String, Undefined>::new();
    for at in (0..tokens.len()).filter(|at| is_free(*at) && !known.contains(word(*at))) {
        let (previous, next) = (word(at.wrapping_sub(1)), word(at + 1));
        let is_label = next == ":" && matches!(previous, ";" | "{" | "}");
        let is_attribute = word(at.wrapping_sub(3)) == "__attribute__";
        if !matches!(previous, "." | "->") && next != "(" && !is_label && !is_attribute {
            let entry = found.entry(word(at).into()).or_default();
            entry.positions.push(at);
            entry.is_type = types.contains(word(at));
        }
    }
    found
}

/// One kernel's body.
pub struct Body<'a> {
    tokens: &'a [String],
    /// The variables that are set from a work-item's position, with its dimension.
    positions: HashMap<&'a str, usize>,
}

impl<'a> Body<'a> {
    pub fn new(tokens: &'a [String]) -> Self {
        let mut body = Self { tokens, positions: HashMap::new() };
        let mut assigned = None;
        for (at, token) in tokens.iter().enumerate() {
            match &**token {
                "=" => assigned = Some(body.word(at.wrapping_sub(1))),
                ";" => assigned = None,
                "get_global_id" | "get_group_id" => {
                    if let Some((name, axis)) = assigned.take().zip(body.axis_of_call(at)) {
                        body.positions.insert(name, axis);
                    }
                }
                _ => {}
            }
        }
        body
    }

    fn word(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |token| token)
    }

    fn places_of(&self, name: &str) -> impl Iterator<Item = usize> {
        (0..self.tokens.len()).filter(move |at| self.word(*at) == name)
    }

    fn axis_of_call(&self, at: usize) -> Option<usize> {
        let queries = ["get_global_", "get_local_", "get_group_"];
        let is_query = queries.iter().any(|prefix| self.word(at).starts_with(prefix));
        self.word(at + 2).parse().ok().filter(|axis| is_query && *axis < 3)
    }

    /// The dimension of the position that stands right before an operator, or right after it.
    fn axis_beside(&self, operator: usize, is_before: bool) -> Option<usize> {
        let (name, call) = match is_before {
            true => (operator.wrapping_sub(1), operator.wrapping_sub(4)),
            false => (operator + 1, operator + 1),
        };
        let called = (self.word(call) == "get_global_id").then(|| self.axis_of_call(call));
        called.flatten().or(self.positions.get(self.word(name)).copied())
    }

    /// The dimension of a position that `name` meets in one of these operators.
    pub fn axis_met(&self, name: &str, operators: &[&str]) -> Option<usize> {
        self.places_of(name).find_map(|at| {
            let beside = |operator: usize, is_before| {
                operators
                    .contains(&self.word(operator))
                    .then(|| self.axis_beside(operator, is_before))?
            };
            beside(at.wrapping_sub(1), true).or(beside(at + 1, false))
        })
    }

    pub fn dimensions(&self) -> usize {
        (0..self.tokens.len()).filter_map(|at| self.axis_of_call(at)).max().unwrap_or(0) + 1
    }

    /// Whether `name` is in the size of an array in local memory.
    pub fn sizes_local_memory(&self, name: &str) -> bool {
        let is_local =
            |statement: &&[String]| statement.iter().any(|token| qualifier(token) == Some("local"));
        let statements = self.tokens.split(|token| token == ";");
        statements.filter(is_local).flatten().any(|token| token == name)
    }

    /// The name before the nearest bracket that is open at `at`.
    fn function_around(&self, at: usize) -> &'a str {
        let mut depth = 0;
        let is_open = |before: &usize| {
            depth += i32::from(self.word(*before) == ")") - i32::from(self.word(*before) == "(");
            depth < 0
        };
        let open = (at.saturating_sub(200)..at).rev().find(is_open);
        open.map_or("", |open| self.word(open.wrapping_sub(1)))
    }

    /// False only if every use of the pointer plainly reads.
    pub fn may_write(&self, pointer: &str) -> bool {
        let is_field = |at: &usize| matches!(self.word(at.wrapping_sub(1)), "." | "->");
        self.places_of(pointer).filter(|at| !is_field(at)).any(|at| {
            let mut end = at + 1;
            while matches!(self.word(end), "[" | "." | "->") {
                end = if self.word(end) == "[" { bracketed(self.tokens, end).1 } else { end + 2 };
            }
            let is_whole = end == at + 1;
            let is_loaded = is_whole && self.function_around(at).starts_with("vload");
            // As in `(y[i]) = 3`, where the bracket is no call's or condition's.
            let opened = (1..).take_while(|back| self.word(at.wrapping_sub(*back)) == "(").count();
            let before = self.word(at.wrapping_sub(opened + 1));
            let own = opened.saturating_sub(usize::from(is_name(before) && before != "else"));
            let closed = (0..own).take_while(|more| self.word(end + more) == ")").count();
            is_whole && !is_loaded
                || ASSIGNMENTS.contains(&self.word(end + closed))
                || matches!(self.word(at.wrapping_sub(1 + closed)), "&" | "++" | "--")
        })
    }

    /// Whether nothing is known of the kernel's body, as with SPIR-V.
    pub fn is_unknown(&self) -> bool {
        self.tokens.is_empty()
    }

    pub fn mentions(&self, name: &str) -> bool {
        self.places_of(name).next().is_some()
    }

    /// The last word of each type that the pointer is cast to, as in `(global float *)(data + at)`.
    pub fn casts(&self, pointer: &str) -> impl Iterator<Item = &'a str> {
        self.places_of(pointer).filter_map(|at| {
            let before = self.tokens[..at].iter().rev().map(|token| &**token);
            let mut before = before.skip_while(|token| ["(", "&"].contains(token));
            before.by_ref().take(2).eq([")", "*"]).then_some(())?;
            before.find(|word| qualifier(word).is_none())
        })
    }

    /// Whether work-items of one group that differ only along `axis` would share their local memory
    /// without knowing of each other.
    pub fn needs_flat_groups(&self, axis: usize) -> bool {
        let asks = |at: usize| self.axis_of_call(at) == Some(axis);
        self.mentions("barrier")
            && self.mentions("get_local_id")
            && !self.places_of("get_local_id").any(asks)
    }

    /// The types that the kernel reads or writes an image's channels as.
    pub fn channel_types(&self, image: &str) -> impl Iterator<Item = &'static str> {
        let calls = self.places_of(image).map(|at| self.word(at.wrapping_sub(2)));
        calls.filter_map(|call| {
            match call.strip_prefix("read_image").or(call.strip_prefix("write_image"))? {
                "i" => Some("int"),
                "ui" => Some("uint"),
                "f" | "h" => Some("float"),
                _ => None,
            }
        })
    }
}
