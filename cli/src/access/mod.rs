//! Getting into a secured farm: `init`, `join` and `token`, and what they leave on disk.

pub mod init;
pub mod join;
mod pin;
pub mod saved;
pub mod target;
pub mod tokens;
