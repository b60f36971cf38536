//! Wording that the terminal, the reports and the dashboard share.

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use regex::Regex;
use serde::{Serialize, Serializer};

/// Said wherever the trials of a pruned job are asked for.
pub const TRIALS_REMOVED: &str = "retention has removed this job's trials; its report remains";

/// A file's text without the byte order mark that editors on Windows put first.
pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}

/// Names and logs come from users and drivers, and must not steer a terminal.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

/// A compiler's message without the driver's own files, whose names differ from build to build.
/// Only the spec's macros are in those, since a source is sent under its own name.
pub fn without_temporary_paths(message: &str) -> String {
    static PATHS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r" ?<Spelling=(?:<[^>]*>)?[^>]*>", r"(?:/[^\s/:]+){2,}\.cl(?::[0-9]+)*"]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    PATHS[1].replace_all(&PATHS[0].replace_all(message, ""), "<macros>").into_owned()
}

/// "1 flake", "2 flakes".
pub fn count(n: u64, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// Three significant digits, in a fitting unit.
pub fn milliseconds(time: f64) -> String {
    let (value, unit) = match time {
        ..1.0 => (time * 1e3, "µs"),
        ..1000.0 => (time, "ms"),
        _ => (time / 1e3, "s"),
    };
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$} {unit}")
}

/// Four significant digits, or all before the point.
pub fn figure(value: f64) -> String {
    match value.abs().log10().floor() {
        magnitude @ -4.0..9.0 => format!("{value:.*}", (3.0 - magnitude).max(0.0) as usize),
        _ if value == 0.0 => "0".into(),
        _ => format!("{value:.3e}"),
    }
}

pub fn shared_device_warning(one: &str, other: &str) -> String {
    format!(
        "{one} and {other} are one physical device, offered by two agents that disturb each other's timings; \
         stop one, or disable that driver in its config"
    )
}

pub fn date(since_1970_ms: u64) -> String {
    // The formatter refuses years past 9999, which a wrong clock can give.
    let time =
        SystemTime::UNIX_EPOCH + Duration::from_millis(since_1970_ms.min(253_402_300_799_000));
    humantime::format_rfc3339_seconds(time).to_string()
}

pub(crate) fn serialize_date<S: Serializer>(time: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    date(*time).serialize(serializer)
}

pub(crate) fn serialize_optional_date<S: Serializer>(
    time: &Option<u64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    time.map(date).serialize(serializer)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_place_in_a_macro_goes_whole() {
        let message = "k.cl:3:108 <Spelling=<command line>:5:12>: expected expression";
        assert_eq!(super::without_temporary_paths(message), "k.cl:3:108: expected expression");
    }
}
