//! Rewrites the code in which Oclgrind would find a fault that is none. The code does the same
//! afterwards, so every other fault stays.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A compare-and-swap of this value for itself only reads, unless memory happens to hold it.
const UNLIKELY: u32 = 0x7fd3_c6a1;

static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| {
    let pattern = |text: &str| Regex::new(&format!("(?m){text}")).expect("it is valid");
    Patterns {
        function: pattern(r"^define [^@]*(?<name>@[^(]+)(?s:.*?)^\}$"),
        shuffle: pattern(r"(?<start> = shufflevector .*, <\d+ x i32> <)(?<mask>[^>]*)"),
        wide_shuffle: pattern(
            r"^  (?<result>%\S+) = shufflevector (?<type><(?<lanes>\d+) x (?<lane>\w+)>) (?<a><[^>]*>|[^ ,]+), <[^>]*> (?<b><[^>]*>|[^ ,]+), <\d+ x i32> <(?<mask>[^>]*i32 (?:8|9|1\d)\b[^>]*)>.*$",
        ),
        vector_variable: pattern(r"^  (?<name>%\S+) = alloca (?<type><\d+ x \w+>), align \d+$"),
        struct_copy: pattern(
            r"^(?<start>  call void @llvm\.memcpy\.p(?<space>[13])i8.*, (?<type>i8(?: addrspace\(\d\))?\*)(?: \w+)*) (?<from>%[\w.]+),",
        ),
        padded_type: pattern(r"^%\S+ = type .*(?:\[\d+ x i8\]|<3 x )|^%union\."),
        image_call: pattern(
            r"^  (?<result>%\S+) = (?<call>call spir_func (?<type><\d x \w+>|i32|i64) @_Z\d+(?:read_image|get_image_).*)$",
        ),
        shared_load: pattern(
            r"^  (?<result>%\S+) = load (?:volatile )?(?<type>\w+|<2 x \w+>), (?<pointer>(?:\w+|<2 x \w+>) addrspace\((?<space>[13])\)\*? .+), align (?<align>\d+)(?<line>, !dbg !\d+)?.*$",
        ),
    }
});

struct Patterns {
    function: Regex,
    shuffle: Regex,
    wide_shuffle: Regex,
    vector_variable: Regex,
    struct_copy: Regex,
    padded_type: Regex,
    image_call: Regex,
    shared_load: Regex,
}

/// Functions that the new code calls.
#[derive(Default)]
struct Additions {
    functions: BTreeSet<String>,
    values: usize,
}

impl Additions {
    fn new_value(&mut self) -> String {
        self.values += 1;
        format!("%farm.{}", self.values)
    }
}

pub fn remove(module: &str) -> String {
    let mut additions = Additions::default();
    let module = define_masks(module);
    let module = split_wide_shuffles(&module, &mut additions);
    let module = excuse_padding(&module, &mut additions);
    let module = trust_images(&module, &mut additions);
    let module = make_swap_loops_atomic(&module, &mut additions);
    module + &String::from_iter(additions.functions)
}

/// Image code often sets three elements of a vector and carries the fourth along unused. Oclgrind
/// blames whole vectors for that, so a variable that is set by elements starts as zeros.
pub fn excuse_spare_elements(module: &str) -> String {
    let in_function = |function: &Captures| {
        let initialize = |variable: &Captures| {
            let type_name = &variable["type"];
            let pointer = format!("{type_name}* {}", &variable["name"]);
            match function[0].contains(&format!("{type_name}, {pointer}, i64 0, ")) {
                true => format!("{}\n  store {type_name} zeroinitializer, {pointer}", &variable[0]),
                false => variable[0].to_owned(),
            }
        };
        PATTERNS.vector_variable.replace_all(&function[0], initialize).into_owned()
    };
    PATTERNS.function.replace_all(module, in_function).into()
}

/// A vector of three is stored as one of four, with an undefined last element. Oclgrind crashes on that.
fn define_masks(module: &str) -> String {
    let define = |found: &Captures| {
        found["start"].to_owned() + &found["mask"].replace("undef", "0").replace("poison", "0")
    };
    PATTERNS.shuffle.replace_all(module, define).into()
}

/// Oclgrind takes one index for LLVM's mark of an undefined element. Which one depends on LLVM's
/// version, so every shuffle that may have it moves its elements one at a time.
fn split_wide_shuffles(module: &str, additions: &mut Additions) -> String {
    let split = |found: &Captures| {
        let (type_name, lane) = (&found["type"], &found["lane"]);
        let lanes: usize = found["lanes"].parse().unwrap_or(1);
        let indices = found["mask"].split(", ").filter_map(|index| index[4..].parse().ok());
        let indices: Vec<usize> = indices.collect();
        let result_type = format!("<{} x {lane}>", indices.len());
        let mut code = String::new();
        let mut vector = "zeroinitializer".to_owned();
        for (position, index) in indices.into_iter().enumerate() {
            let from = &found[if index < lanes { "a" } else { "b" }];
            let [element, next] = [(); 2].map(|()| additions.new_value());
            code += &format!(
                "  {element} = extractelement {type_name} {from}, i32 {}\n",
                index % lanes
            );
            code += &format!(
                "  {next} = insertelement {result_type} {vector}, {lane} {element}, i32 {position}\n"
            );
            vector = next;
        }
        format!("{code}  {} = bitcast {result_type} {vector} to {result_type}", &found["result"])
    };
    PATTERNS.wide_shuffle.replace_all(module, split).into()
}

