//! Browsers that have signed in. A session stands for its token, so it ends with that too.
//!
//! They are kept only in memory, so neither a backup nor a stolen disk holds one.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use farm_model::Digest;

use super::{Access, Caller, READERS, digest_of};
use crate::clock::wall_clock;
use crate::error::RequestError;

pub const SESSION_LASTS: Duration = Duration::from_secs(7 * 24 * 3600);
/// A further one ends that token's oldest.
const MAX_FOR_A_TOKEN: usize = 256;

struct Session {
    token: Digest,
    ends_at: u64,
}

/// By the digest of their key.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Digest, Session>>);

impl Access {
    fn sessions(&self) -> MutexGuard<'_, HashMap<Digest, Session>> {
        self.sessions.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the new session's key.
    pub fn sign_in(&self, shown: &str) -> Result<String, RequestError> {
        let token = digest_of(shown);
        let now = wall_clock();
        self.holder_of(&token)
            .and_then(|caller| caller.require(READERS))
            .inspect_err(|_| _ = self.refusals.inc())?;
        let mut sessions = self.sessions();
        sessions.retain(|_, session| session.ends_at > now);
        let own = sessions.iter().filter(|(_, session)| session.token == token);
        let oldest =
            own.clone().min_by_key(|(_, session)| session.ends_at).map(|(key, _)| key.clone());
        if let Some(oldest) = oldest.filter(|_| own.count() >= MAX_FOR_A_TOKEN) {
            sessions.remove(&oldest);
        }
        let key = Digest::of(rand::random::<[u8; 32]>()).to_string();
        sessions.insert(
            Digest::of(&key),
            Session { token, ends_at: now + SESSION_LASTS.as_millis() as u64 },
        );
        Ok(key)
    }

    pub fn sign_out(&self, key: &str) {
        self.sessions().remove(&Digest::of(key));
    }

    pub fn in_session(&self, key: &str) -> Result<Caller, RequestError> {
        let token = self
            .sessions()
            .get(&Digest::of(key))
            .filter(|session| session.ends_at > wall_clock())
            .map(|session| session.token.clone());
        self.holder_of(
            &token.ok_or_else(|| RequestError::Unauthenticated("your session has ended".into()))?,
        )
    }
}
