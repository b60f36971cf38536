//! Where tokens are kept on a host.

use std::path::{Path, PathBuf};
use std::{env, fs};

use farm_workload::model::Credential;
use farm_workload::spec::bundle::Files;

use crate::error::{Error, at};
use crate::settings::{Disk, Settings};

/// One host often has both: an agent's token must not become its user's, nor the reverse.
#[derive(Clone, Copy, PartialEq)]
pub enum Holder {
    User,
    Agent,
}

impl Holder {
    pub fn file_in(self, folder: &Path) -> PathBuf {
        folder.join(match self {
            Self::User => "token",
            Self::Agent => "agent.token",
        })
    }
}

pub fn parse(text: &str, origin: impl std::fmt::Display) -> Result<Credential, Error> {
    text.parse().map_err(|error| Error::Usage(format!("{origin}: {error}")))
}

pub fn read(file: &Path) -> Result<Credential, Error> {
    // The likeliest slip is to give the token itself, and the error must not repeat it.
    if file.to_string_lossy().parse::<Credential>().is_ok() {
        return Err(Error::Usage(
            "--token-file takes a file; a token itself goes in FARM_TOKEN".into(),
        ));
    }
    parse(&Disk.read_text(file).map_err(at(file))?, file.display())
}

pub fn find(settings: &Settings, holder: Holder) -> Result<Option<Credential>, Error> {
    if let Some(file) = &settings.token_file {
        return read(file).map(Some);
    }
    if let Some(text) = env::var("FARM_TOKEN").ok().filter(|text| !text.trim().is_empty()) {
        return parse(&text, "FARM_TOKEN").map(Some);
    }
    let mut files = settings.folders.iter().map(|folder| holder.file_in(folder));
    files.find(|file| file.exists()).map(|file| read(&file)).transpose()
}

/// Where a new token goes.
pub fn file_for(settings: &Settings, holder: Holder) -> PathBuf {
    settings.token_file.clone().unwrap_or_else(|| holder.file_in(&settings.folders[0]))
}

/// A token that was there before is kept beside it, since it may be another farm's only admin's.
pub fn write(file: &Path, credential: &Credential) -> Result<(), Error> {
    let file = std::path::absolute(file).map_err(at(file))?;
    file.parent().map_or(Ok(()), fs::create_dir_all).map_err(at(&file))?;
    if file.exists() && read(&file).ok().is_none_or(|old| old.secret != credential.secret) {
        fs::rename(&file, previous(&file)).map_err(at(&file))?;
        crate::show::note(&format!("the earlier token is now {}", previous(&file).display()));
    }
    Ok(farm_coordinator::write_durably(&file, &credential.reveal())?)
}

fn previous(file: &Path) -> PathBuf {
    format!("{}.old", file.display()).into()
}

/// Every file that may hold a token of this user, now or later.
pub fn places(settings: &Settings) -> Vec<PathBuf> {
    let folders = settings.folders.iter().cloned().chain(crate::settings::usual_folders());
    let files =
        folders.flat_map(|folder| [Holder::User, Holder::Agent].map(|it| it.file_in(&folder)));
    files.chain(settings.token_file.clone()).flat_map(|file| [previous(&file), file]).collect()
}
