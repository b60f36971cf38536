//! Has Oclgrind report arithmetic whose result is undefined, which it would carry out in silence.
//!
//! Each such instruction is preceded by one whose index is uninitialised if the operands are at
//! fault. Oclgrind's report shows that one's name, which says what the fault is. No shift is
//! checked, since OpenCL C takes its count modulo the width.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::protocol::UNDEFINED_PREFIX;

/// Instructions, the fault that they can have, and code that sets `%bad` from their operands `%a`
/// and `%b`. `T` is the operands' type, and `MIN` its least value. A conversion's `%b` is the first
/// value that is too large.
const CHECKS: [(&[&str], &str, &str); 7] = [
    (&["sdiv", "srem", "udiv", "urem"], "division_by_zero", "%bad = icmp eq T %b, 0"),
    (
        &["sdiv", "srem"],
        "signed_overflow",
        "%x = icmp eq T %a, MIN \n %y = icmp eq T %b, -1 \n %bad = and i1 %x, %y",
    ),
    (
        &["add nsw"],
        "signed_overflow",
        "%sum = add T %a, %b \n %x = xor T %sum, %a \n %y = xor T %sum, %b
         %both = and T %x, %y \n %bad = icmp slt T %both, 0",
    ),
    (
        &["sub nsw"],
        "signed_overflow",
        "%rest = sub T %a, %b \n %x = xor T %a, %b \n %y = xor T %rest, %a
         %both = and T %x, %y \n %bad = icmp slt T %both, 0",
    ),
    (
        &["mul nsw"],
        "signed_overflow",
        "%product = mul T %a, %b \n %back = sdiv T %product, %a \n %differs = icmp ne T %back, %b
         %counts = icmp ne T %a, 0 \n %wraps = and i1 %differs, %counts
         %x = icmp eq T %a, -1 \n %y = icmp eq T %b, MIN \n %negates = and i1 %x, %y
         %bad = or i1 %wraps, %negates",
    ),
    (
        &["fptosi"],
        "conversion_out_of_range",
        "%least = fsub T 0.0, %b \n %x = fcmp ult T %a, %least \n %y = fcmp uge T %a, %b
         %bad = or i1 %x, %y",
    ),
    (
        &["fptoui"],
        "conversion_out_of_range",
        "%x = fcmp ule T %a, -1.0 \n %y = fcmp uge T %a, %b \n %bad = or i1 %x, %y",
    ),
];

static INSTRUCTION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?mx) ^\ \ %\S+\ =\ (?<operation>[a-z]+(?:\ nsw)?)
        \ (?<type><(?<lanes>\d+)\ x\ (?<lane>\w+)>|\w+)\ (?<a><[^>]*>|[^\ ,]+)
        (?:,\ (?<b><[^>]*>|[^\ ,\n]+)|\ to\ i(?<bits>\d+)) (?<line>,\ !dbg\ !\d+)?$";
    Regex::new(pattern).expect("it is valid")
});

pub fn check(module: &str) -> String {
    let mut functions = BTreeSet::new();
    let mut count = 0;
    let guard = |found: &Captures| {
        let part = |name| found.name(name).map(|part| part.as_str());
        let type_name = &found["type"];
        let lane = part("lane").unwrap_or(type_name);
        let mut code = String::new();
        for (number, (operations, fault, test)) in CHECKS.iter().enumerate() {
            if !operations.contains(&&found["operation"]) {
                continue;
            }
            let function = format!("@farm.check.{number}.{lane}");
            functions.insert(define(&function, lane, test));
            let second = part("b").map_or_else(|| bound_of_conversion(found), Into::into);
            for index in 0..part("lanes").and_then(|lanes| lanes.parse().ok()).unwrap_or(1) {
                count += 1;
                let own = format!("%farm.check.{count}");
                let [a, b] = [("a", &found["a"]), ("b", &*second)].map(|(name, operand)| {
                    code += &match part("lanes") {
                        Some(_) => format!(
                            "{own}.{name} = extractelement {type_name} {operand}, i32 {index}\n"
                        ),
                        None => format!("{own}.{name} = bitcast {lane} {operand} to {lane}\n"),
                    };
                    format!("{lane} {own}.{name}")
                });
                code += &format!("{own} = call i32 {function}({a}, {b})\n");
                code += &format!(
                    "{UNDEFINED_PREFIX}{fault}.{count} = extractelement <2 x i8> zeroinitializer, i32 {own}{}\n",
                    part("line").unwrap_or_default()
                );
            }
        }
        code + &found[0]
    };
    INSTRUCTION.replace_all(module, guard).into_owned() + &String::from_iter(functions)
}

/// The function gives zero, which counts as uninitialised if `test` finds a fault.
fn define(function: &str, type_name: &str, test: &str) -> String {
    let bits: u32 = type_name.trim_start_matches('i').parse().unwrap_or(1);
    let test = test.replace('T', type_name).replace("MIN", &(-1_i128 << (bits - 1)).to_string());
    format!(
        "define i32 {function}({type_name} %a, {type_name} %b) {{
          {test}
          %unknown = select i1 %bad, i32 undef, i32 0
          %zero = and i32 %unknown, 0
          ret i32 %zero
        }}\n"
    )
}

fn bound_of_conversion(instruction: &Captures) -> String {
    let bits: u32 = instruction["bits"].parse().unwrap_or(64);
    format!("{}.0", 1_u128 << (bits - u32::from(&instruction["operation"] == "fptosi")))
}
