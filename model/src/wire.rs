//! Conversion between the farm's own types and the generated API types.

use std::collections::{BTreeMap, HashMap};

pub(crate) use farm_derive::Wire;
use farm_expr::{Bindings, Value};
use farm_proto::v1 as api;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum WireError {
    #[error("the message has no {0}")]
    Missing(&'static str),
    #[error("the message holds a {0} that this version of farm does not know")]
    Unknown(&'static str),
    #[error("the message holds a malformed {0}")]
    Malformed(&'static str),
}

/// A type that travels, and is stored, as the API type `W`.
pub trait Wire<W>: Sized {
    fn to_wire(self) -> W;
    fn from_wire(wire: W) -> Result<Self, WireError>;
}

/// Protobuf makes every nested message optional. An absent one reads as an empty one.
macro_rules! wire_required {
    ($name:ty, $api:ty) => {
        impl $crate::wire::Wire<Option<$api>> for $name {
            fn to_wire(self) -> Option<$api> {
                Some($crate::wire::Wire::<$api>::to_wire(self))
            }
            fn from_wire(wire: Option<$api>) -> Result<Self, $crate::wire::WireError> {
                $crate::wire::Wire::<$api>::from_wire(wire.unwrap_or_default())
            }
        }
    };
}

pub(crate) use wire_required;

macro_rules! wire_unchanged {
    ($($plain:ty),*) => {$(
        impl Wire<$plain> for $plain {
            fn to_wire(self) -> Self {
                self
            }
            fn from_wire(wire: Self) -> Result<Self, WireError> {
                Ok(wire)
            }
        }
    )*};
}

wire_unchanged!(bool, u8, u32, i32, i64, u64, f64, String);

impl<W, T: Wire<W>> Wire<Option<W>> for Option<T> {
    fn to_wire(self) -> Option<W> {
        self.map(T::to_wire)
    }

    fn from_wire(wire: Option<W>) -> Result<Self, WireError> {
        wire.map(T::from_wire).transpose()
    }
}

impl<W, T: Wire<W>> Wire<Vec<W>> for Vec<T> {
    fn to_wire(self) -> Vec<W> {
        self.into_iter().map(T::to_wire).collect()
    }

    fn from_wire(wire: Vec<W>) -> Result<Self, WireError> {
        wire.into_iter().map(T::from_wire).collect()
    }
}

impl<W, K: Wire<String> + Ord, T: Wire<W>> Wire<HashMap<String, W>> for BTreeMap<K, T> {
    fn to_wire(self) -> HashMap<String, W> {
        self.into_iter().map(|(key, value)| (key.to_wire(), value.to_wire())).collect()
    }

    fn from_wire(wire: HashMap<String, W>) -> Result<Self, WireError> {
        let entry = |(key, value)| Ok((K::from_wire(key)?, T::from_wire(value)?));
        wire.into_iter().map(entry).collect()
    }
}

impl Wire<api::Bindings> for Bindings {
    fn to_wire(self) -> api::Bindings {
        let binding = |(name, value)| {
            let value = match value {
                Value::Int(n) => api::binding::Value::Integer(n),
                Value::Float(x) => api::binding::Value::Real(x),
                Value::Text(text) => api::binding::Value::Text(text.to_string()),
            };
            api::Binding { name, value: Some(value) }
        };
        api::Bindings { items: self.into_iter().map(binding).collect() }
    }

    fn from_wire(wire: api::Bindings) -> Result<Self, WireError> {
        let binding = |item: api::Binding| {
            let value = match item.value.ok_or(WireError::Missing("value for a binding"))? {
                api::binding::Value::Integer(n) => Value::Int(n),
                api::binding::Value::Real(x) => Value::Float(x),
                api::binding::Value::Text(text) => Value::Text(text.into()),
            };
            Ok((item.name, value))
        };
        wire.items.into_iter().map(binding).collect()
    }
}
wire_required!(Bindings, api::Bindings);
