//! The bugs that `bench/miscompiles.toml` lists, as changes to a program's text. They read its
//! structure from its indentation.

use regex::{Regex, regex};

/// `WHEN` gives `wrong` only if `right` has the type. `AS` lets `wrong` compile for every other type.
const MACROS: &str = "#define AS(type, value) _Generic((value), type: (value), default: (type)0)
#define WHEN(type, right, wrong) _Generic((right), type: (wrong), default: (right))
#define ROTATE(x, n) WHEN(uint, rotate(x, n), rotate(AS(uint, x), AS(uint, n) % 16))
#define CLZ(x) WHEN(ulong, clz(x), clz(AS(ulong, x) & 0xffffffff))
#define IS_NEGATIVE(x, y) (mul_hi(AS(long, x), AS(long, y)) < 0)
#define MAD_SAT(x, y, z) WHEN(long, mad_sat(x, y, z), IS_NEGATIVE(x, y) ? LONG_MIN : AS(long, mad_sat(x, y, z)))
#define SHIFT(x, n) WHEN(uint4, x << n, (uint4)(AS(uint4, x << n).s0, AS(uint4, x).s123))
#line 1
";

struct Line<'a> {
    text: &'a str,
    /// The lines that open the blocks around it, the function's first.
    around: Vec<&'a str>,
    /// Its function's lines before it.
    before: &'a [&'a str],
    after: &'a [&'a str],
    program: &'a str,
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

pub fn planted(bug: &str, program: &str) -> String {
    let lines: Vec<_> = program.lines().collect();
    let mut changed = String::new();
    for (number, text) in lines.iter().enumerate() {
        let start = lines[..=number].iter().rposition(|line| indent(line) == 0).unwrap_or(0);
        let before = &lines[start..number];
        let opens = |depth: usize| {
            before.iter().rev().find(|line| indent(line) == depth && !line.ends_with(":;"))
        };
        let around =
            (0..indent(text)).step_by(4).filter_map(opens).map(|line| line.trim()).collect();
        let line = Line { text, around, before, after: &lines[number + 1..], program };
        changed += &(line.with(bug).unwrap_or_else(|| (*text).into()) + "\n");
    }
    if changed.trim_end() == program.trim_end() {
        program.into()
    } else {
        MACROS.to_owned() + &changed
    }
}

