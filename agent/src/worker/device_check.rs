//! Checks a large output on the device, which is hundreds of times quicker than reading it back.
//!
//! It can only pass an output: whatever it does not pass, the host judges. And it passes one only
//! if, in the same launch, it has found an error that was planted there, and has seen every element.

use farm_data::{self, Element, Tolerance};
use opencl3::kernel::Kernel;
use opencl3::memory::Buffer;

use super::channel::announce;
use super::errors::Called;
use super::session::{Grid, Session};
use super::transfer::{allocate, read, write};
use crate::protocol::{Failure, Phase};

/// A smaller buffer is read back as quickly.
pub const LEAST_BYTES: usize = 256 << 10;
/// The device's rounding must not pass what the host would fail.
const MARGIN: f64 = 0.99;
const ITEMS_PER_UNIT: usize = 1024;
/// The elements seen are counted in several places, so that work-items do not queue for one.
const COUNTERS: usize = 254;
const FOUND_BYTES: usize = 4 * (2 + COUNTERS);

pub struct DeviceCheck {
    kernel: Kernel,
    expected: Buffer<u8>,
    found: Buffer<u8>,
    element: Element,
    tolerance: Tolerance,
}

impl DeviceCheck {
    pub fn suits(buffer: &farm_data::Buffer) -> bool {
        buffer.image.is_none()
            && buffer.record.is_none()
            && buffer.bytes() >= LEAST_BYTES
            && u32::try_from(buffer.length).is_ok()
    }

    pub fn new(
        session: &Session,
        buffer: &farm_data::Buffer,
        expected: &[u8],
    ) -> Result<Self, Failure> {
        let element = buffer.element;
        let tolerance = buffer.tolerance_for(expected);
        let raw = ["uchar", "ushort", "uint", "ulong"][element.size().ilog2() as usize];
        let options = format!(
            "-DBITS={} -DREAL={} -DRAW={raw} -DCOUNTERS={COUNTERS}",
            8 * element.size(),
            u8::from(element.is_real())
        );
        let built = session.build_text(include_str!("device_check.cl"), &options);
        announce(Phase::Transfer);
        let kernel = session.kernel(&built?, "farm_check")?;
        let mut copy = allocate(session, expected.len())?;
        write(session, &mut copy, 0, expected)?;
        let found = allocate(session, FOUND_BYTES)?;
        Ok(Self { kernel, expected: copy, found, element, tolerance })
    }

    /// `output` has its own contents again afterwards.
    pub fn passes(
        &mut self,
        session: &Session,
        output: &mut Buffer<u8>,
        expected: &[u8],
    ) -> Result<bool, Failure> {
        let element = self.element;
        let size = self.element.size();
        let count = expected.len() / size;
        let index = rand::random_range(0..count);
        let right = &expected[index * size..][..size];
        let mut own = vec![0; size];
        read(session, output, index * size, &mut own)?;
        let Some(error) =
            self.slight_error(right).filter(|_| self.tolerance.accepts(element, &own, right))
        else {
            return Ok(false);
        };
        write(session, output, index * size, &error)?;
        let found = self.search(session, output, count as u32);
        write(session, output, index * size, &own)?;
        let [odd, places, seen @ ..] = found?;
        Ok((odd, places as usize) == (1, index)
            && seen.iter().map(|counted| *counted as usize).sum::<usize>() == count)
    }

    /// A value that the host would fail, and as near to `right` as comes easily.
    fn slight_error(&self, right: &[u8]) -> Option<Vec<u8>> {
        let value = self.element.read(right);
        let mut error = right.to_vec();
        let beyond =
            value + 1.5 * (self.tolerance.absolute + self.tolerance.relative * value.abs());
        self.element.write(beyond, &mut error);
        let flipped = (0..8 * right.len()).map(|bit| {
            let mut bytes = right.to_vec();
            bytes[bit / 8] ^= 1 << (bit % 8);
            bytes
        });
        let mut candidates = [error].into_iter().chain(flipped);
        candidates.find(|bytes| !self.tolerance.accepts(self.element, bytes, right))
    }

    fn search(
        &mut self,
        session: &Session,
        output: &Buffer<u8>,
        count: u32,
    ) -> Result<[u32; 2 + COUNTERS], Failure> {
        let kernel = &self.kernel;
        let mut found = [0_u32; 2 + COUNTERS];
        write(session, &mut self.found, 0, &[0; FOUND_BYTES])?;
        let bounds = [self.tolerance.absolute, self.tolerance.relative].map(|bound| MARGIN * bound);
        // SAFETY: the types are those of the kernel's parameters.
        let set = unsafe {
            let bounds = match self.element {
                Element::Double => kernel.set_arg(3, &bounds[0]).and(kernel.set_arg(4, &bounds[1])),
                _ => kernel
                    .set_arg(3, &(bounds[0] as f32))
                    .and(kernel.set_arg(4, &(bounds[1] as f32))),
            };
            bounds
                .and(kernel.set_arg(0, output))
                .and(kernel.set_arg(1, &self.expected))
                .and(kernel.set_arg(2, &count))
                .and(kernel.set_arg(5, &self.found))
        };
        set.called("clSetKernelArg")?;
        let items = ITEMS_PER_UNIT * session.info.limits.compute_units as usize;
        session.enqueue(kernel, Grid::of(&[items]), &[])?;
        read(session, &self.found, 0, bytemuck::cast_slice_mut(&mut found)).map(|()| found)
    }
}
