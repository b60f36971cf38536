//! Installed libraries whose own kernels can be tuned. Each is described as data, in a module of
//! its own, so that plans, the scheduler and the worker protocol need know none by name.

pub mod clblast;
mod extract;
mod family;
mod spec;

use farm_data::blas::BlasCall;
use farm_expr::{Bindings, Value};
use farm_model::{DeviceInfo, Precision};
use farm_spec::launch::{Data, LibraryKernelId};
use farm_spec::work::Order;
use serde::{Deserialize, Serialize};

pub use self::extract::UnknownProgram;
pub use self::family::{Call, Family, Kernel, Library, Method, Restriction, Storage};

/// Every library that agents look for.
pub const LIBRARIES: [&Library; 1] = [&clblast::CLBLAST];

/// One of a library's families in one precision.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct LibraryKernel {
    pub family: &'static Family,
    pub precision: Precision,
}

impl PartialEq for LibraryKernel {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.family, other.family) && self.precision == other.precision
    }
}

impl std::fmt::Display for LibraryKernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.family.name, self.precision)
    }
}

impl From<LibraryKernel> for String {
    fn from(kernel: LibraryKernel) -> Self {
        kernel.to_string()
    }
}

impl TryFrom<String> for LibraryKernel {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // Repro folders of format 5 and earlier give only the precision of this family.
        let (family, precision) = text.split_once('/').unwrap_or((clblast::XGEMM.name, &text));
        let precision =
            precision.parse().map_err(|_| format!("unknown precision `{precision}`"))?;
        Ok(Self { family: clblast::CLBLAST.family(family)?, precision })
    }
}

impl LibraryKernel {
    pub fn id(&self) -> LibraryKernelId {
        LibraryKernelId(self.to_string())
    }

    pub fn named(id: &LibraryKernelId) -> Result<Self, String> {
        id.0.clone().try_into()
    }

    /// Has a device make these calls of the library under each variant of its settings.
    pub fn order_calls(
        &self,
        variants: Vec<Bindings>,
        calls: Vec<BlasCall>,
        is_timed: bool,
    ) -> Order {
        let calls = calls.into_iter().map(|call| Data::for_call(call, self.precision.element()));
        Order::CallLibrary { kernel: self.id(), variants, calls: calls.collect(), is_timed }
    }

    /// The one that a problem of a library's job is for.
    pub fn of_problem(library: &Library, problem: &Bindings) -> Option<Self> {
        let precision = Precision::of_problem(problem)?;
        Some(Self { family: library.family(&problem.get("FAMILY")?.to_string()).ok()?, precision })
    }

    /// The extension that its precision needs, if the device lacks that.
    pub fn missing_extension(&self, device: &DeviceInfo) -> Option<&'static str> {
        self.precision.element().extension().filter(|name| !device.has_extension(name))
    }

    /// What its trials' problems start with.
    pub fn label(&self) -> Bindings {
        let name = Value::Text(self.family.name.into());
        let code = i64::from(self.precision.code());
        [("FAMILY".into(), name), ("PRECISION".into(), code.into())].into()
    }

    /// All that a winner must get right. One of them has a beta of zero, which takes another path.
    pub fn calls_to_check(&self, shape: &Bindings) -> Vec<BlasCall> {
        let odd = self
            .family
            .checked_calls
            .iter()
            .map(|&(routine, sizes, storage)| Call(routine, sizes.into(), storage));
        let calls = odd.chain(self.family.calls_to_time(shape));
        let mut calls: Vec<_> = calls.map(|call| call.in_precision(self.precision)).collect();
        (calls[0].alpha[0], calls[0].beta) = (-0.75, [0.0; 2]);
        calls
    }
}
