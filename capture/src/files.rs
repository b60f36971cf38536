//! A capture's sources and arrays. Each is named by its contents, and so is stored once.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use farm_data::npy::{self, Items};
use farm_model::Digest;
use itertools::Itertools;

use crate::folder::{ARRAYS, SOURCES};

/// A job's sources travel in one message, together with its suite.
const MOST_SOURCE_BYTES: u64 = 24 << 20;

pub struct NewFile<'a> {
    /// Within the capture.
    pub path: String,
    header: Vec<u8>,
    contents: Cow<'a, [u8]>,
}

pub struct Files {
    folder: PathBuf,
    pub limit: u64,
    /// The limit, as a message names it.
    limit_in_words: String,
    sizes: HashMap<String, u64>,
}

impl<'a> NewFile<'a> {
    pub fn array(items: &Items, shape: &[u64], bytes: &'a [u8]) -> Self {
        let header = npy::header(items, shape);
        let digest = Digest::from(blake3::Hasher::new().update(&header).update(bytes).finalize());
        Self { path: format!("{ARRAYS}/{digest:.16}.npy"), header, contents: bytes.into() }
    }

    pub fn source(contents: Cow<'a, [u8]>, ending: &str) -> Self {
        Self {
            path: format!("{SOURCES}/{:.16}.{ending}", Digest::of(&contents)),
            header: Vec::new(),
            contents,
        }
    }

    fn bytes(&self) -> u64 {
        (self.header.len() + self.contents.len()) as u64
    }
}

pub fn write_private(path: &Path, parts: &[&[u8]]) -> io::Result<()> {
    let mut file =
        File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    parts
        .iter()
        .try_for_each(|part| file.write_all(part))
        .inspect_err(|_| drop(fs::remove_file(path)))
}

impl Files {
    /// It takes at most half of the disk's free space, since the program may need the rest.
    pub fn new(folder: PathBuf, limit: u64, free_bytes: u64) -> Self {
        let limit_in_words = match limit <= free_bytes / 2 {
            true => format!("the limit of {} KiB, which --limit raises", limit.div_ceil(1 << 10)),
            false => {
                format!("half of the {} KiB that were free. The disk is too full", free_bytes >> 10)
            }
        };
        Self { folder, limit: limit.min(free_bytes / 2), limit_in_words, sizes: HashMap::new() }
    }

    pub fn bytes(&self) -> u64 {
        self.sizes.values().sum()
    }

    pub fn too_large(&self, bytes: u64) -> String {
        format!(
            "its {} KiB of arrays would take the capture past {}",
            bytes.div_ceil(1 << 10),
            self.limit_in_words
        )
    }

    /// Stores all of them, or says why not. With `is_vital` they may go past the limit.
    pub fn store(&mut self, files: &[NewFile], is_vital: bool) -> Result<(), String> {
        let new = files.iter().filter(|file| !self.sizes.contains_key(&file.path));
        let new: Vec<_> = new.unique_by(|file| &file.path).collect();
        let bytes: u64 = new.iter().map(|file| file.bytes()).sum();
        if !is_vital && self.bytes() + bytes > self.limit {
            return Err(self.too_large(bytes));
        }
        let all = self.sizes.iter().map(|(path, bytes)| (path, *bytes));
        let all = all.chain(new.iter().map(|file| (&file.path, file.bytes())));
        let sources = all.filter(|(path, _)| path.starts_with(SOURCES)).map(|(_, bytes)| bytes);
        if sources.sum::<u64>() > MOST_SOURCE_BYTES {
            return Err(format!(
                "the capture's sources would be past the limit of {} MiB",
                MOST_SOURCE_BYTES >> 20
            ));
        }
        for file in new {
            write_private(&self.folder.join(&file.path), &[&file.header, &file.contents])
                .map_err(|error| format!("its files cannot be written: {error}"))?;
            self.sizes.insert(file.path.clone(), file.bytes());
        }
        Ok(())
    }

    pub fn keep_only(&mut self, wanted: &HashSet<&str>) {
        for (path, _) in self.sizes.extract_if(|path, _| !wanted.contains(&**path)) {
            drop(fs::remove_file(self.folder.join(path)));
        }
    }
}
