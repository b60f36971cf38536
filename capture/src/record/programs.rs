//! The programs that the recorded processes have made, each once, by their ids.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use farm_files::create_private_folder;
use farm_intercept::protocol::{Header, NOTHING};
use farm_model::Digest;
use farm_opencl_c::spirv::Setting;
use indexmap::IndexSet;

use crate::files::write_private;
use crate::program::Program;

const REMEMBERED_FOR: Duration = Duration::from_secs(90 * 24 * 3600);
const UNSEEN: &str = "it is built into the driver, or an extension has made it";
const ONLY_A_BINARY: &str = "the program has loaded it as a binary that no capture has seen it build. If the program keeps a \
    cache of kernels, empty that, and capture it again";

pub struct Programs {
    /// The first is the one whose id is [`NOTHING`].
    all: IndexSet<Program>,
    /// How many builds of each have started, and have not succeeded.
    open_builds: HashMap<u64, OpenBuilds>,
    /// Holds the program behind each binary that a capture has seen. An application that has cached
    /// the binary gives only that in its next run.
    remembered: PathBuf,
    binaries: HashMap<Digest, u64>,
}

#[derive(Default)]
struct OpenBuilds {
    running: usize,
    has_failed: bool,
}

/// A byte that is not UTF-8 becomes its escape, which means the same in a literal and nothing in a comment.
pub fn text(bytes: &[u8]) -> String {
    let chunks = bytes.utf8_chunks().map(|chunk| {
        let escapes: String = chunk.invalid().iter().map(|byte| format!("\\{byte:o}")).collect();
        chunk.valid().replace('\0', "") + &escapes
    });
    chunks.collect()
}

impl Programs {
    pub fn new(remembered: PathBuf) -> Self {
        for entry in remembered.read_dir().into_iter().flatten().flatten() {
            let age =
                entry.metadata().and_then(|about| about.modified()).map(|time| time.elapsed());
            if age.is_ok_and(|age| age.is_ok_and(|age| age > REMEMBERED_FOR)) {
                drop(fs::remove_file(entry.path()));
            }
        }
        let all = IndexSet::from([Program::Unusable(UNSEEN.into())]);
        Self { all, open_builds: HashMap::new(), remembered, binaries: HashMap::new() }
    }

    pub fn get(&self, id: u64) -> &Program {
        self.all.get_index(id as usize).unwrap_or(&self.all[NOTHING as usize])
    }

    pub fn add(&mut self, program: Program) -> u64 {
        self.all.insert_full(program).0 as u64
    }

    pub fn specialise(&mut self, id: u64, constant: u64, value: &[u8]) -> u64 {
        let mut program = self.get(id).clone();
        if let Program::Spirv { settings, .. } = &mut program {
            let bits = value.iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte));
            settings.insert(0, Setting { id: constant as u32, bits });
        }
        self.add(program)
    }

    pub fn build(&mut self, id: u64, options: &str, folder: &Path, headers: &[Header]) -> u64 {
        let headers = headers.iter().filter_map(|header| match self.get(header.program) {
            Program::Unbuilt(own) => Some((text(&header.name), own.clone())),
            _ => None,
        });
        let built = self.get(id).build(options, folder, headers.collect());
        self.start(built)
    }

    pub fn link(&mut self, ids: &[u64], options: &str) -> u64 {
        let linked = Program::link(&Vec::from_iter(ids.iter().map(|id| self.get(*id))), options);
        self.start(linked)
    }

    fn start(&mut self, program: Program) -> u64 {
        let id = self.add(program);
        self.open_builds.entry(id).or_default().running += 1;
        id
    }

    pub fn end_build(&mut self, id: u64, has_failed: bool) {
        let builds = self.open_builds.entry(id).or_default();
        *builds = OpenBuilds { running: builds.running.saturating_sub(1), has_failed };
    }

    /// The builds that did not succeed, each with whether the driver came to an end of it.
    pub fn unbuilt(&self) -> impl Iterator<Item = (&Program, bool)> {
        self.all.iter().zip(0..).filter_map(|(program, id)| {
            let OpenBuilds { running, has_failed } = *self.open_builds.get(&id)?;
            (running > 0 || has_failed).then_some((program, running == 0))
        })
    }

    pub fn remember_binary(&mut self, id: u64, binary: &[u8]) {
        let digest = Digest::of(binary);
        if !matches!(self.get(id), Program::Unusable(_))
            && self.binaries.insert(digest.clone(), id).is_none()
        {
            let json = serde_json::to_vec(self.get(id)).unwrap_or_default();
            // Without the file, only a later capture is the poorer.
            drop(
                create_private_folder(&self.remembered)
                    .and_then(|()| write_private(&self.remembered.join(&*digest), &[&json])),
            );
        }
    }

    pub fn of_binary(&mut self, binary: &[u8]) -> u64 {
        let digest = Digest::of(binary);
        self.binaries.get(&digest).copied().unwrap_or_else(|| {
            let json = fs::read(self.remembered.join(&*digest)).unwrap_or_default();
            self.add(
                serde_json::from_slice(&json).unwrap_or(Program::Unusable(ONLY_A_BINARY.into())),
            )
        })
    }
}
