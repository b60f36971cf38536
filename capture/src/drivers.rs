//! Puts a copy of the intercepting driver before each of this host's real ones.
//!
//! The copies outlive a command, since a program may leave children that start later.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs, io};

use farm_agent::{library_named_by, vendor_files};
use farm_files::TemporaryFolder;
use farm_intercept::protocol::REAL_DRIVER_ENDING;
use farm_intercept::winners;
use farm_model::Digest;
use itertools::Itertools;

const DRIVER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libfarm_intercept.so"));
const VENDORS: &str = "vendors";
/// Enough names to choose from, for each driver, that some are listed in the wanted order.
const NAMES_FOR_EACH: usize = 16;
const KEPT_UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Installed {
    pub folder: PathBuf,
    /// They make a loader find the copies in place of the real drivers.
    pub variables: Vec<(&'static str, OsString)>,
}

/// The folder is made `within` another. With `winners` the copies apply those, and otherwise they record.
pub fn install(within: &Path, winners: Option<&[u8]>) -> io::Result<Installed> {
    let within = std::path::absolute(within)?;
    let with_library = |file: PathBuf| Some((library_named_by(&file)?, file));
    let listed: Vec<_> = vendor_files().into_iter().filter_map(with_library).collect();
    let named = env::var_os("OCL_ICD_FILENAMES").filter(|list| !list.is_empty());
    let named: Vec<_> = named
        .iter()
        .flat_map(env::split_paths)
        .filter_map(|file| library_named_by(&file))
        .collect();
    let folder = within.join(format!(
        "{:.16}",
        Digest::of_json(&(Digest::of(DRIVER), winners.map(Digest::of), &listed, &named))
    ));
    let copy_for = |library: &String| folder.join(format!("{:.16}.so", Digest::of(library)));
    let copies = listed.iter().map(|(library, _)| library).chain(&named).flat_map(|library| {
        let copy = copy_for(library);
        [(copy.with_extension(REAL_DRIVER_ENDING), library.as_bytes()), (copy, DRIVER)]
    });
    let contents =
        Vec::from_iter(copies.chain(winners.map(|own| (folder.join(winners::FILE), own))));
    // A power cut may have cut the files short, and the program would then crash.
    let is_whole =
        contents.iter().all(|(path, own)| fs::read(path).is_ok_and(|found| found == *own));
    if folder.exists() && !is_whole {
        fs::remove_dir_all(&folder)?;
    }
    if !folder.exists() {
        let new = TemporaryFolder::new_in(&within)?;
        if winners.is_some() {
            fs::create_dir(new.path().join(winners::CACHE))?;
        }
        for (path, own) in &contents {
            fs::write(new.path().join(path.file_name().unwrap_or_default()), own)?;
        }
        let files: Vec<_> = listed.iter().map(|(_, file)| file).collect();
        let made = files_in_order_of(&files, &new.path().join(VENDORS))?;
        for (file, (library, _)) in made.iter().zip(&listed) {
            fs::write(file, format!("{}\n", copy_for(library).display()))?;
        }
        // Another capture may have been quicker.
        new.persist(&folder).or_else(|error| folder.exists().then_some(()).ok_or(error))?;
    }
    // Some loaders join the file's name to the folder's without a slash.
    let mut variables = vec![("OCL_ICD_VENDORS", folder.join(VENDORS).join("").into())];
    if !named.is_empty() {
        let copies = env::join_paths(named.iter().map(copy_for)).map_err(io::Error::other)?;
        variables.push(("OCL_ICD_FILENAMES", copies));
    }
    Ok(Installed { folder, variables })
}

impl Installed {
    /// Removes the folders beside this one that no command has used for long, which are those of earlier
    /// exports, drivers and releases. This one stays for as long as the returned file is open.
    pub fn outlast_unused_ones(&self) -> io::Result<fs::File> {
        let own = fs::File::open(&self.folder)?;
        own.lock_shared()?;
        own.set_modified(SystemTime::now())?;
        for entry in fs::read_dir(self.folder.join(".."))? {
            // Whatever cannot be removed only takes room.
            drop(remove_if_unused(&entry?.path()));
        }
        Ok(own)
    }
}

fn remove_if_unused(path: &Path) -> io::Result<()> {
    let other = fs::File::open(path)?;
    let age = other.metadata()?.modified()?.elapsed().unwrap_or_default();
    if age > KEPT_UNUSED && other.try_lock().is_ok() { fs::remove_dir_all(path) } else { Ok(()) }
}

/// Makes an empty `.icd` file for each of `real`. A program knows its platforms by their order, and
/// some loaders take that from the files' names, and others from how the folder happens to list
/// them. The new files have the order of the real ones in both ways.
fn files_in_order_of(real: &[&PathBuf], folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::create_dir(folder)?;
    let rank =
        |file: &&PathBuf| format!("{:03}-", real.iter().filter(|other| *other < file).count());
    let ranks: Vec<_> = real.iter().map(rank).collect();
    for (round, rank) in (0..NAMES_FOR_EACH + real.len()).cartesian_product(&ranks) {
        fs::write(folder.join(format!("{rank}{round}.icd")), "")?;
    }
    let mut kept = Vec::new();
    for entry in fs::read_dir(folder)?.collect::<io::Result<Vec<_>>>()? {
        let is_next = |rank: &String| entry.file_name().to_string_lossy().starts_with(rank);
        match ranks.get(kept.len()).is_some_and(is_next) {
            true => kept.push(entry.path()),
            false => fs::remove_file(entry.path())?,
        }
    }
    let is_whole = kept.len() == real.len();
    is_whole.then_some(kept).ok_or(io::Error::other("cannot list the drivers in their order"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_folders_that_are_old_and_not_in_use_are_removed() {
        let within = TemporaryFolder::new().unwrap();
        let installed = |winners: &[u8]| install(within.path(), Some(winners)).unwrap();
        let [old, running, recent, new] = [b"1", b"2", b"3", b"4"].map(|own| installed(own));
        let _held = running.outlast_unused_ones().unwrap();
        for Installed { folder, .. } in [&old, &running, &new] {
            fs::File::open(folder).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        new.outlast_unused_ones().unwrap();
        let are_left = [old, running, recent, new].map(|own| own.folder.exists());
        assert_eq!(are_left, [false, true, true, true]);
    }

    #[test]
    fn new_files_are_listed_and_sorted_as_the_real_ones() {
        let folder = TemporaryFolder::new().unwrap();
        let real = ["c", "a", "e", "b", "d"].map(PathBuf::from);
        let vendors = folder.path().join(VENDORS);
        let made = files_in_order_of(&real.each_ref(), &vendors).unwrap();
        let listed: Vec<_> =
            vendors.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(listed, made);
        let by_name: Vec<_> = made.iter().zip(&real).sorted().map(|(_, real)| real).collect();
        assert!(by_name.is_sorted(), "{by_name:?}");
    }
}
