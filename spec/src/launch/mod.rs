//! What a trial runs, and on which data.
//!
//! Its JSON is part of the agent protocol and of repro folders, so a field that is added later needs a default.

mod data;
mod expand;
mod operation;
mod script;

use farm_data::Sampler;
use farm_expr::Bindings;
use farm_model::{Digest, JobRequest};
use farm_opencl_c::compiles_alike;
use farm_opencl_c::macros::Macros;
use farm_opencl_c::preprocess::preprocess;
use farm_opencl_c::spirv::{Module, Setting};
use serde::{Deserialize, Serialize};

pub use self::data::{Data, Memory, Reference};
pub use self::expand::{ExpandError, Expander, MAX_LAUNCHES, Origin};
pub use self::operation::{Command, Dispatch, Expansion, Operation, Transfer};
pub use self::script::{
    Action, Label, LaunchStep, LoopStep, Part, Passed, Script, Sequence, Step, Term, Written,
};

pub const UNIT_MACRO: &str = "FARM_UNIT";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadlines {
    pub compile_ms: u64,
    /// The deadline for one run of a launch, or of all steps.
    pub run_ms: u64,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { compile_ms: 120_000, run_ms: 30_000 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    #[serde(rename = "call")]
    pub commands: Commands,
    pub data: Data,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a kernel's launch, or steps")]
#[allow(clippy::large_enum_variant, reason = "the larger is the usual one")]
pub enum Commands {
    Call(Call),
    Sequence(Sequence),
}

/// A kernel and the sizes that it is launched with, with every expression already evaluated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call<P = Program> {
    pub program: P,
    pub kernel: String,
    pub global: Vec<usize>,
    /// Empty when the driver chooses.
    pub local: Vec<usize>,
    pub args: Vec<Argument>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offset: Vec<usize>,
}

impl<P> Call<P> {
    pub(crate) fn with_program<Q>(self, program: Q) -> Call<Q> {
        let Self { kernel, global, local, args, offset, .. } = self;
        Call { program, kernel, global, local, args, offset }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub source: Source,
    pub defines: Bindings,
    pub options: String,
    /// Makes the source a SPIR-V module, and gives its specialisation constants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub constants: Option<Vec<Setting>>,
    /// The source is compiled this often, with [`UNIT_MACRO`] counting from zero, and then linked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub units: Option<u8>,
}

/// What a driver is given to build.
pub enum Buildable {
    Text(String),
    Spirv(Vec<u8>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Blob(Digest),
    /// Taken from the host's own library, so that no agent runs code that another one supplied.
    Library(LibraryKernelId),
}

/// Names a kernel of an installed library. Only that library's description knows what it means.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LibraryKernelId(pub String);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Argument {
    /// A scalar, a vector or a struct.
    Scalar(Vec<u8>),
    /// An index for [`Data::memory`].
    Buffer(usize),
    /// Local memory of this many bytes.
    Local(usize),
    Null,
    Sampler(Sampler),
}

impl Program {
    /// The text to compile. Macros go into the text, not the options, where drivers disagree on
    /// quoting; `#line` keeps the build log's line numbers those of the user's file.
    pub fn text(&self, source: &str) -> String {
        let defines = self.defines.iter().map(|(name, value)| format!("#define {name} {value}\n"));
        format!("{}#line 1\n{source}", defines.collect::<String>())
    }

    /// Whether its language has variables at program scope, which last from one launch to the next.
    pub fn may_have_variables(&self) -> bool {
        let mut versions = self.options.split(' ').filter_map(|word| word.strip_prefix("-cl-std="));
        self.constants.is_some() || versions.any(|version| !version.starts_with("CL1."))
    }

    pub(crate) fn macros(&self) -> Macros {
        let mut macros = Macros::in_options(&self.options);
        let own = self.defines.iter().map(|(name, value)| (name.clone(), value.to_string()));
        macros.defined.extend(own);
        macros
    }

    /// Whether both builds of `source` give `kernel` the same code, with all that it calls and uses.
    pub fn compiles_alike(&self, other: &Self, source: &str, kernel: &str) -> bool {
        compiles_alike(source, kernel, &[self.macros(), other.macros()])
    }

    /// The words of its code that a device with the fewest features compiles. None if its macros
    /// cannot be worked out.
    pub fn words_in_code(&self, source: &str) -> Vec<String> {
        preprocess(source, &self.macros()).map(|read| read.tokens).unwrap_or_default()
    }

    pub fn buildable(&self, source: &str) -> Result<Buildable, String> {
        let Some(settings) = &self.constants else { return Ok(Buildable::Text(self.text(source))) };
        let module = Module::from_text(source).ok_or("the source is no SPIR-V module")??;
        Ok(Buildable::Spirv(module.specialised(settings)))
    }

    pub fn blob(&self) -> Option<&Digest> {
        match &self.source {
            Source::Blob(digest) => Some(digest),
            Source::Library(_) => None,
        }
    }
}

impl Commands {
    pub fn programs(&self) -> &[Program] {
        match self {
            Self::Call(call) => std::slice::from_ref(&call.program),
            Self::Sequence(sequence) => &sequence.programs,
        }
    }

    pub fn programs_mut(&mut self) -> &mut [Program] {
        match self {
            Self::Call(call) => std::slice::from_mut(&mut call.program),
            Self::Sequence(sequence) => &mut sequence.programs,
        }
    }

    /// The uploaded sources.
    pub fn blobs(&self) -> impl Iterator<Item = &Digest> {
        self.programs().iter().filter_map(Program::blob)
    }

    /// Everything that is enqueued, in order.
    pub fn expand(&self, data: &Data) -> Result<Expansion, ExpandError> {
        match self {
            Self::Call(call) => Ok(Expansion::of_call(call, data)),
            Self::Sequence(Sequence { script, values, .. }) => {
                Expander::new(script.clone())?.expand(values, data)
            }
        }
    }
}

impl Launch {
    /// The uploaded sources and arrays that it names.
    pub fn blobs(&self) -> Vec<&Digest> {
        self.data.blobs().into_iter().chain(self.commands.blobs()).collect()
    }

    /// The launch as Oclgrind is to run it: without answers, since a device checks those.
    pub fn for_sanitizer(mut self) -> Self {
        self.data.remove_answers();
        self.data.requires.clear();
        for program in self.commands.programs_mut() {
            // An optimiser would remove some of the reads that are looked for.
            let portable = program.options.split(' ').filter(|option| {
                !["-cl-nv-", "-cl-intel-"].iter().any(|own| option.starts_with(own))
            });
            // Forced inlining leaves hints in the code that Oclgrind cannot read.
            let plain = ["-cl-opt-disable", "-Dalways_inline=", "-D__always_inline__="];
            program.options = portable.chain(plain).collect::<Vec<_>>().join(" ");
        }
        self
    }

    /// Refuses one whose JSON is longer than `bytes`, without writing more than that.
    pub fn check_size(&self, bytes: usize) -> Result<(), String> {
        serde_json::to_writer(&mut vec![0; bytes][..], self).map_err(|_| {
            let limit = bytes >> 10;
            format!(
                "a launch's macros, options, arguments and steps are past the limit of {limit} KiB"
            )
        })
    }
}

impl Deadlines {
    pub fn overridden_by(self, request: &JobRequest) -> Self {
        Self {
            compile_ms: request.compile_timeout_ms.unwrap_or(self.compile_ms),
            run_ms: request.timeout_ms.unwrap_or(self.run_ms),
        }
    }

    pub fn at_most(self, limit_ms: u64) -> Self {
        Self { compile_ms: self.compile_ms.min(limit_ms), run_ms: self.run_ms.min(limit_ms) }
    }

    /// The longer of those that are not the default. Zero if both are.
    pub fn longest_changed(&self) -> u64 {
        let both =
            [(self.run_ms, Self::default().run_ms), (self.compile_ms, Self::default().compile_ms)];
        both.into_iter().filter(|(own, usual)| own != usual).map(|(own, _)| own).max().unwrap_or(0)
    }
}
