//! The faults that can strike at any point.

use std::io::Write;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::rules::{self, Rule};

const OUT_OF_RESOURCES: i32 = -5;

/// After a `poison`, every call in this process fails.
static POISONED: AtomicBool = AtomicBool::new(false);
/// After a `corrupt POINT`, this process crashes when it next gets to that point.
static CRASH_AT: Mutex<String> = Mutex::new(String::new());

pub enum Effect {
    None,
    /// The call should return this error.
    Error(i32),
    /// A fault that only the call itself can carry out.
    Own(Rule),
}

pub fn strike(point: &str, source: &str) -> Effect {
    if POISONED.load(Ordering::SeqCst) {
        return Effect::Error(OUT_OF_RESOURCES);
    }
    if *CRASH_AT.lock().unwrap() == point {
        segfault();
    }
    let Some(rule) = rules::find(point, source) else { return Effect::None };
    match rule.fault.as_str() {
        "segv" => segfault(),
        "abort" => {
            eprintln!("CommandLine Error: Option 'h' registered more than once!");
            std::process::abort();
        }
        "exit" => std::process::exit(0),
        // SAFETY: it ends the process, as the kernel does when a host is short of memory.
        "kill" => drop(unsafe { libc::raise(libc::SIGKILL) }),
        "hang" => hang(),
        "hold" => hold(point, source),
        "sleep" => std::thread::sleep(Duration::from_millis(rule.value.parse().expect("ms"))),
        "unkillable" => {
            have_traced(rule.value.parse().expect("seconds"));
            hang();
        }
        "error" => return Effect::Error(rule.value.parse().expect("an error code")),
        "poison" => {
            POISONED.store(true, Ordering::SeqCst);
            return Effect::Error(OUT_OF_RESOURCES);
        }
        "corrupt" => *CRASH_AT.lock().unwrap() = rule.value,
        "junk" => print(&(0..=255).chain(*b"\x1b[2J\x1b]0;title\x07").collect::<Vec<u8>>()),
        "peek" => {
            let seen = std::fs::read_to_string(&rule.value).unwrap_or_else(|e| e.to_string());
            print(format!("peek: {seen}\n").as_bytes());
        }
        "flood" => (0..256).for_each(|_| print(&[b'x'; 1 << 16])),
        "leak" => {
            // Bounded, so that a farm without a cap fails the test and not the machine.
            for _ in 0..256 {
                std::hint::black_box(vec![1_u8; 8 << 20].leak());
                std::thread::sleep(Duration::from_millis(2));
            }
            hang();
        }
        _ => return Effect::Own(rule),
    }
    Effect::None
}

/// Waits until the rule is taken out of the file, and then lets the call go on unharmed.
fn hold(point: &str, source: &str) {
    rules::leave_mark("held");
    while rules::find(point, source).is_some_and(|rule| rule.fault == "hold") {
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn print(bytes: &[u8]) {
    std::io::stdout().write_all(bytes).and(std::io::stderr().write_all(bytes)).unwrap();
}

fn segfault() {
    // SAFETY: it ends the process, with the default action in place of any handler.
    unsafe {
        libc::signal(libc::SIGSEGV, libc::SIG_DFL);
        libc::raise(libc::SIGSEGV);
    }
}

pub fn hang() -> ! {
    // SAFETY: ignoring a signal touches no memory.
    unsafe { libc::signal(libc::SIGTERM, libc::SIG_IGN) };
    loop {
        std::thread::sleep(Duration::from_secs(60));
    }
}

/// A parent cannot reap a process while another traces it and does not look. From outside, that is
/// the same as a process stuck in the kernel, and it ends by itself after `seconds`.
fn have_traced(seconds: u32) {
    // SAFETY: the forked child makes only async-signal-safe calls, and traces its own parent.
    unsafe {
        let own = libc::getpid();
        libc::prctl(libc::PR_SET_PTRACER, libc::PR_SET_PTRACER_ANY);
        if libc::fork() == 0 {
            libc::setsid();
            libc::ptrace(libc::PTRACE_SEIZE, own, 0, 0);
            libc::sleep(seconds);
            libc::_exit(0);
        }
    }
}
