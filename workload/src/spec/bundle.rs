//! Gathers the files that a spec names, so that it can run on any host.

use std::io;
use std::path::Path;

use toml::Spanned;

use super::args::input_file;
use super::error::{Document, SpecError};
use super::file::SpecFile;
pub use super::include::write_out_includes;
use super::include::{reading_allowance, write_out_within};
use crate::allowance::Allowance;
use crate::data::{Element, npy};
use crate::model::{ArrayFile, Bundle, Digest};

/// The most that a spec, or a source with its includes, may hold.
pub const MAX_TEXT_BYTES: usize = 4 << 20;
/// The most that one `.npy` file may hold.
pub const MAX_ARRAY_BYTES: usize = 2 << 30;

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
    reading: Allowance,
}

impl<'a> Gatherer<'a> {
    pub fn new(path: &'a Path, text: String, files: &'a dyn Files) -> Self {
        let bundle = Bundle { name: path.display().to_string(), text, ..Bundle::default() };
        let gathered = Gathered { bundle, arrays: Vec::new() };
        Self {
            gathered,
            folder: path.parent().unwrap_or(Path::new("")),
            files,
            reading: reading_allowance(),
        }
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
            let whole = write_out_within(&self.reading, &path, &text, &folders, self.files)?;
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
