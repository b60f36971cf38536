//! What is asked of the rewrites, and what can stand in their way.

use crate::syntax::Unreadable;

/// The endings of the names that each dimension has one of.
pub const AXES: [&str; 3] = ["X", "Y", "Z"];

/// The further argument that holds one side of the original's global size.
pub fn size_name(axis: &str) -> String {
    format!("farm_size_{}", axis.to_lowercase())
}

/// The parameters. Those that end in `_` take one of [`AXES`].
pub mod names {
    /// The size of a work-group. With 0 for X, the kernel is launched as the original is.
    pub const GROUP: &str = "FARM_GROUP_";
    /// How many of the original's work-items one work-item does.
    pub const ITEMS: &str = "FARM_ITEMS_";
    /// Whether those lie a group's width apart, and not side by side.
    pub const SPREAD: &str = "FARM_SPREAD_";
    /// Whether their bounds are checked first, so that the compiler can interleave them.
    pub const TOGETHER: &str = "FARM_TOGETHER";
    pub const SWAP: &str = "FARM_SWAP";
    /// Whether the original's group size is promised to the compiler.
    pub const FIXED_GROUP: &str = "FARM_FIXED_GROUP";
    /// 1 makes constants of the small scalars, and 2 of all.
    pub const CONSTANTS: &str = "FARM_CONSTANTS";
    pub const RESTRICT: &str = "FARM_RESTRICT";
    pub const ALIGNED: &str = "FARM_ALIGNED";
    pub const UNROLL: &str = "FARM_UNROLL";
    /// A build option.
    pub const MATH: &str = "FARM_MATH";
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Rewrite {
    Group,
    Items,
    Swap,
    Constants,
    Restrict,
    Aligned,
    Unroll,
    FastMath,
}

impl Rewrite {
    /// In the order in which they are applied.
    pub const ALL: [Self; 8] = [
        Self::Group,
        Self::Items,
        Self::Swap,
        Self::Constants,
        Self::Restrict,
        Self::Aligned,
        Self::Unroll,
        Self::FastMath,
    ];
}

/// What is known of the kernel's launches.
#[derive(Clone, Default)]
pub struct Facts {
    pub dimensions: usize,
    pub local: Local,
    pub has_offset: bool,
    /// For each argument: its bytes, if it is a scalar that never changes.
    pub scalars: Vec<Option<Vec<u8>>>,
    /// Whether two arguments may share memory.
    pub may_overlap: bool,
    /// Whether the user has given a tolerance.
    pub may_round: bool,
    pub is_on_cpu: bool,
}

#[derive(Clone, Default, PartialEq)]
pub enum Local {
    #[default]
    LeftToDriver,
    Fixed(Vec<usize>),
    /// A formula gives it.
    Varies,
}

/// Why a rewrite is not legal, or why none is.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("farm could not analyse it")]
    NotAnalysed,
    #[error("it has a variable that lasts from one launch to the next")]
    LastingVariable,
    #[error("its source has the name `{0}`, which rewrites may need")]
    TakenName(String),
    #[error("it prints")]
    Prints,
    #[error("it depends on the size of its work-groups, and leaves that to the driver")]
    UnknownGroup,
    #[error("it has a barrier or a fence")]
    Barrier,
    #[error("it uses local memory")]
    LocalMemory,
    #[error("it declares constant memory in its body")]
    ConstantMemory,
    #[error("it asks for its place in a work-group whose size is not fixed")]
    GroupIds,
    #[error("it uses sub-groups, or functions of a whole work-group")]
    Collectives,
    #[error("it has atomics, whose order may matter")]
    Atomics,
    #[error("it has volatile memory")]
    Volatile,
    #[error("it has inline assembly")]
    Assembly,
    #[error("it calls `{0}`, which farm does not know")]
    UnknownFunction(String),
    #[error("it calls another kernel")]
    CallsKernel,
    #[error("it asks for its position along a dimension other than a plain 0, 1 or 2")]
    ComputedDimension,
    #[error("its arguments share memory")]
    Overlap,
    #[error("it could change the rounding, and no tolerance applies")]
    Rounding,
}
