//! The recorder: it answers the intercepting driver in each of the program's processes.

mod latest;
mod programs;
mod selection;
mod state;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, BufReader};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use farm_client::Error;
use farm_client::location::data_dir;
use farm_files::{TemporaryFolder, create_private_folder};
use farm_intercept::protocol::{
    Ending, FOLDER_VARIABLE, LAUNCH_VARIABLE, NOTHING, Request, SOCKET,
};
use farm_intercept::{Encode, ledger};
use itertools::Itertools;
use parking_lot::Mutex;
use regex::Regex;

use self::latest::Latest;
use self::programs::{Programs, text};
use self::state::State;
use crate::capture::Capture;
use crate::files::{Files, write_private};
use crate::folder::Folder;
use crate::{caches, drivers};

pub struct Options {
    pub out: PathBuf,
    /// Only kernels whose names match are recorded.
    pub kernels: Option<Regex>,
    /// The most bytes of sources and arrays.
    pub limit: u64,
    /// The number of a launch that is to be recorded in any case.
    pub launch: Option<u64>,
}

pub struct Recorder {
    /// What the program's environment must have.
    pub variables: Vec<(&'static str, OsString)>,
    folder: Folder,
    server: Arc<Server>,
    /// Holds the socket and the ledgers.
    _meeting_place: TemporaryFolder,
    _drivers_in_use: std::fs::File,
}

struct Server {
    /// It is taken when the recording ends.
    state: Mutex<Option<State>>,
    ledgers: PathBuf,
    processes: AtomicU64,
    asked_for: Option<u64>,
    was_offered_that: AtomicBool,
}

impl Recorder {
    pub fn start(options: Options) -> Result<Self, Error> {
        let folder = Folder::claim(&options.out)?;
        let own = data_dir()?.join("capture");
        let within = own.join("drivers");
        let installed =
            create_private_folder(&within).and_then(|()| drivers::install(&within, None));
        let installed = installed.map_err(Error::at(&own))?;
        let in_use = installed.outlast_unused_ones().map_err(Error::at(&within))?;
        let mut variables = installed.variables;
        let place = TemporaryFolder::new().map_err(Error::at(&std::env::temp_dir()))?;
        let listener =
            UnixListener::bind(place.path().join(SOCKET)).map_err(Error::at(place.path()))?;
        variables.push((FOLDER_VARIABLE, place.path().into()));
        variables.extend(options.launch.map(|number| (LAUNCH_VARIABLE, number.to_string().into())));
        variables.extend(caches::variables(None));
        let state = State {
            programs: Programs::new(own.join("programs")),
            kernels: Default::default(),
            files: Files::new(folder.unfinished.clone(), options.limit, folder.free_bytes()),
            latest: Latest::new(options.limit),
            unseen_functions: Default::default(),
            wanted: options.kernels,
            parsed: None,
            times: HashMap::new(),
        };
        let server = Arc::new(Server {
            state: Some(state).into(),
            ledgers: place.path().into(),
            processes: AtomicU64::new(0),
            asked_for: options.launch,
            was_offered_that: AtomicBool::new(false),
        });
        let serving = server.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = serving.clone();
                // A process that dies in the middle of a request ends only that request.
                drop(std::thread::Builder::new().spawn(move || server.serve(&stream)));
            }
        });
        Ok(Self { variables, folder, server, _meeting_place: place, _drivers_in_use: in_use })
    }

    /// `has_failed` says whether the program has. Returns `None` if it built and launched nothing.
    pub fn stop(self, has_failed: bool) -> Option<Capture> {
        let mut state = self.server.state.lock().take()?;
        let mut entries = Vec::new();
        for process in 1..=self.server.processes.load(Ordering::Relaxed) {
            let bytes = std::fs::read(self.server.ledger(process)).unwrap_or_default();
            let Some(ledger) = ledger::Report::read(&bytes) else { continue };
            state.add_times(&ledger);
            entries.extend(state.unfinished_launches(process, ledger, has_failed));
        }
        entries.extend(state.unfinished_builds(has_failed));
        let cases = state.cases();
        let kernels = state.kernel_times();
        let devices = state.kernels.keys().map(|key| text(&key.device.name)).unique().collect();
        let unseen = state.unseen_functions.iter();
        let unseen = unseen.map(|name| {
            format!("the program has looked up {name}, and launches through that are not seen")
        });
        let unmet =
            self.server.asked_for.filter(|_| !self.server.was_offered_that.load(Ordering::Relaxed));
        let unmet = unmet
            .map(|number| format!("there was no launch {number} of a kernel that is recorded"));
        let omissions = unseen.chain(unmet).collect();
        let is_empty = entries.is_empty() && kernels.is_empty();
        (!is_empty).then(|| {
            Capture::new(self.folder, state.files, cases, entries, kernels, devices, omissions)
        })
    }
}

impl Server {
    fn ledger(&self, process: u64) -> PathBuf {
        self.ledgers.join(process.to_string())
    }

    fn with_state<T: Default>(&self, work: impl FnOnce(&mut State) -> T) -> T {
        self.state.lock().as_mut().map(work).unwrap_or_default()
    }

    fn serve(&self, mut stream: &UnixStream) -> io::Result<()> {
        let mut reader = BufReader::new(stream);
        let offer = match Request::read(&mut reader)? {
            Request::Offer { offer } => offer,
            Request::Start => {
                let process = self.processes.fetch_add(1, Ordering::Relaxed) + 1;
                // Written out in full, or a full disk would kill the program when it touches a page.
                write_private(&self.ledger(process), &[&vec![0; ledger::BYTES]])?;
                return process.write(&mut stream);
            }
            request => return self.with_state(|state| state.answer(request)).write(&mut stream),
        };
        let is_asked_for = self.asked_for == Some(offer.launch.number);
        self.was_offered_that.fetch_or(is_asked_for, Ordering::Relaxed);
        let is_accepted = self.with_state(|state| state.accepts(&offer, self.asked_for));
        is_accepted.write(&mut stream)?;
        let inputs = Vec::<Vec<u8>>::read(&mut reader)?;
        self.with_state(|state| {
            state.latest.add(offer.process, &offer.launch, inputs.clone(), true)
        });
        NOTHING.write(&mut stream)?;
        let ending = Ending::read(&mut reader)?;
        self.with_state(|state| state.add_case(&offer, &inputs, ending, is_asked_for));
        NOTHING.write(&mut stream)
    }
}
