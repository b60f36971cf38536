//! Where tokens are kept on a host.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use farm_files::Draft;
use farm_model::Credential;

use crate::disk::read_text;
use crate::error::Error;
use crate::location::{Location, usual_folders};
use crate::notice::{Notice, OnNotice};

pub(crate) const TOKEN_VARIABLE: &str = "FARM_TOKEN";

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

/// `origin` says in an error where the text came from.
pub fn parse(text: &str, origin: impl std::fmt::Display) -> Result<Credential, Error> {
    text.parse().map_err(|error| Error::Setting(format!("{origin}: {error}")))
}

pub fn read(file: &Path) -> Result<Credential, Error> {
    // The likeliest slip is to give the token itself, and the error must not repeat it.
    if file.to_string_lossy().parse::<Credential>().is_ok() {
        return Err(Error::Setting(format!(
            "--token-file takes a file; a token itself goes in {TOKEN_VARIABLE}"
        )));
    }
    parse(&read_text(file)?, file.display())
}

pub(crate) fn find(location: &Location, holder: Holder) -> Result<Option<Credential>, Error> {
    if let Some(file) = &location.token_file {
        return read(file).map(Some);
    }
    if let Some(text) = env::var(TOKEN_VARIABLE).ok().filter(|text| !text.trim().is_empty()) {
        return parse(&text, TOKEN_VARIABLE).map(Some);
    }
    let mut files = location.token_folders.iter().map(|folder| holder.file_in(folder));
    files.find(|file| file.exists()).map(|file| read(&file)).transpose()
}

/// Where a new token goes.
pub fn file_for(location: &Location, holder: Holder) -> PathBuf {
    location.token_file.clone().unwrap_or_else(|| holder.file_in(&location.token_folders[0]))
}

/// A token that was there before is kept beside it, since it may be another farm's only admin's.
pub fn write(file: &Path, credential: &Credential, on_notice: &OnNotice) -> Result<(), Error> {
    let file = std::path::absolute(file).map_err(Error::at(file))?;
    let folder = file.parent().unwrap_or(&file);
    fs::create_dir_all(folder).map_err(Error::at(&file))?;
    if file.exists() && read(&file).ok().is_none_or(|old| old.secret != credential.secret) {
        fs::rename(&file, previous(&file)).map_err(Error::at(&file))?;
        on_notice(Notice::EarlierTokenMoved(previous(&file)));
    }
    let not_saved = |path: &Path, source| Error::TokenNotSaved { path: path.into(), source };
    let draft = Draft::new_in(folder).map_err(|error| not_saved(folder, error))?;
    writeln!(draft.file(), "{}", credential.reveal())
        .and_then(|()| draft.persist(&file))
        .map_err(|error| not_saved(&file, error))
}

fn previous(file: &Path) -> PathBuf {
    format!("{}.old", file.display()).into()
}

/// Every file that may hold a token of this user, now or later.
pub fn possible_files(location: &Location) -> Vec<PathBuf> {
    let folders = location.token_folders.iter().cloned().chain(usual_folders());
    let files = folders
        .flat_map(|folder| [Holder::User, Holder::Agent].map(|holder| holder.file_in(&folder)));
    files.chain(location.token_file.clone()).flat_map(|file| [previous(&file), file]).collect()
}
