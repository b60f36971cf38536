//! Input that is too large, too deep or too costly is refused, and the refusal names the limit.

mod arrays;
mod includes;
mod lists;
mod specs;
mod steps;
mod suites;
mod t1;

use std::fmt::Display;
use std::io;
use std::path::Path;

use farm_spec::bundle::Files;

const ANY_KERNEL: &str = "kernel void k(ARGS) {}\n";

/// Files whose text follows from their path.
struct Folder<F>(F);

impl<F: Fn(&str) -> Option<String>> Files for Folder<F> {
    fn read(&self, path: &Path, _limit: usize) -> io::Result<Vec<u8>> {
        let text = self.0(path.to_str().unwrap());
        text.map(String::into_bytes).ok_or(io::ErrorKind::NotFound.into())
    }
}

fn only_source(text: &str) -> impl Files {
    Folder(move |_: &str| Some(text.to_owned()))
}

/// `template` that many times, with `$` counting up from 0.
fn numbered(template: &str, count: usize) -> String {
    (0..count).map(|index| template.replace('$', &index.to_string())).collect()
}

/// A short expression of `name` with thousands of operations: `round_up` reads its step twice.
fn costly(name: &str) -> String {
    (0..9).fold(format!("1 + {name}"), |inner, _| format!("round_up(1, {inner})"))
}

#[track_caller]
fn assert_refused<T>(result: Result<T, impl Display>, expected: &str) {
    let message = result.err().expect("it is refused").to_string();
    assert!(message.contains(expected), "{message:.400}");
}
