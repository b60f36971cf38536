//! A kernel's launch and its data, with every expression already evaluated.

use serde::{Deserialize, Serialize};

use crate::data::gemm::GemmProblem;
use crate::data::{Buffer, Fill};
use crate::library::LibraryKernel;
use crate::model::Digest;
use crate::value::Bindings;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deadlines {
    pub compile_ms: u64,
    /// For one launch.
    pub run_ms: u64,
}

impl Default for Deadlines {
    fn default() -> Self {
        Self { compile_ms: 120_000, run_ms: 30_000 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub call: Call,
    pub data: Data,
}

/// A kernel and the sizes that it is launched with.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub program: Program,
    pub kernel: String,
    pub global: Vec<usize>,
    /// Empty when the driver chooses.
    pub local: Vec<usize>,
    pub args: Vec<Argument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Program {
    pub source: Source,
    pub defines: Bindings,
    pub options: String,
}

impl Program {
    /// The text to compile. Macros go into the text, not the options, where drivers disagree on
    /// quoting; `#line` keeps the build log's line numbers those of the user's file.
    pub fn text(&self, source: &str) -> String {
        let defines = self.defines.iter().map(|(name, value)| format!("#define {name} {value}\n"));
        format!("{}#line 1\n{source}", defines.collect::<String>())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Blob(Digest),
    /// Taken from the host's own library, so that no agent runs code that another one supplied.
    #[serde(rename = "clblast")]
    Library(LibraryKernel),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Argument {
    Scalar(Vec<u8>),
    /// An index into [`Data::buffers`].
    Buffer(usize),
    /// Local memory of this many bytes.
    Local(usize),
}

/// Inputs and right answers. Launches with equal data share one copy of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Data {
    pub buffers: Vec<Buffer>,
    pub reference: Option<Reference>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reference {
    Kernel(Call),
    /// Computed on the host from the first three buffers: A, B and C.
    Gemm(GemmProblem),
}

impl Data {
    pub fn bytes(&self) -> usize {
        self.buffers.iter().map(Buffer::bytes).sum()
    }

    pub fn reference_call(&self) -> Option<&Call> {
        match &self.reference {
            Some(Reference::Kernel(call)) => Some(call),
            _ => None,
        }
    }

    /// For when the reference does not build. It may share its source with a starting configuration
    /// that does not compile; with the trial's macros it compiles if the trial does.
    pub fn with_macros_of(&self, trial: &Call) -> Option<Self> {
        let own = self.reference_call().filter(|it| it.program.source == trial.program.source)?;
        let reference = Call { program: trial.program.clone(), ..own.clone() };
        Some(Self { reference: Some(Reference::Kernel(reference)), ..self.clone() })
    }

    /// The uploaded arrays and reference source that the data is made from.
    pub fn blobs(&self) -> Vec<&Digest> {
        let mut blobs: Vec<_> = self.reference_call().and_then(Call::blob).into_iter().collect();
        for buffer in &self.buffers {
            blobs.extend(&buffer.expected);
            if let Fill::Blob(digest) = &buffer.fill {
                blobs.push(digest);
            }
        }
        blobs
    }
}

impl Call {
    pub fn blob(&self) -> Option<&Digest> {
        match &self.program.source {
            Source::Blob(digest) => Some(digest),
            Source::Library(_) => None,
        }
    }
}
