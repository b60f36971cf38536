//! Loading, checking and timing the kernels of a trial.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use farm_workload::launch::{Call, Data};
use farm_workload::timing::{Sample, events_are_believable};
use opencl3::kernel::Kernel;
use opencl3::program::Program;

use super::buffers::Buffers;
use super::channel::{announce, send};
use super::session::Session;
use crate::protocol::{Code, Failure, Message, Phase, Schedule};

/// Buffers stay on the device between trials, for this many problems at most.
const PROBLEMS_KEPT: usize = 8;
/// A shorter kernel is run once, untimed, after another kernel has had the caches.
const WARM_UP_BELOW_MS: f64 = 5.0;
/// The minimum number of rounds yields to this many budgets, for very slow kernels.
const BUDGET_OVERRUN: f64 = 8.0;

#[derive(Default)]
pub struct Bench {
    /// Least recently used first.
    problems: Vec<(PathBuf, Rc<RefCell<Buffers>>)>,
    loaded: Vec<Loaded>,
    /// The last program. A winner's checks run one program on several problems.
    built: Option<(Code, Program)>,
}

struct Loaded {
    kernel: Kernel,
    call: Call,
    buffers: Rc<RefCell<Buffers>>,
    first: Sample,
}

impl Bench {
    /// Runs the kernel once on fresh inputs, and checks its answer.
    pub fn load(
        &mut self,
        session: &Session,
        call: Call,
        code: &Code,
        data: Data,
        fixture: &Path,
    ) -> Result<Sample, Failure> {
        send(&Message::Candidate(self.loaded.len() as u32));
        let program = match &self.built {
            Some((known, program)) if known == code => program,
            _ => {
                session.release_later(self.built.take());
                &self.built.insert((code.clone(), session.build(code)?)).1
            }
        };
        let kernel = session.kernel(program, &call.kernel)?;
        announce(Phase::Transfer);
        let buffers = self.buffers(session, data, fixture)?;
        buffers.borrow().bind(&kernel, &call.args)?;
        buffers.borrow_mut().restore(session)?;
        let first = session.first_launch(&kernel, (&call.global, &call.local))?;
        announce(Phase::Transfer);
        buffers.borrow().check(session)?;
        self.loaded.push(Loaded { kernel, call, buffers, first });
        Ok(first)
    }

    fn buffers(
        &mut self,
        session: &Session,
        data: Data,
        fixture: &Path,
    ) -> Result<Rc<RefCell<Buffers>>, Failure> {
        let buffers = match self.problems.iter().position(|(folder, _)| folder == fixture) {
            Some(position) => self.problems.remove(position).1,
            None => {
                let room = (session.info.limits.global_memory_bytes / 8).min(1 << 30) as usize;
                while !self.problems.is_empty() {
                    let held: usize =
                        self.problems.iter().map(|(_, kept)| kept.borrow().data.bytes()).sum();
                    if self.problems.len() < PROBLEMS_KEPT && held + data.bytes() <= room {
                        break;
                    }
                    self.problems.remove(0);
                }
                Rc::new(RefCell::new(Buffers::new(session, data, fixture)?))
            }
        };
        self.problems.push((fixture.to_owned(), buffers.clone()));
        Ok(buffers)
    }

    pub fn unload(&mut self) {
        self.loaded.clear();
        self.built = None;
    }

    pub fn time(&self, session: &Session, schedule: Schedule) -> Result<Vec<Vec<Sample>>, Failure> {
        let count = self.loaded.len();
        let mut series = vec![Vec::new(); count];
        let started = Instant::now();
        for round in 1..=schedule.max_rounds {
            // Each round starts with another kernel, so that none always follows the same one.
            for index in (0..count).map(|turn| (turn + round) % count) {
                let loaded = &self.loaded[index];
                send(&Message::Candidate(index as u32));
                if count > 1 && loaded.first.event_ms < WARM_UP_BELOW_MS {
                    loaded.run(session)?;
                }
                series[index].push(loaded.run(session)?);
                if schedule.check_each {
                    loaded.check(session)?;
                }
            }
            let spent_ms = started.elapsed().as_secs_f64() * 1e3;
            let has_enough = round >= schedule.min_rounds && spent_ms >= schedule.budget_ms;
            // A doubtful clock gets every round, since a busy host can look like one for a while.
            let is_settled = series.iter().all(|samples| events_are_believable(samples));
            if is_settled && is_clearly_slow(&series[0], schedule.cutoff_ms) {
                return Ok(series);
            }
            if is_settled && has_enough || spent_ms >= BUDGET_OVERRUN * schedule.budget_ms {
                break;
            }
        }
        if !schedule.check_each {
            self.loaded.iter().try_for_each(|loaded| loaded.check(session))?;
        }
        Ok(series)
    }
}

/// One sample of a very short kernel is too easily disturbed to rule it out.
fn is_clearly_slow(samples: &[Sample], cutoff_ms: f64) -> bool {
    let total_ms: f64 = samples.iter().map(|sample| sample.event_ms).sum();
    samples.iter().all(|sample| sample.event_ms > cutoff_ms)
        && (samples.len() >= 3 || total_ms >= 20.0)
}

impl Loaded {
    fn run(&self, session: &Session) -> Result<Sample, Failure> {
        // Announced before the restore, so that the agent's waking does not fall into the timing.
        announce(Phase::Run);
        self.buffers.borrow_mut().restore(session)?;
        session.launch(&self.kernel, (&self.call.global, &self.call.local))
    }

    fn check(&self, session: &Session) -> Result<(), Failure> {
        announce(Phase::Transfer);
        self.buffers.borrow().check(session)
    }
}
