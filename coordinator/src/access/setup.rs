//! `farm init`'s work on a store that no coordinator has open.

use std::path::PathBuf;

use farm_model::{Credential, Role, TokenName};

use super::Access;
use crate::clock::wall_clock;
use crate::error::RequestError;
use crate::store::{Identity, IdentityError, Store};

pub struct Setup {
    /// The file that other programs need in order to trust this coordinator.
    pub certificate: PathBuf,
    store: Store,
    access: Access,
}

impl Setup {
    pub fn new(store: Store, identity: Identity) -> Result<Self, IdentityError> {
        let certificate = identity.save(store.data_dir())?;
        Ok(Self { certificate, access: Access::new(&store, Some(identity))?, store })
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
