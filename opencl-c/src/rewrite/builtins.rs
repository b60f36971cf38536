//! What OpenCL's built-in functions do, as far as rewrites must know.

use regex::regex;

#[derive(Clone, Copy, PartialEq)]
pub enum Builtin {
    /// It only computes.
    Pure,
    /// It reads or writes memory, as an expression could.
    Memory,
    /// It asks for a place or a size in the whole launch.
    Position,
    /// It asks for one that depends on the size of a work-group.
    GroupPosition,
    Barrier,
    Collective,
    /// An atomic on integers whose order does not change what memory ends up with.
    CommutingAtomic,
    OtherAtomic,
    Print,
}

const PURE: &str = "abs abs_diff acos acosh acospi add_sat all any asin asinh asinpi atan atan2 atan2pi atanh \
    atanpi bitselect cbrt ceil clamp clz copysign cos cosh cospi cross ctz degrees distance divide dot erf erfc exp \
    exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hadd hypot ilogb isequal isfinite isgreater \
    isgreaterequal isinf isless islessequal islessgreater isnan isnormal isnotequal isordered isunordered ldexp \
    length lgamma lgamma_r log log10 log1p log2 logb mad mad24 mad_hi mad_sat max maxmag min minmag mix modf mul24 \
    mul_hi nan nextafter normalize popcount pow pown powr radians recip remainder remquo rhadd rint rootn rotate \
    round rsqrt select shuffle shuffle2 sign signbit sin sincos sinh sinpi smoothstep sqrt step sub_sat tan tanh \
    tanpi tgamma trunc upsample __builtin_expect";
/// These write through a pointer.
const WITH_SECOND_RESULT: [&str; 6] = ["fract", "frexp", "lgamma_r", "modf", "remquo", "sincos"];

impl Builtin {
    /// Returns `None` for any other name, such as a vendor's own function.
    pub fn named(name: &str) -> Option<Self> {
        let plain = regex!("^(native|half|fast)_").replace(name, "");
        let kinds = [
            (regex!("^(convert_|as_|get_image_)"), Self::Pure),
            (regex!("^(vload|vstore|read_image|write_image|prefetch$)"), Self::Memory),
            (regex!("^get_(global_(id|size|offset)|work_dim)$"), Self::Position),
            (regex!("^get_(local_id|local_size|group_id|num_groups)$"), Self::GroupPosition),
            (regex!("barrier$|fence$|^async_work_group|^wait_group_events$"), Self::Barrier),
            (regex!("sub_group|^work_group_"), Self::Collective),
            (regex!("^atom(ic)?_(add|sub|inc|dec|min|max|and|or|xor)$"), Self::CommutingAtomic),
            (regex!("^atom(ic)?_"), Self::OtherAtomic),
            (regex!("^printf$"), Self::Print),
        ];
        match kinds.into_iter().find(|(names, _)| names.is_match(name)) {
            Some((_, kind)) => Some(kind),
            None if WITH_SECOND_RESULT.contains(&name) => Some(Self::Memory),
            None => PURE.split_whitespace().any(|own| own == plain).then_some(Self::Pure),
        }
    }
}
