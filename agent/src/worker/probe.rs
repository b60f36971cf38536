//! A kernel that any working device gets right.

use opencl3::kernel::Kernel;
use opencl3::memory::Buffer;
use opencl3::program::Program;

use super::channel::announce;
use super::errors::{Called, wrong};
use super::session::{Grid, Session};
use super::transfer::{allocate, read};
use crate::protocol::{Failure, Phase};

const SOURCE: &str = "__kernel void farm_probe(__global uint *out, uint salt) {
    out[get_global_id(0)] = (uint)get_global_id(0) * 2654435761u + salt;
}";
const ITEMS: usize = 64;

pub struct Probe {
    kernel: Kernel,
    out: Buffer<u8>,
    /// Differs for each run, so that a launch that does nothing cannot pass on the last answer.
    salt: u32,
}

impl Probe {
    pub fn build(session: &Session) -> Result<Program, Failure> {
        session.build_text(SOURCE, "")
    }

    /// `kept` holds the built kernel between runs, which makes all but the first nearly free.
    pub fn run(kept: &mut Option<Self>, session: &Session) -> Result<(), Failure> {
        let is_first = kept.is_none();
        let probe = match kept {
            Some(probe) => probe,
            None => {
                let program = Self::build(session)?;
                let kernel = session.kernel(&program, "farm_probe")?;
                session.release_later(program);
                let out = allocate(session, 4 * ITEMS)?;
                kept.insert(Self { kernel, out, salt: rand::random() })
            }
        };
        probe.salt = probe.salt.wrapping_add(1);
        // SAFETY: the types are those of the kernel's two parameters.
        let set = unsafe {
            probe.kernel.set_arg(0, &probe.out).and(probe.kernel.set_arg(1, &probe.salt))
        };
        set.called("clSetKernelArg")?;
        if is_first {
            session.first_launch(&probe.kernel, Grid::of(&[ITEMS]))?;
        } else {
            announce(Phase::Run);
            session.launch(&probe.kernel, Grid::of(&[ITEMS]))?;
        }
        let mut got = [0; 4 * ITEMS];
        read(session, &probe.out, 0, &mut got)?;
        let right = (0..ITEMS as u32)
            .flat_map(|i| i.wrapping_mul(2_654_435_761).wrapping_add(probe.salt).to_le_bytes());
        match right.eq(got) {
            true => Ok(()),
            false => Err(wrong("a launch reported success but gave a wrong result")),
        }
    }
}
