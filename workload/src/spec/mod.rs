//! Tuning specs: a kernel, its parameters and its right answers.

pub(crate) mod args;
pub mod bundle;
pub(crate) mod call;
pub(crate) mod compile;
mod error;
pub(crate) mod file;
pub(crate) mod formula;
mod include;
pub(crate) mod limits;
pub(crate) mod place;
mod reference;
#[cfg(test)]
pub(crate) mod tests;
mod validate;

use toml::Spanned;

use self::args::Arg;
use self::call::CallSpec;
pub use self::compile::{deserialize_time, parse_milliseconds};
pub use self::error::{Document, SpecError};
use self::formula::Formula;
use self::reference::ReferenceSpec;
pub use self::validate::CannotRun;
use crate::data::Buffer;
use crate::launch::{Argument, Data, Deadlines, Launch, Program, Reference, Source};
use crate::model::{Bundle, DeviceInfo, Digest};
use crate::space::{Parameter, Space};
use crate::value::{Bindings, Value, describe};

/// A spec, checked and bound to one device class.
pub struct Spec {
    pub name: String,
    /// Identifies the kernel's source and build options.
    pub kernel_hash: Digest,
    pub deadlines: Deadlines,
    /// The problem that shapes and checks override.
    pub problem: Bindings,
    pub checks: Vec<Bindings>,
    file: String,
    source: Source,
    options: String,
    requires: Vec<String>,
    run_time: Vec<String>,
    parameters: Vec<Parameter>,
    start: Bindings,
    constraints: Vec<Formula>,
    /// How many of them are the spec's own. The rest narrow one job's search.
    own_constraints: usize,
    flops: Option<Formula>,
    call: CallSpec,
    args: Vec<Arg>,
    reference: Option<ReferenceSpec>,
    device: DeviceInfo,
}

/// What expressions can read of the device.
fn device_constants(device: &DeviceInfo) -> [(&'static str, Value); 3] {
    let limits = &device.limits;
    [
        ("MAX_WORK_GROUP_SIZE", limits.max_work_group_size),
        ("LOCAL_MEM_SIZE", limits.local_memory_bytes),
        ("COMPUTE_UNITS", limits.compute_units.into()),
    ]
    .map(|(name, limit)| (name, Value::Int(limit.try_into().unwrap_or(i64::MAX))))
}

fn source_text<'a>(bundle: &'a Bundle, name: &Spanned<String>) -> Result<&'a str, SpecError> {
    let document = Document { name: &bundle.name, text: &bundle.text };
    let missing = || document.error(name.span(), format!("`{name}` was not sent with the spec"));
    bundle.sources.get(name.get_ref()).map(String::as_str).ok_or_else(missing)
}

impl Spec {
    /// Whether every output is compared with a right answer.
    pub fn is_verified(&self) -> bool {
        let mut outputs = self.args.iter().filter(|arg| arg.is_output()).peekable();
        outputs.peek().is_some() && (self.reference.is_some() || outputs.all(Arg::has_expected))
    }

    /// The spec's problem with a shape's values in place of its own.
    pub fn problem_with(&self, shape: &Bindings) -> Result<Bindings, SpecError> {
        let mut problem = self.problem.clone();
        for (name, value) in shape {
            let known =
                || format!("the problem has no `{name}` (it has: {})", describe(&self.problem));
            *problem.get_mut(name).ok_or_else(|| SpecError::new(&self.file, known()))? =
                value.clone();
        }
        Ok(problem)
    }

    pub fn space(&self, problem: &Bindings) -> Space {
        let constraints: Vec<_> =
            self.constraints.iter().map(|formula| formula.expr.clone()).collect();
        Space::new(self.parameters.clone(), &self.constants(problem), &constraints)
    }

    fn constants(&self, problem: &Bindings) -> Vec<Value> {
        let sizes = self.problem.iter().map(|(name, own)| problem.get(name).unwrap_or(own).clone());
        sizes.chain(device_constants(&self.device).map(|(_, value)| value)).collect()
    }

