//! Output for people and for programs.

pub mod apply;
pub mod capture;
pub mod conformance;
pub mod devices;
pub mod fuzzing;
mod heading;
pub mod progress;
pub mod tuning;

use std::io::{self, Write};
use std::path::PathBuf;

use farm_client::Notice;
use farm_model::text::plain;
use serde::Serialize;

use crate::error::Error;

/// Standard output.
#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

impl Output {
    /// Prints `json` under `--json`, and otherwise the text.
    pub fn print(self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<(), Error> {
        let mut out = io::stdout().lock();
        match self.json {
            true => json_line(&mut out, json)?,
            false => writeln!(out, "{}", plain(&text()))?,
        }
        Ok(())
    }
}

pub fn json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    writeln!(out)
}

/// A remark on standard error.
pub fn note(text: &str) {
    drop(writeln!(io::stderr(), "{}", plain(text)));
}

pub fn notice(notice: Notice) {
    note(&notice.to_string());
}

/// One on each line.
pub fn paths(paths: &[PathBuf]) -> String {
    paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join("\n")
}

pub fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    let one_line =
        |row: Vec<String>| row.into_iter().map(|cell| plain(&cell).replace(['\n', '\t'], " "));
    table.load_preset(comfy_table::presets::NOTHING);
    table.set_header(header).add_rows(rows.map(one_line));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt()
}
