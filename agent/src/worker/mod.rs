//! The worker process: the only code that touches OpenCL. It does what its agent asks, and may
//! crash or hang at any point in doing so.

#![allow(unsafe_code, reason = "this module is the boundary to OpenCL")]

mod buffers;
mod channel;
mod clblast;
mod devices;
mod fixture;
mod kernels;
mod last_words;
mod probe;
mod session;
mod suite;

use std::io;
use std::path::Path;

use farm_workload::model::Status;

use self::channel::announce;
use self::kernels::Bench;
use self::probe::Probe;
use self::session::Session;
use crate::protocol::{Answer, Cause, Failure, Message, Phase, Request};

/// Serves the agent on the socket that is this process's standard input.
pub fn serve() -> io::Result<()> {
    // `top` would call it `exe`.
    rustix::thread::set_name(c"farm-worker")?;
    let mut requests = channel::open()?;
    let mut worker = Worker::default();
    last_words::arrange();
    while let Some(request) = requests.next()? {
        last_words::forget();
        let answer = worker.handle(request);
        flush_c_streams();
        channel::send(&Message::Done(answer));
    }
    // A driver's teardown can only crash or hang, and nothing depends on it.
    std::mem::forget(worker);
    Ok(())
}

/// Carries out a file of requests in this very process, so that a debugger can watch. Each may
/// come with another to take its place after a build error.
pub fn replay(script: &Path) -> io::Result<Result<(), String>> {
    let requests: Vec<(Request, Option<Request>)> =
        rmp_serde::from_slice(&std::fs::read(script)?).map_err(io::Error::other)?;
    let mut worker = Worker::default();
    let done = requests.into_iter().try_for_each(|(request, other)| {
        match (worker.handle(request), other) {
            (Err(failure), Some(other)) if failure.status == Status::BuildError => {
                worker.handle(other).map(drop)
            }
            (answer, _) => answer.map(drop),
        }
    });
    Ok(done.map_err(|failure| format!("{}: {}\n{}", failure.status, failure.detail, failure.log)))
}

/// Kernels print through C's buffered streams, and the agent reads them as soon as it is answered.
fn flush_c_streams() {
    // SAFETY: a null stream asks for every open stream to be flushed.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

#[derive(Default)]
struct Worker {
    session: Option<Session>,
    probe: Option<Probe>,
    bench: Bench,
}

impl Worker {
    fn handle(&mut self, request: Request) -> Result<Answer, Failure> {
        let unopened = || Failure::new(Status::NotRun, Cause::Host, "no device is open");
        let session = self.session.as_ref().ok_or_else(unopened);
        match request {
            Request::List { library } => return devices::answer_list(&library),
            Request::FindClblast(library) => return clblast::digest(&library).map(Answer::Digest),
            Request::Open(listed) => self.session = Some(Session::open(&listed)?),
            Request::Probe => Probe::run(&mut self.probe, session?)?,
            Request::ProbeCompiler => {
                let session = session?;
                session.release_later(Probe::build(session)?);
            }
            Request::Compile(code) => {
                return session?.binary(&code).map(|binary| Answer::Bytes(binary.into()));
            }
            Request::MakeFixture { data, fixture, blobs } => {
                fixture::make(session?, &data, &fixture, &blobs)?
            }
            Request::Load { call, code, data, fixture } => {
                let first = self.bench.load(session?, call, &code, data, &fixture)?;
                return Ok(Answer::Samples(vec![vec![first]]));
            }
            Request::Time(schedule) => {
                return self.bench.time(session?, schedule).map(Answer::Samples);
            }
            Request::Unload => {
                announce(Phase::Teardown);
                self.bench.unload();
                session?.release_spent();
            }
            Request::Test { case, blobs } => {
                return suite::run(session?, &case, &blobs).map(Answer::Outputs);
            }
            Request::CaptureClblast { library, precision } => {
                return clblast::capture(session?, &library, precision)
                    .map(|text| Answer::Bytes(text.into()));
            }
            Request::CallClblast { library, precision, parameters, data, fixture } => {
                clblast::confirm(session?, &library, precision, &parameters, data, &fixture)?;
            }
        }
        Ok(Answer::Done)
    }
}
