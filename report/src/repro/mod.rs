//! One trial as a folder that runs anywhere, with or without farm.

mod standalone;

use std::collections::HashMap;

use farm_workload::launch::{Data, Launch, Level, Source};
use farm_workload::model::{DeviceInfo, Digest, JobId, Stage, Status, TrialResult};
use farm_workload::text::plain;
use farm_workload::work::{Order, Subject, Work};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::file::File;
use crate::result::log;
use crate::stored::StoredJob;

pub const MANIFEST: &str = "trial.json";
/// The folder of the files that the manifest's work names by digest.
pub const BLOBS: &str = "blobs";
/// The newest. A folder has the oldest that its work fits in, so that older commands can run it.
pub const FORMAT: u32 = Level::NEWEST as u32 + 1;

/// What `farm repro --run` reads.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub device: DeviceInfo,
    pub status: Status,
    pub detail: String,
    pub work: Work,
}

pub fn folder_name(job: &JobId, trial: u64) -> String {
    format!("repro-{}-{trial}", job.short())
}

/// A folder in the making. Its maker fetches `missing_blobs`, and hands them to `files`.
pub struct Repro<'a> {
    result: &'a TrialResult,
    device: &'a DeviceInfo,
    work: Work,
    blobs: HashMap<Digest, Vec<u8>>,
}

impl<'a> Repro<'a> {
    /// The job's results must have their logs.
    pub fn of(stored: &'a StoredJob, number: u64) -> Result<Self, Error> {
        let missing = || Error::NoSuchTrial { job: stored.job.id.clone(), number };
        let result = stored.results.iter().find(|it| it.number == number).ok_or_else(missing)?;
        let class =
            stored.job.classes.iter().find(|it| it.class == result.class).ok_or_else(missing)?;
        let mut plan = stored.definition.plan(class)?;
        for setup in stored.results_of(class).filter(|it| it.trial.stage() == Stage::Setup) {
            plan.record(setup);
        }
        let mut work = plan.work(&result.trial)?;

        let launches = work.order.launches_mut();
        let mut blobs = HashMap::new();
        for program in launches.iter_mut().flat_map(|launch| launch.commands.programs_mut()) {
            // The folder carries a library's kernel too, so that it runs where that is not installed.
            let source = stored.source(class, program)?;
            program.source = Source::Blob(Digest::of(&source));
            blobs.insert(Digest::of(&source), source.into_bytes());
        }
        Ok(Self { result, device: &class.info, work, blobs })
    }

    /// The size of its largest launch's buffers.
    pub fn data_bytes(&self) -> usize {
        let of_test = if let Order::Test { subject: Subject::Case(case), .. } = &self.work.order {
            case.launch()
        } else {
            None
        };
        self.work
            .order
            .launches()
            .iter()
            .chain(of_test)
            .map(|launch| launch.data.bytes())
            .max()
            .unwrap_or(0)
    }

    /// What the trial needs from the farm's uploads, each once.
    pub fn missing_blobs(&self) -> Vec<Digest> {
        let needed = self.work.order.blobs().into_iter();
        let mut missing: Vec<_> =
            needed.filter(|it| !self.blobs.contains_key(*it)).cloned().collect();
        missing.sort();
        missing.dedup();
        missing
    }

    pub fn files(self, fetched: HashMap<Digest, Vec<u8>>) -> Vec<File> {
        let Self { result, device, work, mut blobs } = self;
        blobs.extend(fetched);
        if let Order::Test { subject: Subject::Case(case), .. } = &work.order {
            blobs.extend(case.inline.clone());
        }

        let (outcome, mut files) = (&result.outcome, Vec::new());
        let mut readme = format!(
            "Device: {} ({})\nDriver: {} {}, {}\n\n{}\nWith farm:    farm repro --run . [--debugger]\n",
            device.name,
            device.vendor,
            device.platform,
            device.driver_label(),
            device.opencl_version,
            log(result)
        );
        let (launch, test) = match &work.order {
            Order::Test { subject: Subject::Case(case), .. } => (case.launch(), Some(&**case)),
            order => (order.launches().get(outcome.culprit().unwrap_or(0) as usize), None),
        };
        let is_second_draw = outcome.detail.ends_with(Data::ON_SECOND_DRAW);
        let launch =
            launch.cloned().map(|it| Launch { data: Data { is_second_draw, ..it.data }, ..it });
        if let Some(Ok(program)) =
            launch.map(|launch| standalone::files(&launch, test, device, &blobs))
        {
            files.extend(program);
            let run = match result.trial.is_for_sanitizer() {
                true => "oclgrind --data-races --uninitialized ./repro Oclgrind",
                false => "./repro [PART OF A DEVICE'S NAME]",
            };
            readme += &format!("Without farm: cc -g -o repro repro.c -lOpenCL -lm && {run}\n");
        }
        let manifest = Manifest {
            format: work.level() as u32 + 1,
            device: device.clone(),
            status: outcome.status,
            detail: outcome.detail.clone(),
            work,
        };
        files.extend([File::json(MANIFEST, &manifest), File::new("README.txt", plain(&readme))]);
        let blob = |bytes| File::new(format!("{BLOBS}/{}", Digest::of(&bytes)), bytes);
        files.extend(blobs.into_values().map(blob));
        files
    }
}
