//! Gathers the files that a suite names, so that it can run on any host.

use std::path::Path;

use toml::Spanned;

use super::file::SuiteFile;
use crate::spec::SpecError;
use crate::spec::bundle::{Files, Gathered, Gatherer};
use crate::spec::steps::step_sources;

/// Bundles the suite `text`, whose paths are relative to the folder of `path`.
pub fn gather(path: &Path, text: String, files: &dyn Files) -> Result<Gathered, SpecError> {
    let mut gatherer = Gatherer::new(path, text, files);
    let suite = SuiteFile::read(gatherer.document())?;
    for test in suite.test.iter().map(Spanned::get_ref) {
        let build = suite.build_of(test);
        for source in build.source.into_iter().chain(step_sources(&test.steps)) {
            gatherer.source(build.key(source.get_ref()), source, &build.folders)?;
        }
        test.args.iter().try_for_each(|arg| gatherer.arrays_of(arg.get_ref()))?;
    }
    Ok(gatherer.gathered)
}
