//! What the kernels of one batch are made of.
//!
//! A bug needs a few constructs together, and often the absence of others. So each batch draws on a
//! small part of the language, and uses that densely.

use rand::Rng;
use rand::seq::IndexedRandom;
use strum::VariantArray;

use crate::number::{Number, Scalar};
use crate::operation::{Binary, Builtin};

/// The options that name a language, with the version of OpenCL that each needs. The newest is first.
pub const LANGUAGES: [(&str, (u32, u32)); 3] =
    [("-cl-std=CL3.0", (3, 0)), ("-cl-std=CL1.2", (1, 2)), ("-cl-std=CL1.1", (1, 1))];

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    strum::Display,
    strum::EnumString,
    VariantArray,
    strum::VariantNames,
)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Feature {
    Vectors,
    NarrowIntegers,
    LongIntegers,
    Floats,
    Doubles,
    /// `vload_half` and `vstore_half`, which need no extension.
    Halves,
    /// Also shifts by more than a type's width, which C does not have.
    Builtins,
    Conversions,
    Structs,
    Unions,
    Arrays,
    Pointers,
    Volatile,
    Functions,
    Branches,
    Switches,
    Loops,
    /// `break`, `continue` and `goto`.
    Jumps,
    Returns,
    Barriers,
    LocalMemory,
    ConstantMemory,
    Atomics,
    /// Launches in two and three dimensions, and with offsets.
    Dimensions,
    /// Build options, attributes and pragmas.
    Options,
}

/// What a device can do, and the user wants.
#[derive(Clone, Debug, PartialEq)]
pub struct Support {
    pub without: Vec<Feature>,
    /// Of OpenCL, as major and minor.
    pub version: (u32, u32),
    pub most_group_items: usize,
    pub most_local_sizes: [usize; 3],
}

impl Default for Support {
    fn default() -> Self {
        Self {
            without: Vec::new(),
            version: (1, 2),
            most_group_items: 256,
            most_local_sizes: [64; 3],
        }
    }
}

pub struct Mix {
    features: Vec<Feature>,
    pub scalars: Vec<Scalar>,
    pub widths: Vec<usize>,
    pub operators: Vec<Binary>,
    pub builtins: Vec<Builtin>,
    pub options: Vec<&'static str>,
    /// The most that a kernel is to have, besides its first and last ones.
    pub statements: usize,
    pub expression_depth: usize,
}

impl Feature {
    fn is_control_flow(self) -> bool {
        use Feature::*;
        matches!(
            self,
            Branches | Switches | Loops | Jumps | Returns | Barriers | Functions | LocalMemory
        )
    }

    fn is_arithmetic(self) -> bool {
        use Feature::*;
        matches!(
            self,
            Vectors | NarrowIntegers | LongIntegers | Floats | Doubles | Builtins | Conversions
        )
    }
}

impl Mix {
    pub fn draw(random: &mut impl Rng, support: &Support) -> Self {
        // The chances of a feature of control flow, of arithmetic and of memory, and the depth of expressions.
        let themes = [
            ([0.8, 0.1, 0.15], 1),
            ([0.1, 0.75, 0.15], 3),
            ([0.45, 0.35, 0.75], 1),
            ([0.6, 0.5, 0.5], 2),
            ([0.7, 0.7, 0.1], 2),
        ];
        let ([control, arithmetic, memory], expression_depth) =
            themes[random.random_range(0..themes.len())];
        let mut features = Feature::VARIANTS.to_vec();
        features.retain(|feature| {
            let other = if feature.is_arithmetic() { arithmetic } else { memory };
            random.random_bool(if feature.is_control_flow() { control } else { other })
        });
        features.retain(|feature| !support.without.contains(feature));
        let has = |feature| features.contains(&feature);

        let mut scalars = Scalar::VARIANTS.to_vec();
        scalars.retain(|scalar| match scalar {
            Scalar::Int | Scalar::Uint => true,
            Scalar::Long | Scalar::Ulong => has(Feature::LongIntegers),
            Scalar::Float => has(Feature::Floats),
            // Comparing vectors of doubles gives longs.
            Scalar::Double => {
                has(Feature::Doubles) && !support.without.contains(&Feature::LongIntegers)
            }
            _ => has(Feature::NarrowIntegers),
        });
        let mut widths = vec![1];
        widths.extend(
            Number::WIDTHS[1..].choose_multiple(random, 2).filter(|_| has(Feature::Vectors)),
        );
        let mut operators = vec![Binary::Add];
        operators.extend(Binary::VARIANTS.iter().filter(|_| random.random_bool(0.6)));
        let mut builtins = Builtin::VARIANTS.to_vec();
        builtins.retain(|_| random.random_bool(0.4) && has(Feature::Builtins));
        builtins.retain(|builtin| *builtin != Builtin::Popcount || support.version >= (1, 2));
        let has_reals = scalars.iter().any(|scalar| scalar.is_real());
        let options =
            if has(Feature::Options) { options(random, support, has_reals) } else { Vec::new() };
        let statements = if expression_depth == 3 { 5 } else { random.random_range(7..=14) };
        Self {
            features,
            scalars,
            widths,
            operators,
            builtins,
            options,
            statements,
            expression_depth,
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}

/// None of them may change a kernel's answer.
fn options(random: &mut impl Rng, support: &Support, has_reals: bool) -> Vec<&'static str> {
    let newest = LANGUAGES.iter().find(|(_, version)| *version <= support.version);
    let (language, _) = *newest.unwrap_or(&LANGUAGES[2]);
    let maths = if has_reals { "-cl-denorms-are-zero" } else { "-cl-fast-relaxed-math" };
    ["-cl-opt-disable", language, maths].into_iter().filter(|_| random.random_bool(0.35)).collect()
}
