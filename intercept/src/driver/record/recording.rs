//! Sends one launch's memory to the recorder, before and after it runs.
//!
//! The inputs must be there before the kernel starts, since it may crash. So the program waits. But it
//! may hold the queue up itself, with a user event or a flag that it sets later. So a thread of our own does
//! the waiting for the driver, and the program waits for that thread only so long.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use super::kernels::Kernel;
use super::process::Process;
use super::recorder::Connection;
use crate::driver::memory;
use crate::driver::real::{self, Handle, Info, SUCCESS, locked};
use crate::driver::snapshot::Snapshot;
use crate::driver::user_events::has_unset_user_events;
use crate::launch::Memory;
use crate::protocol::{Ending, NOTHING, Offer, Request};

const EVENT_STATUS: u32 = 0x11d3;
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_BESIDE_USER_EVENTS: Duration = Duration::from_millis(100);

/// A launch whose inputs are sent, or on their way.
pub struct Recording {
    queue: Handle,
    regions: Vec<Memory>,
    launched: Sender<Result<Launched, i32>>,
    /// Gets a message when the inputs are sent, and is closed when all is.
    progress: Receiver<()>,
}

struct Launched {
    event: Handle,
    outputs: Snapshot,
}

fn wait_for(progress: &Receiver<()>) {
    let patience = if has_unset_user_events() { PATIENCE_BESIDE_USER_EVENTS } else { PATIENCE };
    progress.recv_timeout(patience).unwrap_or_default();
}

impl Recording {
    /// Returns `None` if nothing is left to do after the launch.
    ///
    /// # Safety
    /// The queue and the events are live.
    pub unsafe fn start(
        process: &'static Process,
        kernel: Arc<Kernel>,
        offer: Offer,
        queue: Handle,
        wait_list: &[Handle],
    ) -> Option<Self> {
        let regions = offer.launch.regions();
        let variant = offer.variant;
        memory::set_offered(&regions);
        let connection = Connection::open()?;
        (connection.ask(&Request::Offer { offer }) != NOTHING).then_some(())?;
        // SAFETY: the caller's promise.
        let inputs = unsafe { Snapshot::enqueue(queue, &regions, wait_list) };
        let (launched, launches) = channel::<Result<Launched, i32>>();
        let (report, progress) = channel();
        let send = move || {
            let inputs = inputs.wait().ok()?;
            connection.ask(&inputs);
            let variant = variant?;
            report.send(()).unwrap_or_default();
            let ending =
                launches.recv().ok()?.map_or_else(|code| Ending::Refused { code }, Launched::wait);
            connection.ask(&ending);
            if !matches!(&ending, Ending::Outputs { contents } if *contents != inputs) {
                locked(&kernel.history).try_again(variant);
            }
            Some(())
        };
        let is_sending = IsSending::new(process);
        std::thread::Builder::new().spawn(move || drop((send(), is_sending))).ok()?;
        wait_for(&progress);
        variant.map(|_| Self { queue, regions, launched, progress })
    }

    /// # Safety
    /// The launch's event is live.
    pub unsafe fn finish(self, event: Result<Handle, i32>) {
        // SAFETY: the caller's promise, and the queue is in the same call of the program's.
        let launched = event.map(|event| unsafe {
            real::retain_event(event);
            Launched { event, outputs: Snapshot::enqueue(self.queue, &self.regions, &[event]) }
        });
        drop(self.launched.send(launched));
        wait_for(&self.progress);
    }
}

impl Launched {
    fn wait(self) -> Ending {
        // SAFETY: the event was retained for this, and is not used again.
        let (waited, status) = unsafe {
            let waited = real::wait_for_events(1, &self.event);
            let status = Info::Event.get::<i32>(self.event, EVENT_STATUS);
            real::release_event(self.event);
            (waited, status.filter(|status| *status < 0))
        };
        match (status.unwrap_or(waited), self.outputs.wait()) {
            (SUCCESS, Ok(contents)) => Ending::Outputs { contents },
            (SUCCESS, Err(code)) | (code, _) => Ending::Failed { code },
        }
    }
}

/// Keeps the process from its exit for a while.
struct IsSending(&'static Process);

impl IsSending {
    fn new(process: &'static Process) -> Self {
        process.senders.fetch_add(1, Ordering::Relaxed);
        Self(process)
    }
}

impl Drop for IsSending {
    fn drop(&mut self) {
        self.0.senders.fetch_sub(1, Ordering::Release);
    }
}
