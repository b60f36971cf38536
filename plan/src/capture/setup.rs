//! A capture's plan at its beginning.

use farm_expr::Bindings;
use farm_model::{
    Bundle, CaptureTuning, DeviceInfo, Digest, JobRequest, SearchOptions, Task, is_named,
};
use farm_spec::suite::captured::{CONSTANTS, Captured, KNOWN, Kernel, TEST, limit_on_constants};
use farm_spec::{CannotRun, Spec, SpecError};

use super::{Original, Part, Program};
use crate::joint::JointPlan;
use crate::tune::TunePlan;

const DEFAULT_BUDGET_MS: u64 = 120_000;

/// Refuses the flags that are about one spec's own names.
pub fn check_capture_job(options: &SearchOptions) -> Result<(), SpecError> {
    let is_foreign = |shape: &Bindings| shape.keys().any(|name| name != TEST && name != KNOWN);
    let (flag, cause) = if options.energy || !options.objective.is_empty() {
        ("--objective and --energy", "a capture is tuned for time alone")
    } else if !options.constraints.is_empty() {
        ("--where", "a capture's kernels have different parameters")
    } else if options.shapes.iter().any(is_foreign) {
        ("--shape", "a capture is tuned at the sizes that it was recorded with")
    } else {
        return Ok(());
    };
    Err(SpecError::new(flag, cause))
}

/// The job's options for one kernel. Returns `None` if they leave it no shape.
fn options_for(kernel: &Kernel, spec: &Spec, all: &SearchOptions) -> Option<SearchOptions> {
    let own = |values: &Bindings| {
        values
            .clone()
            .into_iter()
            .filter(|(name, _)| spec.has_parameter(name))
            .collect::<Bindings>()
    };
    let mut fixed = all.fixed.as_ref().map(own);
    let mut levels = spec.levels_of_constants();
    // One configuration needs only one shape, and the kernel may have fewer constants than it names.
    if let Some(fixed) = &mut fixed {
        let named = Spec::level_of_constants(fixed);
        levels.retain(|level| *level <= named);
        levels.truncate(1);
        fixed
            .entry(CONSTANTS.into())
            .and_modify(|level| *level = levels.first().copied().unwrap_or(0).into());
        levels = all
            .shapes
            .iter()
            .filter_map(|shape| shape.get(KNOWN)?.as_i64())
            .chain(levels)
            .take(1)
            .collect();
    }
    let is_asked_for = |problem: &Bindings| all.shapes.is_empty() || is_named(&all.shapes, problem);
    let shapes =
        Vec::from_iter(levels.into_iter().map(|level| kernel.problem(level)).filter(is_asked_for));
    (!shapes.is_empty()).then(|| SearchOptions {
        shapes,
        fixed,
        constraints: Vec::from_iter(limit_on_constants(spec)),
        overruled: all.overruled.iter().filter(|values| own(values) == **values).cloned().collect(),
        ..all.clone()
    })
}

pub(super) fn plan(
    request: &JobRequest,
    task: &CaptureTuning,
    specs: &Bundle,
    device: &DeviceInfo,
) -> Result<JointPlan<Program>, CannotRun> {
    let mut options = request.search.clone();
    check_capture_job(&options)?;
    options.default_to_budget(DEFAULT_BUDGET_MS);
    let Captured { name, recorded_ms, kernels } = Captured::read(specs)?;
    let mut own_request = JobRequest { task: Task::Capture(Default::default()), ..request.clone() };
    let mut parts = Vec::<Part>::new();
    for mut kernel in kernels {
        let mut search = None;
        if kernel.obstacle.is_none() {
            let bundle = kernel.spec_in(specs);
            let Some(own) =
                options_for(&kernel, &Spec::compile(&bundle, device, &[], None)?, &options)
            else {
                continue;
            };
            own_request.search = own;
            match TunePlan::of_kernel(&own_request, &bundle, device, None, &Digest::default()) {
                Ok(plan) => search = Some(plan.with_key_suffix(format!("@{}", kernel.test))),
                Err(CannotRun::Spec(error)) => kernel.obstacle = Some(error.cause),
                Err(why) => kernel.obstacle = Some(why.to_string()),
            }
        }
        parts.push(Part::after(&parts, Original { kernel, time_ms: None }, search));
    }
    let searches = || parts.iter().filter_map(|part| part.search.as_ref());
    let is_known = |name: &&String| searches().any(|search| search.spec().has_parameter(name));
    let mut named = options.fixed.iter().chain(&options.overruled).flat_map(Bindings::keys);
    if let Some(name) = named.find(|name| !is_known(name)) {
        return Err(CannotRun::Device(format!("none of its kernels has a parameter `{name}`")));
    }
    let kernel_hash = Digest::of_json(&task.suite.sources);
    let program = Program { name, recorded_ms, kernel_hash, is_fixed: options.fixed.is_some() };
    program.share_the_budget(&mut parts);
    Ok(JointPlan::new(program, parts, &options))
}
