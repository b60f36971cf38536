//! Why a kernel cannot be launched as it is given. Drivers say only that it cannot.

use farm_model::Limits;
use opencl3::kernel::Kernel;
use opencl3::types::cl_device_id;

/// What the driver says of one kernel. Zero where it does not say.
struct KernelLimits {
    required_group: Vec<usize>,
    largest_group: usize,
    local_bytes: u64,
}

/// Describes a launch that the driver has refused, with the likely cause.
pub fn explain(
    device: cl_device_id,
    limits: &Limits,
    kernel: &Kernel,
    global: &[usize],
    local: &[usize],
) -> String {
    let own = KernelLimits {
        required_group: kernel.get_compile_work_group_size(device).unwrap_or_default(),
        largest_group: kernel.get_work_group_size(device).unwrap_or_default(),
        local_bytes: kernel.get_local_mem_size(device).unwrap_or_default(),
    };
    let cause = cause(limits, &own, global, local).map(|cause| format!(": {cause}"));
    format!(" for global {global:?}, local {local:?}{}", cause.unwrap_or_default())
}

fn cause(limits: &Limits, own: &KernelLimits, global: &[usize], local: &[usize]) -> Option<String> {
    let KernelLimits { required_group, largest_group, local_bytes } = own;
    let items = local.iter().copied().fold(1, usize::saturating_mul);
    let limit = limits.max_work_group_size;
    let mut axes = local.iter().zip(&limits.max_work_item_sizes).enumerate();
    let mut required = required_group.iter().zip(local.iter().chain([&1; 3]));
    Some(if required_group.iter().any(|size| *size > 0) && required.any(|(a, b)| a != b) {
        format!("the kernel requires groups of {required_group:?}, by its reqd_work_group_size")
    } else if items as u64 > limit {
        format!("a group of {items} is past the device's work-group limit of {limit}")
    } else if let Some((axis, (size, limit))) =
        axes.find(|(_, (size, limit))| **size as u64 > **limit)
    {
        format!("{size} is past the device's limit of {limit} in dimension {axis}")
    } else if items > *largest_group && *largest_group > 0 {
        format!(
            "a group of {items} is past this kernel's own limit of {largest_group}; the device's is {limit}"
        )
    } else if let Some((size, group)) =
        global.iter().zip(local).find(|(size, group)| **size % **group != 0)
    {
        format!("{size} is not a multiple of {group}. Add a constraint, or round_up = true")
    } else if *local_bytes > limits.local_memory_bytes {
        let available = limits.local_memory_bytes;
        format!("it needs {local_bytes} bytes of local memory, and the device has {available}")
    } else {
        return None;
    })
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
