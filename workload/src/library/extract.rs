//! Turns the program that an installed library builds into one kernel that can be tuned.

use regex::Regex;

use super::Family;
use crate::model::LibrarySource;
use crate::source::without_comments;
use crate::value::Bindings;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("this {library}'s {routine} program has no {missing}; version {oldest} or later is needed")]
pub struct UnknownProgram {
    library: &'static str,
    routine: &'static str,
    missing: String,
    oldest: &'static str,
}

impl Family {
    pub fn extract(&self, program: &str) -> Result<LibrarySource, UnknownProgram> {
        let lacks = |missing| UnknownProgram {
            library: self.library.name,
            routine: self.routine,
            oldest: self.library.oldest_version,
            missing,
        };
        let mut source = without_comments(program).into_owned();
        let mut shipped = Bindings::new();
        for &name in self.parameters {
            // The library's own value comes first; later ones are fallbacks under #ifndef.
            let define = pattern(&format!(r"(?m)^#define {name} ([0-9]+)[ \t]*$"));
            let found = define
                .captures(&source)
                .and_then(|found| Some((found.get(0)?.range(), found[1].parse::<i64>().ok()?)));
            let (line, value) = found.ok_or_else(|| lacks(format!("parameter {name}")))?;
            shipped.insert(name.to_owned(), value.into());
            source.replace_range(line, "");
        }
        let source = keep_one_kernel(&source, self.kernel)
            .ok_or_else(|| lacks(format!("{} kernel", self.kernel)))?;
        let lines = source.lines().map(str::trim_end).filter(|line| !line.is_empty());
        Ok(LibrarySource { source: lines.flat_map(|line| [line, "\n"]).collect(), shipped })
    }
}

/// Cuts every kernel but one, which makes each build many times faster. Directives stay, since
/// a kernel's head may sit in a branch of a condition.
fn keep_one_kernel(source: &str, name: &str) -> Option<String> {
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
        if &kernel[1] == name {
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
    use crate::library::clblast::XGEMM;
    use crate::value::Value;

    #[test]
    fn other_kernels_and_shipped_values_are_cut() {
        let defines: String =
            XGEMM.parameters.iter().map(|name| format!("#define {name} 4\n")).collect();
        let program = format!(
            "{defines}#if A\n__kernel\n#else\n__kernel __attribute__((x(1)))\n#endif\n\
             void Copy(int n) {{ if (n) {{ n = 1; }} /* }} */ }}\n\
             __kernel void Xgemm(int n) {{ n = MWG; }}\n"
        );
        let xgemm = XGEMM.extract(&program).unwrap();
        assert_eq!(xgemm.source, "#if A\n#else\n#endif\n__kernel void Xgemm(int n) { n = MWG; }\n");
        assert_eq!(xgemm.shipped["VWN"], Value::Int(4));
        assert_eq!(XGEMM.extract(&defines).unwrap_err().missing, "Xgemm kernel");
    }
}
