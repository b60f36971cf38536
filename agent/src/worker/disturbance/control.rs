//! A kernel of known work, whose time shows what else a card is doing.
//!
//! A card gives each program turns of a few milliseconds. A short run fits into one turn, and a long
//! one does not. So if the long one is slower than its length explains, another program is there.

use opencl3::kernel::Kernel;
use opencl3::memory::Buffer;

use crate::protocol::{Failure, Phase};
use crate::worker::channel::announce;
use crate::worker::errors::Called;
use crate::worker::session::{Grid, Session};
use crate::worker::transfer::allocate;

const SOURCE: &str = "__kernel void farm_control(__global float *out, uint steps) {
    float x = (float)steps;
    for (uint i = 0; i < steps; i++) x = x * 0.999f + 0.5f;
    *out = x;
}";
const SHORT_MS: f64 = 0.15;
const LONG_OVER_SHORT: u32 = 32;
const STEPS: std::ops::Range<u32> = 1 << 10..1 << 20;
const SHARED_RATIO: f64 = 1.25;
/// A card that works hard lowers its own clock by less than this.
const SLOWED_RATIO: f64 = 1.5;

#[derive(Default)]
pub struct Control(Option<Built>);

struct Built {
    kernel: Kernel,
    _out: Buffer<u8>,
    steps: u32,
    /// The short run's best time in this worker.
    best_ms: f64,
}

impl Control {
    /// A driver that cannot run it, or time it, gives no verdict.
    pub fn disturbance(&mut self, session: &Session) -> Option<String> {
        let built = match &mut self.0 {
            Some(built) => built,
            unbuilt => unbuilt.insert(Built::new(session).ok()?),
        };
        announce(Phase::Run);
        let short_ms = built.shortest_ms(session, built.steps)?;
        built.best_ms = built.best_ms.min(short_ms);
        let long_ms = built.run_ms(session, built.steps * LONG_OVER_SHORT)?;
        let shared = long_ms / short_ms / f64::from(LONG_OVER_SHORT);
        let slowed = short_ms / built.best_ms;
        if shared > SHARED_RATIO {
            return Some(format!(
                "another program is using the device: a control kernel took {shared:.1} times as long as it should"
            ));
        }
        (slowed > SLOWED_RATIO).then(|| format!("the device has slowed down: a control kernel took {slowed:.1} times as long as before"))
    }
}

impl Built {
    fn new(session: &Session) -> Result<Self, Failure> {
        let program = session.build_text(SOURCE, "")?;
        let kernel = session.kernel(&program, "farm_control")?;
        let out = allocate(session, 4)?;
        // SAFETY: the kernel's first parameter is a buffer.
        unsafe { kernel.set_arg(0, &out) }.called("clSetKernelArg")?;
        let mut built = Self { kernel, _out: out, steps: STEPS.start, best_ms: f64::MAX };
        while built.steps < STEPS.end
            && built.shortest_ms(session, built.steps).is_some_and(|ms| ms < SHORT_MS)
        {
            built.steps += built.steps / 2;
        }
        Ok(built)
    }

    fn run_ms(&self, session: &Session, steps: u32) -> Option<f64> {
        // SAFETY: the kernel's second parameter is a uint.
        unsafe { self.kernel.set_arg(1, &steps) }.ok()?;
        let sample = session.launch(&self.kernel, Grid::of(&[1])).ok()?;
        sample.is_possible().then_some(sample.event_ms)
    }

    fn shortest_ms(&self, session: &Session, steps: u32) -> Option<f64> {
        (0..3).filter_map(|_| self.run_ms(session, steps)).min_by(f64::total_cmp)
    }
}
