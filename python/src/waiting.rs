//! Waits for the farm while other Python threads run, and Ctrl-C is heard.

use std::pin::pin;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use farm_client::Notice;
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::errors::of_client;

const LOOK_UP_EVERY: Duration = Duration::from_millis(100);

/// The runtime's thread keeps sessions open while Python does something else. It never enters Python.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build();
    runtime.expect("a thread can be started")
});
static NOTICES: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The note is printed at the next wait.
pub fn note(text: String) {
    let mut notices = locked(&NOTICES);
    if notices.last() != Some(&text) {
        notices.push(text);
    }
}

pub fn on_notice(notice: Notice) {
    note(notice.to_string());
}

pub fn print_notices(py: Python) -> PyResult<()> {
    let notices = std::mem::take(&mut *locked(&NOTICES));
    for notice in notices {
        let stderr = py.import("sys")?.getattr("stderr")?;
        stderr.call_method1("write", (format!("farm: {notice}\n"),))?;
    }
    Ok(())
}

pub fn wait<T: Send>(
    py: Python,
    work: impl Future<Output = Result<T, farm_client::Error>> + Send,
) -> PyResult<T> {
    wait_and(py, work, || Ok(()))
}

/// Calls `meanwhile` ten times a second.
pub fn wait_and<T: Send>(
    py: Python,
    work: impl Future<Output = Result<T, farm_client::Error>> + Send,
    mut meanwhile: impl FnMut() -> PyResult<()>,
) -> PyResult<T> {
    let mut work = pin!(work);
    loop {
        let done = py.detach(|| {
            RUNTIME.block_on(async { tokio::time::timeout(LOOK_UP_EVERY, &mut work).await })
        });
        print_notices(py)?;
        match done {
            Ok(done) => return done.map_err(of_client),
            Err(_) => py.check_signals().and_then(|()| meanwhile())?,
        }
    }
}
