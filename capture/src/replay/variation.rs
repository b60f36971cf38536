//! A launch as another right device might run it: with other rounding, within OpenCL's bounds, and
//! with its work-items in another order. How far that moves the answer shows what to tolerate.

use farm_data::Element;
use indexmap::IndexMap;
use itertools::Itertools;
use regex::{Captures, regex};

use crate::code::Code;

/// Built-ins that OpenCL lets be a few units in the last place off, by their count of arguments.
const INEXACT: [&str; 3] = [
    "acos acosh acospi asin asinh asinpi atan atanh atanpi cbrt cos cosh cospi degrees erf erfc exp exp10 exp2 \
     expm1 length lgamma log log10 log1p log2 normalize radians recip rsqrt sin sinh sinpi sqrt tan tanh tanpi tgamma",
    "atan2 atan2pi distance divide hypot pow pown powr rootn",
    "mix smoothstep",
];
/// Before a built-in's name, these give it up to 8,192 units, or no bound at all.
const RELAXED: [&str; 3] = ["native_", "half_", "fast_"];
const ONLY_RELAXED: [&str; 2] = ["recip", "divide"];
/// Relaxed, these have only an absolute bound, as the power of two below.
const ABSOLUTE_BOUNDS: [(&str, i32); 5] =
    [("sin", -11), ("cos", -11), ("log", -21), ("log2", -21), ("log10", -21)];
/// Each line's errors go the other way, so that they do not all cancel.
const SIGN: &str = "(__LINE__ % 2 * 2 - 1)";
const MIRRORED: [(&str, &str); 3] = [
    ("get_global_id", "2 * get_global_offset(x) + get_global_size(x) - 1 - get_global_id(x)"),
    ("get_local_id", "get_local_size(x) - 1 - get_local_id(x)"),
    ("get_group_id", "get_num_groups(x) - 1 - get_group_id(x)"),
];
/// These see a work-item's place by other means, so mirroring would break the kernel.
const SEE_THEIR_PLACE: [&str; 8] = [
    "sub_group_",
    "get_sub_group",
    "intel_sub",
    "work_group_",
    "get_local_linear",
    "get_global_linear",
    "asm",
    "__asm",
];
const GROUP_READERS: [&str; 4] =
    ["get_local_", "get_group_id", "get_num_groups", "get_enqueued_local_size"];

pub struct Variation {
    /// Each function that is replaced, and its macro's parameters and body.
    macros: IndexMap<String, String>,
    has_reals: bool,
}

/// Each built-in that may be inexact: its name, its plain name and its arity.
fn inexact() -> impl Iterator<Item = (String, &'static str, usize)> {
    let plain = (1..)
        .zip(INEXACT)
        .flat_map(|(arity, names)| names.split(' ').map(move |name| (name, arity)));
    let all = plain.cartesian_product([""].into_iter().chain(RELAXED));
    let all = all.filter(|((name, _), prefix)| !(prefix.is_empty() && ONLY_RELAXED.contains(name)));
    all.map(|((name, arity), prefix)| (format!("{prefix}{name}"), name, arity))
}

fn inexact_calls(code: &Code) -> impl Iterator<Item = (String, &'static str, usize)> {
    inexact().filter(|(name, ..)| code.mentions(name))
}

pub fn is_relaxed(code: &Code) -> bool {
    code.has_relaxed_options() || inexact_calls(code).any(|(name, plain, _)| name != plain)
}

/// Whether it rounds in ways that neither OpenCL fixes nor a variation can change.
pub fn rounds_freely(code: &Code) -> bool {
    let is_there = |word| code.mentions(word);
    ["/", "/=", "mad", "dot", "cross", "read_imagef"].into_iter().any(is_there)
        || inexact_calls(code).next().is_some()
        || code.has_relaxed_options()
}

pub fn can_be_mirrored(code: &Code) -> bool {
    !code.mentions_any(&SEE_THEIR_PLACE)
}

pub fn reads_its_group(code: &Code) -> bool {
    code.mentions_any(&GROUP_READERS)
}

impl Variation {
    /// It depends on little of the kernel, so that a program's kernels share a build.
    pub fn of(code: &Code) -> Self {
        let mut macros = IndexMap::new();
        // A vector of halves cannot be multiplied by a float, and has a wide tolerance anyway.
        let has_wide_reals = code.precision.is_some_and(|real| real != Element::Half);
        for (name, plain, arity) in inexact().filter(|_| has_wide_reals) {
            let is_relaxed = name != plain || code.has_relaxed_options();
            let relative = match code.precision {
                _ if is_relaxed => "0x1p-12f",
                Some(Element::Double) => "0x1p-50",
                _ => "0x1p-21f",
            };
            let bound = ABSOLUTE_BOUNDS.iter().find(|(own, _)| is_relaxed && *own == plain);
            let absolute = bound
                .map(|(_, power)| format!(" + {SIGN} * 0x1p{}f", power - 1))
                .unwrap_or_default();
            let list = ["x", "y", "z"][..arity].join(", ");
            let body = format!("({list}) ({name}({list}) * (1 + {SIGN} * {relative}){absolute})");
            macros.insert(name, body);
        }
        // A device may round the product, or not.
        let product = if code.precision == Some(Element::Double) { "0x1p-52" } else { "0x1p-23f" };
        let mad = format!("(x, y, z) ((x) * (y) * (1 + {SIGN} * {product}) + (z))");
        macros.extend(has_wide_reals.then(|| ("mad".into(), mad)));
        if code.has_atomics() && can_be_mirrored(code) {
            macros.extend(MIRRORED.map(|(name, body)| (name.into(), format!("(x) ({body})"))));
        }
        Self { macros, has_reals: code.precision.is_some() }
    }

    pub fn is_nothing(&self) -> bool {
        self.macros.is_empty() && !self.has_reals
    }

    /// Drivers have macros for built-ins, so ours get other names.
    pub fn renamed(&self, text: &str) -> String {
        let rename = |word: &Captures| match self.macros.contains_key(&word[0]) {
            true => format!("farm_{}", &word[0]),
            false => word[0].to_owned(),
        };
        regex!(r"[A-Za-z0-9_]+").replace_all(text, rename).into_owned()
    }

    pub fn source(&self, text: &str) -> String {
        let macros: String =
            self.macros.iter().map(|(name, body)| format!("#define farm_{name}{body}\n")).collect();
        format!("#pragma OPENCL FP_CONTRACT OFF\n{macros}{}", self.renamed(text))
    }
}

/// Changes the last bit of about half of the reals that look rounded. Round numbers may be counts or
/// flags, and stay. Equal reals stay equal, since kernels look for a maximum that way.
pub fn jitter(element: Element, bytes: &mut [u8]) {
    for one in bytes.chunks_exact_mut(element.size()) {
        let real = element.read(one);
        let is_chosen = (one[0] >> 1).count_ones() % 2 == 1;
        if is_chosen && real.abs() >= f32::MIN_POSITIVE.into() && real.fract().is_normal() {
            one[0] ^= 1;
        }
    }
}
