//! Checks the token that comes with a gRPC call or a request for a page.

use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use farm_model::Role;

use super::{Access, Caller};
use crate::error::RequestError;

/// Programs send a bearer token, and browsers the token as a password.
fn token_in(headers: &HeaderMap) -> Option<String> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return Some(value.trim().into());
    }
    let pair = String::from_utf8(BASE64_STANDARD.decode(value).ok()?).ok()?;
    Some(pair.split_once(':')?.1.into())
}

impl Access {
    pub fn admit(&self, headers: &HeaderMap, roles: &[Role]) -> Result<Caller, RequestError> {
        self.authenticate(token_in(headers).as_deref())
            .and_then(|caller| caller.require(roles))
            .inspect_err(|refusal| {
                self.refusals.inc();
                tracing::debug!("refused a request: {refusal}");
            })
    }
}
