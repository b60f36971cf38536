//! Who is calling, and what they may do.

mod headers;
mod rules;
mod sessions;
pub mod setup;

use std::collections::HashMap;
use std::convert::Infallible;

use farm_model::{Credential, Digest, Job, Role, Token, TokenName};
use parking_lot::{Mutex, RwLock};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub use self::rules::roles_for;
pub use self::sessions::SESSION_LASTS;
use crate::clock::{next_of, wait_until, wall_clock};
use crate::error::{RequestError, refuse};
use crate::store::{Identity, IdentityError, Store, StoreError};

/// The roles that may look at devices, jobs, results and sweeps.
pub const READERS: &[Role] = &[Role::Viewer, Role::Submitter, Role::Admin];
const MAX_TOKENS: usize = 10_000;

#[derive(Clone)]
pub struct Caller {
    pub token: Token,
    /// Nobody is checked on this farm.
    pub is_trusted: bool,
    lapsed: CancellationToken,
}

impl Caller {
    fn of(token: Token) -> Self {
        Self { token, is_trusted: false, lapsed: CancellationToken::new() }
    }

    fn trusted() -> Self {
        let token = Token { name: "local".into(), role: Role::Admin, ..Token::default() };
        Self { is_trusted: true, ..Self::of(token) }
    }

    /// Resolves once the token is revoked or has expired.
    pub fn lapse(&self) -> impl Future<Output = RequestError> + Send + use<> {
        let token = self.token.clone();
        let lapsed = self.lapsed.clone();
        async move {
            lapsed.cancelled().await;
            refusal(&token, token.lapse(wall_clock()).unwrap_or("revoked"))
        }
    }

    /// On a farm without tokens nobody has, though everyone may do what an admin does.
    pub fn has_admins_token(&self) -> bool {
        self.token.role == Role::Admin && !self.is_trusted
    }

    pub fn require(self, roles: &[Role]) -> Result<Self, RequestError> {
        if self.is_trusted || roles.contains(&self.token.role) {
            return Ok(self);
        }
        let needed: Vec<_> = roles.iter().map(Role::to_string).collect();
        let Token { name, role, .. } = &self.token;
        refuse!(
            Forbidden,
            "the token `{name}` has the role {role}, and this needs {}",
            needed.join(" or ")
        )
    }

    pub fn may_steer(&self, job: &Job) -> Result<(), RequestError> {
        if self.token.role == Role::Admin || self.token.name == job.owner {
            return Ok(());
        }
        refuse!(Forbidden, "job {} is `{}`'s; ask them, or an admin", job.id.short(), job.owner)
    }
}

fn digest_of(token_or_secret: &str) -> Digest {
    let whole = token_or_secret.parse::<Credential>();
    Digest::of(whole.map_or(token_or_secret.to_owned(), |whole| whole.secret))
}

fn refusal(token: &Token, lapse: &str) -> RequestError {
    RequestError::TokenLapsed(format!(
        "the token `{}` is {lapse}; get a new one from an admin",
        token.name
    ))
}

/// The farm's tokens. With no identity there are none, and every caller is trusted.
#[derive(Default)]
pub struct Access {
    pub identity: Option<Identity>,
    /// By the digest of their secret.
    callers: RwLock<HashMap<Digest, Caller>>,
    /// Held through a change's sync, which callers need not wait for.
    changing: Mutex<()>,
    tokens_changed: Notify,
    sessions: sessions::Sessions,
    /// Counts the requests that it has refused.
    pub refusals: Counter,
}

impl Access {
    pub fn new(store: &Store, identity: Option<Identity>) -> Result<Self, IdentityError> {
        let tokens = store.tokens()?;
        // Otherwise losing a folder would open a secured farm to all of its host's users.
        if identity.is_none() && !tokens.is_empty() {
            return Err(IdentityError::Certificate(format!(
                "this farm has tokens, but {} is gone; restore it, or run `farm init`",
                store.data_dir().join(crate::store::TLS_FOLDER).display()
            )));
        }
        let callers = tokens.into_iter().map(|(digest, token)| (digest, Caller::of(token)));
        Ok(Self { identity, callers: RwLock::new(callers.collect()), ..Self::default() })
    }

    /// What others call a port of the coordinator's.
    pub fn url_of(&self, address: std::net::SocketAddr) -> String {
        match self.identity.as_ref().map(|identity| identity.address.rsplit_once(':')) {
            None => format!("http://{address}"),
            Some(Some((host, _))) if !address.ip().is_loopback() => {
                format!("https://{host}:{}", address.port())
            }
            Some(_) => format!("https://{address}"),
        }
    }

