//! Gives each program its fingerprint as its id, even one that is loaded as a binary.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::table::table;
use crate::driver::real::locked;
use crate::fingerprint::{of_bytes, of_program};
use crate::protocol::{NOTHING, Request};

/// The id of a binary that was not seen to come from a source that was tuned.
pub const UNKNOWN_BINARY: u64 = 1;

/// Each text once, by its id.
static SOURCES: Mutex<BTreeMap<u64, Arc<[u8]>>> = Mutex::new(BTreeMap::new());
static BINARIES: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());

pub fn answer(request: Request) -> u64 {
    let name = |binary: u64| format!("{binary:016x}.source");
    match request {
        Request::Source { text } => {
            let id = of_bytes(&text);
            locked(&SOURCES).insert(id, text.into());
            id
        }
        Request::Binary { binary } => {
            let binary = of_bytes(&binary);
            let kept = || Some(u64::from_le_bytes(table().recall(&name(binary))?.try_into().ok()?));
            let known = locked(&BINARIES).get(&binary).copied();
            known.or_else(kept).unwrap_or(UNKNOWN_BINARY)
        }
        Request::Build { program, options, folder, headers } if headers.is_empty() => {
            let text = locked(&SOURCES).get(&program).cloned();
            text.map_or(program, |text| {
                of_program(&text, &options, Some(Path::new(OsStr::from_bytes(&folder))))
            })
        }
        Request::GaveBinary { program, binary }
            if table().kernels.iter().any(|kernel| kernel.program == Some(program)) =>
        {
            let binary = of_bytes(&binary);
            locked(&BINARIES).insert(binary, program);
            table().keep(&name(binary), &program.to_le_bytes());
            NOTHING
        }
        _ => NOTHING,
    }
}
