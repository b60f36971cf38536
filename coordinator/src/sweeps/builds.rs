//! A sweep's builds of a driver, which are read anew from their paths for each night.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use farm_model::{DriverBuild, JobState, Sweep, SweepEntry, SweepRun};

use crate::store::Store;

/// Reads the build at a path, and hands each of its files to the function.
pub type ReadBuild = fn(&Path, &dyn Fn(&Path) -> io::Result<()>) -> Result<DriverBuild, String>;

/// Keeps only the paths at which this host has the very builds that were uploaded. So a sweep never
/// reads what the one who added it could not.
pub fn keep_shared_paths(sweep: &mut Sweep, read: ReadBuild) {
    for SweepEntry { request, build_paths, .. } in &mut sweep.entries {
        build_paths.retain(|name, path| {
            let mut builds = request.iter().flat_map(|request| &request.drivers);
            let is_there = |uploaded: &DriverBuild| {
                let found = read(Path::new(path), &|_| Ok(()));
                found.is_ok_and(|found| DriverBuild { name: name.clone(), ..found } == *uploaded)
            };
            builds.find(|build| build.name == *name).is_some_and(is_there)
        });
    }
}

/// Gives the sweep the builds that are there now. A job whose build cannot be read fails, since the
/// last night's would pass in its place.
pub fn read_anew(store: &Store, sweep: &mut Sweep, run: &mut SweepRun, read: ReadBuild) {
    let keep = |file: &Path| store.blobs.put_file(file).map_err(io::Error::other);
    let mut found = HashMap::new();
    for (entry, own) in sweep.entries.iter_mut().zip(&mut run.jobs) {
        for build in entry.request.iter_mut().flat_map(|request| &mut request.drivers) {
            let Some(path) = entry.build_paths.get(&build.name) else { continue };
            match found.entry(path.clone()).or_insert_with(|| read(Path::new(path), &keep)) {
                Ok(new) => *build = DriverBuild { name: build.name.clone(), ..new.clone() },
                Err(cause) => {
                    own.state = JobState::Failed;
                    own.refusal = format!("{cause:.3000}");
                }
            }
        }
    }
}

/// Whether adding the one in place of the other brings new builds, and asks for nothing else.
pub fn differ_only_in_builds(one: &Sweep, other: &Sweep) -> bool {
    let without_builds = |sweep: &Sweep| {
        let mut entries = sweep.entries.clone();
        let requests = entries.iter_mut().flat_map(|entry| &mut entry.request);
        for build in requests.flat_map(|request| &mut request.drivers) {
            *build = DriverBuild { name: build.name.clone(), ..DriverBuild::default() };
        }
        entries
    };
    one.entries != other.entries && without_builds(one) == without_builds(other)
}
