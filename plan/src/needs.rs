//! What tells the devices of one class apart, as far as a plan cares.

use farm_blas::library::Library;
use farm_model::{Device, Digest};

#[derive(Clone, Debug, Default)]
pub struct DeviceNeeds {
    /// A library, and the build of it. Results of two builds must not mix.
    pub library: Option<(&'static Library, Digest)>,
    /// An installed suite.
    pub suite: Option<String>,
    /// Its trials for Oclgrind wait for a host that is away. Otherwise they soon end as not run.
    pub sanitizer: bool,
}

impl DeviceNeeds {
    pub fn are_met_by(&self, device: &Device) -> bool {
        let mut library = self.library.iter();
        library.all(|(library, build)| device.libraries.0.get(library.id) == Some(build))
            && self.suite.iter().all(|suite| device.suites.contains(suite))
    }
}
