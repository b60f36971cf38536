//! A night's report as files beside the store. They say what its record says, whenever that is written.

use farm_model::{RunState, SweepRun};
use farm_report::night::NightReport;

use crate::history;
use crate::store::{Store, StoreError};

pub type RenderPage = fn(&NightReport) -> String;

/// They can be made again at any time, so a failure here must not hold up the run.
pub fn write(store: &Store, run: &SweepRun, render_page: RenderPage) {
    if run.state != RunState::Running
        && let Err(error) = try_to_write(store, run, render_page)
    {
        tracing::warn!("cannot write the report of {}: {error}", run.night());
    }
}

fn try_to_write(store: &Store, run: &SweepRun, render_page: RenderPage) -> Result<(), StoreError> {
    let report = history::night_report(store, run.clone())?;
    store.write_report(run, "md", &report.markdown())?;
    store.write_report(run, "html", &render_page(&report))
}
