//! The energy of one run of each loaded kernel.
//!
//! A meter may move only ten times a second, so a kernel runs over and over, from one move of the meter to a
//! later one. Each run needs fresh inputs. Restoring them is measured alone, and taken off.

use std::time::{Duration, Instant};

use farm_model::Energy;

use super::channel::{announce, send};
use super::kernels::Loaded;
use super::meter::Meter;
use super::session::Session;
use crate::protocol::request::MeasureEnergy;
use crate::protocol::{Failure, Message, Phase};

/// The stretches that are measured, how long each is at least, and Student's t for 95% with so many.
struct Effort(usize, Duration, f64);

const SEARCH: Effort = Effort(4, Duration::from_millis(150), 3.18);
const FINAL: Effort = Effort(8, Duration::from_millis(250), 2.36);
const MOVES_WITHIN: Duration = Duration::from_secs(3);

enum Stop {
    NoMeter(String),
    Failed(Failure),
}

/// The inner error says why the device has no meter.
pub fn measure(
    session: &Session,
    loaded: &[Loaded],
    request: &MeasureEnergy,
) -> Result<Result<Vec<Energy>, String>, Failure> {
    let effort = if request.is_final { &FINAL } else { &SEARCH };
    let measured =
        Meter::open(session, &request.sysfs).map_err(Stop::NoMeter).and_then(|mut meter| {
            let of_kernel = |(index, kernel): (u32, &Loaded)| {
                send(&Message::Candidate(index));
                let whole = per_round(&mut meter, effort, || kernel.run(session).map(drop))?;
                let restoring = per_round(&mut meter, effort, || {
                    announce(Phase::Transfer);
                    kernel.buffers.borrow_mut().restore(session)
                })?;
                let uncertainty_joules = whole.1.hypot(restoring.1);
                // What is too small to be told from nothing is given as that bound.
                let joules = (whole.0 - restoring.0).max(uncertainty_joules);
                Ok(Energy { joules, uncertainty_joules, meter: meter.name().into() })
            };
            (0..).zip(loaded).map(of_kernel).collect()
        });
    match measured {
        Ok(all) => Ok(Ok(all)),
        Err(Stop::NoMeter(why)) => Ok(Err(why)),
        Err(Stop::Failed(failure)) => Err(failure),
    }
}

/// The mean, and its uncertainty.
fn per_round(
    meter: &mut Meter,
    &Effort(count, least, t): &Effort,
    mut round: impl FnMut() -> Result<(), Failure>,
) -> Result<(f64, f64), Stop> {
    let mut last = meter.joules().map_err(Stop::NoMeter)?;
    let mut stretch = || {
        let began = Instant::now();
        let first = last;
        let mut rounds = 0.0;
        let mut moved = began;
        loop {
            round().map_err(Stop::Failed)?;
            rounds += 1.0;
            let before = std::mem::replace(&mut last, meter.joules().map_err(Stop::NoMeter)?);
            if last > before && began.elapsed() >= least {
                return Ok((last - first) / rounds);
            } else if last > before {
                moved = Instant::now();
            } else if moved.elapsed() > MOVES_WITHIN {
                return Err(Stop::NoMeter(format!("its {} counter does not move", meter.name())));
            }
        }
    };
    // The first starts between two moves, on a device that is not yet warm.
    stretch()?;
    let joules: Vec<f64> = (0..count).map(|_| stretch()).collect::<Result<_, _>>()?;
    let mean = joules.iter().sum::<f64>() / count as f64;
    let variance =
        joules.iter().map(|measured| (measured - mean).powi(2)).sum::<f64>() / (count - 1) as f64;
    Ok((mean, t * (variance / count as f64).sqrt()))
}