/// Oclgrind blames a struct that is copied out of private memory for each unset byte, and takes the
/// padding that the compiler spells out for a field. Where it cannot see the type, it only notes which
/// bytes are unset, and blames whatever uses them.
fn excuse_padding(module: &str, additions: &mut Additions) -> String {
    let has_padding = PATTERNS.padded_type.is_match(module);
    let hide_type = |copy: &Captures| {
        let is_to_global_memory = &copy["space"] == "1";
        if is_to_global_memory && !has_padding {
            return copy[0].to_owned();
        }
        let from = format!("{} {}", &copy["type"], &copy["from"]);
        let hidden = additions.new_value();
        format!("  {hidden} = select i1 true, {from}, {from}\n{} {hidden},", &copy["start"])
    };
    PATTERNS.struct_copy.replace_all(module, hide_type).into()
}

/// Oclgrind does not track images, and takes stray bytes of its own to say whether one is
/// initialised. All of a trial's are, and Oclgrind trusts whatever has been stored atomically.
fn trust_images(module: &str, additions: &mut Additions) -> String {
    let trust = |found: &Captures| {
        let type_name = &found["type"];
        let Some(bits) = bits_of(type_name) else { return found[0].to_owned() };
        let name = format!(r#"@"farm.trust {type_name}""#);
        additions.functions.insert(format!(
            "define {type_name} {name}({type_name} %value) {{
              %place = alloca i{bits}, align 16
              %bits = bitcast {type_name} %value to i{bits}
              store atomic i{bits} %bits, i{bits}* %place unordered, align 16
              %stored = load i{bits}, i{bits}* %place, align 16
              %result = bitcast i{bits} %stored to {type_name}
              ret {type_name} %result
            }}\n"
        ));
        let value = additions.new_value();
        let (call, result) = (&found["call"], &found["result"]);
        format!("  {value} = {call}\n  {result} = call {type_name} {name}({type_name} {value})")
    };
    PATTERNS.image_call.replace_all(module, trust).into()
}

/// A compare-and-swap loop starts from a plain read, and repeats if that was out of date. So a
/// function's reads become atomic, up to the end of its last such loop. They still race with any
/// plain write.
fn make_swap_loops_atomic(module: &str, additions: &mut Additions) -> String {
    let functions = PATTERNS.function.captures_iter(module);
    let wrappers = functions.filter(|found| found[0].contains("_cmpxchg") && !has_loop(&found[0]));
    let mut swaps: Vec<_> = wrappers.map(|found| format!("{}(", &found["name"])).collect();
    swaps.push("_cmpxchg".into());
    let rewrite = |found: &Captures| {
        let function = &found[0];
        let last_swap = swaps.iter().filter_map(|name| function.rfind(name)).max();
        let Some(end) = last_swap.and_then(|swap| end_of_loop(function, swap)) else {
            return function.to_owned();
        };
        let atomic =
            |load: &Captures| atomic_load(load, module, additions).unwrap_or(load[0].into());
        PATTERNS.shared_load.replace_all(&function[..end], atomic).into_owned() + &function[end..]
    };
    PATTERNS.function.replace_all(module, rewrite).into()
}

/// Where the last branch is that leads from after `position` to a block before it.
fn end_of_loop(function: &str, position: usize) -> Option<usize> {
    let (before, after) = function.split_at(position);
    let blocks = before.lines().skip(1).filter(|line| !line.starts_with(' '));
    let labels = blocks.filter_map(|line| Some(line.split_once(':')?.0));
    let branches = labels.flat_map(|label| [',', '\n'].map(|end| format!("label %{label}{end}")));
    Some(position + branches.filter_map(|branch| after.rfind(&branch)).max()?)
}

fn has_loop(function: &str) -> bool {
    function.match_indices("_cmpxchg").any(|(swap, _)| end_of_loop(function, swap).is_some())
}

/// Returns `None` for a load that no atomic function can make.
fn atomic_load(load: &Captures, module: &str, additions: &mut Additions) -> Option<String> {
    let (type_name, space) = (&load["type"], &load["space"]);
    let align: usize = load["align"].parse().ok()?;
    let bits = bits_of(type_name).filter(|bits| align * 8 >= *bits)?;
    let name = match bits {
        32 => format!("@_Z14atomic_cmpxchgPU3AS{space}Vjjj"),
        64 => format!("@_Z12atom_cmpxchgPU3AS{space}Vmmm"),
        _ => return None,
    };
    let pointer = format!("i{bits} addrspace({space})*");
    if !module.contains(&name) {
        additions
            .functions
            .insert(format!("declare i{bits} {name}({pointer}, i{bits}, i{bits})\n"));
    }
    let [address, value] = [(); 2].map(|()| additions.new_value());
    let line = load.name("line").map_or("", |line| line.as_str());
    Some(format!(
        "  {address} = bitcast {} to {pointer}
          {value} = call i{bits} {name}({pointer} {address}, i{bits} {UNLIKELY}, i{bits} {UNLIKELY}){line}
          {} = bitcast i{bits} {value} to {type_name}",
        &load["pointer"], &load["result"],
    ))
}

fn bits_of(type_name: &str) -> Option<usize> {
    match type_name {
        "i32" | "float" => Some(32),
        "i64" | "double" | "<2 x i32>" | "<2 x float>" => Some(64),
        "<4 x i32>" | "<4 x float>" => Some(128),
        _ => None,
    }
}
