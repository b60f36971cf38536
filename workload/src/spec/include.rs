//! Writes a source's `#include`s out, so that it builds on a host that has none of its files.

use std::io;
use std::path::{Path, PathBuf};

use super::bundle::{Files, MAX_TEXT_BYTES};
use super::error::SpecError;
use crate::allowance::Allowance;
use crate::model::Digest;
use crate::source::without_comments;

const MAX_INCLUDE_DEPTH: usize = 64;
/// For all of a job's sources. A file counts each time that it is read.
const MAX_READ_BYTES: usize = 64 << 20;
/// What looking for a file counts as, so that absent and empty ones are not free.
const LOOK_UP_BYTES: usize = 256;

pub(super) fn reading_allowance() -> Allowance {
    let limit = MAX_READ_BYTES >> 20;
    let refusal = format!("the sources and their includes are past the limit of {limit} MiB read");
    Allowance::new(MAX_READ_BYTES, refusal)
}

/// `text` with each `#include` replaced by the file, looked for beside `path`, then in `folders`.
pub fn write_out_includes(
    path: &Path,
    text: &str,
    folders: &[PathBuf],
    files: &dyn Files,
) -> Result<String, SpecError> {
    write_out_within(&reading_allowance(), path, text, folders, files)
}

pub(super) fn write_out_within(
    reading: &Allowance,
    path: &Path,
    text: &str,
    folders: &[PathBuf],
    files: &dyn Files,
) -> Result<String, SpecError> {
    reading.spend(text.len()).map_err(|cause| SpecError::new(path.display(), cause))?;
    // The name makes build logs speak of the user's file, not of the driver's temporary one.
    let out = format!("#line 1 {:?}\n", file_name(path));
    let mut writer = Includer { files, folders, reading, open: Vec::new(), out };
    writer.write(path, text)?;
    Ok(writer.out)
}

struct Includer<'a> {
    files: &'a dyn Files,
    folders: &'a [PathBuf],
    reading: &'a Allowance,
    /// The files being written, by content, so that another spelling of a path is the same file.
    open: Vec<Digest>,
    out: String,
}

impl Includer<'_> {
    fn write(&mut self, path: &Path, text: &str) -> Result<(), SpecError> {
        self.open.push(Digest::of(text));
        let code = without_comments(text);
        let mut conditions = 0_usize;
        let mut is_guarded = false;
        for (number, (line, code)) in (1..).zip(text.lines().zip(code.lines())) {
            let error = |cause| SpecError::new(format!("{}:{number}", path.display()), cause);
            let directive = code.trim_start().strip_prefix('#').map_or("", str::trim);
            if directive.starts_with("if") {
                conditions += 1;
            } else if directive.starts_with("endif") {
                conditions = conditions.saturating_sub(1);
            }
            if directive.split_whitespace().eq(["pragma", "once"]) {
                // A guard, not a skip: the first inclusion may be in a branch that is not taken.
                if !is_guarded {
                    is_guarded = true;
                    let guard = format!("FARM_ONCE_{:.12}", Digest::of(text));
                    self.out += &format!("#ifndef {guard}\n#define {guard}\n#line {number}\n");
                }
                self.out.push('\n');
                continue;
            }
            let found = match included_name(directive) {
                Some(name) => match self.find(path, name).map_err(error)? {
                    // Inside a condition it may be meant for another compiler.
                    None if conditions == 0 => return Err(error(format!("cannot find `{name}`"))),
                    found => found,
                },
                None => None,
            };
            match found {
                None => self.out.extend([line, "\n"]),
                Some((_, header)) if self.open.contains(&Digest::of(&header)) => {
                    self.out.push('\n')
                }
                Some(_) if self.open.len() == MAX_INCLUDE_DEPTH => {
                    return Err(error(format!("includes nest deeper than {MAX_INCLUDE_DEPTH}")));
                }
                Some((header_path, header)) => {
                    self.out += &format!("#line 1 {:?}\n", file_name(&header_path));
                    self.write(&header_path, &header)?;
                    self.out += &format!("#line {} {:?}\n", number + 1, file_name(path));
                }
            }
            if self.out.len() > MAX_TEXT_BYTES {
                return Err(error(format!(
                    "the source is past the limit of {MAX_TEXT_BYTES} bytes"
                )));
            }
        }
        if is_guarded {
            self.out += "#endif\n";
        }
        self.open.pop();
        Ok(())
    }

    fn find(&self, from: &Path, name: &str) -> Result<Option<(PathBuf, String)>, String> {
        let folders = from.parent().into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        for path in folders.map(|folder| folder.join(name)) {
            self.reading.spend(LOOK_UP_BYTES + path.as_os_str().len())?;
            match self.files.read_text(&path) {
                Ok(text) => return self.reading.spend(text.len()).map(|()| Some((path, text))),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(format!("cannot read {}: {error}", path.display())),
            }
        }
        Ok(None)
    }
}

fn included_name(directive: &str) -> Option<&str> {
    let quoted = directive.strip_prefix("include")?.trim();
    quoted.strip_prefix(['"', '<'])?.strip_suffix(['"', '>'])
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
