//! Tells whether a program is the one that was tuned.
//!
//! A capture has its includes written out and its `-I` options removed, so both are done here too. Where
//! the two ways differ, so do the fingerprints, and the original runs.

use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_DEPTH: usize = 64;
const MAX_INCLUDES: usize = 4096;

struct Reader {
    hasher: DefaultHasher,
    folders: Vec<PathBuf>,
    /// The texts that are being read.
    open: Vec<u64>,
    includes_left: usize,
}

pub fn of_bytes(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    hasher.finish()
}

/// Includes are read from the disk if there is a working `folder`.
pub fn of_program(source: &[u8], options: &[u8], folder: Option<&Path>) -> u64 {
    let mut reader = Reader {
        hasher: DefaultHasher::new(),
        folders: Vec::new(),
        open: Vec::new(),
        includes_left: MAX_INCLUDES,
    };
    let mut words = words(options).into_iter();
    while let Some(word) = words.next() {
        let Some(path) = word.strip_prefix(b"-I") else {
            word.hash(&mut reader.hasher);
            continue;
        };
        let mut path =
            if path.is_empty() { words.next().unwrap_or_default() } else { path }.to_vec();
        path.retain(|letter| *letter != b'"');
        reader.folders.extend(folder.map(|folder| folder.join(OsStr::from_bytes(&path))));
    }
    reader.folders.extend(folder.map(Path::to_owned));
    reader.read(source, folder);
    reader.hasher.finish()
}

/// Splits at each space that is outside quotes.
fn words(options: &[u8]) -> Vec<&[u8]> {
    let mut is_quoted = false;
    let is_gap = |letter: &u8| {
        is_quoted ^= *letter == b'"';
        letter.is_ascii_whitespace() && !is_quoted
    };
    options.split(is_gap).filter(|word| !word.is_empty()).collect()
}

impl Reader {
    fn read(&mut self, text: &[u8], folder: Option<&Path>) {
        self.open.push(of_bytes(text));
        let text = Vec::from_iter(
            text.strip_prefix(b"\xef\xbb\xbf")
                .unwrap_or(text)
                .iter()
                .copied()
                .filter(|letter| *letter != 0),
        );
        let mut is_guarded = false;
        let mut is_continued = false;
        for line in text.split(|letter| *letter == b'\n').map(<[u8]>::trim_ascii_end) {
            let directive =
                line.trim_ascii_start().strip_prefix(b"#").unwrap_or_default().trim_ascii_start();
            let is_own_guard = [&b"ifndef FARM_ONCE_"[..], b"define FARM_ONCE_"]
                .iter()
                .any(|start| directive.starts_with(start));
            match directive.strip_prefix(b"include") {
                // An empty line ends a macro.
                _ if is_continued => line.hash(&mut self.hasher),
                _ if line.is_empty() || directive.starts_with(b"line ") || is_own_guard => {}
                _ if directive == b"pragma once" => is_guarded = true,
                Some(name) if self.include(name.trim_ascii_start(), folder).is_some() => {}
                Some(name) => (b"include", name.trim_ascii_start()).hash(&mut self.hasher),
                None => line.hash(&mut self.hasher),
            }
            is_continued = line.ends_with(b"\\");
        }
        if is_guarded {
            b"#endif"[..].hash(&mut self.hasher);
        }
        self.open.pop();
    }

    /// Returns `None` if the header is not found.
    fn include(&mut self, written: &[u8], own_folder: Option<&Path>) -> Option<()> {
        let (opening, rest) =
            written.split_first().filter(|(opening, _)| b"\"<".contains(opening))?;
        let name = OsStr::from_bytes(rest.split(|letter| b"\">".contains(letter)).next()?);
        let (first, last) = if *opening == b'"' { (own_folder, None) } else { (None, own_folder) };
        let folders =
            first.into_iter().chain(self.folders.iter().map(PathBuf::as_path)).chain(last);
        let mut paths = folders.map(|folder| folder.join(name)).filter(|path| path.is_file());
        let (text, path) = paths.find_map(|path| Some((std::fs::read(&path).ok()?, path)))?;
        self.includes_left =
            self.includes_left.checked_sub(1).filter(|_| self.open.len() < MAX_DEPTH)?;
        if !self.open.contains(&of_bytes(&text)) {
            self.read(&text, path.parent());
        }
        Some(())
    }
}
