//! Turns the program that an installed CLBlast builds for GEMM into a kernel that can be tuned.

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::model::DeviceInfo;
use crate::spec::source::without_comments;
use crate::value::{Bindings, Value};

pub const PARAMETERS: [&str; 16] = [
    "GEMMK", "KREG", "KWG", "KWI", "MDIMA", "MDIMC", "MWG", "NDIMB", "NDIMC", "NWG", "SA", "SB",
    "STRM", "STRN", "VWM", "VWN",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Xgemm {
    /// The Xgemm kernel alone, with its parameters left undefined.
    pub source: String,
    /// The parameters that the library uses on this device.
    pub shipped: Bindings,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("this CLBlast's GEMM program has no {0}; version 1.4 or later is needed")]
pub struct Unrecognised(String);

/// The options that the library builds its programs with.
pub fn build_options(device: &DeviceInfo) -> &'static str {
    if device.has_extension("cl_intel_subgroups") { "-cl-std=CL1.2" } else { "-cl-std=CL1.1" }
}

/// The kernel has no edge handling: the library pads matrices to whole tiles before calling it.
/// Rounding up to the largest tile gives every configuration the same work.
pub fn pad(problem: &mut Bindings) {
    for (name, tile) in [("M", 128), ("N", 128), ("K", 32)] {
        if let Some(Value::Int(size @ 1..=0x7fff_ffff)) = problem.get_mut(name) {
            *size = (*size + tile - 1) / tile * tile;
        }
    }
}

impl Xgemm {
    pub fn extract(program: &str) -> Result<Self, Unrecognised> {
        let mut source = without_comments(program).into_owned();
        let mut shipped = Bindings::new();
        for name in PARAMETERS {
            // The library's own value comes first; later ones are fallbacks under #ifndef.
            let define = pattern(&format!(r"(?m)^#define {name} ([0-9]+)[ \t]*$"));
            let found = define
                .captures(&source)
                .and_then(|found| Some((found.get(0)?.range(), found[1].parse::<i64>().ok()?)));
            let (line, value) = found.ok_or_else(|| Unrecognised(format!("parameter {name}")))?;
            shipped.insert(name.to_owned(), value.into());
            source.replace_range(line, "");
        }
        let source = keep_one_kernel(&source).ok_or_else(|| Unrecognised("Xgemm kernel".into()))?;
        let lines = source.lines().map(str::trim_end).filter(|line| !line.is_empty());
        Ok(Self { source: lines.flat_map(|line| [line, "\n"]).collect(), shipped })
    }
}

/// Cuts every kernel but Xgemm, which makes each build many times faster. Directives stay, since
/// a kernel's head may sit in a branch of a condition.
fn keep_one_kernel(source: &str) -> Option<String> {
    let head = pattern(r"__kernel[^{;]*?void\s+([A-Za-z0-9_]+)\s*\([^{;]*\{");
    let (mut kept, mut rest, mut found) = (String::new(), source, false);
    while let Some(kernel) = head.captures(rest) {
        let whole = kernel.get(0)?;
        let mut depth = 1;
        let body = rest[whole.end()..].bytes().position(|byte| {
            depth += i32::from(byte == b'{') - i32::from(byte == b'}');
            depth == 0
        })?;
        let (before, definition) = rest[..=whole.end() + body].split_at(whole.start());
        kept += before;
        if &kernel[1] == "Xgemm" {
            found = true;
            kept += definition;
        } else {
            let directives = definition.lines().map(str::trim_start);
            let directives =
                directives.filter(|line| line.starts_with('#') && !line.starts_with("#pragma"));
            kept.extend(directives.flat_map(|line| ["\n", line, "\n"]));
        }
        rest = &rest[whole.end() + body + 1..];
    }
    found.then(|| kept + rest)
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_kernels_and_shipped_values_are_cut() {
        let defines: String = PARAMETERS.iter().map(|name| format!("#define {name} 4\n")).collect();
        let program = format!(
            "{defines}#if A\n__kernel\n#else\n__kernel __attribute__((x(1)))\n#endif\n\
             void Copy(int n) {{ if (n) {{ n = 1; }} /* }} */ }}\n\
             __kernel void Xgemm(int n) {{ n = MWG; }}\n"
        );
        let xgemm = Xgemm::extract(&program).unwrap();
        assert_eq!(xgemm.source, "#if A\n#else\n#endif\n__kernel void Xgemm(int n) { n = MWG; }\n");
        assert_eq!(xgemm.shipped["VWN"], Value::Int(4));
        assert_eq!(Xgemm::extract(&defines), Err(Unrecognised("Xgemm kernel".into())));
    }
}
