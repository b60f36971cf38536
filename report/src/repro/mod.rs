//! One trial as a folder that runs anywhere, with or without farm.

mod edits;
mod standalone;

use std::collections::HashMap;

use farm_model::text::plain;
use farm_model::{
    CircumstanceKind, ClassReport, DeviceInfo, Digest, JobId, Reason, Stage, Status, TrialResult,
};
use farm_plan::reduce::launches_of;
use farm_spec::launch::{Launch, Source};
use farm_spec::work::{Order, Subject, Work};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::file::File;
use crate::result::{counts_for_shape, in_hindsight, log};
use crate::stored::StoredJob;

pub const MANIFEST: &str = "trial.json";
/// The folder of the files that the manifest's work names by digest.
pub const BLOBS: &str = "blobs";
/// Folders of every format up to this one can be run.
pub const FORMAT: u32 = 6;

type Blobs = HashMap<Digest, Vec<u8>>;

/// What `farm repro --run` reads.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub device: DeviceInfo,
    pub status: Status,
    pub detail: String,
    /// `detail` as a value. Folders of format 5 and earlier have none.
    #[serde(default)]
    reason: Option<Reason>,
    pub work: Work,
    /// Which of the work's launches the folder's other files are of.
    #[serde(default)]
    pub launch: usize,
}

impl Manifest {
    pub fn reason(&self) -> Reason {
        let from_detail = || farm_model::migration::reason_in(&self.detail, self.status);
        self.reason.clone().unwrap_or_else(from_detail)
    }

    /// `None` if the work has no such launch, or it never reached a driver.
    fn standalone_files(&self, index: usize, blobs: &Blobs) -> Option<Vec<File>> {
        let (launch, test) = match &self.work.order {
            Order::Test { subject: Subject::Case(case), .. } => (case.launch()?, Some(&**case)),
            order => (order.launches().get(index)?, None),
        };
        let mut launch = launch.clone();
        launch.data.is_second_draw = self.reason().has(CircumstanceKind::OtherInputs);
        standalone::files(&launch, test, &self.device, blobs).ok()
    }
}

pub fn folder_name(job: &JobId, trial: u64) -> String {
    format!("repro-{}-{trial}", job.short())
}

/// A folder in the making. Its maker fetches `missing_blobs`, and hands them to `files`.
pub struct Repro<'a> {
    pub result: &'a TrialResult,
    pub class: &'a ClassReport,
    work: Work,
    blobs: Blobs,
}

impl<'a> Repro<'a> {
    /// The job's results must have their logs. A configuration that passed, and was then dropped,
    /// stands for the trial that it failed.
    pub fn of(stored: &'a StoredJob, number: u64) -> Result<Self, Error> {
        let missing = || Error::NoSuchTrial { job: stored.job.id.clone(), number };
        let result =
            stored.results.iter().find(|result| result.number == number).ok_or_else(missing)?;
        let mut classes = stored.job.classes.iter();
        let class = classes.find(|class| class.class == result.class).ok_or_else(missing)?;
        if result.trial.fuzz_step().is_some() && result.trial.test_step().is_none() {
            return Err(Error::NoFinding { job: stored.job.id.clone(), number });
        }
        let is_rejection = |late: &&TrialResult| {
            let own = result.trial.tuning().filter(|own| counts_for_shape(class, late, own.shape));
            own.is_some_and(|own| late.rejects() == own.step.parameters())
        };
        let is_dropped =
            in_hindsight(&stored.job, result.clone()).outcome.status != result.outcome.status;
        let result =
            stored.results_of(class).filter(|_| is_dropped).find(is_rejection).unwrap_or(result);
        let mut plan = farm_plan::plan_of(&stored.definition, class)?;
        for setup in stored.results_of(class).filter(|result| result.trial.stage() == Stage::Setup)
        {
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
        if let Order::Test { subject: Subject::Case(case), .. } = &work.order {
            blobs.extend(case.inline.clone());
        }
        Ok(Self { result, class, work, blobs })
    }

    /// For a launch that stands in for the trial's own. `blobs` are the files that it adds.
    pub fn in_place_of(self, result: &'a TrialResult, launch: Launch, blobs: Vec<Vec<u8>>) -> Self {
        let added = blobs.into_iter().map(|bytes| (Digest::of(&bytes), bytes));
        let work = Work::new(Order::Verify(vec![launch]), self.work.deadlines);
        let needed = work.order.blobs();
        let all = self.blobs.into_iter().chain(added);
        let blobs = all.filter(|(digest, _)| needed.contains(&digest)).collect();
        Self { result, class: self.class, work, blobs }
    }

    /// A library's kernel is a blob in it.
    pub fn work(&self) -> &Work {
        &self.work
    }

    pub fn blob(&self, digest: &Digest) -> Option<&[u8]> {
        self.blobs.get(digest).map(Vec::as_slice)
    }

    /// The size of its largest launch's buffers.
    pub fn data_bytes(&self) -> usize {
        launches_of(&self.work).iter().map(|launch| launch.data.bytes()).max().unwrap_or(0)
    }

    /// What the trial needs from the farm's uploads, each once.
    pub fn missing_blobs(&self) -> Vec<Digest> {
        let needed = self.work.order.blobs().into_iter();
        needed
            .filter(|digest| !self.blobs.contains_key(*digest))
            .sorted()
            .dedup()
            .cloned()
            .collect()
    }

    pub fn files(self, fetched: Blobs) -> Vec<File> {
        let Self { result, class: ClassReport { info: device, .. }, work, mut blobs } = self;
        blobs.extend(fetched);

        let outcome = &result.outcome;
        let mut files = Vec::new();
        let DeviceInfo { name, vendor, platform, opencl_version, .. } = device;
        let driver = format!("{platform} {}, {opencl_version}", device.driver_label());
        let mut readme =
            format!("Device: {name} ({vendor})\nDriver: {driver}\n\n{}\n", log(result));
        readme += "With farm:    farm repro --run . [--debugger]\n";
        let manifest = Manifest {
            format: FORMAT,
            device: device.clone(),
            status: outcome.status,
            detail: outcome.detail.to_string(),
            reason: Some(outcome.detail.clone()),
            launch: outcome.culprit().unwrap_or(0) as usize,
            work,
        };
        if let Some(program) = manifest.standalone_files(manifest.launch, &blobs) {
            files.extend(program);
            let run = match result.trial.is_for_sanitizer() {
                true => "oclgrind --data-races --uninitialized ./repro Oclgrind",
                false => "./repro [PART OF A DEVICE'S NAME]",
            };
            readme += &format!("Without farm: cc -g -o repro repro.c -lOpenCL -lm && {run}\n");
        }
        files.extend([File::json(MANIFEST, &manifest), File::new("README.txt", plain(&readme))]);
        let blob = |bytes| File::new(format!("{BLOBS}/{}", Digest::of(&bytes)), bytes);
        files.extend(blobs.into_values().map(blob));
        files
    }
}
