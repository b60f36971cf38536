//! The OpenCL objects that a trial's commands use, and enqueuing one command.

use std::cell::Cell;
use std::collections::HashMap;
use std::ptr::{null, null_mut};

use farm_spec::launch::{Argument, Command, Dispatch, Operation, Transfer};
use opencl3::command_queue::{enqueue_copy_buffer, enqueue_fill_buffer};
use opencl3::event::Event;
use opencl3::kernel::{Kernel, set_kernel_arg};
use opencl3::memory::{ClMem, Sampler};
use opencl3::program::Program;
use opencl3::types::cl_mem;

use super::arguments::check_arguments;
use super::buffers::{Buffers, View};
use super::errors::{Called, refused};
use super::images;
use super::session::Session;
use super::support::{needs_images, needs_opencl_1_2};
use crate::protocol::Failure;

#[derive(Default)]
pub struct Objects {
    /// The kernels, by program and then by name.
    kernels: Vec<HashMap<String, BoundKernel>>,
    views: HashMap<usize, View>,
    samplers: Vec<(farm_data::Sampler, Sampler)>,
}

struct BoundKernel {
    kernel: Kernel,
    /// The operation whose arguments it has now.
    bound_for: Cell<Option<usize>>,
}

impl Objects {
    pub fn new(programs: usize) -> Self {
        Self { kernels: (0..programs).map(|_| HashMap::new()).collect(), ..Self::default() }
    }

    /// Makes whatever the command needs that is not there yet.
    pub fn prepare(
        &mut self,
        session: &Session,
        programs: &[Program],
        buffers: &Buffers,
        command: &Command,
    ) -> Result<(), Failure> {
        match command {
            Command::Fill { to, .. } => {
                needs_opencl_1_2(session)?;
                self.prepare_memory(session, buffers, to.memory)
            }
            Command::Copy { from, to, .. } => [from, to]
                .iter()
                .try_for_each(|end| self.prepare_memory(session, buffers, end.memory)),
            Command::Launch(Dispatch { program, kernel: name, args, .. }) => {
                if !self.kernels[*program].contains_key(name) {
                    let kernel = session.kernel(&programs[*program], name)?;
                    let unbound = BoundKernel { kernel, bound_for: Cell::default() };
                    self.kernels[*program].insert(name.clone(), unbound);
                }
                args.iter().try_for_each(|arg| match arg {
                    Argument::Buffer(memory) => self.prepare_memory(session, buffers, *memory),
                    Argument::Sampler(sampler) => self.prepare_sampler(session, *sampler),
                    Argument::Scalar(_) | Argument::Local(_) | Argument::Null => Ok(()),
                })
            }
        }
    }

    fn prepare_memory(
        &mut self,
        session: &Session,
        buffers: &Buffers,
        index: usize,
    ) -> Result<(), Failure> {
        if index >= buffers.data.buffers.len() && !self.views.contains_key(&index) {
            self.views.insert(index, buffers.create_view(session, index)?);
        }
        Ok(())
    }

    fn prepare_sampler(
        &mut self,
        session: &Session,
        wanted: farm_data::Sampler,
    ) -> Result<(), Failure> {
        if self.samplers.iter().all(|(known, _)| *known != wanted) {
            needs_images(session)?;
            let farm_data::Sampler { normalized, addressing, filter } = wanted;
            let context = &session.context;
            let made =
                Sampler::create(context, normalized.into(), addressing as u32, filter as u32);
            self.samplers.push((wanted, made.called("clCreateSampler").map_err(refused)?));
        }
        Ok(())
    }

    fn memory(&self, buffers: &Buffers, index: usize) -> cl_mem {
        self.views.get(&index).map_or_else(|| buffers.view(index), View::object).get()
    }

    /// The kernel of the launch at `index` among the operations, with its arguments set.
    pub fn bind(
        &self,
        session: &Session,
        buffers: &Buffers,
        (operations, index): (&[Operation], usize),
        launch: &Dispatch,
    ) -> Result<&Kernel, Failure> {
        let BoundKernel { kernel, bound_for } = &self.kernels[launch.program][&launch.kernel];
        let bound = match bound_for.take().map(|before| &operations[before].command) {
            Some(Command::Launch(before)) if before.args.len() == launch.args.len() => {
                &before.args[..]
            }
            _ => {
                check_arguments(session, kernel, &launch.args, &buffers.data)?;
                &[]
            }
        };
        for (number, arg) in
            (0..).zip(&launch.args).filter(|(at, arg)| bound.get(*at as usize) != Some(arg))
        {
            // SAFETY: each pointer is valid for the size given with it, for the whole call.
            let set = unsafe {
                match arg {
                    Argument::Buffer(memory) => {
                        kernel.set_arg(number, &self.memory(buffers, *memory))
                    }
                    Argument::Null => kernel.set_arg::<cl_mem>(number, &null_mut()),
                    Argument::Local(bytes) => kernel.set_arg_local_buffer(number, *bytes),
                    Argument::Sampler(wanted) => {
                        let found = self.samplers.iter().find(|(known, _)| known == wanted);
                        kernel.set_arg(number, &found.map_or(null_mut(), |(_, made)| made.get()))
                    }
                    Argument::Scalar(bytes) => {
                        set_kernel_arg(kernel.get(), number, bytes.len(), bytes.as_ptr().cast())
                            .map_err(Into::into)
                    }
                }
            };
            if set.is_err() {
                set.called_with("clSetKernelArg", &format!("for argument {}", number + 1))
                    .map_err(refused)?;
            }
        }
        bound_for.set(Some(index));
        Ok(kernel)
    }

    pub fn enqueue(
        &self,
        session: &Session,
        buffers: &Buffers,
        (operations, index): (&[Operation], usize),
    ) -> Result<Event, Failure> {
        let queue = session.queue.get();
        let end = |&Transfer { memory, offset }: &Transfer| {
            let own = buffers.data.memory(memory);
            let (storage, start) = buffers.storage(&own);
            let object =
                if own.image.is_some() { self.memory(buffers, memory) } else { storage.get() };
            ((object, start + offset), own)
        };
        match &operations[index].command {
            Command::Launch(launch) => {
                let kernel = self.bind(session, buffers, (operations, index), launch)?;
                session.enqueue(kernel, launch.into(), &[])
            }
            Command::Fill { to, bytes, pattern } => {
                let ((to, offset), memory) = end(to);
                if let Some(image) = memory.image {
                    return images::fill(session, to, image, (memory.element, pattern));
                }
                let size = pattern.len();
                let pattern = pattern.as_ptr().cast();
                // SAFETY: the pattern has this size, and the driver copies it.
                unsafe { enqueue_fill_buffer(queue, to, pattern, size, offset, *bytes, 0, null()) }
                    .map(Event::new)
                    .called("clEnqueueFillBuffer")
            }
            Command::Copy { from, to, bytes } => {
                let ((from, source), (to, target)) = (end(from), end(to));
                match (source.image, target.image) {
                    (Some(image), Some(_)) => images::copy(session, from.0, to.0, image),
                    (Some(image), None) => images::copy_to_buffer(session, from.0, to, image),
                    (None, Some(image)) => images::copy_from_buffer(session, from, to.0, image),
                    (None, None) => {
                        let (from, start) = from;
                        let (to, at) = to;
                        // SAFETY: no host memory is involved, and the driver checks both ranges.
                        unsafe {
                            enqueue_copy_buffer(queue, from, to, start, at, *bytes, 0, null())
                        }
                        .map(Event::new)
                        .called("clEnqueueCopyBuffer")
                    }
                }
            }
        }
    }
}
