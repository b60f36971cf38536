//! Output for people and for programs.

mod progress;
mod report;

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use serde::Serialize;

pub use self::progress::Progress;
pub use self::report::{job, job_json};
use crate::error::Error;
use crate::settings::Settings;

/// Prints `json` under `--json`, and otherwise the text.
pub fn either(
    settings: &Settings,
    json: &impl Serialize,
    text: impl FnOnce() -> String,
) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    match settings.json {
        true => json_line(&mut out, json)?,
        false => writeln!(out, "{}", plain(&text()))?,
    }
    Ok(())
}

pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// A remark on standard error.
pub fn note(text: &str) {
    drop(writeln!(io::stderr(), "{}", plain(text)));
}

/// Names and logs come from users and drivers, and must not steer the terminal.
pub fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "\u{fffd}")
}

pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    let one_line =
        |row: Vec<String>| row.into_iter().map(|cell| plain(&cell).replace(['\n', '\t'], " "));
    table
        .load_preset(comfy_table::presets::NOTHING)
        .set_header(header)
        .add_rows(rows.map(one_line));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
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

pub fn date(since_1970_ms: u64) -> String {
    // The formatter refuses years past 9999, which a wrong clock can give.
    let time =
        SystemTime::UNIX_EPOCH + Duration::from_millis(since_1970_ms.min(253_402_300_799_000));
    humantime::format_rfc3339_seconds(time).to_string()
}
