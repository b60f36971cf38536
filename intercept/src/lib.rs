//! An OpenCL driver that loads a real one and puts hooks into its dispatch table. The hooks tell a
//! recorder in another process what the program builds and launches, or launch winners in the place
//! of its kernels.
//!
//! The program comes first: each call reaches the real driver and gives its answer, whatever
//! becomes of the recording or of a winner. No lock is held while the real driver runs, since it may call back.

#![allow(unexpected_cfgs, reason = "capture/build.rs sets `as_driver`")]

mod choice;
mod codec;
#[allow(unsafe_code, reason = "it is the OpenCL boundary")]
mod driver;
pub mod fingerprint;
mod fit;
pub mod launch;
pub mod ledger;
pub mod protocol;
mod running;
pub mod winners;

pub use self::codec::Encode;
#[doc(hidden)]
pub use self::driver::clGetExtensionFunctionAddress;
