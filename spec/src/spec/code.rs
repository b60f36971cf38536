//! What a configuration runs, apart from how its spec and its sources are spelt.

use std::collections::HashMap;

use farm_expr::{Bindings, Value};
use farm_model::{Bundle, Digest, Evidence};
use farm_opencl_c::code_of;

use super::Spec;
use crate::launch::{Command, Commands, Data, Launch, Program, Reference};

impl Spec {
    /// Whether this configuration, on the problem that failed, is the very thing that failed there.
    pub fn is_refuted_by(
        &self,
        evidence: &Evidence,
        bundle: &Bundle,
        parameters: &Bindings,
    ) -> bool {
        evidence.may_concern(&self.name, parameters)
            && self.code_digest(evidence, bundle, parameters).as_ref() == Some(&evidence.code)
    }

    /// The `code` that `evidence` has if it is about this configuration. Oclgrind's findings depend
    /// only on the code, its launches and its inputs. A device's also depend on the options and the
    /// right answers. Returns `None` if the spec rules the configuration out for the failed problem.
    pub fn code_digest(
        &self,
        evidence: &Evidence,
        bundle: &Bundle,
        parameters: &Bindings,
    ) -> Option<Digest> {
        let problem = self.problem_with(&self.in_own_names(&evidence.problem)).ok()?;
        self.meets(&self.constraints[..self.own_constraints], &problem, parameters).then_some(())?;
        let Launch { commands, mut data } = self.launch(&problem, parameters, parameters).ok()?;
        let run = self.digest_of_commands(&commands, &data, bundle)?;
        if evidence.is_from_sanitizer() {
            let sizes = Vec::from_iter(data.memories().map(|memory| memory.bytes));
            let fills = Vec::from_iter(data.buffers.iter().map(|buffer| &buffer.fill));
            return Some(Digest::of_json(&(run, sizes, fills)));
        }
        let reference = match data.reference.take_if(|own| matches!(own, Reference::Kernel(_))) {
            Some(Reference::Kernel(own)) => {
                self.digest_of_commands(&own, &data.for_reference(), bundle)
            }
            _ => None,
        };
        data.requires.clear();
        data.buffers.iter_mut().for_each(|buffer| buffer.name.clear());
        data.views.iter_mut().for_each(|view| view.name.clear());
        let options = Vec::from_iter(commands.programs().iter().map(|program| &program.options));
        Some(Digest::of_json(&(run, options, data, reference)))
    }

    /// Another spec's problem. Names that only one of the two has are taken, in their order, for
    /// renamed ones. A wrong guess gives another digest.
    fn in_own_names(&self, other: &Bindings) -> Bindings {
        let is_new = |name: &&String| !other.contains_key(*name) && !self.for_checks.contains(name);
        let mut new_names = self.problem.keys().filter(is_new);
        let own = |(name, value): (&String, &Value)| {
            let name = if self.problem.contains_key(name) { name } else { new_names.next()? };
            Some((name.clone(), value.clone()))
        };
        other.iter().filter_map(own).collect()
    }

    fn digest_of_commands(
        &self,
        commands: &Commands,
        data: &Data,
        bundle: &Bundle,
    ) -> Option<Digest> {
        let mut kernels = HashMap::new();
        let mut all = Vec::new();
        for operation in commands.expand(data).ok()?.operations {
            all.push(match operation.command {
                Command::Launch(launch) => {
                    let program = &commands.programs()[launch.program];
                    let code = kernels
                        .entry((launch.program, launch.kernel.clone()))
                        .or_insert_with(|| self.digest_of_kernel(program, &launch.kernel, bundle));
                    Digest::of_json(&launch.with_program(&*code))
                }
                Command::Fill { to, bytes, pattern } => {
                    Digest::of_json(&(to.memory, to.offset, bytes, pattern))
                }
                Command::Copy { from, to, bytes } => {
                    Digest::of_json(&(from.memory, from.offset, to.memory, to.offset, bytes))
                }
            });
        }
        Some(Digest::of_json(&all))
    }

    fn digest_of_kernel(&self, program: &Program, kernel: &str, bundle: &Bundle) -> Digest {
        let is_its_text = |text: &&String| program.blob() == Some(&Digest::of(text));
        match (bundle.sources.values().find(is_its_text), &program.constants) {
            (Some(text), None) => Digest::of_json(&code_of(text, kernel, &program.macros())),
            (_, Some(constants)) => Digest::of_json(&(&program.source, constants)),
            // Only the hosts have a library's source.
            (None, None) => {
                let mut defines = program.defines.clone();
                defines.sort_keys();
                Digest::of_json(&(&self.kernel_hash, defines))
            }
        }
    }
}
