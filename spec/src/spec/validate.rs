//! What can be known to go wrong before anything runs.

use farm_expr::{Bindings, describe, overridden};
use farm_model::Reason;
use farm_search::space::{Space, Step};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::limits::past_memory;
use super::{Spec, SpecError};
use crate::launch::Data;
use crate::requirement::Requirement;

/// How many configurations are resolved from the start of the space.
const CONFIGURATIONS_TRIED: usize = 300;
/// And how many at random. Each may take thousands of steps where the constraints leave little.
const SAMPLES_TRIED: usize = 20;
/// A long walk is worth it only until it shows that the space is not empty.
const STEPS_TO_THE_FIRST: u64 = 2_000_000;
const STEPS_AFTER_IT: u64 = 50_000;
/// Steps may repeat thousands of times, so they are worked out only until this much is spent.
const STEP_OPERATIONS_TRIED: usize = 2_000_000;

/// Why a job cannot run on a device class.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CannotRun {
    /// The job is wrong, on any device.
    #[error(transparent)]
    Spec(#[from] SpecError),
    /// The job asks for more than this class has.
    #[error("{0}")]
    Device(String),
    /// The class lacks something that the spec `requires`, and is skipped.
    #[error("{0}")]
    Lacking(Reason),
}

/// Every trial carries its launch, and a winner's checks travel in one message.
const MAX_LAUNCH_BYTES: usize = 64 << 10;

impl Spec {
    /// Checks one problem, and returns the configuration that its search starts from.
    pub fn validate(&self, problem: &Bindings, space: &Space) -> Result<Bindings, CannotRun> {
        let lacks = |need: &&Requirement| need.is_met_by(&self.device) == Some(false);
        if let Some(missing) = self.requires.iter().find(lacks) {
            return Err(CannotRun::Lacking(Reason::lacking(missing)));
        }
        let mut cursor = space.cursor();
        let mut steps = STEPS_TO_THE_FIRST;
        let mut points = Vec::new();
        let complete = loop {
            match space.advance(&mut cursor, &mut steps) {
                Step::Found(point) if points.len() < CONFIGURATIONS_TRIED => {
                    steps = steps.min(STEPS_AFTER_IT);
                    points.push(point);
                }
                step => break step == Step::End,
            }
        };
        if !complete {
            let mut rng = ChaCha8Rng::seed_from_u64(0);
            points.extend((0..SAMPLES_TRIED).map_while(|_| space.sample(&mut rng)));
        }
        let Some(first) = space.locate(&self.start).or(points.first().cloned()) else {
            let problem = describe(problem);
            let cause = match complete {
                true => format!(
                    "the space is empty: no configuration meets the constraints ({problem})"
                ),
                false => "no configuration that meets the constraints could be found; \
                          name one in [start]"
                    .into(),
            };
            return Err(SpecError::new(&self.file, cause).into());
        };
        let start = space.bindings(&first);
        let launch = self.launch(problem, &start, &start)?;
        launch.check_size(MAX_LAUNCH_BYTES).map_err(|cause| SpecError::new(&self.file, cause))?;
        let mut spent = self.check_steps(&launch, &start)?;
        let launched = self.checks.iter().filter(|_| !self.is_of_library);
        let checks = launched.map(|check| overridden(problem, check));
        let checks =
            checks.filter(|check| self.allows(check, &start)).map(|check| (check, start.clone()));
        let others = points.iter().map(|point| (problem.clone(), space.bindings(point)));
        for (problem, parameters) in checks.chain(others) {
            let launch = self.launch(&problem, &parameters, &start)?;
            if spent < STEP_OPERATIONS_TRIED {
                spent += self.check_steps(&launch, &parameters)?;
            }
        }
        self.check_memory(&launch.data)?;
        Ok(start)
    }

    pub fn check_names(&self, values: &Bindings) -> Result<(), CannotRun> {
        match values.keys().find(|name| self.parameters.iter().all(|known| known.name != **name)) {
            Some(unknown) => {
                Err(CannotRun::Device(format!("its kernel has no parameter `{unknown}`")))
            }
            None => Ok(()),
        }
    }

    pub fn check_memory(&self, data: &Data) -> Result<(), CannotRun> {
        let limits = &self.device.limits;
        let largest = data.buffers.iter().max_by_key(|buffer| buffer.bytes());
        let cause = if let Some(buffer) = largest
            && let Some(excess) = past_memory(buffer.bytes(), limits.max_allocation_bytes)
        {
            let arg = self.args.all.iter().find(|arg| arg.name == buffer.name);
            let place = arg.map_or(self.file.clone(), |arg| arg.place.to_string());
            format!("{place}: buffer `{}` needs {excess}", buffer.name)
        } else if let Some(excess) = past_memory(data.bytes(), limits.global_memory_bytes) {
            format!("{}: the buffers need {excess}", self.file)
        } else {
            return Ok(());
        };
        Err(CannotRun::Device(cause))
    }
}
