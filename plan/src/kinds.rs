//! The list of the kinds of job, and the plan that a request gets.

use farm_expr::Bindings;
use farm_model::{
    Bundle, ClassReport, DeviceInfo, JobDefinition, JobRequest, SessionOptions, Task,
};
use farm_spec::launch::Source;
use farm_spec::{CannotRun, Spec};

use crate::plan::{Kind, Planned};
use crate::reduce::Reduce;
use crate::session::Session;
use crate::tune::Tuning;

fn kind_of(request: &JobRequest) -> Box<dyn Kind + '_> {
    let of_task: Box<dyn Kind> = match &request.task {
        Task::Tune(spec) => Box::new(Tuning(spec)),
        Task::Xgemm(workload) => Box::new(Tuning(workload)),
        Task::GemmLibrary(task) => Box::new(task),
        Task::Library(task) => Box::new(task),
        Task::Capture(task) => Box::new(task),
        Task::Conformance(task) => Box::new(task),
        Task::Fuzz(task) => Box::new(task),
    };
    match &request.search.session {
        None => of_task,
        Some(SessionOptions { shrinks: None }) => Box::new(Session(of_task)),
        Some(SessionOptions { shrinks: Some(trial) }) => {
            Box::new(Reduce { trial, original: of_task })
        }
    }
}

/// The spec that a request means on a device.
pub fn bundle_of(request: &JobRequest, device: &DeviceInfo) -> Result<Bundle, CannotRun> {
    kind_of(request).bundle(device)
}

pub fn new_plan(request: &JobRequest, bundle: &Bundle, class: &ClassReport) -> Planned {
    kind_of(request).plan(request, bundle, class)
}

/// A stored job's plan for one of its classes, at its beginning.
pub fn plan_of(job: &JobDefinition, class: &ClassReport) -> Planned {
    new_plan(&job.request, stored_bundle(job, class)?, class)
}

/// The spec that one of a tuning job's shapes has on a class.
pub fn tuning_spec(
    job: &JobDefinition,
    class: &ClassReport,
    problem: &Bindings,
) -> Result<Spec, CannotRun> {
    let whole = stored_bundle(job, class)?;
    let workload = farm_blas::workload_of(&job.request.task).unwrap_or(whole);
    let (bundle, kernel) = workload.part(whole, problem)?;
    let source = kernel.map(|kernel| (Source::Library(kernel.id()), &class.library));
    Ok(Spec::compile(&bundle, &class.info, &[], source)?)
}

fn stored_bundle<'a>(job: &'a JobDefinition, class: &ClassReport) -> Result<&'a Bundle, CannotRun> {
    job.specs.get(&class.class).ok_or_else(|| CannotRun::Device(class.note.to_string()))
}
