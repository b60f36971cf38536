//! The farm's records. Each converts to a message of the API, whose comments describe the fields.
//! Where a message has fields for every kind of job, the record has an enum.

mod access;
mod bundle;
mod capture;
mod class;
mod conformance;
mod device;
mod driver;
mod evidence;
mod export;
mod fuzzing;
mod gemm_library;
mod generated;
mod history;
mod job;
mod job_state;
mod lease;
mod library;
pub mod migration;
mod outcome;
mod precision;
mod problem;
mod reason;
mod remark;
mod result;
pub mod selector;
mod session;
mod status;
mod store;
mod subject;
mod sweep;
pub mod text;
mod timing;
mod trial;
mod tuning;
mod verification;
pub mod wire;

pub use access::*;
pub use bundle::*;
pub use capture::*;
pub use class::*;
pub use conformance::*;
pub use device::*;
pub use driver::*;
pub use evidence::*;
pub use export::*;
pub use fuzzing::*;
pub use gemm_library::*;
pub use generated::*;
pub use history::*;
pub use job::*;
pub use job_state::*;
pub use lease::*;
pub use library::*;
pub use outcome::*;
pub use precision::*;
pub use problem::*;
pub use reason::*;
pub use remark::*;
pub use result::*;
pub use session::*;
pub use status::*;
pub use store::*;
pub use subject::*;
pub use sweep::*;
pub use timing::*;
pub use trial::*;
pub use tuning::*;
pub use verification::*;

/// Defines a string type that cannot be mixed up with other ids.
macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        pub struct $name(std::sync::Arc<str>);

        impl<T: AsRef<str> + ?Sized> From<&T> for $name {
            fn from(text: &T) -> Self {
                Self(text.as_ref().into())
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;
            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }

        impl $crate::wire::Wire<String> for $name {
            fn to_wire(self) -> String {
                self.0.to_string()
            }
            fn from_wire(text: String) -> Result<Self, $crate::wire::WireError> {
                Ok(Self(text.into()))
            }
        }
    };
}

/// Defines an enum with the API enum's name and variants, spelled in kebab case for people.
/// The first variant is the default, which an unspecified value takes.
macro_rules! api_enum {
    ($name:ident { $first:ident $(, $rest:ident)* $(,)? }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
        pub enum $name {
            #[default]
            $first,
            $($rest),*
        }

        impl $crate::wire::Wire<i32> for $name {
            fn to_wire(self) -> i32 {
                match self {
                    Self::$first => farm_proto::v1::$name::$first as i32,
                    $(Self::$rest => farm_proto::v1::$name::$rest as i32),*
                }
            }
            fn from_wire(number: i32) -> Result<Self, $crate::wire::WireError> {
                use farm_proto::v1::$name as Api;
                match Api::try_from(number) {
                    Ok(Api::Unspecified | Api::$first) => Ok(Self::$first),
                    $(Ok(Api::$rest) => Ok(Self::$rest),)*
                    Err(_) => Err($crate::wire::WireError::Unknown(stringify!($name))),
                }
            }
        }
    };
}

use api_enum;
use id_type;

id_type!(
    /// A BLAKE3 hash in hexadecimal. It names a blob.
    Digest
);

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        blake3::hash(bytes.as_ref()).into()
    }

    /// The digest of a value's JSON form.
    pub fn of_json(value: &impl serde::Serialize) -> Self {
        Self::of(serde_json::to_vec(value).expect("records have string keys"))
    }

    /// Whether this has a digest's form, and so is safe to use as a file name.
    pub fn is_well_formed(&self) -> bool {
        blake3::Hash::from_hex(self.as_bytes()).is_ok()
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        hash.to_hex().as_str().into()
    }
}