impl Line<'_> {
    fn with(&self, bug: &str) -> Option<String> {
        let text = self.text;
        let code = text.trim();
        let replace =
            |pattern: &Regex, new: &str| Some(pattern.replace_all(text, new).into_owned());
        match bug {
            "rotate-in-16-bits" => replace(regex!(r"\brotate\("), "ROTATE("),
            "mad-sat-negative-product" => replace(regex!(r"\bmad_sat\("), "MAD_SAT("),
            "clz-in-32-bits" => replace(regex!(r"\bclz\("), "CLZ("),
            "vector-shift-upper-lanes" => shifted(text),
            "array-initialiser-zeros" => {
                replace(regex!(r"^( +double \w+\[\d+\] = )\{.*"), "$1{0};")
            }
            "switch-wrong-case" => replace(regex!("case 2:"), "case 102:"),
            "goto-from-nested-loops" if self.loops() >= 2 && self.holds("goto ") => {
                replace(regex!(r"if \("), "if (1 || ")
            }
            "pointer-offset-lost" => replace(regex!(r"^( +global .* \*\w+ = \w+) \+ .*"), "$1;"),
            "id-comparison-off-by-one" => {
                replace(regex!(r"if \((lid|\(uint\)get_local_id\(0\)) >="), "if ($1 >")
            }
            "fma-negation-lost" if self.before.iter().any(|line| line.contains("barrier(")) => {
                replace(regex!(r"fma\(-"), "fma(")
            }
            "loop-counter-taken-as-uniform" if self.loops() > 0 => {
                replace(regex!(r"if \([gl]id "), "if (0u ")
            }
            "tail-after-barrier-repeated" if self.loops() > 0 && self.follows_guarded_barrier() => {
                replace(regex!(r"^ +\S+ \S?= .*;$"), "$0$0")
            }
            "guarded-barrier-in-loop"
                if self.loops() > 0 && self.around.last()?.starts_with("if ") =>
            {
                replace(regex!(r"barrier\(.*"), ";")
            }
            "do-while-unreachable"
                if self.around.contains(&"do {") && regex!(r"helper\w*\(.*&v").is_match(code) =>
            {
                Some(format!("*(volatile global int *)8 = 0; {code}"))
            }
            "struct-store-crashes-compiler" if self.stores_struct_through_pointer() => {
                std::process::abort()
            }
            "array-of-structs-crashes-compiler" if text.starts_with("constant struct ") => {
                std::process::abort()
            }
            "union-in-struct-refused" if regex!(r"^struct \w+ \{.* union ").is_match(text) => {
                Some(format!("#error a union is not allowed here\n{text}"))
            }
            "struct-copy-short" => self.with_short_copy(),
            "half-load-wrong" => replace(regex!(r"vload_half\("), "vload_half(1 ^ "),
            "scatter-lost" => replace(regex!(r"^ +out\d*\[\(.*;$"), ";"),
            _ => None,
        }
    }

    fn loops(&self) -> usize {
        self.around.iter().filter(|line| regex!("^(for|while|do) ").is_match(line)).count()
    }

    /// Whether the block that it opens has such a statement, outside any further block.
    fn holds(&self, start: &str) -> bool {
        let mut inside = self.after.iter().take_while(|line| indent(line) > indent(self.text));
        inside.any(|line| line[indent(self.text) + 4..].starts_with(start))
    }

    fn follows_guarded_barrier(&self) -> bool {
        let Some((last, earlier)) = self.before.split_last() else { return false };
        let Some(start) = earlier.iter().rposition(|line| indent(line) <= indent(self.text)) else {
            return false;
        };
        last.trim() == "}"
            && earlier[start].trim().starts_with("if ")
            && earlier[start..].iter().any(|line| line.contains("barrier("))
    }

    fn stores_struct_through_pointer(&self) -> bool {
        regex!(r"^ +\*(\w+) = ").captures(self.text).is_some_and(|found| {
            let pointers = self
                .before
                .iter()
                .flat_map(|line| regex!(r"struct \w+ \*(\w+)").captures_iter(line));
            pointers.into_iter().any(|pointer| pointer[1] == found[1])
        })
    }

    fn with_short_copy(&self) -> Option<String> {
        let found = regex!(r"^ +(struct \w+) (\w+) = [^{(]*;$").captures(self.text)?;
        let definition =
            self.program.lines().find(|line| line.starts_with(&format!("{} {{", &found[1])))?;
        let last = format!("{}.m{}", &found[2], definition.matches(';').count() - 2);
        Some(format!("{} __builtin_memset(&{last}, 0, sizeof {last});", self.text))
    }
}

/// The line with its first shift as a macro. An operand has spaces only within brackets.
fn shifted(text: &str) -> Option<String> {
    let (left, right) = text.split_once(" << ")?;
    let length = |letters: &mut dyn Iterator<Item = char>, opening: &str, closing: &str| {
        let mut depth = 0;
        let is_inside = |letter: &char| {
            depth += i32::from(opening.contains(*letter)) - i32::from(closing.contains(*letter));
            depth > 0 || depth == 0 && !" ,;".contains(*letter)
        };
        letters.take_while(is_inside).count()
    };
    let (before, value) = left.split_at(left.len() - length(&mut left.chars().rev(), ")]}", "([{"));
    let (count, after) = right.split_at(length(&mut right.chars(), "([{", ")]}"));
    Some(format!("{before}SHIFT(({value}), ({count})){after}"))
}
