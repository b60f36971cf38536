//! Forms that specs and suites write their values in.

use std::fmt;
use std::marker::PhantomData;

use farm_expr::{Bindings, Value};
use indexmap::IndexMap;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

/// A number, or a string that holds an expression.
pub type Formula = Spanned<Value>;
pub type Table<T> = IndexMap<Spanned<String>, T>;

pub fn bindings(table: &Table<Spanned<Value>>) -> Bindings {
    table.iter().map(|(name, value)| (name.to_string(), value.get_ref().clone())).collect()
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected a value or a list of values")]
pub enum Many<T> {
    One(T),
    List(Vec<T>),
}

impl<T> Default for Many<T> {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl<T> Many<T> {
    pub fn items(&self) -> &[T] {
        match self {
            Self::One(item) => std::slice::from_ref(item),
            Self::List(items) => items,
        }
    }
}

/// A string, or else a list or a table. An untagged enum would lose the places inside that.
pub enum TextOr<T> {
    Text(String),
    Other(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(TextOrVisitor(PhantomData))
    }
}

struct TextOrVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for TextOrVisitor<T> {
    type Value = TextOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, or a list or table in brackets")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(TextOr::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(list)).map(TextOr::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(table)).map(TextOr::Other)
    }
}

/// The first of a table's keys that is given, although it is none of the `allowed` words.
pub fn stray_key(keys: &[(&'static str, bool)], allowed: &str) -> Option<&'static str> {
    let is_stray = |key| !allowed.split(' ').any(|known| known == key);
    keys.iter().find(|(key, is_given)| *is_given && is_stray(*key)).map(|(key, _)| *key)
}
