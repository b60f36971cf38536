//! The kernels and types that preprocessed OpenCL C declares.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use farm_expr::Element;

use super::packing::Packing;
use super::tokens::{bracketed, evaluate, is_name};

const MAX_NESTING: usize = 8;
const C_QUALIFIERS: [&str; 7] =
    ["const", "volatile", "restrict", "static", "inline", "extern", "typedef"];
pub const OPENCL_QUALIFIERS: [&str; 9] = [
    "global",
    "local",
    "constant",
    "private",
    "generic",
    "read_only",
    "write_only",
    "read_write",
    "kernel",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Type {
    /// A numeric type as a spec names it, such as `uint` or `float4`.
    Number(String),
    Struct {
        fields: Rc<[Variable]>,
        packing: Packing,
    },
    /// Such as `image2d_array_t`.
    Image(String),
    Sampler,
    #[default]
    Void,
    /// A type that a spec cannot describe, or that is not declared.
    Other(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variable {
    pub name: String,
    pub of_type: Type,
    pub is_pointer: bool,
    /// For an array, all of its dimensions multiplied.
    pub length: Option<i64>,
    /// The qualifiers of the variable, or of what it points to, without their underscores.
    pub qualifiers: Vec<String>,
    pub packing: Packing,
    /// What a typedef has made of its type's alignment, as in [`Packing::aligned`].
    pub typedef_alignment: Option<usize>,
}

impl Variable {
    pub fn unnamed(of_type: Type) -> Self {
        Self { of_type, ..Self::default() }
    }

    pub fn is(&self, qualifier: &str) -> bool {
        self.qualifiers.iter().any(|own| own == qualifier)
    }

    /// For a parameter, where an array is a pointer too.
    pub fn points(&self) -> bool {
        self.is_pointer || self.length.is_some()
    }
}

pub struct Kernel {
    pub name: String,
    pub parameters: Vec<Variable>,
    /// The expressions in its `reqd_work_group_size`.
    pub required_group: Vec<String>,
    /// Where all of it, and its body, stand among the tokens.
    pub whole: Range<usize>,
    pub body: Range<usize>,
}

#[derive(Default)]
pub struct Declarations {
    pub kernels: Vec<Kernel>,
    /// Typedefs by their name, and structs as `struct NAME`.
    pub types: HashMap<String, Variable>,
}

pub fn qualifier(token: &str) -> Option<&str> {
    Some(token.trim_matches('_'))
        .filter(|word| C_QUALIFIERS.contains(word) || OPENCL_QUALIFIERS.contains(word))
}

/// The type that one word stands for in every program.
pub fn builtin_type(word: &str) -> Option<Type> {
    let scalar = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_vector = ["", "2", "3", "4", "8", "16"].contains(&&word[scalar.len()..]);
    Some(match word {
        _ if is_vector
            && scalar.parse::<Element>().is_ok_and(|element| element.to_string() == scalar) =>
        {
            Type::Number(word.into())
        }
        "size_t" | "uintptr_t" => Type::Number("ulong".into()),
        "ptrdiff_t" | "intptr_t" => Type::Number("long".into()),
        "atomic_int" | "atomic_uint" | "atomic_float" => Type::Number(word[7..].into()),
        "signed" | "unsigned" => Type::Number("int".into()),
        "bool" | "event_t" => Type::Other(word.into()),
        "sampler_t" => Type::Sampler,
        "void" => Type::Void,
        _ if word.starts_with("image") && word.ends_with("_t") => Type::Image(word.into()),
        _ => return None,
    })
}

/// The tokens without their `__attribute__((…))`s, and the insides of those.
fn split_attributes(tokens: &[String]) -> (Vec<String>, Vec<String>) {
    let mut kept = Vec::new();
    let mut attributes = Vec::new();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        let end = match &**token {
            "__attribute__" => bracketed(tokens, at + 1).1,
            "{" => bracketed(tokens, at).1,
            _ => at + 1,
        };
        if token == "__attribute__" { &mut attributes } else { &mut kept }
            .extend_from_slice(&tokens[at..end]);
        at = end;
    }
    (kept, attributes)
}

/// Splits at each `separator` that is outside all brackets.
fn split_outside_brackets<'a>(tokens: &'a [String], separator: &str) -> Vec<&'a [String]> {
    let mut depth = 0;
    let is_separator = |token: &String| {
        depth += i32::from(matches!(&**token, "(" | "[" | "{"));
        depth -= i32::from(matches!(&**token, ")" | "]" | "}"));
        depth == 0 && token == separator
    };
    tokens.split(is_separator).filter(|part| !part.is_empty()).collect()
}

