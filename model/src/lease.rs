use super::{ClassId, DeviceId, EncodedOutcome, JobId, Trial, api_enum};
use crate::wire::{Wire, WireError};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LeaseId(pub u64);

impl Wire<u64> for LeaseId {
    fn to_wire(self) -> u64 {
        self.0
    }

    fn from_wire(number: u64) -> Result<Self, WireError> {
        Ok(Self(number))
    }
}

#[derive(Clone, Debug, PartialEq, Wire)]
pub struct Ticket {
    pub lease: LeaseId,
    pub job: JobId,
    pub class: ClassId,
    pub device: DeviceId,
    pub trial: Trial,
    pub seal: Vec<u8>,
}

api_enum!(Disposition { Done, Returned, Aborted });

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct Report {
    pub lease: LeaseId,
    pub disposition: Disposition,
    pub outcome: EncodedOutcome,
}
