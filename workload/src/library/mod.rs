//! Installed libraries whose own kernels can be tuned. Each is described as data, in a module of
//! its own, so that plans, the scheduler and the worker protocol need know none by name.

pub mod clblast;
mod extract;

use serde::{Deserialize, Serialize};

pub use self::extract::UnknownProgram;
use crate::model::{DeviceInfo, GemmKernel, Precision, Task, Xgemm};
use crate::value::{Bindings, Value};

/// Every library that agents look for.
pub const LIBRARIES: [&Library; 1] = [&clblast::CLBLAST];

#[derive(Debug)]
pub struct Library {
    /// Its key in an agent's config, and the start of its jobs' names.
    pub id: &'static str,
    /// As people write it.
    pub name: &'static str,
    /// The Debian package that has it.
    pub package: &'static str,
    pub oldest_version: &'static str,
    /// The options that it builds its programs with.
    pub build_options: fn(&DeviceInfo) -> &'static str,
}

/// One of a library's kernels, in any precision.
#[derive(Debug)]
pub struct Family {
    pub library: &'static Library,
    /// The routine whose program holds the kernel.
    pub routine: &'static str,
    pub kernel: &'static str,
    /// What the library's own tuners call it in the files that they write.
    pub tuner_name: &'static str,
    /// The macros that the library defines for each device.
    pub parameters: &'static [&'static str],
    /// Its launch sizes, constraints, parameter values and checks, as a part of a spec.
    pub spec: &'static str,
    /// Its arguments after the routine's usual ones. All are integers, and zero.
    pub offsets: &'static [&'static str],
    /// When it reads its matrices by columns, as an expression.
    pub column_major: &'static str,
    /// What the library pads each size to a multiple of, at most, before it calls the kernel.
    pub largest_tiles: &'static [(&'static str, i64)],
    /// Values under which a spec gives the data of a library call, for a problem of any size.
    pub values_for_calls: &'static [(&'static str, i64)],
    /// Settings that make the library use the kernel at every size: a table, a name and a value.
    pub forcing: &'static [(&'static str, &'static str, i64)],
}

/// A library's kernel in one precision.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "Precision", into = "Precision")]
pub struct LibraryKernel {
    pub family: &'static Family,
    pub precision: Precision,
}

impl PartialEq for LibraryKernel {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.family, other.family) && self.precision == other.precision
    }
}

/// The agent protocol knows one family, so only the precision travels.
impl From<Precision> for LibraryKernel {
    fn from(precision: Precision) -> Self {
        Self { family: &clblast::XGEMM, precision }
    }
}

impl From<LibraryKernel> for Precision {
    fn from(kernel: LibraryKernel) -> Self {
        kernel.precision
    }
}

impl Library {
    pub fn advice_if_missing(&self) -> String {
        let Self { name, package, id, .. } = self;
        format!(
            "{name} is not installed on its host: install {package}, or set `{id}` in the agent's config"
        )
    }
}

impl Family {
    /// The kernel has no edge handling. Rounding up to the largest tile gives every configuration
    /// the same work.
    pub fn pad(&self, problem: &mut Bindings) {
        for &(name, tile) in self.largest_tiles {
            if let Some(Value::Int(size @ 1..=0x7fff_ffff)) = problem.get_mut(name) {
                *size = (*size + tile - 1) / tile * tile;
            }
        }
    }
}

impl Xgemm {
    pub fn library_kernel(&self) -> Option<LibraryKernel> {
        let family = match self.kernel {
            GemmKernel::Builtin => return None,
            GemmKernel::Clblast => &clblast::XGEMM,
        };
        Some(LibraryKernel { family, precision: self.precision })
    }
}

impl Task {
    /// The kernel that the task tunes, if each host takes that from an installed library.
    pub fn library_kernel(&self) -> Option<LibraryKernel> {
        match self {
            Self::Xgemm(xgemm) => xgemm.library_kernel(),
            Self::Tune(_) | Self::Conformance(_) => None,
        }
    }
}
