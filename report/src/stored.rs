//! All that a farm holds of one job, which exports, baselines and repro folders are made from.

use farm_blas::Workload;
use farm_blas::library::LibraryKernel;
use farm_model::{
    ClassReport, Digest, Job, JobDefinition, LibrarySource, Reply, Task, TestStep, TrialResult,
};
use farm_spec::baseline::Baseline;
use farm_spec::launch::{Program, Source};

use crate::error::Error;

pub struct StoredJob {
    pub job: Job,
    pub definition: JobDefinition,
    pub results: Vec<TrialResult>,
}

impl StoredJob {
    pub(crate) fn results_of<'a>(
        &'a self,
        class: &ClassReport,
    ) -> impl Iterator<Item = &'a TrialResult> + use<'a> {
        let class = class.class.clone();
        self.results.iter().filter(move |result| result.class == class)
    }

    pub(crate) fn workload(&self) -> Option<&dyn Workload> {
        farm_blas::workload_of(&self.definition.request.task)
    }

    /// A class's tests, by name.
    pub fn tests(&self, class: &ClassReport) -> Vec<&TrialResult> {
        let is_test = |result: &&TrialResult| result.trial.test_step() == Some(TestStep::Test);
        let mut tests: Vec<_> = self.results_of(class).filter(is_test).collect();
        tests.sort_by_key(|result| &result.trial.key);
        tests
    }

    /// The baseline that the job held a class's results against.
    pub(crate) fn baseline(&self, class: &ClassReport) -> Result<Baseline, Error> {
        match &self.definition.request.task {
            Task::Conformance(task) => Ok(Baseline::new(&task.baselines, &class.info)?),
            Task::Xgemm(_)
            | Task::GemmLibrary(_)
            | Task::Library(_)
            | Task::Tune(_)
            | Task::Capture(_)
            | Task::Fuzz(_) => Ok(Baseline::default()),
        }
    }

    /// What a host's library said of one of its kernels.
    pub(crate) fn library_source(
        &self,
        class: &ClassReport,
        kernel: LibraryKernel,
    ) -> Option<&LibrarySource> {
        self.results_of(class).find_map(|result| {
            let Reply::Library(found) = &result.outcome.reply else { return None };
            let own =
                LibraryKernel::of_problem(kernel.family.library, &result.trial.tuning()?.problem);
            own.is_none_or(|own| own == kernel).then_some(&**found)
        })
    }

    /// A program's source, without its macros.
    pub(crate) fn source(&self, class: &ClassReport, program: &Program) -> Result<String, Error> {
        let found = match &program.source {
            Source::Blob(digest) => {
                let of_specs =
                    self.definition.specs.values().flat_map(|bundle| bundle.sources.values());
                let own = self.results.iter().filter_map(|result| result.trial.own_source());
                of_specs.map(String::as_str).chain(own).find(|text| Digest::of(text) == *digest)
            }
            Source::Library(kernel) => {
                let kernel = LibraryKernel::named(kernel).or(Err(Error::NoSource))?;
                self.library_source(class, kernel).map(|found| &*found.source)
            }
        };
        found.map(str::to_owned).ok_or(Error::NoSource)
    }
}
