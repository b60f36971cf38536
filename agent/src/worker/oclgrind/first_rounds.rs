//! Leaves each loop after its first rounds. A missing barrier shows in those as well as in all.

use std::sync::LazyLock;

use regex::{Captures, Regex};

const ROUNDS: u32 = 2;
/// A kernel that takes turns with two tiles comes back to the first only then.
const ROUNDS_WITH_BARRIER: u32 = 3;

static FUNCTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^(?<head>define .*\nentry:\n)(?<body>(?s:.*?)^\})$").expect("it is valid")
});

/// In code that is not optimised, the block after a loop follows its last branch back.
static LOOP_END: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?mx) ^(?<branch>\ \ br\ .*?label\ %(?<start>[\w.]+),.*!llvm\.loop\ .*)\n\n
        (?<exit>(?:for|while|do)\.end\d*):.*$";
    Regex::new(pattern).expect("it is valid")
});

pub fn keep(module: &str) -> String {
    FUNCTION.replace_all(module, in_function).into()
}

fn in_function(function: &Captures) -> String {
    let body = &function["body"];
    let mut counters = String::new();
    let cut = |end: &Captures| {
        let (branch, exit) = (&end["branch"], &end["exit"]);
        let before = &body[..end.get(0).map_or(0, |found| found.start())];
        let inside = before.rsplit(&format!("\n{}:", &end["start"])).next().unwrap_or_default();
        let rounds = if inside.contains("barrier") { ROUNDS_WITH_BARRIER } else { ROUNDS };
        let own = format!("farm.{exit}");
        let reset = format!("  store i32 0, i32* %{own}");
        counters += &format!("  %{own} = alloca i32\n{reset}\n");
        format!(
            "  %{own}.before = load i32, i32* %{own}
              %{own}.now = add i32 %{own}.before, 1
              store i32 %{own}.now, i32* %{own}
              %{own}.is_over = icmp uge i32 %{own}.now, {rounds}
              br i1 %{own}.is_over, label %{exit}, label %{own}.again
            {own}.again:\n{branch}\n{exit}:\n{reset}"
        )
    };
    let body = LOOP_END.replace_all(body, cut);
    format!("{}{counters}{body}", &function["head"])
}
