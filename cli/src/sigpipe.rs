//! Whether SIGPIPE was ignored when this process started, as it is in a systemd service. Rust ignores
//! it before `main`, and gives children the default, so a user's program would lose that setting.

#![allow(unsafe_code, reason = "it is the process boundary")]

use std::sync::atomic::{AtomicBool, Ordering};

static WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = look;

extern "C" fn look() {
    // SAFETY: there is one thread, and Rust is about to ignore the signal anyway.
    let before = unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    WAS_IGNORED.store(before == libc::SIG_IGN, Ordering::Relaxed);
}

pub fn restore_in(command: &mut tokio::process::Command) {
    if WAS_IGNORED.load(Ordering::Relaxed) {
        // SAFETY: `signal` may be called between a fork and an exec.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
                Ok(())
            })
        };
    }
}
