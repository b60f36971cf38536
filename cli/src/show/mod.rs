//! Output for people and for programs.

mod progress;
mod report;

use std::io::{self, Write};

pub use farm_workload::text::{date, milliseconds, plain};
use serde::Serialize;

pub use self::progress::Progress;
pub use self::report::{job, job_json, speed};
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
