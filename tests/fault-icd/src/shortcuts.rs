//! Spares PoCL work that changes no kernel. The tests build the same few small kernels thousands of
//! times, and PoCL still compiles and runs each for real.

use std::ffi::{CStr, CString};

use crate::table::{Handle, real};

const PROGRAM_SOURCE: u32 = 0x1164;
/// With this option PoCL skips the header that declares every built-in function. Reading it is
/// three quarters of a small kernel's build, even of one that is in the cache.
const SKIP_HEADER: &str = " -D_OPENCL_H_";
const DECLARATION: &str = "size_t __attribute__((overloadable, const)) get_global_id(uint);";

/// The text to give PoCL in place of this source. All but the simplest go on as they came.
pub fn source(source: &str) -> String {
    if hides_names(source) || needs_header(source) {
        return source.into();
    }
    format!("{DECLARATION}\n#line 1\n{}", without_unused_macros(source))
}

/// The options to give PoCL in place of these.
///
/// # Safety
/// `program` must be a live program.
pub unsafe fn options(program: Handle, given: &CStr) -> CString {
    let query = |room: usize, text: *mut u8| {
        let mut size = 0;
        // SAFETY: the caller's promise, and `text` is null or has that much room.
        unsafe {
            real!(
                GET_PROGRAM_INFO,
                fn(Handle, u32, usize, *mut u8, *mut usize) -> i32,
                program,
                PROGRAM_SOURCE,
                room,
                text,
                &mut size
            )
        };
        size
    };
    let mut text = vec![0; query(0, std::ptr::null_mut())];
    query(text.len(), text.as_mut_ptr());
    let more = if text.starts_with(DECLARATION.as_bytes()) { SKIP_HEADER } else { "" };
    CString::new(
        [given.to_bytes(), more.as_bytes(), crate::imitation::options().as_bytes()].concat(),
    )
    .unwrap()
}

/// These can use a name without spelling it out.
fn hides_names(source: &str) -> bool {
    source.contains("##") || source.contains("#include")
}

/// PoCL's cache tells programs apart even by macros that they never use, and such a macro is what a
/// fault is aimed at. Each leaves a blank line.
fn without_unused_macros(source: &str) -> String {
    let is_unused = |line: &str| {
        let name = line.strip_prefix("#define ").and_then(|rest| rest.split([' ', '(']).next());
        !line.ends_with('\\') && name.is_some_and(|name| source.matches(name).count() == 1)
    };
    let lines = source.split('\n').map(|line| if is_unused(line) { "" } else { line });
    lines.collect::<Vec<_>>().join("\n")
}

/// Whether it seems to call anything but `get_global_id` and its own functions.
fn needs_header(source: &str) -> bool {
    let is_in_a_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    source.match_indices('(').any(|(place, _)| {
        let name = source[..place].trim_end().rsplit(|letter| !is_in_a_name(letter)).next();
        name.is_some_and(|name| {
            !["", "for", "if", "while", "get_global_id"].contains(&name)
                && !source.contains(&format!("void {name}("))
        })
    })
}
