//! Gathers the files that a suite names, so that it can run on any host.

use std::path::Path;

use farm_search::space::Parameter;
use indexmap::IndexMap;
use toml::Spanned;

use super::file::SuiteFile;
use crate::spec::SpecError;
use crate::spec::bundle::{Files, Gathered, Gatherer};
use crate::spec::include::Builds;
use crate::spec::options::split_options;
use crate::spec::steps::step_sources;

/// Bundles the suite `text`, whose paths are relative to the folder of `path`.
pub fn gather(path: &Path, text: String, files: &dyn Files) -> Result<Gathered, SpecError> {
    let mut gatherer = Gatherer::new(path, text, files);
    let suite = SuiteFile::read(gatherer.document())?;
    gatherer.builds = builds(&suite);
    for test in suite.test.iter().map(Spanned::get_ref).filter(|test| test.skip.is_none()) {
        let build = suite.build_of(test);
        for source in build.source.into_iter().chain(step_sources(&test.steps)) {
            gatherer.source(build.key(source.get_ref()), source, &build.folders)?;
        }
        test.args.iter().try_for_each(|arg| gatherer.arrays_of(arg.get_ref()))?;
    }
    Ok(gatherer.gathered)
}

/// Tests share a source, so it is written out for all of their defines.
fn builds(suite: &SuiteFile) -> Builds {
    let mut values = IndexMap::<_, IndexMap<_, _>>::new();
    for (name, value) in suite.test.iter().flat_map(|test| &test.get_ref().defines) {
        let value = value.get_ref();
        values.entry(name.to_string()).or_default().insert(value.to_string(), value.clone());
    }
    let macros = values
        .into_iter()
        .map(|(name, own)| Parameter { name, values: own.into_values().collect() });
    Builds { options: split_options(suite.options.items()).0, macros: macros.collect() }
}
