//! Checks real calls of a library in a runner, and then times them.

use std::path::Path;

use farm_blas::library::LibraryKernel;
use farm_expr::Bindings;
use farm_model::{Outcome, Reply, Status, Timing};

use super::dataset::Dataset;
use crate::device::Device;
use crate::protocol::request::CallLibrary;
use crate::protocol::{Failure, Measured};
use crate::timing::summarise;
use crate::worker_handle::{CpuUse, Supervision, WorkerHandle, wrong_reply};

pub struct LibraryCalls<'a> {
    pub kernel: LibraryKernel,
    pub variants: Vec<Bindings>,
    pub datasets: Vec<Dataset<'a>>,
    pub is_timed: bool,
}

impl LibraryCalls<'_> {
    /// A variant that is blamed comes after all those that got every call right.
    pub async fn run(
        &self,
        runner: &mut WorkerHandle,
        device: &Device,
        path: &Path,
        supervision: Supervision,
    ) -> Result<Outcome, Failure> {
        let variants: Vec<_> = (0..).zip(self.variants.iter().cloned()).collect();
        let request = |dataset: &Dataset, variants, is_timed| CallLibrary {
            path: path.into(),
            kernel: self.kernel,
            variants,
            data: dataset.data.clone(),
            fixture: dataset.fixture.path.clone(),
            is_timed,
        };
        for variant in &variants {
            for dataset in &self.datasets {
                runner.call(request(dataset, vec![variant.clone()], false), supervision).await?;
            }
        }
        let alone = if device.is_cpu() {
            Supervision { cpu: CpuUse::Exclusive, ..supervision }
        } else {
            supervision
        };
        let mut timings = Vec::new();
        for dataset in self.datasets.iter().filter(|_| self.is_timed) {
            let measured = runner.call(request(dataset, variants.clone(), true), alone).await?;
            let Measured { series, disturbance } = measured
                .filter(|measured| measured.series.iter().all(|runs| !runs.is_empty()))
                .ok_or_else(wrong_reply)?;
            let disturbed = disturbance.unwrap_or_default();
            timings.extend(
                summarise(&series)
                    .into_iter()
                    .map(|timing| Timing { disturbed: disturbed.clone(), ..timing }),
            );
        }
        Ok(Outcome::new(Status::Pass, "").with(Reply::Timings(timings)))
    }
}