    /// `shown` is a whole token, or its secret.
    fn authenticate(&self, shown: Option<&str>) -> Result<Caller, RequestError> {
        if self.identity.is_none() {
            return Ok(Caller::trusted());
        }
        let Some(shown) = shown else {
            refuse!(
                Unauthenticated,
                "this farm needs a token; an admin makes one with `farm token create`"
            )
        };
        self.holder_of(&digest_of(shown))
    }

    fn holder_of(&self, secret: &Digest) -> Result<Caller, RequestError> {
        let Some(caller) = self.callers.read().get(secret).cloned() else {
            refuse!(
                Unauthenticated,
                "this farm does not know the token; get a new one from an admin"
            )
        };
        match caller.token.lapse(wall_clock()) {
            Some(lapse) => Err(refusal(&caller.token, lapse)),
            None => Ok(caller),
        }
    }

    pub fn tokens(&self) -> Vec<Token> {
        let mut tokens: Vec<_> =
            self.callers.read().values().map(|caller| caller.token.clone()).collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        tokens
    }

    fn named(&self, name: &TokenName) -> Option<(Digest, Token)> {
        let callers = self.callers.read();
        let (digest, caller) = callers.iter().find(|(_, caller)| caller.token.name == *name)?;
        Some((digest.clone(), caller.token.clone()))
    }

    pub fn is_valid(&self, name: &TokenName) -> bool {
        self.named(name).is_some_and(|(_, token)| token.lapse(wall_clock()).is_none())
    }

    pub fn create(
        &self,
        store: &Store,
        name: TokenName,
        role: Role,
        valid_for_ms: Option<u64>,
        drivers: bool,
    ) -> Result<(Token, Credential), RequestError> {
        let Some(identity) = &self.identity else {
            refuse!(WrongState, "this farm has no tokens; `farm init` secures a coordinator")
        };
        if !name.is_well_formed() {
            refuse!(Invalid, "a token's name is up to 64 letters, digits, `-`, `_`, `.` and `@`");
        }
        if drivers && ![Role::Submitter, Role::Admin].contains(&role) {
            refuse!(Invalid, "only a token that submits jobs can bring drivers");
        }
        let _alone = self.changing.lock();
        if self.is_valid(&name) {
            refuse!(
                WrongState,
                "there is a token `{name}` already; revoke it first, or choose another name"
            );
        }
        let old = self.named(&name).map(|(digest, _)| digest);
        if old.is_none() && self.callers.read().len() >= MAX_TOKENS {
            refuse!(LimitReached, "there are {MAX_TOKENS} tokens already");
        }
        let credential = identity.new_credential();
        let created_at = wall_clock();
        let expires_at = valid_for_ms.map(|ms| created_at.saturating_add(ms));
        let token = Token { name, role, created_at, expires_at, revoked_at: None, drivers };
        self.replace(store, old, Digest::of(&credential.secret), token.clone())?;
        Ok((token, credential))
    }

    pub fn revoke(&self, store: &Store, name: &TokenName) -> Result<Token, RequestError> {
        let _alone = self.changing.lock();
        let (digest, mut token) = self.named(name).ok_or_else(|| {
            RequestError::NotFound(format!("no token `{name:.64}`; see `farm token list`"))
        })?;
        token.revoked_at.get_or_insert_with(wall_clock);
        self.replace(store, Some(digest.clone()), digest, token.clone())?;
        Ok(token)
    }

    /// Ends whatever the old token has open.
    fn replace(
        &self,
        store: &Store,
        old: Option<Digest>,
        digest: Digest,
        token: Token,
    ) -> Result<(), StoreError> {
        store.put_token(old.as_ref(), &digest, token.clone())?;
        let mut callers = self.callers.write();
        old.and_then(|old| callers.remove(&old)).inspect(|old| old.lapsed.cancel());
        callers.insert(digest, Caller::of(token));
        self.tokens_changed.notify_one();
        Ok(())
    }

    /// Ends the streams of tokens as they expire.
    pub async fn expire(&self) -> Infallible {
        loop {
            let now = wall_clock();
            let next_expiry = self.end_expired(now);
            tokio::select! {
                () = self.tokens_changed.notified() => {}
                () = wait_until(next_expiry, now) => {}
            }
        }
    }

    /// Returns when the next token expires, or `None` if no token depends on the clock.
    fn end_expired(&self, now: u64) -> Option<u64> {
        let mut callers = self.callers.write();
        for caller in callers.values_mut().filter(|caller| caller.token.lapse(now).is_some()) {
            // A new one takes its place, in case it is the clock that is wrong.
            std::mem::take(&mut caller.lapsed).cancel();
        }
        next_of(callers.values().filter_map(|caller| caller.token.expires_at), now)
    }
}
