//! Libraries that would load binaries from an earlier run, and so never show their sources.

use std::ffi::OsString;
use std::path::Path;

/// The variable and the value that turn each one's cache off, and the variable that moves it, if any does.
const CACHES: [(&str, &str, Option<&str>); 4] = [
    ("OPENCV_OPENCL_CACHE_ENABLE", "0", Some("OPENCV_OPENCL_CACHE_DIR")),
    ("PYOPENCL_NO_CACHE", "1", None),
    ("CLESPERANTO_NO_CACHE", "1", None),
    // tinygrad's.
    ("CACHELEVEL", "0", Some("CACHEDB")),
];

/// Those that can be moved go into `folder` if there is one, where each binary is then seen being made.
/// What the user has set stays.
pub fn variables(folder: Option<&Path>) -> impl Iterator<Item = (&'static str, OsString)> {
    let all = CACHES.into_iter().map(move |(switch, off, place)| match place.zip(folder) {
        Some((name, folder)) => (name, folder.join(name.to_lowercase()).into()),
        None => (switch, off.into()),
    });
    all.filter(|(name, _)| std::env::var_os(name).is_none())
}
