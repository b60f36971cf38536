//! Whether a trial reads the device's energy meter.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Metering {
    #[default]
    Off,
    IfMetered,
    /// A device without a meter is skipped.
    Required,
}
