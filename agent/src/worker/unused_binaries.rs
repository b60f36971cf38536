//! Spares PoCL the binary that a library asks for after each build.
//!
//! PoCL then compiles every kernel of the program for any work-group size, which is three quarters
//! of a GEMM's first call. The library would use that binary only in a second context, and a worker
//! has none. The kernels that run are compiled at their launch, as they are in an application.

use std::ffi::c_void;
use std::sync::OnceLock;

use super::session::Session;
use super::stand_in::{CREATE_PROGRAM, PROGRAM_INFO, program_info};

/// Every driver's table has this many entries, and a library calls no later one on these objects.
type Table = [usize; 64];
type CreateProgram =
    unsafe extern "C" fn(*mut c_void, u32, usize, usize, usize) -> *mut *const Table;

/// The driver's function, and its table with ours in it.
static CHANGED: OnceLock<(CreateProgram, Table)> = OnceLock::new();

pub fn without_binaries<T>(session: &Session, call: impl FnOnce() -> T) -> T {
    if session.info.platform != "Portable Computing Language" {
        return call();
    }
    let of_context = session.context.get().cast::<*const Table>();
    // SAFETY: cl_khr_icd requires that a context starts with a pointer to its table. No other
    // thread uses the context, and the copy lives for as long as the process.
    unsafe {
        let original = *of_context;
        let (_, changed) = CHANGED.get_or_init(|| {
            let mut table = *original;
            let own = std::mem::transmute::<usize, CreateProgram>(table[CREATE_PROGRAM]);
            // A newer loader takes a tag here to mean that it should use a table of its own.
            table[0] = 0;
            table[CREATE_PROGRAM] = create_program as *const () as usize;
            table[PROGRAM_INFO] = program_info as *const () as usize;
            (own, table)
        });
        *of_context = changed;
        let outcome = call();
        *of_context = original;
        outcome
    }
}

unsafe extern "C" fn create_program(
    context: *mut c_void,
    count: u32,
    strings: usize,
    lengths: usize,
    error: usize,
) -> *mut *const Table {
    let (own, table) = CHANGED.get().expect("this function is only in that table");
    // SAFETY: the loader's arguments go on as they came, and a program too starts with its table.
    unsafe {
        let program = own(context, count, strings, lengths, error);
        program.as_mut().into_iter().for_each(|of_program| *of_program = table);
        program
    }
}
