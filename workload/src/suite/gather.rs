//! Gathers the files that a suite names, so that it can run on any host.

use std::path::Path;

use toml::Spanned;

use super::file::{SuiteFile, npy_name};
use crate::spec::SpecError;
use crate::spec::bundle::{Files, Gathered, Gatherer};

/// Bundles the suite `text`, whose paths are relative to the folder of `path`.
pub fn gather(path: &Path, text: String, files: &dyn Files) -> Result<Gathered, SpecError> {
    let mut gatherer = Gatherer::new(path, text, files);
    let suite = SuiteFile::read(gatherer.document())?;
    for test in suite.test.iter().map(Spanned::get_ref) {
        if let Some(build) = suite.build_of(test) {
            gatherer.source(build.key(), build.source, &build.folders)?;
        }
        for arg in test.args.iter().map(Spanned::get_ref) {
            let named = [&arg.fill, &arg.expect].into_iter().flatten().filter_map(npy_name);
            named.chain(arg.file.clone()).try_for_each(|name| gatherer.array(&name))?;
        }
    }
    Ok(gatherer.gathered)
}
