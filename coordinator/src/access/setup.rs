//! `farm init`'s work on a store that no coordinator has open.

use std::fs;
use std::path::{Path, PathBuf};

use farm_model::{Credential, Role, TokenName};

use super::Access;
use crate::clock::wall_clock;
use crate::error::RequestError;
use crate::store::{Identity, IdentityError, Store, StoreError, at, write_durably};

/// This file is there until the tokens have been shown.
const UNFINISHED: &str = "init-unfinished";

pub struct Setup {
    /// The file that other programs need in order to trust this coordinator.
    pub certificate: PathBuf,
    /// The last `farm init` was cut short, so nobody may have seen the tokens that it made.
    pub follows_unfinished: bool,
    store: Store,
    access: Access,
}

impl Setup {
    pub fn new(store: Store, identity: Identity) -> Result<Self, IdentityError> {
        let marker = store.data_dir().join(UNFINISHED);
        let follows_unfinished = marker.exists();
        write_durably(&marker, "")?;
        let certificate = identity.save(store.data_dir())?;
        let access = Access::new(&store, Some(identity))?;
        Ok(Self { certificate, follows_unfinished, access, store })
    }

    /// Call it once the tokens have been shown.
    pub fn finish(data_dir: &Path) -> Result<(), StoreError> {
        let marker = data_dir.join(UNFINISHED);
        fs::remove_file(&marker).map_err(at(&marker))
    }

    /// The role of a credential that this farm would accept.
    pub fn role_of(&self, credential: &Credential) -> Option<Role> {
        Some(self.access.authenticate(Some(&credential.secret)).ok()?.token.role)
    }

    pub fn has_token(&self, role: Role) -> bool {
        let tokens = self.access.tokens();
        tokens.iter().any(|token| token.role == role && token.lapse(wall_clock()).is_none())
    }

    /// A token named after its role, with a number where that name is taken.
    pub fn issue(&self, role: Role) -> Result<Credential, RequestError> {
        let mut name = TokenName::from(&role.to_string());
        let mut number = 1;
        while self.access.is_valid(&name) {
            number += 1;
            name = TokenName::from(&format!("{role}-{number}"));
        }
        Ok(self.access.create(&self.store, name, role, None, false)?.1)
    }
}
