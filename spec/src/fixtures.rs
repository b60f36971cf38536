//! Small inputs that the tests of this crate, and of those above it, share.

use std::io;
use std::path::Path;

use farm_model::{Bundle, DeviceInfo, Limits};

use crate::spec::SpecError;
use crate::spec::bundle::{Files, gather};

pub const SCALE: &str = r#"source = "scale.cl"
kernel = "scale"
global = ["N / STEP"]
constraints = ["N % STEP == 0"]

[problem]
N = 64

[parameters]
STEP = [1, 2, 3, 4, 8]

[[args]]
name = "y"
type = "float"
size = "N"
fill = "random"
output = true

[reference]
kernel = "plain"
global = ["N"]
"#;

pub const SOURCE: &str =
    "kernel void scale(global float *y) {}\nkernel void plain(global float *y) {}\n";

impl Files for Vec<(&str, &str)> {
    fn read(&self, path: &Path, _limit: usize) -> io::Result<Vec<u8>> {
        let found = self.iter().find(|(name, _)| Path::new(name) == path);
        found.map(|(_, text)| text.as_bytes().to_vec()).ok_or(io::ErrorKind::NotFound.into())
    }
}

pub fn device() -> DeviceInfo {
    let limits = Limits {
        compute_units: 8,
        max_work_group_size: 1024,
        local_memory_bytes: 48 << 10,
        global_memory_bytes: 4 << 30,
        max_allocation_bytes: 1 << 30,
        ..Limits::default()
    };
    DeviceInfo { limits, ..DeviceInfo::default() }
}

pub fn bundle(text: &str) -> Result<Bundle, SpecError> {
    Ok(gather(Path::new("s.toml"), text.into(), &vec![("scale.cl", SOURCE)])?.bundle)
}