    /// The values of every name, in the order that formulas were parsed against.
    fn values(&self, problem: &Bindings, parameters: &Bindings) -> Result<Vec<Value>, SpecError> {
        let value = |parameter: &Parameter| {
            let missing =
                || SpecError::new(&self.file, format!("no value for `{}`", parameter.name));
            parameters.get(&parameter.name).cloned().ok_or_else(missing)
        };
        let values: Vec<_> = self.parameters.iter().map(value).collect::<Result<_, _>>()?;
        Ok([values, self.constants(problem)].concat())
    }

    /// Whether the constraints hold, whether or not the values are among the listed ones.
    pub fn allows(&self, problem: &Bindings, parameters: &Bindings) -> bool {
        self.meets(&self.constraints, problem, parameters)
    }

    fn meets(&self, constraints: &[Formula], problem: &Bindings, parameters: &Bindings) -> bool {
        let Ok(values) = self.values(problem, parameters) else { return false };
        constraints.iter().all(|c| c.value(&values).is_ok_and(|value| value.is_true()))
    }

    /// The expressions for the global and the local sizes.
    pub fn launch_formulas(&self) -> [Vec<String>; 2] {
        self.call.formulas()
    }

    pub fn flops(&self, problem: &Bindings, parameters: &Bindings) -> Option<f64> {
        self.flops.as_ref()?.number(&self.values(problem, parameters).ok()?).ok()
    }

    /// Everything needed to run and check one configuration. A reference kernel is built and
    /// launched as for the spec's own start, so that no configuration is compared with itself
    /// because of how a job was narrowed. Where the constraints rule that out, `start` stands in.
    pub fn launch(
        &self,
        problem: &Bindings,
        parameters: &Bindings,
        start: &Bindings,
    ) -> Result<Launch, SpecError> {
        self.resolve(problem, parameters, start).map_err(|error| {
            SpecError::new(error.place, format!("{}, with {}", error.cause, describe(parameters)))
        })
    }

    fn resolve(
        &self,
        problem: &Bindings,
        parameters: &Bindings,
        start: &Bindings,
    ) -> Result<Launch, SpecError> {
        let values = self.values(problem, parameters)?;
        if let Some((name, value)) =
            problem.iter().chain(parameters).find(|(_, value)| !value.fits_a_macro())
        {
            return Err(SpecError::new(
                &self.file,
                format!("{value} cannot be the value of `{name}`"),
            ));
        }
        for constraint in &self.constraints {
            constraint.value(&values)?;
        }
        let (args, buffers) = self.arguments(&values)?;
        let program = self.program(self.source.clone(), problem, parameters);
        let reference = match &self.reference {
            None => None,
            Some(ReferenceSpec::Gemm(gemm)) => {
                Some(Reference::Gemm(gemm.resolve(&values, &buffers)?))
            }
            Some(ReferenceSpec::Kernel(call, source)) => {
                // Buffers that are sized for this configuration may be too small for another.
                let varies = self.args.iter().any(|arg| arg.size_reads(self.parameters.len()));
                let has_own =
                    self.meets(&self.constraints[..self.own_constraints], problem, &self.start);
                let parameters = if varies {
                    parameters
                } else if has_own {
                    &self.start
                } else {
                    start
                };
                let values = self.values(problem, parameters)?;
                let program = self.program(Source::Blob(source.clone()), problem, parameters);
                Some(Reference::Kernel(call.resolve(
                    &values,
                    program,
                    &self.arguments(&values)?.0,
                )?))
            }
        };
        Ok(Launch {
            call: self.call.resolve(&values, program, &args)?,
            data: Data { buffers, reference },
        })
    }

    fn arguments(&self, values: &[Value]) -> Result<(Vec<Argument>, Vec<Buffer>), SpecError> {
        let mut buffers = Vec::new();
        let args = self.args.iter().map(|arg| arg.resolve(values, &mut buffers));
        Ok((args.collect::<Result<_, _>>()?, buffers))
    }

    fn program(&self, source: Source, problem: &Bindings, parameters: &Bindings) -> Program {
        let macros =
            problem.iter().filter(|(name, _)| !self.run_time.contains(name)).chain(parameters);
        let defines = macros.map(|(name, value)| (name.clone(), value.clone())).collect();
        Program { source, defines, options: self.options.clone() }
    }
}
