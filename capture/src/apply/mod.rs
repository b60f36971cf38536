//! Has a program launch the winners in a folder that `farm export` has written.

mod builds;
mod folder;
mod usage;

use std::ffi::OsString;
use std::fs;
use std::path::Path;

use farm_client::Error;
use farm_client::location::data_dir;
use farm_files::{TemporaryFolder, create_private_folder};
use farm_intercept::Encode;
use farm_intercept::winners::{CACHE, COMPARE_VARIABLE, COUNTS_VARIABLE, Outcome};

use self::folder::Tuned;
pub use self::usage::{KernelUsage, Launches, Usage};
use crate::caches;
use crate::drivers::{self, Installed};
use crate::files::write_private;

/// Within a tuned folder: the drivers for programs that no command starts.
const DRIVERS: &str = "drivers";
const COUNTS: &str = "counts";

pub struct Application {
    /// What the program's environment must have.
    pub variables: Vec<(&'static str, OsString)>,
    names: Vec<String>,
    /// Holds the counts, if there are any.
    place: Option<TemporaryFolder>,
    _drivers_in_use: Option<fs::File>,
}

impl Application {
    /// With `is_lasting`, the variables hold for as long as the folder does, for any user who can read it.
    pub async fn new(
        folder: &Path,
        agent: &farm_agent::Config,
        is_lasting: bool,
    ) -> Result<Self, Error> {
        let mut tuned = Tuned::read(folder)?;
        let own = data_dir()?.join("apply");
        let within = if is_lasting { folder.join(DRIVERS) } else { own.clone() };
        let made =
            if is_lasting { fs::create_dir_all(&within) } else { create_private_folder(&within) };
        made.map_err(Error::at(&within))?;
        let devices = builds::of_this_host(&own, agent).await;
        tuned.kernels.retain(|kernel| !builds::is_of_another_build(&kernel.device, &devices));
        let mut table = Vec::new();
        let mut install = || {
            tuned.table().write(&mut table)?;
            let installed = drivers::install(&within, Some(&table))?;
            // Nothing tells whether a service still uses a lasting folder.
            if is_lasting {
                fs::set_permissions(&installed.folder, fs::metadata(&within)?.permissions())?;
                return Ok((None, installed));
            }
            Ok((Some(installed.outlast_unused_ones()?), installed))
        };
        let (in_use, Installed { folder, mut variables }) =
            install().map_err(Error::at(&within))?;
        // A program starts more slowly without its cache, which only a winner can make up for.
        if tuned.kernels.iter().any(|kernel| !kernel.winners.is_empty()) {
            variables.extend(caches::variables(Some(&folder.join(CACHE))));
        }
        Ok(Self { variables, names: tuned.names, place: None, _drivers_in_use: in_use })
    }

    /// Has the program count what becomes of its launches. With `compares`, it runs both versions.
    pub fn count(&mut self, compares: bool) -> Result<(), Error> {
        let place = TemporaryFolder::new().map_err(Error::at(&std::env::temp_dir()))?;
        let path = place.path().join(COUNTS);
        // Written out in full, or a full disk would kill the program when it touches a page.
        let zeros = vec![0; 8 * Outcome::ALL.len() * (self.names.len() + 1)];
        write_private(&path, &[&zeros]).map_err(Error::at(&path))?;
        self.variables.push((COUNTS_VARIABLE, path.into()));
        self.variables.extend(compares.then(|| (COMPARE_VARIABLE, "1".into())));
        self.place = Some(place);
        Ok(())
    }

    /// Returns `None` if nothing was counted.
    pub fn usage(self) -> Option<Usage> {
        Some(Usage::new(&self.names, &fs::read(self.place?.path().join(COUNTS)).ok()?))
    }
}