/// A declaration or a function outside all braces.
pub struct Item {
    pub whole: Range<usize>,
    /// For a function.
    pub body: Option<Range<usize>>,
}

pub fn top_level_items(tokens: &[String]) -> Vec<Item> {
    let mut items = Vec::new();
    let mut start = 0;
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        let end = if matches!(&**token, "(" | "{") { bracketed(tokens, at).1 } else { at + 1 };
        let ends_in_a_list =
            || split_attributes(&tokens[start..at]).0.last().is_some_and(|token| token == ")");
        if token == ";" {
            items.push(Item { whole: start..at, body: None });
            start = end;
        } else if token == "{" && at > start && tokens[at - 1] != "=" && ends_in_a_list() {
            items.push(Item { whole: start..end, body: Some(at..end) });
            start = end;
        }
        at = end;
    }
    items
}

/// `head` is all of the function that comes before its body.
pub fn function_name(head: &[String]) -> Option<String> {
    split_attributes(head).0.into_iter().take_while(|token| token != "(").last()
}

impl Declarations {
    pub fn read(tokens: &[String]) -> Self {
        let mut found = Self::default();
        for Item { whole, body } in top_level_items(tokens) {
            match body {
                Some(body) => found.read_function(&tokens[whole.start..body.start], whole, body),
                None => found.read_statement(&tokens[whole]),
            }
        }
        found
    }

    fn read_statement(&mut self, tokens: &[String]) {
        for mut variable in self.variables(tokens, 0) {
            if variable.is("typedef") {
                variable.typedef_alignment =
                    variable.packing.aligned.or(variable.typedef_alignment);
                self.types.insert(variable.name.clone(), variable);
            }
        }
    }

    fn read_function(&mut self, head: &[String], whole: Range<usize>, body: Range<usize>) {
        let (head, attributes) = split_attributes(head);
        let Some(open @ 1..) = head.iter().position(|token| token == "(") else { return };
        if head[..open].iter().all(|token| qualifier(token) != Some("kernel")) {
            return;
        }
        let lists = bracketed(&head, open).0.into_iter();
        let parameters = lists.flat_map(|tokens| self.variables(tokens, 0)).collect();
        let required = attributes.iter().position(|token| token == "reqd_work_group_size");
        let sizes = required.map(|at| bracketed(&attributes, at + 1).0).unwrap_or_default();
        let required_group = sizes.iter().map(|size| size.join(" ")).collect();
        let name = head[open - 1].clone();
        self.kernels.push(Kernel { name, parameters, required_group, whole, body });
    }

    /// What one declaration declares, such as `const float *a, b[4]`.
    fn variables(&mut self, tokens: &[String], depth: usize) -> Vec<Variable> {
        let (base, rest) = self.base_type(tokens, depth);
        let declarator = |tokens: &[String]| {
            let (tokens, attributes) = split_attributes(tokens);
            let name =
                tokens.iter().position(|token| is_name(token) && qualifier(token).is_none())?;
            let mut variable = Variable { name: tokens[name].clone(), ..base.clone() };
            variable.packing.read(&attributes, 0);
            let mut at = name + 1;
            variable.is_pointer |= tokens[..name].contains(&"*".into());
            while tokens.get(at).is_some_and(|token| token == "[") {
                let (inside, end) = bracketed(&tokens, at);
                let length = inside.first().and_then(|length| evaluate(length)).unwrap_or(0);
                (variable.length, at) =
                    (Some(variable.length.unwrap_or(1).saturating_mul(length)), end);
            }
            if tokens.get(at).is_some_and(|token| token == ":") {
                variable.of_type = Type::Other("a bit field".into());
            }
            Some(variable)
        };
        split_outside_brackets(&tokens[rest..], ",").into_iter().filter_map(declarator).collect()
    }

