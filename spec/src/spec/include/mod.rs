//! Writes a source's `#include`s out, so that it builds on a host that has none of its files.

mod computed;

use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use farm_model::Digest;
use farm_opencl_c::preprocess::whole_lines;
use farm_opencl_c::without_comments;
use itertools::Itertools;
use regex::{Captures, regex};

pub use self::computed::{Builds, value_macro, value_macros_in};
use super::error::SpecError;
use super::files::{Files, MAX_TEXT_BYTES};
use crate::allowance::Allowance;

const MAX_INCLUDE_DEPTH: usize = 64;
/// For all of a job's sources. A file counts each time that it is read.
const MAX_READ_BYTES: usize = 64 << 20;
/// What looking for a file counts as, so that absent and empty ones are not free.
const LOOK_UP_BYTES: usize = 256;

/// Compilers bring these themselves.
const COMPILERS_HEADERS: [&str; 8] = [
    "opencl-c.h",
    "opencl-c-base.h",
    "float.h",
    "limits.h",
    "stdalign.h",
    "stdbool.h",
    "stddef.h",
    "stdint.h",
];

/// Where headers are looked for, and what may choose among them.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub folders: &'a [PathBuf],
    pub files: &'a dyn Files,
    pub builds: &'a Builds,
}

pub(super) fn reading_allowance() -> Allowance {
    let limit = MAX_READ_BYTES >> 20;
    let refusal = format!("the sources and their includes are past the limit of {limit} MiB read");
    Allowance::new(MAX_READ_BYTES, refusal)
}

/// `text` with each `#include` replaced by the file, looked for beside `path`, then in `folders`.
/// The macros of `options` may name a header.
pub fn write_out_includes(
    path: &Path,
    text: &str,
    folders: &[PathBuf],
    options: &str,
    files: &dyn Files,
) -> Result<String, SpecError> {
    let builds = Builds { options: options.to_owned(), macros: Vec::new() };
    let search = Search { folders, files, builds: &builds };
    write_out_within(&reading_allowance(), path, text, search)
}

pub(super) fn write_out_within(
    reading: &Allowance,
    path: &Path,
    text: &str,
    search: Search,
) -> Result<String, SpecError> {
    reading.spend(text.len()).map_err(|cause| SpecError::new(path.display(), cause))?;
    // The name makes build logs speak of the user's file, not of the driver's temporary one.
    let out = format!("#line 1 {:?}\n", file_name(path));
    let mut writer = Includer { search, reading, open: Vec::new(), out };
    writer.write(path, text)?;
    Ok(writer.out)
}

struct Includer<'a> {
    search: Search<'a>,
    reading: &'a Allowance,
    /// The files being written, by content, so that another spelling of a path is the same file.
    open: Vec<Digest>,
    out: String,
}

/// One `#include`, and where it stands.
#[derive(Clone, Copy)]
struct Directive<'a> {
    file: &'a Path,
    line: usize,
    /// `#include_next` passes over the file that it stands in.
    is_next: bool,
    /// Inside a condition it may be meant for another compiler, and need not be found.
    is_conditional: bool,
}

impl Directive<'_> {
    fn error(&self, cause: String) -> SpecError {
        SpecError::new(format!("{}:{}", self.file.display(), self.line), cause)
    }
}

