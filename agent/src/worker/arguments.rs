//! Checks a launch's arguments against the kernel's parameters.

use farm_spec::launch::{Argument, Data};
use opencl3::kernel::{CL_KERNEL_ARG_ADDRESS_LOCAL, CL_KERNEL_ARG_ADDRESS_PRIVATE, Kernel};

use super::errors::Called;
use super::session::Session;
use super::support::needs_opencl_1_2;
use crate::protocol::Failure;

/// Drivers crash on an argument of the wrong kind. The coordinator finds most by reading the source,
/// and this finds the rest, where the driver describes its kernels.
pub fn check_arguments(
    session: &Session,
    kernel: &Kernel,
    args: &[Argument],
    data: &Data,
) -> Result<(), Failure> {
    let refusal = |detail| Err(Failure::unlaunchable(detail));
    let (wanted, given) = (kernel.num_args().called("clGetKernelInfo")? as usize, args.len());
    if wanted != given {
        return refusal(format!("the kernel takes {wanted} arguments, but the spec gives {given}"));
    }
    for (index, arg) in (0..).zip(args).filter(|_| needs_opencl_1_2(session).is_ok()) {
        let (Ok(of_type), Ok(space)) =
            (kernel.get_arg_type_name(index), kernel.get_arg_address_qualifier(index))
        else {
            return Ok(());
        };
        let wanted = match of_type.trim() {
            name if name.ends_with('*') && space == CL_KERNEL_ARG_ADDRESS_LOCAL => "local memory",
            name if name.ends_with('*') => "a buffer",
            name if name.starts_with("image") && name.ends_with("_t") => "an image",
            "sampler_t" => "a sampler",
            name if space == CL_KERNEL_ARG_ADDRESS_PRIVATE && is_number(name) => "a value",
            // A typedef may be any of them.
            _ => continue,
        };
        let given = match arg {
            Argument::Buffer(memory) if data.memory(*memory).image.is_some() => "an image",
            Argument::Buffer(_) | Argument::Null => "a buffer",
            Argument::Local(_) => "local memory",
            Argument::Sampler(_) => "a sampler",
            Argument::Scalar(_) => "a value",
        };
        if given != wanted {
            let name = kernel.get_arg_name(index).unwrap_or_default();
            return refusal(format!(
                "argument {} is {given}, but the kernel takes {wanted} there: `{of_type} {name}`",
                index + 1
            ));
        }
    }
    Ok(())
}

fn is_number(name: &str) -> bool {
    name.trim_end_matches(|c: char| c.is_ascii_digit()).parse::<farm_data::Element>().is_ok()
}
