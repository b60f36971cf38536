//! Makes PoCL pass for lawful hardware that the tests do not have.
//!
//! | Rule | The device |
//! |---|---|
//! | `opencl 1.1` | Has that version and its language, and none of the later functions |
//! | `embedded on` | Has the embedded profile, without 64-bit integers, 3-D images or infinities |
//! | `groups N` | Takes work-groups of up to N items |
//! | `card amd` | Is at bus 2 in a PCI domain that it does not tell, as all its twins are |
//! | `card intel` | Is a tile of the one card at bus 2, whose doubles need a variable |
//! | `card nvidia` | Is at bus 2, and known to the stand-in for NVML |
//! | `vendor NAME` | Is from that vendor |

use std::ffi::c_void;

use crate::rules;

const MAX_WORK_GROUP_SIZE: u32 = 0x1004;
const MAX_WORK_ITEM_SIZES: u32 = 0x1005;
const VOLUME_SIDES: std::ops::RangeInclusive<u32> = 0x1013..=0x1015;
const SINGLE_FP_CONFIG: u32 = 0x101B;
const VENDOR: u32 = 0x102C;
const PROFILE: u32 = 0x102E;
const VERSION: u32 = 0x102F;
const EXTENSIONS: u32 = 0x1030;
const LANGUAGE_VERSION: u32 = 0x103D;
const ALL_LANGUAGE_VERSIONS: u32 = 0x1066;
const TOPOLOGY_AMD: u32 = 0x4037;
const PCI_BUS_INFO: u32 = 0x410F;
const ROUND_TO_NEAREST: u64 = 1 << 2;
/// The table's entries from clCreateImage to clEnqueueBarrierWithWaitList.
const NEW_IN_1_2: std::ops::RangeInclusive<usize> = 96..=106;

fn is_set(point: &str) -> bool {
    rules::find(point, "").is_some()
}

pub fn group_limit() -> Option<usize> {
    rules::find("groups", "").map(|rule| rule.fault.parse().expect("a size"))
}

/// The answer to a question about the device, where it is not PoCL's.
pub fn device_info(name: u32) -> Option<Vec<u8>> {
    let text = |text: &str| Some([text.as_bytes(), &[0]].concat());
    let card = || rules::find("card", "").map(|rule| rule.fault);
    match name {
        MAX_WORK_GROUP_SIZE => Some(group_limit()?.to_ne_bytes().into()),
        MAX_WORK_ITEM_SIZES => Some(group_limit()?.to_ne_bytes().repeat(3)),
        VERSION if is_set("opencl") => text("OpenCL 1.1"),
        LANGUAGE_VERSION if is_set("opencl") => text("OpenCL C 1.1"),
        ALL_LANGUAGE_VERSIONS if is_set("opencl") => Some(Vec::new()),
        PROFILE if is_set("embedded") => text("EMBEDDED_PROFILE"),
        SINGLE_FP_CONFIG if is_set("embedded") => Some(ROUND_TO_NEAREST.to_ne_bytes().into()),
        _ if VOLUME_SIDES.contains(&name) && is_set("embedded") => {
            Some(0_usize.to_ne_bytes().into())
        }
        EXTENSIONS if is_set("embedded") => text("cl_khr_global_int32_base_atomics"),
        EXTENSIONS if card()? == "amd" => text("cl_amd_device_attribute_query"),
        EXTENSIONS if card()? == "nvidia" => {
            text("cl_khr_pci_bus_info cl_nv_device_attribute_query")
        }
        EXTENSIONS if std::env::var("OverrideDefaultFP64Settings").is_ok() => {
            text("cl_khr_pci_bus_info cl_khr_fp64")
        }
        EXTENSIONS => text("cl_khr_pci_bus_info"),
        VENDOR if is_set("vendor") => text(&rules::find("vendor", "")?.fault),
        VENDOR if card()? == "intel" => text("Intel(R) Corporation"),
        TOPOLOGY_AMD => Some([&1_u32.to_ne_bytes()[..], &[0; 17], &[2, 0, 0]].concat()),
        PCI_BUS_INFO => Some([0_u32, 2, 0, 0].map(u32::to_ne_bytes).concat()),
        _ => None,
    }
}

/// What such a device's compiler does not know becomes an error.
pub fn source(source: String) -> String {
    let unknown = ["long", "ulong", "long3", "long4", "long8", "image3d_t"];
    let spoil = |name| format!("#define {name} unknown_type\n");
    match is_set("embedded") {
        true => unknown.map(spoil).concat() + "#line 1\n" + &source,
        false => source,
    }
}

pub fn options() -> &'static str {
    if is_set("opencl") { " -cl-std=CL1.1" } else { "" }
}

/// Entries of the dispatch table that are left empty. They are read once, when the driver loads.
pub fn missing_functions() -> Vec<(usize, *const c_void)> {
    NEW_IN_1_2.filter(|_| is_set("opencl")).map(|entry| (entry, std::ptr::null())).collect()
}
