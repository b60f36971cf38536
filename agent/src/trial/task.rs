//! What a runner is asked to do for a tuning trial, once all of its materials are at hand.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use farm_blas::library::LibraryKernel;
use farm_model::{Digest, Outcome, Remark, RemarkKind, Reply, Status, Topic};
use farm_spec::launch::{Commands, Data};
use farm_spec::work::{Readings, Scope};

use super::dataset::Dataset;
use super::library_calls::LibraryCalls;
use super::measure::{TimingMode, check_and_time};
use crate::cache::Entry;
use crate::protocol::request::{Load, MakeFixture, ReadLibrary, Simulate};
use crate::protocol::{Code, Failure};
use crate::worker_handle::{Supervision, WorkerHandle};

pub enum Task<'a> {
    MakeFixture { data: &'a Data, folder: &'a Path, in_place_of: Option<&'a Commands> },
    Launch { launches: Vec<PreparedLaunch<'a>>, timing: TimingMode, readings: Readings },
    Simulate(PreparedLaunch<'a>, Scope),
    ReadLibrary(LibraryKernel),
    CallLibrary(LibraryCalls<'a>),
}

pub struct PreparedLaunch<'a> {
    pub commands: &'a Commands,
    /// The source of each of the commands' programs.
    pub sources: Vec<Arc<Entry>>,
    pub dataset: Dataset<'a>,
    /// For a finalist: the fixture of other random inputs.
    pub second_draw: Option<Arc<Entry>>,
}

impl Task<'_> {
    /// The size of its largest dataset.
    pub fn data_bytes(&self) -> u64 {
        let bytes = match self {
            Self::MakeFixture { data, .. } => Some(data.bytes()),
            Self::Launch { launches, .. } => {
                launches.iter().map(|launch| launch.dataset.data.bytes()).max()
            }
            Self::Simulate(launch, _) => Some(launch.dataset.data.bytes()),
            Self::ReadLibrary(_) => None,
            Self::CallLibrary(calls) => {
                calls.datasets.iter().map(|dataset| dataset.data.bytes()).max()
            }
        };
        bytes.unwrap_or(0) as u64
    }

    /// The programs that can be compiled before it has the device, each with its launch's index.
    pub fn sources(&self) -> Vec<(u32, Code)> {
        match self {
            Self::Launch { launches, .. } => (0..)
                .zip(launches)
                .flat_map(|(index, launch)| launch.codes().map(move |code| (index, code)))
                .collect(),
            Self::Simulate(launch, _) => launch.codes().map(|code| (0, code)).collect(),
            Self::MakeFixture { .. } | Self::ReadLibrary(_) | Self::CallLibrary(_) => Vec::new(),
        }
    }

    /// A digest that is the same for two trials of a search that would run the very same binaries alike.
    pub fn identity(&self, codes: &[Code]) -> Option<Digest> {
        let Self::Launch { launches, timing: TimingMode::Search { .. }, readings } = self else {
            return None;
        };
        // A session's caller gets a new measurement each time that it asks.
        (!readings.each_time).then_some(())?;
        let PreparedLaunch { commands, dataset, .. } = launches.first()?;
        let binary = |code: &Code| {
            if let Code::Binary(bytes) = code { Some(Digest::of(bytes)) } else { None }
        };
        let binaries: Vec<_> = codes.iter().map(binary).collect::<Option<_>>()?;
        let operations = format!("{:?}", commands.expand(dataset.data).ok()?.operations);
        Some(Digest::of_json(&(binaries, operations, dataset.data)))
    }

    /// `codes` are its `sources`, or their binaries.
    pub async fn send_to(
        &self,
        runner: &mut WorkerHandle,
        codes: Vec<Code>,
        supervision: Supervision,
    ) -> Result<Outcome, Failure> {
        let pass = Outcome::new(Status::Pass, "");
        match *self {
            Self::MakeFixture { data, folder, in_place_of } => {
                let blobs = runner.machine.cache.blobs.clone();
                let in_place_of = in_place_of.cloned();
                let request =
                    MakeFixture { data: data.clone(), fixture: folder.into(), blobs, in_place_of };
                Ok(Outcome { remarks: runner.call(request, supervision).await?, ..pass })
            }
            Self::Launch { ref launches, timing, readings } => {
                let mut codes = codes.into_iter();
                let second_draw =
                    |launch: &PreparedLaunch| Some(launch.second_draw.as_ref()?.path.clone());
                let second_draws = launches.iter().map(second_draw).collect();
                let is_for_search = matches!(timing, TimingMode::Search { .. });
                let has_finals = !readings.each_time;
                let loads = launches.iter().map(|launch| Load {
                    is_for_search,
                    has_finals,
                    ..launch.load(&mut codes)
                });
                let loads = loads.collect();
                let checked =
                    check_and_time(runner, loads, second_draws, timing, readings, supervision);
                let mut outcome = checked.await?;
                if timing == TimingMode::Untimed && readings.is_none() {
                    // One weak check takes nothing from the others.
                    let all = launches.iter().flat_map(PreparedLaunch::remarks);
                    for weak in all.filter(|remark| remark.kind == RemarkKind::Unverified) {
                        let text = format!("in a check of the winner, {}", weak.text);
                        outcome.remarks.push(Remark::note(weak.topic, text));
                    }
                } else if let Some(first) = launches.first() {
                    outcome.remarks.extend_from_slice(first.remarks());
                }
                let lacks_second_draw = |launch: &PreparedLaunch| {
                    launch.second_draw.is_none() && launch.dataset.data.second_draw().is_some()
                };
                if matches!(timing, TimingMode::Final { .. })
                    && launches.iter().any(lacks_second_draw)
                {
                    let why = "other random inputs, on which the reference fails";
                    outcome.remarks.push(Remark::not_checked(Topic::OtherInputs, why));
                }
                Ok(outcome)
            }
            Self::Simulate(ref launch, scope) => {
                let load = launch.load(&mut codes.into_iter());
                let oclgrind = runner.machine.config.oclgrind.clone();
                runner.call(Simulate { load, scope, oclgrind }, supervision).await.map(|()| pass)
            }
            Self::ReadLibrary(kernel) => {
                let request = ReadLibrary { path: library_path(runner, kernel)?, kernel };
                Ok(pass.with(Reply::Library(runner.call(request, supervision).await?)))
            }
            Self::CallLibrary(ref calls) => {
                let path = library_path(runner, calls.kernel)?;
                calls.run(runner, &path, supervision).await
            }
        }
    }
}

impl PreparedLaunch<'_> {
    fn codes(&self) -> impl Iterator<Item = Code> {
        codes_of(self.commands, &self.sources)
    }

    /// Takes its own from `codes`.
    fn load(&self, codes: &mut impl Iterator<Item = Code>) -> Load {
        let codes = codes.take(self.sources.len()).collect();
        let data = self.dataset.data.clone();
        let fixture = self.dataset.fixture.path.clone();
        Load {
            commands: self.commands.clone(),
            codes,
            data,
            fixture,
            is_for_search: false,
            has_finals: false,
        }
    }

    /// The remarks on its right answers.
    fn remarks(&self) -> &[Remark] {
        self.dataset.fixture.remarks.get().map_or(&[], Vec::as_slice)
    }
}

/// `sources` has one for each program.
pub fn codes_of(commands: &Commands, sources: &[Arc<Entry>]) -> impl Iterator<Item = Code> {
    let programs = commands.programs().iter().zip(sources);
    programs.map(|(program, source)| Code::Source {
        file: source.path.clone(),
        program: program.clone(),
    })
}

fn library_path(runner: &WorkerHandle, kernel: LibraryKernel) -> Result<PathBuf, Failure> {
    let library = kernel.family.library;
    let path = runner.machine.config.library_path(library);
    path.map(Into::into).ok_or_else(|| Failure::unknown_library(library.id))
}
