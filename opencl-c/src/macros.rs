//! The macros that a source starts with: a build's own, and those that a driver may add.

use indexmap::IndexMap;
use regex::regex;

/// Drivers define macros of their own, which nobody can list. Reading a source both ways shows
/// whether they matter.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum DriverMacros {
    #[default]
    Fewest,
    Most,
}

/// Those of the preamble that differ from one driver to the next.
pub(super) const VERSIONED: [&str; 6] = [
    "__OPENCL_VERSION__",
    "__OPENCL_C_VERSION__",
    "CL_VERSION_2_0",
    "CL_VERSION_3_0",
    "__IMAGE_SUPPORT__",
    "__ENDIAN_LITTLE__",
];
/// Sources that are shared with other languages and systems ask for these.
const FOREIGN: [&str; 5] =
    ["__cplusplus", "__CUDACC__", "__HIPCC__", "__APPLE__", "__METAL_VERSION__"];
const FAST_MATH: &str = "__FAST_RELAXED_MATH__";

pub const EITHER_DRIVER: [DriverMacros; 2] = [DriverMacros::Fewest, DriverMacros::Most];

#[derive(Clone, Default)]
pub struct Macros {
    pub defined: IndexMap<String, String>,
    /// Assumed macros count in conditions, and stay as names in the code.
    pub assumed: IndexMap<String, String>,
    pub driver: DriverMacros,
    /// The device's, where one is known.
    pub extensions: Option<Vec<String>>,
}

impl Macros {
    /// The macros that `-D` and other options give.
    pub fn in_options(options: &str) -> Self {
        let mut words = shlex::split(options).unwrap_or_default().into_iter();
        let mut defined = IndexMap::new();
        while let Some(word) = words.next() {
            let definition = match word.strip_prefix("-D") {
                Some("") => words.next().unwrap_or_default(),
                Some(definition) => definition.to_owned(),
                None if word == "-cl-fast-relaxed-math" => FAST_MATH.to_owned(),
                None => continue,
            };
            let (name, value) = definition.split_once('=').unwrap_or((&definition, "1"));
            defined.insert(name.to_owned(), value.to_owned());
        }
        Self { defined, ..Self::default() }
    }

    /// The directives that come before the source.
    pub(super) fn preamble(&self) -> String {
        let version = if self.driver == DriverMacros::Most { "300" } else { "120" };
        let standard = [
            ("__OPENCL_VERSION__", version),
            ("__OPENCL_C_VERSION__", version),
            ("CL_VERSION_1_0", "100"),
            ("CL_VERSION_1_1", "110"),
            ("CL_VERSION_1_2", "120"),
            ("CL_VERSION_2_0", "200"),
            ("CL_VERSION_3_0", "300"),
            ("__IMAGE_SUPPORT__", "1"),
            ("__ENDIAN_LITTLE__", "1"),
        ];
        let own = self.defined.iter().map(|(name, value)| (&**name, &**value));
        standard.into_iter().chain(own).map(|(name, to)| format!("#define {name} {to}\n")).collect()
    }

    /// Whether the driver is taken to define a name that nothing else does.
    pub(super) fn driver_defines(&self, name: &str) -> bool {
        match &self.extensions {
            Some(extensions) if name.starts_with("cl_") => {
                extensions.iter().any(|extension| extension == name)
            }
            None if name == "cl_khr_fp64" => true,
            _ if name == FAST_MATH || FOREIGN.contains(&name) => false,
            _ => {
                let prefixes = regex!(
                    "^(__|cl_|FP_|POCL_|CLK_|M_(PI|SQRT|LN|LOG|[12]_)|FLT_|DBL_|HALF_M|HUGE_VAL)"
                );
                let whole = regex!(
                    "^([US]?(CHAR|SHRT|INT|LONG)_(MAX|MIN|BIT)|MAXFLOAT|INFINITY|NAN|NULL|M_E(_[FH])?)$"
                );
                let is_reserved = prefixes.is_match(name) || whole.is_match(name);
                // Include guards are often named like this, and no driver defines them.
                let is_guard = name.trim_end_matches('_').to_uppercase().ends_with("_H");
                self.driver == DriverMacros::Most && is_reserved && !is_guard
            }
        }
    }
}
