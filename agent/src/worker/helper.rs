//! Small kernels of the worker's own, which are built once and kept.

use super::channel::announce;
use super::session::{Helper, Session};
use super::transfer::allocate;
use crate::mutex::locked;
use crate::protocol::{Failure, Phase};

pub struct HelperSource {
    pub kernel: &'static str,
    pub text: &'static str,
    pub options: String,
    pub flag_bytes: usize,
}

impl Session {
    /// Hands the helper to `launch`. Fails if the driver does not build it, or refuses to run it.
    pub fn with_helper<T>(
        &self,
        source: &HelperSource,
        launch: impl FnOnce(&mut Helper) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let mut helpers = locked(&self.helpers);
        let key = (source.kernel, source.options.clone());
        // PoCL ends its compiling only at the first launch.
        announce(if helpers.contains_key(&key) { Phase::Transfer } else { Phase::Compile });
        let helper = helpers.entry(key).or_insert_with(|| self.build_helper(source));
        let launched = helper.as_mut().map_err(|failure| failure.clone()).and_then(launch);
        announce(Phase::Transfer);
        launched
    }

    fn build_helper(&self, source: &HelperSource) -> Result<Helper, Failure> {
        let program = self.build_text(source.text, &source.options)?;
        let kernel = self.kernel(&program, source.kernel)?;
        Ok(Helper { kernel, flags: allocate(self, source.flag_bytes)? })
    }
}
