//! Loading, checking and timing the kernels of a trial.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Instant;

use farm_workload::launch::{Commands, Data};
use farm_workload::timing::{Sample, events_are_believable};
use opencl3::program::Program;

use super::buffers::Buffers;
use super::channel::{announce, send};
use super::run::Run;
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
    /// The last programs. A winner's checks run the same ones on several problems.
    built: (Vec<Code>, Vec<Program>),
}

struct Loaded {
    run: Run,
    buffers: Rc<RefCell<Buffers>>,
    first_ms: f64,
}

impl Bench {
    /// Runs the kernel once on fresh inputs, and checks its answer.
    pub fn load(
        &mut self,
        session: &Session,
        commands: &Commands,
        codes: Vec<Code>,
        data: Data,
        fixture: &Path,
    ) -> Result<Sample, Failure> {
        send(&Message::Candidate(self.loaded.len() as u32));
        if self.built.0 != codes {
            session.release_later(std::mem::take(&mut self.built));
            let programs =
                codes.iter().map(|code| session.build(code)).collect::<Result<_, _>>()?;
            self.built = (codes, programs);
        }
        announce(Phase::Transfer);
        let buffers = self.buffers(session, data, fixture)?;
        let run = Run::new(session, commands, &self.built.1, &buffers.borrow())?;
        let first = run.first(session, &mut buffers.borrow_mut())?;
        run.check(session, &mut buffers.borrow_mut())?;
        self.loaded.push(Loaded { run, buffers, first_ms: first.event_ms });
        Ok(first)
    }

    fn buffers(
        &mut self,
        session: &Session,
        data: Data,
        fixture: &Path,
    ) -> Result<Rc<RefCell<Buffers>>, Failure> {
        // Configurations with scratch space of different sizes share a fixture.
        let is_it = |(folder, kept): &(PathBuf, Rc<RefCell<Buffers>>)| {
            folder == fixture && kept.borrow().data == data
        };
        let buffers = match self.problems.iter().position(is_it) {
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
        self.built = Default::default();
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
                if count > 1 && loaded.first_ms < WARM_UP_BELOW_MS {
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
        self.run.back_to_back(session, &mut self.buffers.borrow_mut())
    }

    fn check(&self, session: &Session) -> Result<(), Failure> {
        announce(Phase::Transfer);
        self.run.check(session, &mut self.buffers.borrow_mut())
    }
}
