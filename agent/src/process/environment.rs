//! The few variables that a child inherits. Any other may hold a secret.

use std::ffi::OsString;

/// A trailing `*` stands for any ending.
const INHERITED: &str = "PATH LANG LC_* TZ LD_LIBRARY_PATH OMP_NUM_THREADS \
    POCL_* CUDA_* __NV_* RUSTICL_* LP_* MESA_* GALLIUM_* AMD_* GPU_* ROCR_* ROCM_* HSA_* HIP_* \
    ZE_* ZEX_* NEO* IGC_* OverrideDefaultFP64Settings MakeAllBuffersResident INTEL_DEBUG \
    CL_CONFIG_* MALI_* OCLGRIND_* CLVK_* CLBLAST_* PIGLIT_*";

/// `more` are the patterns that the config adds.
pub fn inherited(more: &[String]) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy();
        let mut patterns = INHERITED.split(' ').chain(more.iter().map(|pattern| pattern.trim()));
        let matches = |pattern: &str| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => name == pattern,
        };
        !name.starts_with("FARM_TOKEN") && patterns.any(matches)
    })
}
