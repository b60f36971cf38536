//! The code that one kernel reaches.

use std::collections::HashSet;

use super::declarations::{Item, function_name, top_level_items};
use super::macros::{EITHER_DRIVER, Macros};
use super::preprocess::{preprocess, whole_lines};
use super::tokens::{is_name, tokenize};
use super::usage::is_builtin;
use super::without_comments;

/// Bounds the search in a source whose functions form one long chain.
const MAX_CALL_DEPTH: usize = 64;

/// Whether both builds of `source` give `kernel` the same code, with all that it calls and uses.
pub fn compiles_alike(source: &str, kernel: &str, builds: &[Macros; 2]) -> bool {
    EITHER_DRIVER.into_iter().all(|driver| {
        let [one, other] = builds.each_ref().map(|macros| {
            let read = preprocess(source, &Macros { driver, ..macros.clone() }).ok()?;
            reached_from(&read.tokens, kernel)
        });
        one.is_some() && one == other
    })
}

/// The tokens that make `kernel` what it is. Comments, layout, other kernels and branches that are
/// not taken leave them as they are. Where the kernel cannot be picked out, they are the whole source's.
pub fn code_of(source: &str, kernel: &str, macros: &Macros) -> Vec<String> {
    let plain = without_comments(source);
    let lines = Vec::from_iter(whole_lines(&plain).map(|(line, _)| tokenize(&line)));
    let is_directive =
        |line: &[String], name: &str| matches!(line, [hash, own, ..] if hash == "#" && own == name);
    let reached = |driver| {
        let read = preprocess(source, &Macros { driver, ..macros.clone() }).ok()?;
        let code = reached_from(&read.tokens, kernel)?.concat();
        code.iter().any(|token| token == kernel).then_some(code)
    };
    if let [Some(fewest), Some(most)] = EITHER_DRIVER.map(reached) {
        // Preprocessing drops pragmas, which a compiler heeds.
        let pragmas = lines.into_iter().filter(|line| is_directive(line, "pragma"));
        return [fewest, most].into_iter().chain(pragmas).flatten().collect();
    }
    let given = macros.defined.iter().chain(&macros.assumed);
    let mut given = Vec::from_iter(given.map(|(name, value)| format!("{name}={value}")));
    given.sort();
    let code = lines.into_iter().filter(|line| !is_directive(line, "line")).flatten();
    code.chain(given).collect()
}

/// The functions and declarations that `kernel` uses, and itself.
pub fn reached_from(tokens: &[String], kernel: &str) -> Option<Vec<Vec<String>>> {
    let items = items_reached_from(tokens, kernel)?;
    Some(items.into_iter().map(|item| tokens[item.whole].to_vec()).collect())
}

pub(crate) fn items_reached_from(tokens: &[String], kernel: &str) -> Option<Vec<Item>> {
    let mut left = top_level_items(tokens);
    let mut reached = Vec::new();
    let mut names = HashSet::from([kernel]);
    for _ in 0..MAX_CALL_DEPTH {
        let found: Vec<_> = left
            .extract_if(.., |item| match &item.body {
                Some(body) => function_name(&tokens[item.whole.start..body.start])
                    .is_none_or(|name| names.contains(&*name)),
                // A function of the source may be named like one of OpenCL's, as in `atomic_add_float`.
                None => tokens[item.whole.clone()].iter().enumerate().any(|(at, token)| {
                    let is_declared =
                        tokens.get(item.whole.start + at + 1).is_some_and(|next| next == "(");
                    names.contains(&**token)
                        && (is_declared && token != "__attribute__" || !is_builtin(token))
                }),
            })
            .collect();
        if found.is_empty() {
            return Some(reached);
        }
        for item in found {
            let words = tokens[item.whole.clone()].iter().map(String::as_str);
            names.extend(words.filter(|word| is_name(word)));
            reached.push(item);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_macro_matters_only_to_the_kernels_that_reach_it() {
        let source =
            "typedef float V[A]; int f(int x) { return x * A; } int g(int x) { return f(x); }
            kernel void calls(global int *o) { *o = g(1); }
            kernel void typed(global int *o) { *o = sizeof(V); }
            kernel void branches(global int *o) {\n#if A == 1\n*o = 1;\n#endif\n}
            kernel void plain(global int *o) { *o = 7; }";
        let builds = ["-DA=1", "-DA=2"].map(Macros::in_options);
        let alike = ["calls", "typed", "branches", "plain"]
            .map(|kernel| compiles_alike(source, kernel, &builds));
        assert_eq!(alike, [false, false, false, true]);
    }

    #[test]
    fn a_function_is_reached_though_its_name_is_like_a_built_in_ones() {
        let source = "int atomic_twice(int); int atomic_twice(int x) { return x * A; }
            kernel void k(global int *o) { *o = atomic_twice(1); }";
        assert!(!compiles_alike(source, "k", &["-DA=1", "-DA=2"].map(Macros::in_options)));
        assert_eq!(reached_from(&tokenize(source), "k").unwrap().len(), 3);
    }

    #[test]
    fn a_kernels_code_changes_only_with_what_it_runs() {
        let source = "int f() { return 1; } kernel void other() { int a; }
            kernel void k(global int *o) {\n#if A\n*o = 5;\n#endif\n*o += f(); }";
        let code = |source: &str| code_of(source, "k", &Macros::in_options("-DA=0"));
        for (from, to, is_same) in [
            ("*o +=", "/* more */ *o\n +=", true),
            ("int a", "int b", true),
            ("= 5", "= 6", true),
            ("return 1", "return 2", false),
            ("#endif", "#endif\n#pragma unroll", false),
        ] {
            assert_eq!(code(&source.replace(from, to)) == code(source), is_same, "{to}");
        }
    }
}
