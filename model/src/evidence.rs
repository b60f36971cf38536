//! What one job has shown wrong, as other jobs see it.

use farm_expr::Bindings;

use super::{ClassId, DeviceId, Digest, Finding, Reason, Status, Topic};
use crate::wire::Wire;

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct Evidence {
    pub name: String,
    pub parameters: Bindings,
    pub problem: Bindings,
    pub code: Digest,
    pub status: Status,
    pub reason: Reason,
    pub class: ClassId,
    pub device: DeviceId,
    pub job_number: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Wire)]
pub struct JobEvidence {
    pub evidence: Vec<Evidence>,
}

impl Evidence {
    pub fn is_from_sanitizer(&self) -> bool {
        self.class.is_empty()
    }

    /// Whether it can be about a job of this name with these parameters, whatever their values.
    pub fn may_concern_job(&self, name: &str, parameters: &Bindings) -> bool {
        self.name == name || self.parameters.keys().any(|own| parameters.contains_key(own))
    }

    /// Whether it can be about this configuration. That is cheap to tell, while only `code` is certain.
    pub fn may_concern(&self, name: &str, parameters: &Bindings) -> bool {
        let agrees = |(name, own)| parameters.get::<String>(name).is_none_or(|other| other == own);
        self.may_concern_job(name, parameters) && self.parameters.iter().all(agrees)
    }

    pub fn finding(&self) -> Finding {
        let topic = if self.is_from_sanitizer() { Topic::Races } else { Topic::Answer };
        Finding::of(topic, self.reason.clone())
    }
}
