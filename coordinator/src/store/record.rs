//! The values that the store keeps, each as the API's message of its name.

use farm_model::wire::Wire;
use prost::Message;

use super::error::StoreError;

pub trait Record: Wire<<Self as Record>::Message> {
    type Message: Message + Default;
}

macro_rules! records {
    ($($name:ident),*) => {
        $(impl Record for farm_model::$name { type Message = farm_proto::v1::$name; })*
    };
}
records!(
    DeviceRecord,
    Host,
    Job,
    JobDefinition,
    JobEvidence,
    JobPriors,
    Sweep,
    SweepRun,
    Token,
    TrialResult
);

pub fn encode(record: impl Record) -> Vec<u8> {
    record.to_wire().encode_to_vec()
}

pub fn decode<T: Record>(bytes: &[u8]) -> Result<T, StoreError> {
    Ok(T::from_wire(T::Message::decode(bytes)?)?)
}

pub fn decode_all<T: Record>(
    values: impl Iterator<Item = sled::Result<sled::IVec>>,
) -> Result<Vec<T>, StoreError> {
    values.map(|value| decode(&value?)).collect()
}
