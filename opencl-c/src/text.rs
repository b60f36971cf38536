//! What a source shows before any macro is known: its comments, and its plainest signatures.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use regex::{Captures, regex};

/// `source` with its comments blanked out. Every byte keeps its offset and line.
pub fn without_comments(source: &str) -> Cow<'_, str> {
    // What is never closed matches too, or the search for its end would begin again and again.
    let parts = regex!(r#""(?:[^"\\\n]|\\\r?(?s:.))*"?|'\\?"'|//[^\n]*|/\*(?s:.*?)(?:\*/|\z)"#);
    parts.replace_all(source, |part: &Captures| {
        let part = &part[0];
        let is_closed_block = part.strip_prefix("/*").is_some_and(|rest| rest.ends_with("*/"));
        match is_closed_block || part.starts_with("//") {
            true => part.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect(),
            false => part.to_owned(),
        }
    })
}

#[derive(Clone, Debug, PartialEq)]
pub enum Signature {
    Absent,
    /// Macros are involved, so only the compiler can tell.
    Unknown,
    /// For each parameter, whether it is plainly a pointer.
    Pointers(Vec<bool>),
}

pub fn signature(source: &str, kernel: &str) -> Signature {
    Signatures::read(source).of(kernel)
}

/// Every function of a source, so that a suite reads it once for all of its tests.
pub struct Signatures {
    declared: HashMap<String, Signature>,
    words: HashSet<String>,
    pastes_tokens: bool,
}

impl Signatures {
    pub fn read(source: &str) -> Self {
        let declaration = regex!(r"(?-u:\b)void\s+([A-Za-z0-9_]+)\s*\(([^)]*)\)");
        let source = without_comments(source);
        let defines = source.split("#define ").skip(1);
        let macros = defines.filter_map(|rest| Some(rest.split_once(' ')?.0)).collect();
        let mut declared = HashMap::new();
        for found in declaration.captures_iter(&source) {
            declared
                .entry(found[1].to_owned())
                .and_modify(|twice| *twice = Signature::Unknown)
                .or_insert_with(|| of_parameters(&found[2], &macros));
        }
        let words = source.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let words = words.map(str::to_owned).collect();
        Self { declared, words, pastes_tokens: source.contains("##") }
    }

    pub fn of(&self, kernel: &str) -> Signature {
        match self.declared.get(kernel) {
            Some(signature) => signature.clone(),
            None if self.pastes_tokens || self.words.contains(kernel) => Signature::Unknown,
            None => Signature::Absent,
        }
    }
}

fn of_parameters(list: &str, macros: &HashSet<&str>) -> Signature {
    let parameters: Vec<_> = list.split(',').map(|p| p.replace('*', " * ")).collect();
    let is_macro = |word: &str| macros.contains(word);
    let is_plain = |parameter: &String| {
        let words: Vec<_> = parameter.split_whitespace().collect();
        words.len() > 1 && !parameter.contains(['#', '(']) && !words.into_iter().any(is_macro)
    };
    match parameters.iter().all(is_plain) {
        true => Signature::Pointers(parameters.iter().map(|p| p.contains(['*', '['])).collect()),
        false => Signature::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signatures_are_read_only_when_plain() {
        let plain = "__kernel void k(int n /* a, b */,\n __global float*x) {} // void k(int a)";
        assert_eq!(signature(plain, "k"), Signature::Pointers(vec![false, true]));
        assert_eq!(signature(plain, "b"), Signature::Absent);
        for unclear in [
            "kernel void k(ARGS) {}",
            "#define MORE , int m\nkernel void k(int n MORE) {}",
            "kernel void k(int n\n#if A\n, int m\n#endif\n) {}",
            "#if A\nkernel void k(int n)\n#else\nkernel void k(int n, int m)\n#endif",
        ] {
            assert_eq!(signature(unclear, "k"), Signature::Unknown, "{unclear}");
        }
    }
}
