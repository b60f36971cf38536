//! Gathers the files that a spec names, so that it can run on any host.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use toml::Spanned;

use super::args::input_file;
use super::error::{Document, SpecError};
use super::file::SpecFile;
use super::source::without_comments;
use crate::data::{Element, npy};
use crate::model::{ArrayFile, Bundle, Digest};

/// The most that a spec, or a source with its includes, may hold.
pub const MAX_TEXT_BYTES: usize = 4 << 20;
/// The most that one `.npy` file may hold.
pub const MAX_ARRAY_BYTES: usize = 2 << 30;
const MAX_INCLUDE_DEPTH: usize = 64;

/// Reads files on the caller's behalf. A file longer than `limit` is an error.
pub trait Files {
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>>;

    /// Bytes that are not UTF-8, as in an old comment, become replacement characters.
    fn read_text(&self, path: &Path) -> io::Result<String> {
        let text = String::from_utf8_lossy(&self.read(path, MAX_TEXT_BYTES)?).into_owned();
        match text.contains('\0') {
            true => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
            false => Ok(text.trim_start_matches('\u{feff}').to_owned()),
        }
    }
}

/// A bundle, and the contents of the arrays that it names by digest.
pub struct Gathered {
    pub bundle: Bundle,
    pub arrays: Vec<Vec<u8>>,
}

/// Bundles the spec `text`, whose paths are relative to the folder of `path`.
pub fn gather(path: &Path, text: String, files: &dyn Files) -> Result<Gathered, SpecError> {
    let mut gatherer = Gatherer::new(path, text, files);
    let spec: SpecFile = gatherer.document().parse()?;
    let folders = [spec.include.clone(), split_options(spec.options.items()).1].concat();
    let reference_source = spec.reference.as_ref().and_then(|r| r.get_ref().source.as_ref());
    for name in [&spec.source].into_iter().chain(reference_source) {
        gatherer.source(name.get_ref().clone(), name, &folders)?;
    }
    let args = spec.args.iter().map(Spanned::get_ref);
    for name in args.flat_map(|arg| [input_file(arg), arg.expect.clone()]).flatten() {
        gatherer.array(&name)?;
    }
    Ok(gatherer.gathered)
}

/// Adds to a bundle the files that its text names, each of them once.
pub(crate) struct Gatherer<'a> {
    pub gathered: Gathered,
    folder: &'a Path,
    files: &'a dyn Files,
}

impl<'a> Gatherer<'a> {
    pub fn new(path: &'a Path, text: String, files: &'a dyn Files) -> Self {
        let bundle = Bundle { name: path.display().to_string(), text, ..Bundle::default() };
        let gathered = Gathered { bundle, arrays: Vec::new() };
        Self { gathered, folder: path.parent().unwrap_or(Path::new("")), files }
    }

    pub fn document(&self) -> Document<'_> {
        Document { name: &self.gathered.bundle.name, text: &self.gathered.bundle.text }
    }

    fn unreadable(&self, name: &Spanned<String>, cause: impl std::fmt::Display) -> SpecError {
        let path = self.folder.join(name.get_ref());
        self.document().error(name.span(), format!("cannot read {}: {cause}", path.display()))
    }

    /// Keeps the source `name` under `key`, with includes from `folders` written out.
    pub fn source(
        &mut self,
        key: String,
        name: &Spanned<String>,
        folders: &[String],
    ) -> Result<(), SpecError> {
        if !self.gathered.bundle.sources.contains_key(&key) {
            let path = self.folder.join(name.get_ref());
            let folders: Vec<_> = folders.iter().map(|folder| self.folder.join(folder)).collect();
            let text = self.files.read_text(&path).map_err(|error| self.unreadable(name, error))?;
            let whole = write_out_includes(&path, &text, &folders, self.files)?;
            self.gathered.bundle.sources.insert(key, whole);
        }
        Ok(())
    }

    pub fn array(&mut self, name: &Spanned<String>) -> Result<(), SpecError> {
        if !self.gathered.bundle.arrays.contains_key(name.get_ref()) {
            let file = self.files.read(&self.folder.join(name.get_ref()), MAX_ARRAY_BYTES);
            let file = file.map_err(|error| self.unreadable(name, error))?;
            let (element, bytes) =
                npy::parse(&file).map_err(|error| self.unreadable(name, error))?;
            self.gathered.bundle.arrays.insert(name.to_string(), array_file(element, &bytes));
            self.gathered.arrays.push(bytes);
        }
        Ok(())
    }
}

pub(crate) fn array_file(element: Element, bytes: &[u8]) -> ArrayFile {
    let length = (bytes.len() / element.size()) as u64;
    ArrayFile { digest: Digest::of(bytes), element: element.to_string(), length }
}

/// Separates build options from their `-I` folders, which exist only on the submitter's machine.
pub(crate) fn split_options(options: &[String]) -> (String, Vec<String>) {
    let (mut kept, mut folders) = (Vec::new(), Vec::new());
    let mut words = options.iter().flat_map(|option| option.split_whitespace());
    while let Some(word) = words.next() {
        match word.strip_prefix("-I") {
            Some("") => folders.extend(words.next().map(str::to_owned)),
            Some(folder) => folders.push(folder.to_owned()),
            None => kept.push(word),
        }
    }
    (kept.join(" "), folders)
}

/// `text` with each `#include` replaced by the file, looked for beside `path`, then in `folders`.
pub fn write_out_includes(
    path: &Path,
    text: &str,
    folders: &[PathBuf],
    files: &dyn Files,
) -> Result<String, SpecError> {
    // The name makes build logs speak of the user's file, not of the driver's temporary one.
    let out = format!("#line 1 {:?}\n", file_name(path));
    let mut writer = Includer { files, folders, open: Vec::new(), out };
    writer.write(path, text)?;
    Ok(writer.out)
}

struct Includer<'a> {
    files: &'a dyn Files,
    folders: &'a [PathBuf],
    /// The files being written, by content, so that another spelling of a path is the same file.
    open: Vec<Digest>,
    out: String,
}

impl Includer<'_> {
    fn write(&mut self, path: &Path, text: &str) -> Result<(), SpecError> {
        self.open.push(Digest::of(text));
        let code = without_comments(text);
        let mut conditions = 0_usize;
        let mut guards = HashSet::new();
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
                let guard = format!("FARM_ONCE_{:.12}", Digest::of(text));
                if guards.insert(guard.clone()) {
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
        self.out += &"#endif\n".repeat(guards.len());
        self.open.pop();
        Ok(())
    }

    fn find(&self, from: &Path, name: &str) -> Result<Option<(PathBuf, String)>, String> {
        let folders = from.parent().into_iter().chain(self.folders.iter().map(PathBuf::as_path));
        for path in folders.map(|folder| folder.join(name)) {
            match self.files.read_text(&path) {
                Ok(text) => return Ok(Some((path, text))),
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
