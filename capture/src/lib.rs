//! Records a program's kernel launches as a conformance suite, and has it run tuned kernels.
//!
//! [`Recorder::start`] gives the environment in which to run the program. When that has ended,
//! [`Recorder::stop`] gives a [`Capture`], which [`Capture::replay`] holds against the device that it
//! was recorded on, and [`Capture::save`] writes.

pub mod apply;
mod arguments;
mod caches;
mod capture;
mod code;
mod drivers;
mod files;
mod folder;
mod program;
mod record;
mod replay;
mod requirements;
mod summary;
mod test;

pub use self::capture::Capture;
pub use self::record::{Options, Recorder};
pub use self::summary::{KernelTime, Note, NoteKind, Summary};
