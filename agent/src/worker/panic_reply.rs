//! Replies for a worker that panics.
//!
//! opencl3 panics when releasing an object fails, and once a driver is in that state every call
//! fails. The error that came first is the one that explains it.

use std::sync::Mutex;

use farm_model::{Reason, Status};

use super::channel::send;
use crate::linux::this_process;
use crate::mutex::locked;
use crate::protocol::{Cause, Failure, Message};

static FIRST_ERROR: Mutex<Option<Reason>> = Mutex::new(None);

pub fn record_error(error: &Reason) {
    locked(&FIRST_ERROR).get_or_insert_with(|| error.to_owned());
}

pub fn clear_error() {
    locked(&FIRST_ERROR).take();
}

pub fn install_hook() {
    std::panic::set_hook(Box::new(|panic| {
        let own = || panic.to_string().replace('\n', " ").into();
        let detail = locked(&FIRST_ERROR).take().unwrap_or_else(own);
        send(&Message::Done(Err(Failure::new(Status::LaunchError, Cause::Fatal, detail))));
        this_process::exit_at_once(1)
    }));
}
