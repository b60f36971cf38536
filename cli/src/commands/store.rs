//! `farm store`.

use std::path::PathBuf;

use farm_client::embedded;
use farm_client::target::Target;
use farm_client::tokens::Holder;
use farm_coordinator::{Salvaged, Store, StoreError, wall_clock};
use farm_model::StoreCheck;
use farm_model::text::count;

use crate::error::{Error, Exit};
use crate::package::DataDir;
use crate::settings::Settings;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Read all of a store or a backup, and name what is damaged. Exits with 1 if anything is
    Check {
        /// A backup, or the data directory of a coordinator that is not running [default: the farm that commands use]
        path: Option<PathBuf>,
        /// The same as PATH
        #[arg(long, value_name = "DIR", conflicts_with = "path")]
        data_dir: Option<PathBuf>,
    },
    /// Go on with what can still be read of a damaged store. The damaged files are kept beside it
    Salvage {
        /// Its data directory [default: that of `farm coordinator`, or else the embedded farm's]
        path: Option<PathBuf>,
        /// The same as PATH
        #[arg(long, value_name = "DIR", conflicts_with = "path")]
        data_dir: Option<PathBuf>,
    },
}

pub async fn run(settings: &Settings, command: Command) -> Result<Exit, Error> {
    match command {
        Command::Check { path, data_dir } => {
            let found = match path.or(data_dir) {
                Some(path) => check_path(path)?,
                None => check_farm(settings).await?,
            };
            settings.output.print(&found, || describe_check(&found))?;
            Ok(if found.damage.is_empty() { Exit::Done } else { Exit::Unsuccessful })
        }
        Command::Salvage { path, data_dir } => salvage(settings, path.or(data_dir)),
    }
}

fn check_path(path: PathBuf) -> Result<StoreCheck, Error> {
    match if path.is_dir() { Store::check_folder(&path) } else { Store::check_backup(&path) } {
        Err(error @ StoreError::InUse(_)) => Err(Error::Usage(format!(
            "{error}; ask that one to check it, with `farm store check --coordinator ADDRESS` and no path"
        ))),
        checked => Ok(checked?),
    }
}

/// A damaged store's farm does not start, so it cannot always be asked.
async fn check_farm(settings: &Settings) -> Result<StoreCheck, Error> {
    let own = DataDir::of(settings, None)?.path;
    let embedded = embedded::folder_path()?;
    if Target::of(&settings.location, Holder::User)?.is_none() {
        if !Store::exists_in(&embedded) && Store::exists_in(&own) {
            return check_path(own);
        }
        match Store::check_folder(&embedded) {
            Err(StoreError::InUse(_)) => {}
            checked => return Ok(checked?),
        }
    }
    match settings.connect().await {
        Err(Error::Client(error)) if error.is_disconnection() && Store::exists_in(&own) => {
            crate::terminal::note(&format!("{error}; checking this host's store"));
            check_path(own)
        }
        client => Ok(client?.check_store().await?),
    }
}

fn describe_check(StoreCheck { place, jobs, files, damage }: &StoreCheck) -> String {
    match &damage[..] {
        [] => format!("{place} is whole: {}, {}", count(*jobs, "job"), count(*files, "file")),
        _ => format!("{place} is DAMAGED:\n- {}", damage.join("\n- ")),
    }
}

fn salvage(settings: &Settings, named: Option<PathBuf>) -> Result<Exit, Error> {
    let path = match (named, DataDir::of(settings, None)?.path) {
        (Some(named), _) => named,
        (None, own) if Store::exists_in(&own) => own,
        (None, _) => embedded::folder_path()?,
    };
    let salvaged = Store::salvage(&path, wall_clock())?;
    salvaged.iter().try_for_each(|_| crate::package::give_to_owner_of_folder(&path))?;
    settings.output.print(&serde_json::json!({ "data_dir": path, "salvaged": salvaged }), || {
        let Some(Salvaged { damage, kept_in, jobs, jobs_submitted, jobs_cancelled, all_tokens_revoked }) = &salvaged else {
            return format!("The records in {} are whole, and nothing was changed.", path.display());
        };
        let cancelled = (*jobs_cancelled > 0).then(|| format!("{} had not ended at the point of loss, and now count as cancelled.", count(*jobs_cancelled, "job")));
        let tokens = all_tokens_revoked.then(|| "Nothing showed which tokens were still valid, so all are revoked. `farm init` makes new ones.".to_owned());
        let lines = [
            Some(format!("{damage}.")),
            Some(format!("Salvaged {}. The farm had had {jobs_submitted}, counting any that were deleted. The damaged files are in {}.", count(*jobs, "job"), kept_in.display())),
            cancelled,
            tokens,
            Some("Sweeps and drained devices are as they were at that point. The farm can be started again.".into()),
        ];
        lines.into_iter().flatten().collect::<Vec<_>>().join("\n")
    })?;
    Ok(Exit::Done)
}
