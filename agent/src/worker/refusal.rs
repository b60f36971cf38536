//! Why a kernel cannot be launched as it is given. Drivers say only that it cannot.

use farm_model::{Limits, Status};
use farm_spec::launch::{Argument, Data};
use opencl3::kernel::{CL_KERNEL_ARG_ADDRESS_LOCAL, CL_KERNEL_ARG_ADDRESS_PRIVATE, Kernel};

use super::session::{Called, Session};
use super::support::needs_opencl_1_2;
use crate::protocol::{Cause, Failure};

/// What the driver says of one kernel. Zero where it does not say.
struct KernelLimits {
    required_group: Vec<usize>,
    largest_group: usize,
    local_bytes: u64,
}

/// For a launch that the driver has refused.
pub fn explain(session: &Session, kernel: &Kernel, global: &[usize], local: &[usize]) -> String {
    let device = session.device.id();
    let own = KernelLimits {
        required_group: kernel.get_compile_work_group_size(device).unwrap_or_default(),
        largest_group: kernel.get_work_group_size(device).unwrap_or_default(),
        local_bytes: kernel.get_local_mem_size(device).unwrap_or_default(),
    };
    let cause = cause(&session.info.limits, &own, global, local);
    format!(
        " for global {global:?}, local {local:?}{}",
        cause.map_or(String::new(), |it| format!(": {it}"))
    )
}

fn cause(limits: &Limits, own: &KernelLimits, global: &[usize], local: &[usize]) -> Option<String> {
    let (items, limit) =
        (local.iter().copied().fold(1, usize::saturating_mul), limits.max_work_group_size);
    let mut axes = local.iter().zip(&limits.max_work_item_sizes).enumerate();
    let mut required = own.required_group.iter().zip(local.iter().chain([&1; 3]));
    Some(if own.required_group.iter().any(|size| *size > 0) && required.any(|(a, b)| a != b) {
        format!(
            "the kernel requires groups of {:?}, by its reqd_work_group_size",
            own.required_group
        )
    } else if items as u64 > limit {
        format!("a group of {items} is past the device's work-group limit of {limit}")
    } else if let Some((axis, (size, limit))) =
        axes.find(|(_, (size, limit))| **size as u64 > **limit)
    {
        format!("{size} is past the device's limit of {limit} in dimension {axis}")
    } else if items > own.largest_group && own.largest_group > 0 {
        format!(
            "a group of {items} is past this kernel's own limit of {}; the device's is {limit}",
            own.largest_group
        )
    } else if let Some((size, group)) =
        global.iter().zip(local).find(|(size, group)| **size % **group != 0)
    {
        format!("{size} is not a multiple of {group}. Add a constraint, or round_up = true")
    } else if own.local_bytes > limits.local_memory_bytes {
        format!(
            "it needs {} bytes of local memory, and the device has {}",
            own.local_bytes, limits.local_memory_bytes
        )
    } else {
        return None;
    })
}

/// Drivers crash on an argument of the wrong kind. The coordinator finds most by reading the source,
/// and this finds the rest, where the driver describes its kernels.
pub fn check_arguments(
    session: &Session,
    kernel: &Kernel,
    args: &[Argument],
    data: &Data,
) -> Result<(), Failure> {
    let refusal = |detail| Err(Failure::new(Status::LaunchError, Cause::Refused, detail));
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
    name.trim_end_matches(|c: char| c.is_ascii_digit()).parse::<farm_spec::data::Element>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_refused_size_gets_its_own_cause() {
        let limits = Limits {
            max_work_group_size: 1024,
            max_work_item_sizes: vec![1024, 1024, 64],
            local_memory_bytes: 100,
            ..Limits::default()
        };
        for (required, local, local_bytes, expected) in [
            (20, &[10][..], 0, "requires groups of [20, 1, 1]"),
            (0, &[64, 32], 0, "a group of 2048 is past the device's"),
            (0, &[1, 1, 128], 0, "limit of 64 in dimension 2"),
            (0, &[512], 0, "this kernel's own limit of 256"),
            (0, &[32], 0, "100 is not a multiple of 32"),
            (20, &[20], 101, "needs 101 bytes of local memory"),
            (0, &[20], 0, "no cause"),
        ] {
            let required_group = vec![required, required.min(1), required.min(1)];
            let own = KernelLimits { required_group, largest_group: 256, local_bytes };
            let found = cause(&limits, &own, &[100; 3], local).unwrap_or("no cause".into());
            assert!(found.contains(expected), "{found}");
        }
    }
}
