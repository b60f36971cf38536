//! A program's tests, from the end of its run until they are written as a suite.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use farm_client::Error;
use farm_intercept::protocol::Device;
use farm_spec::bundle::MAX_TEXT_BYTES;
use farm_spec::suite::{FILE_IN_FOLDER, MAX_TESTS};

use crate::code::Code;
use crate::files::{Files, write_private};
use crate::folder::{Folder, SUMMARY, fingerprint};
use crate::summary::{KernelTime, Note, NoteKind, Summary};
use crate::test::Test;

const HEADING: &str = "# Written by `farm capture`. Each test is one launch, with what it was given and what it left.\n";
const MOST_NAME_CHARACTERS: usize = 180;

pub struct Capture {
    pub(crate) folder: Folder,
    pub(crate) entries: Vec<Entry>,
    files: Files,
    kernels: Vec<KernelTime>,
    devices: Vec<String>,
    /// What is left out that belongs to no test.
    omissions: Vec<String>,
}

pub struct Entry {
    pub kernel: String,
    /// The kernel's name and a number. It is given when all entries are known.
    pub name: String,
    pub test: Test,
    pub notes: Vec<(NoteKind, String)>,
    /// For a launch that has ended well. It is taken once the test has its tolerances.
    pub replayable: Option<Replayable>,
}

pub struct Replayable {
    pub code: Arc<Code>,
    pub device: Device,
}

impl Entry {
    pub fn new(kernel: &str, test: Test) -> Self {
        Self {
            kernel: kernel.into(),
            name: String::new(),
            test,
            notes: Vec::new(),
            replayable: None,
        }
    }

    pub fn with_note(mut self, kind: NoteKind, text: String) -> Self {
        self.notes.push((kind, text));
        self
    }

    pub fn to_toml(&self) -> String {
        let notes = self
            .notes
            .iter()
            .filter(|(kind, _)| *kind != NoteKind::LeftOut)
            .map(|(_, text)| format!("Note: {text}."));
        self.test.to_toml(&self.name, &Vec::from_iter(notes))
    }
}

impl Capture {
    /// What did not end comes first in the suite, but is numbered last, so that a crash renames no test.
    pub(crate) fn new(
        folder: Folder,
        files: Files,
        mut cases: Vec<Entry>,
        mut unfinished: Vec<Entry>,
        kernels: Vec<KernelTime>,
        devices: Vec<String>,
        omissions: Vec<String>,
    ) -> Self {
        let mut counts = HashMap::<String, usize>::new();
        for entry in cases.iter_mut().chain(&mut unfinished) {
            let is_reserved = |letter: char| !letter.is_ascii_graphic() || ",@#".contains(letter);
            let stem = format!("{:.MOST_NAME_CHARACTERS$}", entry.kernel.replace(is_reserved, "_"));
            let count = counts.entry(stem.clone()).and_modify(|count| *count += 1).or_insert(1);
            entry.name = format!("{stem}/{count}");
        }
        unfinished.append(&mut cases);
        Self { folder, entries: unfinished, files, kernels, devices, omissions }
    }

    pub(crate) fn suite_path(&self) -> std::path::PathBuf {
        self.folder.unfinished.join(FILE_IN_FOLDER)
    }

    /// Writes the suite and the summary, and gives the capture its place.
    pub fn save(mut self) -> Result<Summary, Error> {
        let name =
            self.folder.path.file_name().map_or("capture".into(), |name| name.to_string_lossy());
        let name = toml::Value::from(&*name);
        let time_ms: f64 = self.kernels.iter().map(|kernel| kernel.time_ms).sum();
        let mut suite =
            format!("{HEADING}name = {name}\nsanitize = true\nrecorded_ms = {time_ms:.6}\n");
        let mut notes = Vec::new();
        let mut kept = Vec::new();
        for entry in &self.entries {
            let note =
                |(kind, text): (NoteKind, String)| Note { kind, test: entry.name.clone(), text };
            let text = entry.to_toml();
            if kept.len() == MAX_TESTS || suite.len() + text.len() > MAX_TEXT_BYTES {
                notes.push(note((
                    NoteKind::LeftOut,
                    "the suite is full; choose kernels with --kernel".into(),
                )));
                continue;
            }
            suite += &text;
            notes.extend(entry.notes.iter().cloned().map(note));
            kept.push(entry);
        }
        notes.extend(self.omissions.drain(..).map(|text| Note {
            kind: NoteKind::LeftOut,
            test: String::new(),
            text,
        }));
        notes.sort_by_key(|note| note.kind);
        let running: Vec<_> = kept.iter().filter(|entry| !entry.test.is_skipped()).collect();
        for kernel in &mut self.kernels {
            kernel.tests = running.iter().filter(|entry| entry.kernel == kernel.name).count();
        }
        self.files.keep_only(&kept.iter().flat_map(|entry| entry.test.files()).collect());
        let mut summary = Summary {
            folder: self.folder.path.clone(),
            tests: running.len(),
            bytes: self.files.bytes(),
            devices: std::mem::take(&mut self.devices),
            kernels: std::mem::take(&mut self.kernels),
            notes,
            fingerprint: Default::default(),
        };
        if !kept.is_empty() {
            let written = self.write(&self.folder.unfinished, &suite, &mut summary);
            written.and_then(|()| self.folder.commit()).map_err(Error::at(&self.folder.path))?;
        }
        Ok(summary)
    }

    fn write(&self, folder: &Path, suite: &str, summary: &mut Summary) -> std::io::Result<()> {
        write_private(&self.suite_path(), &[suite.as_bytes()])?;
        summary.fingerprint = fingerprint(folder)?;
        write_private(&folder.join(SUMMARY), &[&serde_json::to_vec_pretty(summary)?, b"\n"])
    }
}
