//! Reaches a farm, named or embedded. It prints nothing: it returns [`Error`]s, and hands
//! [`Notice`]s to its caller.
//!
//! [`Location::find`] says which farm is meant, [`Client::connect`] reaches it, [`gather`] reads a
//! job's files, and [`Client::submit`] and [`Client::follow_job`] run the job.

mod calls;
mod client;
pub mod disk;
mod draft;
pub mod embedded;
mod error;
mod follow;
pub mod gather;
pub mod location;
mod notice;
pub mod pin;
pub mod reduce;
mod session;
pub mod target;
pub mod tokens;
pub mod values;

pub use self::calls::{NewToken, RenderedNight};
pub use self::client::Client;
pub use self::draft::write_first_spec;
pub use self::error::{Error, ErrorKind};
pub use self::location::Location;
pub use self::notice::{Notice, OnNotice};
pub use self::session::Session;
