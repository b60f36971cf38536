use std::fmt;
use std::str::FromStr;

use regex::Regex;
use serde::Serialize;

use super::{Digest, api_enum, id_type};
use crate::text::without_bom;
use crate::wire::Wire;

id_type!(TokenName);
api_enum!(Role { Viewer, Submitter, Admin, Agent });

impl TokenName {
    pub fn is_well_formed(&self) -> bool {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
        (1..=64).contains(&self.len()) && self.chars().all(allowed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Token {
    pub name: TokenName,
    pub role: Role,
    pub created_at: u64,
    pub expires_at: Option<u64>,
    pub revoked_at: Option<u64>,
    pub drivers: bool,
}

impl Token {
    pub fn may_bring_drivers(&self) -> bool {
        self.drivers || self.role == Role::Admin
    }

    /// Why it no longer works at this time.
    pub fn lapse(&self, now: u64) -> Option<&'static str> {
        let expired = self.expires_at.filter(|time| *time <= now).map(|_| "expired");
        self.revoked_at.map(|_| "revoked").or(expired)
    }
}

const PREFIX: &str = "farm1_";
const SECRET_DIGITS: usize = 32;

/// A token as it is pasted: `farm1_SECRET_PIN@HOST:PORT`.
#[derive(Clone, PartialEq)]
pub struct Credential {
    pub secret: String,
    /// The digest of the coordinator's public key, or of its issuer's.
    pub pin: Digest,
    pub address: String,
}

/// It never repeats the text, which may hold most of a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "this is not a whole token, which looks like {PREFIX}…@HOST:PORT; \
     an admin makes one with `farm token create`"
)]
pub struct MalformedToken;

impl Credential {
    pub fn new(randomness: u128, pin: Digest, address: String) -> Self {
        Self { secret: format!("{randomness:0SECRET_DIGITS$x}"), pin, address }
    }

    pub fn reveal(&self) -> String {
        format!("{PREFIX}{}_{}@{}", self.secret, self.pin, self.address)
    }

    /// For a message that repeats what was typed, which may be a token in the wrong place.
    pub fn redact(message: &str) -> String {
        let token = Regex::new(&format!("(?i){PREFIX}[0-9a-f][0-9a-f_]*")).expect("it is valid");
        token.replace_all(message, format!("{PREFIX}…")).into()
    }
}

impl fmt::Debug for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a token for {}", self.address)
    }
}

impl FromStr for Credential {
    type Err = MalformedToken;

    /// Mail and chat break long lines, so space counts for nothing anywhere in it.
    fn from_str(text: &str) -> Result<Self, MalformedToken> {
        let text = without_bom(&text.replace(char::is_whitespace, "")).to_lowercase();
        let parse = || {
            let (secret, rest) = text.strip_prefix(PREFIX)?.split_once('_')?;
            let (pin, address) = rest.split_once('@')?;
            let (pin, (host, port)) = (Digest::from(pin), address.rsplit_once(':')?);
            let is_whole = secret.len() == SECRET_DIGITS
                && secret.chars().all(|c| c.is_ascii_hexdigit())
                && pin.is_well_formed()
                && !host.is_empty()
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c))
                && port.parse::<u16>().is_ok();
            is_whole.then(|| Self { secret: secret.into(), pin, address: address.into() })
        };
        parse().ok_or(MalformedToken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn credential() -> Credential {
        Credential::new(7, Digest::of("key"), "[::1]:7411".into())
    }

    #[test]
    fn token_survives_being_pasted() {
        let text = credential().reveal();
        let wrapped = format!("\u{feff} {}\r\n  {}\r\n\r\n", &text[..70], &text[70..]);
        for pasted in [text.to_uppercase(), wrapped, text] {
            assert_eq!(pasted.parse(), Ok(credential()));
        }
    }

    #[test]
    fn token_that_lost_a_part_of_its_secret_or_pin_is_refused() {
        let text = credential().reveal();
        for lost in 0..=text.find('@').unwrap() {
            let damaged = [&text[..lost], &text[lost + 1..]].concat();
            assert_eq!(damaged.parse::<Credential>(), Err(MalformedToken));
            assert_eq!(text[..=lost].parse::<Credential>(), Err(MalformedToken));
        }
    }
}
