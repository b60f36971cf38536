//! What `farm apply` gives the driver, and the counts that it gets back.

use crate::codec::encoded;

/// The file beside a copy of the driver that holds its [`Kernel`]s, and makes it apply them.
pub const FILE: &str = "winners";
/// The folder beside it for what it remembers from one run to the next.
pub const CACHE: &str = "cache";
/// Names a file with a row of counts for each name among the kernels, and a last row for all others.
/// A row has a word for each [`Outcome`].
pub const COUNTS_VARIABLE: &str = "FARM_APPLY_COUNTS";
/// If it is set, both versions run, and the program gets the original's results.
pub const COMPARE_VARIABLE: &str = "FARM_APPLY_COMPARE";

encoded! {
    /// One of a program's kernels, at one size, on one class of devices.
    #[derive(Default)]
    struct Kernel {
        name: Vec<u8>,
        /// Its row among the counts.
        row: u64,
        platform: Vec<u8>,
        device: Vec<u8>,
        driver: Vec<u8>,
        compute_units: u64,
        is_on_cpu: bool,
        /// The fingerprint of its source and options. It is `None` if the kernel was not tuned.
        program: Option<u64>,
        global: Vec<u64>,
        local: Vec<u64>,
        has_offset: bool,
        /// The first whose assumptions hold is used.
        winners: Vec<Winner>,
    }
}

encoded! {
    #[derive(Default)]
    struct Winner {
        source: Vec<u8>,
        options: Vec<u8>,
        /// Whether the original's global size follows its own arguments.
        takes_sizes: bool,
        /// Empty if it is launched with the original's sizes.
        group: Vec<u64>,
        items: Vec<u64>,
        is_swapped: bool,
        needs_local: bool,
        constants: Vec<Constant>,
        /// The arguments that must be buffers or images.
        memories: Vec<u64>,
        may_overlap: bool,
        needs_alignment: bool,
        may_round: bool,
    }
}

encoded! {
    struct Constant { argument: u64, bytes: Vec<u8> }
}

/// The driver depends on no crate, so this stands in for one that lists an enum's variants.
macro_rules! outcomes {
    ($($(#[$comment:meta])* $name:ident,)*) => {
        /// What has become of a launch.
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Outcome {
            $($(#[$comment])* $name,)*
        }

        impl Outcome {
            pub const ALL: [Self; [$(Self::$name),*].len()] = [$(Self::$name),*];
        }
    };
}

outcomes! {
    Used,
    /// These four are for a launch that a winner fits, under [`COMPARE_VARIABLE`].
    Same,
    Different,
    DifferentWithTolerance,
    NotCompared,
    NotCaptured,
    NoWinner,
    OtherDevice,
    OtherSource,
    UnknownBinary,
    OtherConstants,
    Overlap,
    Misaligned,
    OtherSizes,
    TooSmall,
    UnknownArgument,
    BuildFailed,
    Refused,
}

impl Outcome {
    /// Its place among the words of the counts.
    pub fn place(self, row: usize) -> usize {
        row * Self::ALL.len() + self as usize
    }
}
