//! Inputs that are zero by mistake: a forgotten `fill`, or a fraction of integers.

use std::collections::HashSet;

use farm_model::{Remark, Topic};
use farm_opencl_c::declarations::Type;

use super::{Kernel, Side};
use crate::launch::{Action, Argument, Command, Data, Passed};
use crate::spec::Spec;

/// Scratch space has no `fill` either, but something writes to it.
pub fn unfilled(spec: &Spec, sides: &[Side]) -> Vec<Remark> {
    let (mut read, mut written) = (HashSet::new(), HashSet::new());
    for side in sides {
        for step in side.steps.script().all_steps() {
            match &step.action {
                Action::Swap(both) => written.extend(*both),
                Action::Fill { to, .. } | Action::Copy { between: [_, to], .. } => {
                    written.extend([*to])
                }
                Action::Launch(_) | Action::Loop(_) | Action::Group(_) | Action::Set(_) => {}
            }
        }
        for (_, launch) in side.steps.launches() {
            let kernels = side.kernels(launch);
            let args = launch.args.iter().map(|index| side.steps.args[*index].memory());
            for (position, memory) in args.enumerate() {
                let Some(memory) = memory else { continue };
                written.extend(kernels.is_empty().then_some(memory));
                for Kernel { parameters, body, .. } in &kernels {
                    let parameter = &parameters[position];
                    let may_write = match parameter.of_type {
                        Type::Image(_) => parameter.is("write_only") || parameter.is("read_write"),
                        _ if parameter.is("const") || parameter.is("constant") => false,
                        _ => body.is_unknown() || body.may_write(&parameter.name),
                    };
                    written.extend(may_write.then_some(memory));
                    read.extend(body.mentions(&parameter.name).then_some(memory));
                }
            }
        }
    }
    let is_only_read =
        |at: usize| read.contains(&at) && !written.contains(&at) && !spec.args.has_views_of(at);
    let unfilled =
        spec.args.all.iter().filter(|arg| arg.lacks_fill && arg.memory().is_some_and(is_only_read));
    let text = |name: &String| {
        format!(
            "the input `{name}` has no `fill`, so it is all zeros, and a kernel that misreads it passes. \
             Give it fill = \"random\", or fill = 0 if zeros are meant"
        )
    };
    unfilled.map(|arg| Remark::unverified(Topic::Spec, text(&arg.name))).collect()
}

/// Reals that are zero in every launch, since `/` between integers truncates.
pub fn truncated(side: &Side, data: &Data) -> Vec<Remark> {
    let operations = side.commands.expand(data).unwrap_or_default().operations;
    let mut remarks = Vec::new();
    for (step, launch) in side.steps.launches() {
        for (position, arg) in launch.args.iter().map(|at| &side.steps.args[*at]).enumerate() {
            let Passed::Value { parts, .. } = &arg.passed else { continue };
            let [part] = &parts[..] else { continue };
            let own =
                operations.iter().filter(|operation| operation.step.index == step.label.index);
            let mut zeros = own.map(|operation| match &operation.command {
                Command::Launch(launch) => {
                    launch.args[position] == Argument::Scalar(vec![0; part.element.size()])
                }
                Command::Fill { .. } | Command::Copy { .. } => false,
            });
            let divides = part.element.is_real() && part.value.text.contains('/');
            if divides && zeros.next() == Some(true) && zeros.all(|is_zero| is_zero) {
                remarks.push(Remark::note(Topic::Spec, format!(
                    "`{}` is 0, since / between integers truncates. For a fraction, write 1.0 and not 1",
                    arg.name
                )));
            }
        }
    }
    remarks
}
