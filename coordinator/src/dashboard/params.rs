//! The values of an address's query, or of a posted form.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use maud::{Markup, html};
use strum::VariantNames;

use crate::error::RequestError;

/// An empty value counts as none, since that is what an untouched field sends.
#[derive(Clone, Default)]
pub struct Params(BTreeMap<String, String>);

pub fn whole_number(text: &str, what: &str) -> Result<u64, RequestError> {
    text.parse().map_err(|_| {
        RequestError::Invalid(format!("{what} must be a whole number, and `{text:.80}` is none"))
    })
}

/// Every word of `query` must be in `text`, which is in lower case. NAME=VALUE must be a whole word there.
pub fn matches(text: &str, query: &str) -> bool {
    let is_there = |word: &str| match word.contains('=') && !word.ends_with('=') {
        true => text.split([' ', ',']).any(|own| own == word),
        false => text.contains(word),
    };
    query.to_lowercase().split_whitespace().all(is_there)
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::parse(parts.uri.query().unwrap_or_default().as_bytes()))
    }
}

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        let pairs = form_urlencoded::parse(encoded)
            .map(|(name, value)| (name.into(), value.trim().to_owned()));
        Self(pairs.filter(|(_, value)| !value.is_empty()).collect())
    }

    pub fn text(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn number(&self, name: &str) -> Result<Option<u64>, RequestError> {
        self.0.get(name).map(|text| whole_number(text, &format!("`{name}`"))).transpose()
    }

    pub fn word<T: FromStr + VariantNames>(&self, name: &str) -> Result<Option<T>, RequestError> {
        let unknown =
            |_| RequestError::Invalid(format!("`{name}` is one of {}", T::VARIANTS.join(", ")));
        self.0.get(name).map(|text| text.parse().map_err(unknown)).transpose()
    }

    /// An address on this dashboard to go on to. Anything else gives the overview.
    pub fn own_path(&self, name: &str) -> &str {
        let path = self.text(name);
        let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
        if path.starts_with('/') && !path.starts_with("//") && is_plain { path } else { "/" }
    }

    /// A link to the same page with some values changed.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        let kept = self.0.iter().map(|(name, value)| (&**name, &**value));
        let kept = kept.filter(|(name, _)| changes.iter().all(|(changed, _)| changed != name));
        let all = kept.chain(changes.iter().copied()).filter(|(_, value)| !value.is_empty());
        format!("?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(all).finish())
    }

    /// The address of another page, with the same values.
    pub fn at(&self, path: &str) -> String {
        if self.0.is_empty() { path.into() } else { format!("{path}{}", self.with(&[])) }
    }

    pub fn field(&self, name: &str, label: &str) -> Markup {
        html! { label { (label) input name=(name) value=(self.text(name)); } }
    }

    /// `none` is the text of the first choice, which sets no value.
    pub fn choice(
        &self,
        name: &str,
        label: &str,
        none: &str,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Markup {
        html! { label { (label) select name=(name) {
            option value="" { (none) }
            @for value in values { @let value = value.as_ref(); option value=(value) selected[value == self.text(name)] { (value) } }
        } } }
    }

    /// The page of `all` that `from` asks for, with links to those before and after it.
    pub fn page<'a, T>(
        &self,
        all: &'a [T],
        size: usize,
    ) -> Result<(&'a [T], Markup), RequestError> {
        let from = (self.number("from")?.unwrap_or(0) as usize).min(all.len().saturating_sub(1));
        let end = all.len().min(from + size);
        let to = |from: usize| self.with(&[("from", &from.to_string())]);
        let links = html! { @if all.len() > end - from { p.pager {
            @if from > 0 { a rel="prev" href=(to(from.saturating_sub(size))) { "← Previous" } }
            span { (from + 1) " to " (end) " of " (all.len()) }
            @if end < all.len() { a rel="next" href=(to(end)) { "Next →" } }
        } } };
        Ok((&all[from..end], links))
    }
}
