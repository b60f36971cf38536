//! The code that one kernel reaches.

use std::collections::HashSet;

use super::declarations::{function_name, top_level_items};
use super::macros::{EITHER_DRIVER, Macros};
use super::preprocess::preprocess;
use super::tokens::is_name;
use super::usage::is_builtin;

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

fn reached_from(tokens: &[String], kernel: &str) -> Option<Vec<Vec<String>>> {
    let mut left = top_level_items(tokens);
    let mut reached = Vec::new();
    let mut names = HashSet::from([kernel]);
    for _ in 0..MAX_CALL_DEPTH {
        let found: Vec<_> = left
            .extract_if(.., |item| match &item.body {
                Some(body) => function_name(&tokens[item.whole.start..body.start])
                    .is_none_or(|name| names.contains(&*name)),
                None => tokens[item.whole.clone()].iter().any(|token| names.contains(&**token)),
            })
            .collect();
        if found.is_empty() {
            return Some(reached);
        }
        for own in found.into_iter().map(|item| &tokens[item.whole]) {
            let words = own.iter().map(String::as_str);
            names.extend(words.filter(|word| is_name(word) && !is_builtin(word)));
            reached.push(own.to_vec());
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
}
