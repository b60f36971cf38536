//! A buffer's input and right answer on the host, where a kernel's wild write cannot change them.

use std::fs::File;
use std::path::{Path, PathBuf};

use farm_data::{Buffer, Fill};
use farm_model::Digest;
use memmap2::{Mmap, MmapMut};

use crate::protocol::Failure;

pub struct Contents {
    pub input: Mmap,
    pub expected: Option<Mmap>,
}

pub fn input_file(fixture: &Path, buffer: usize) -> PathBuf {
    fixture.join(format!("{buffer}.input"))
}

pub fn expected_file(fixture: &Path, buffer: usize) -> PathBuf {
    fixture.join(format!("{buffer}.expected"))
}

/// This file exists if the reference changes the buffer, which is not marked as an output.
pub fn changed_file(fixture: &Path, buffer: usize) -> PathBuf {
    fixture.join(format!("{buffer}.changed"))
}

pub fn map(path: &Path) -> Result<Mmap, Failure> {
    // SAFETY: fixture files are never changed once they are written.
    let mapped = File::open(path).and_then(|file| unsafe { Mmap::map(&file) });
    mapped.map_err(|error| Failure::of_host(&path.display().to_string(), error))
}

pub fn read_only(bytes: &[u8]) -> Result<Mmap, Failure> {
    let copied = MmapMut::map_anon(bytes.len()).and_then(|mut pages| {
        pages.copy_from_slice(bytes);
        pages.make_read_only()
    });
    copied.map_err(|error| Failure::of_host("memory for the trial's arrays", error))
}

/// The bytes that `fill` stands for in a buffer.
pub fn generate(
    (seed, buffer): (usize, &Buffer),
    fill: &Fill,
    blob: impl Fn(&Digest) -> Result<Mmap, Failure>,
) -> Result<Vec<u8>, Failure> {
    let blob = fill.blob().map(blob).transpose()?;
    buffer
        .contents(fill, seed, blob.as_deref().unwrap_or_default())
        .map_err(|cause| Failure::unlaunchable(format!("`{}`: {cause}", buffer.name)))
}

/// A fixture has scratch space at the reference's size, so a trial makes its own.
pub fn in_fixture(fixture: &Path, index: usize, buffer: &Buffer) -> Result<Contents, Failure> {
    let input = match buffer.reference_length.is_some_and(|length| length != buffer.length) {
        true => read_only(&generate((index, buffer), &buffer.fill, |_| read_only(&[]))?)?,
        false => map(&input_file(fixture, index))?,
    };
    let expected = Some(expected_file(fixture, index)).filter(|file| file.exists());
    Ok(Contents { input, expected: expected.as_deref().map(map).transpose()? })
}
