//! Browsers that have signed in. A session stands for its token, so it ends with that too.
//!
//! They are kept only in memory, so neither a backup nor a stolen disk holds one.

use std::collections::HashMap;
use std::time::Duration;

use farm_model::Digest;
use parking_lot::Mutex;

use super::{Access, Caller, READERS, digest_of};
use crate::clock::wall_clock;
use crate::error::{RequestError, refuse};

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
    /// Gives the new session's key.
    pub fn sign_in(&self, shown: &str) -> Result<String, RequestError> {
        let token = digest_of(shown);
        let now = wall_clock();
        self.holder_of(&token)
            .and_then(|caller| caller.require(READERS))
            .inspect_err(|_| _ = self.refusals.inc())?;
        let mut sessions = self.sessions.0.lock();
        sessions.retain(|_, session| session.ends_at > now);
        let own = sessions.iter().filter(|(_, session)| session.token == token);
        let oldest =
            own.clone().min_by_key(|(_, session)| session.ends_at).map(|(key, _)| key.clone());
        if let Some(oldest) = oldest.filter(|_| own.count() >= MAX_FOR_A_TOKEN) {
            sessions.remove(&oldest);
        }
        let key = Digest::of(rand::random::<[u8; 32]>()).to_string();
        let ends_at = now + SESSION_LASTS.as_millis() as u64;
        sessions.insert(Digest::of(&key), Session { token, ends_at });
        Ok(key)
    }

    pub fn sign_out(&self, key: &str) {
        self.sessions.0.lock().remove(&Digest::of(key));
    }

    pub fn in_session(&self, key: &str) -> Result<Caller, RequestError> {
        match self.sessions.0.lock().get(&Digest::of(key)) {
            Some(session) if session.ends_at > wall_clock() => self.holder_of(&session.token),
            _ => refuse!(Unauthenticated, "your session has ended"),
        }
    }
}
