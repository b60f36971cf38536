//! What can be learnt from OpenCL C by reading it, without a compiler.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// `source` with its comments blanked out. Every byte keeps its offset and line.
pub fn without_comments(source: &str) -> Cow<'_, str> {
    static PARTS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#""(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*(?s:.*?)\*/"#).expect("the pattern is valid")
    });
    PARTS.replace_all(source, |part: &Captures| match part[0].starts_with('"') {
        true => part[0].to_owned(),
        false => part[0].bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect(),
    })
}

#[derive(Debug, PartialEq)]
pub enum Signature {
    Absent,
    /// Macros are involved, so only the compiler can tell.
    Unknown,
    /// For each parameter, whether it is plainly a pointer.
    Pointers(Vec<bool>),
}

pub fn signature(source: &str, kernel: &str) -> Signature {
    let source = without_comments(source);
    let mut words = source.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    if !words.any(|word| word == kernel) {
        return if source.contains("##") { Signature::Unknown } else { Signature::Absent };
    }
    static DECLARATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u:\b)void\s+([A-Za-z0-9_]+)\s*\(([^)]*)\)").expect("the pattern is valid")
    });
    let lists: Vec<_> =
        DECLARATION.captures_iter(&source).filter(|found| &found[1] == kernel).collect();
    let [list] = &lists[..] else { return Signature::Unknown };
    let parameters: Vec<_> = list[2].split(',').map(|p| p.replace('*', " * ")).collect();
    let is_macro = |word: &str| source.contains(&format!("#define {word} "));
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