impl Includer<'_> {
    fn write(&mut self, path: &Path, text: &str) -> Result<(), SpecError> {
        self.open.push(Digest::of(text));
        let code = without_comments(text);
        let mut lines = text.lines();
        let mut number = 1;
        let mut conditions = 0_usize;
        let mut is_guarded = false;
        for (code, count) in whole_lines(&code) {
            let line = lines.by_ref().take(count).join("\n");
            let directive = code.trim_start().strip_prefix('#').map_or("", str::trim);
            let rest = directive.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '_');
            let keyword = &directive[..directive.len() - rest.len()];
            let rest = rest.trim();
            let is_next = keyword == "include_next";
            let at =
                Directive { file: path, line: number, is_next, is_conditional: conditions > 0 };
            number += count;
            conditions += usize::from(keyword.starts_with("if"));
            conditions = conditions.saturating_sub(usize::from(keyword == "endif"));
            // A comment may end before the directive, or begin after it.
            let (before, after) = comment_ends(&line, &code);
            match keyword {
                "pragma" if rest == "once" => {
                    self.out += before;
                    // A guard, not a skip: the first inclusion may be in a branch that is not taken.
                    if !std::mem::replace(&mut is_guarded, true) {
                        let guard = format!("FARM_ONCE_{:.12}", Digest::of(text));
                        self.out +=
                            &format!("#ifndef {guard}\n#define {guard}\n#line {}\n", at.line);
                    }
                    self.out.extend([after, "\n"]);
                }
                "include" | "include_next" => {
                    self.out += before;
                    let length = self.out.len();
                    self.include(at, rest)?;
                    if self.out[length..].lines().count() > 1
                        || count > 1
                        || !(before.is_empty() && after.is_empty())
                    {
                        let next = number - usize::from(!after.is_empty());
                        self.out += &format!("#line {next} {:?}\n", file_name(path));
                    }
                    self.out.extend([after, if after.is_empty() { "" } else { "\n" }]);
                }
                "if" | "elif" => self.out += &(self.with_includes_tested(at, &line) + "\n"),
                _ => self.out.extend([&line, "\n"]),
            }
            if self.out.len() > MAX_TEXT_BYTES {
                let cause = format!("the source is past the limit of {MAX_TEXT_BYTES} bytes");
                return Err(at.error(cause));
            }
        }
        if is_guarded {
            self.out += "#endif\n";
        }
        self.open.pop();
        Ok(())
    }

    /// `written` is what follows the keyword.
    fn include(&mut self, at: Directive, written: &str) -> Result<(), SpecError> {
        let Some(name) = header_name(written) else { return self.include_computed(at, written) };
        match self.find(at, written).map_err(|cause| at.error(cause))? {
            None if at.is_conditional || COMPILERS_HEADERS.contains(&name) => {
                self.out += &format!("#include {written}\n");
            }
            None => return Err(at.error(format!("cannot find `{name}`"))),
            Some((_, header)) if self.open.contains(&Digest::of(&header)) => self.out.push('\n'),
            Some(_) if self.open.len() == MAX_INCLUDE_DEPTH => {
                return Err(at.error(format!("includes nest deeper than {MAX_INCLUDE_DEPTH}")));
            }
            Some((path, header)) => {
                self.out += &format!("#line 1 {:?}\n", file_name(&path));
                // An empty header leaves its name behind too, which the caller must take back.
                self.out += if header.is_empty() { "\n" } else { "" };
                self.write(&path, &header)?;
            }
        }
        Ok(())
    }

    fn include_computed(&mut self, at: Directive, words: &str) -> Result<(), SpecError> {
        let choices = self.search.builds.choices(&self.out, words, self.reading);
        let choices = choices.map_err(|cause| at.error(cause))?;
        if choices.is_empty() && !at.is_conditional {
            return Err(at.error(format!("`{words}` does not stand for a header's name in quotes")));
        }
        let is_conditional = at.is_conditional || choices.len() > 1;
        self.out += "#if 0\n";
        for (header, condition) in choices.iter().filter(|(name, _)| header_name(name).is_some()) {
            self.out += &format!("#elif {condition}\n");
            self.include(Directive { is_conditional, ..at }, header)?;
        }
        self.out +=
            "#else\n#error no header was sent for these values; list them in the spec\n#endif\n";
        Ok(())
    }

    /// The line with each `__has_include` of a header that is here replaced by 1.
    fn with_includes_tested(&self, at: Directive, line: &str) -> String {
        let tests = regex!(r#"__has_include\s*\(\s*("[^"]*"|<[^>]*>)\s*\)"#);
        let answer = |test: &Captures| match self.find(at, &test[1]) {
            Ok(Some(_)) => "1".to_owned(),
            _ => test[0].to_owned(),
        };
        tests.replace_all(line, answer).into_owned()
    }

    /// As for a compiler, the including file's folder comes first only for a name in quotes.
    fn find(&self, at: Directive, written: &str) -> Result<Option<(PathBuf, String)>, String> {
        let name = header_name(written).unwrap_or_default();
        let own = at.file.parent();
        let (first, last) = if written.starts_with('"') { (own, None) } else { (None, own) };
        let listed = self.search.folders.iter().map(PathBuf::as_path);
        // Headers that were written on Windows have backslashes in their paths.
        let name = name.replace('\\', "/");
        for path in first.into_iter().chain(listed).chain(last).map(|folder| folder.join(&name)) {
            self.reading.spend(LOOK_UP_BYTES + path.as_os_str().len())?;
            match self.search.files.read_text(&path) {
                Ok(text) => {
                    self.reading.spend(text.len())?;
                    if !at.is_next || !self.open.contains(&Digest::of(&text)) {
                        return Ok(Some((path, text)));
                    }
                }
                Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => {}
                Err(error) => return Err(format!("cannot read {}: {error}", path.display())),
            }
        }
        Ok(None)
    }
}

/// What closes a comment that reaches into a directive's line, and what opens one that goes on.
fn comment_ends(line: &str, code: &str) -> (&'static str, &'static str) {
    let Some(hash) = code.find('#') else { return ("", "") };
    let before = line.get(..hash).unwrap_or_default();
    let after = line.get(code.trim_end().len()..).unwrap_or_default();
    let closes = before.find("*/").is_some_and(|end| !before[..end].trim_start().starts_with("/*"));
    let opens = without_comments(after).contains("/*");
    (if closes { "*/\n" } else { "" }, if opens { "/*" } else { "" })
}

fn header_name(written: &str) -> Option<&str> {
    let end = if written.starts_with('<') { '>' } else { '"' };
    Some(written.strip_prefix(['"', '<'])?.split_once(end)?.0)
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