    /// The nameless variable that a declaration starts with, and where its declarators start.
    fn base_type(&mut self, tokens: &[String], depth: usize) -> (Variable, usize) {
        let mut base = Variable::default();
        let mut words = Vec::new();
        let mut at = 0;
        while let Some(token) = tokens.get(at).filter(|token| is_name(token)) {
            let is_integer =
                ["signed", "unsigned", "char", "short", "int", "long"].contains(&&**token);
            if token == "__attribute__" {
                at = base.packing.read(tokens, at);
                continue;
            } else if let Some(word) = qualifier(token) {
                base.qualifiers.push(word.into());
            } else if !words.is_empty() && !is_integer {
                break;
            } else if ["struct", "union", "enum"].contains(&&**token) {
                (base.of_type, at) = self.compound(tokens, at, base.packing.limit.take(), depth);
                words.push("");
                continue;
            } else if let Some(known) = self.types.get(token) {
                (base.of_type, base.is_pointer, base.length) =
                    (known.of_type.clone(), known.is_pointer, known.length);
                base.typedef_alignment = known.typedef_alignment;
                base.qualifiers
                    .extend(known.qualifiers.iter().filter(|word| *word != "typedef").cloned());
                words.push("");
            } else {
                words.push(token);
                let width =
                    ["char", "short", "long"].into_iter().find(|width| words.contains(width));
                let sign = if words.contains(&"unsigned") { "u" } else { "" };
                let name = format!("{sign}{}", width.unwrap_or("int"));
                let word = if is_integer { &name } else { token };
                base.of_type = builtin_type(word).unwrap_or_else(|| Type::Other(word.clone()));
            }
            at += 1;
        }
        (base, at)
    }

    /// The struct, union or enum whose keyword is at `at`, and where it ends. Its own attributes
    /// follow the keyword or the body. Compilers give those in other places to the declared name.
    fn compound(
        &mut self,
        tokens: &[String],
        at: usize,
        limit: Option<usize>,
        depth: usize,
    ) -> (Type, usize) {
        let keyword = &*tokens[at];
        let mut packing = Packing { limit, is_packed: limit == Some(1), aligned: None };
        let after_attributes = packing.read(tokens, at + 1);
        let tag = tokens.get(after_attributes).filter(|token| is_name(token));
        let open = after_attributes + usize::from(tag.is_some());
        let key = format!("{keyword} {}", tag.map_or("", |tag| tag));
        if tokens.get(open).is_none_or(|token| token != "{") {
            let known = self.types.get(&key).map(|known| known.of_type.clone());
            let unknown =
                if keyword == "enum" { Type::Number("int".into()) } else { Type::Other(key) };
            return (known.unwrap_or(unknown), open);
        }
        let close = bracketed(tokens, open).1;
        let end = packing.read(tokens, close);
        let of_type = match keyword {
            "enum" if packing == Packing::default() => Type::Number("int".into()),
            "enum" => Type::Other("an enum with its own size or alignment".into()),
            "struct" if depth < MAX_NESTING && close - open >= 2 => {
                let members = split_outside_brackets(&tokens[open + 1..close - 1], ";").into_iter();
                let fields = members.flat_map(|member| self.variables(member, depth + 1)).collect();
                Type::Struct { fields, packing }
            }
            "struct" => Type::Other("a struct that nests too deep".into()),
            _ => Type::Other("a union".into()),
        };
        self.types
            .insert(key.clone(), Variable { name: key, ..Variable::unnamed(of_type.clone()) });
        (of_type, end)
    }
}
