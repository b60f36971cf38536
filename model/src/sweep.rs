use std::collections::BTreeMap;

use farm_expr::Bindings;
use serde::Serialize;

use super::{
    ClassId, DeviceId, Diff, Digest, JobId, JobRequest, JobState, SweepProblem, Timing, api_enum,
};
use crate::text::{serialize_date, serialize_optional_date};
use crate::wire::Wire;

api_enum!(RunState { Running, Finished, TimedOut, Missed, Skipped });
api_enum!(SweepAction { Pause, Resume, Remove });

/// The body that a webhook is sent.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum WebhookFormat {
    Json,
    Slack,
    Mattermost,
    Discord,
    GoogleChat,
    Teams,
}

impl WebhookFormat {
    /// The format that a service's address shows.
    pub fn of_service(host: &str, path: &str) -> Self {
        let host = format!(".{}", host.to_lowercase());
        let is_within = |domains: &[&str]| domains.iter().any(|domain| host.ends_with(domain));
        if is_within(&[".discord.com", ".discordapp.com"]) {
            if path.ends_with("/slack") { Self::Slack } else { Self::Discord }
        } else if is_within(&[".chat.googleapis.com"]) {
            Self::GoogleChat
        } else if is_within(&[".logic.azure.com", ".powerplatform.com", ".webhook.office.com"]) {
            Self::Teams
        } else if is_within(&[".hooks.slack.com"]) {
            Self::Slack
        } else {
            Self::Json
        }
    }

    /// `None` for an empty name.
    pub fn named(name: &str) -> Result<Option<Self>, String> {
        let known = <Self as strum::VariantNames>::VARIANTS.join(", ");
        let format = (!name.is_empty()).then(|| name.replace([' ', '_'], "-").parse());
        let unknown = |_| format!("`{name:.80}` is no webhook format; there are {known}");
        format.transpose().map_err(unknown)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct SweepEntry {
    pub name: String,
    #[serde(skip)]
    pub request: Option<JobRequest>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub build_paths: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Sweep {
    pub name: String,
    pub schedule: String,
    pub time_zone: String,
    pub deadline_ms: u64,
    /// Such addresses usually hold a secret.
    #[serde(skip)]
    pub webhook: String,
    pub webhook_format: String,
    pub entries: Vec<SweepEntry>,
    pub paused: bool,
    #[serde(serialize_with = "serialize_optional_date")]
    pub next_due: Option<u64>,
    #[serde(serialize_with = "serialize_date")]
    pub updated_at: u64,
    #[serde(skip)]
    pub unsettled: Vec<u64>,
}

impl Sweep {
    /// The uploads that its jobs need.
    pub fn arrays(&self) -> std::collections::BTreeSet<Digest> {
        self.entries.iter().flat_map(|entry| &entry.request).flat_map(JobRequest::arrays).collect()
    }

    pub fn request_of(&self, entry: &str) -> Option<JobRequest> {
        self.entries.iter().find(|own| own.name == entry)?.request.clone()
    }

    /// A sweep's name becomes part of links and of file names.
    pub fn is_name(name: &str) -> bool {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        (1..=64).contains(&name.len()) && name.chars().all(allowed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct RunJob {
    pub entry: String,
    pub job: JobId,
    pub refusal: String,
    pub state: JobState,
    pub rechecks: Vec<Recheck>,
    pub missed_devices: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Recheck {
    pub job: JobId,
    pub state: JobState,
    pub class: ClassId,
    pub device: DeviceId,
    pub shape: u32,
    pub parameters: Bindings,
    pub problem: Bindings,
    #[serde(skip)]
    pub upload: Digest,
    #[serde(skip_serializing_if = "str::is_empty")]
    pub control: JobId,
    #[serde(flatten)]
    pub timing: Option<Timing>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Absence {
    pub device: DeviceId,
    pub model: String,
    pub reason: String,
    #[serde(skip)]
    pub is_new: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct Delivery {
    pub tries: u32,
    #[serde(serialize_with = "serialize_optional_date")]
    pub next_try: Option<u64>,
    pub outcome: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Wire)]
pub struct SweepRun {
    pub sweep: String,
    pub number: u64,
    pub state: RunState,
    pub note: String,
    #[serde(serialize_with = "serialize_date")]
    pub started_at: u64,
    #[serde(serialize_with = "serialize_optional_date")]
    pub finished_at: Option<u64>,
    pub jobs: Vec<RunJob>,
    pub absent: Vec<Absence>,
    pub diff: Option<Diff>,
    pub webhook: Option<Delivery>,
    pub problems: Vec<SweepProblem>,
    pub unlisted_problems: u64,
}

impl SweepRun {
    /// A build's devices exist only during its job, so they are missed along with their host's.
    pub fn has_missed(&self, device: &DeviceId) -> bool {
        let mut absent = self.absent.iter().map(|absence| &absence.device);
        absent.any(|own| own == device || device.is_of_build() && own.host() == device.host())
    }

    /// Its rechecks' too.
    pub fn job_ids(&self) -> impl Iterator<Item = &JobId> {
        let rechecks = self.jobs.iter().flat_map(|own| &own.rechecks).map(|recheck| &recheck.job);
        self.jobs.iter().map(|own| &own.job).chain(rechecks)
    }

    /// Its name in commands.
    pub fn night(&self) -> String {
        format!("{}/{}", self.sweep, self.number)
    }

    /// Whether it ran, and so can be compared with.
    pub fn has_results(&self) -> bool {
        matches!(self.state, RunState::Finished | RunState::TimedOut)
    }
}

#[cfg(test)]
mod tests {
    use super::WebhookFormat;

    #[test]
    fn a_services_address_shows_its_format() {
        for (host, path, format) in [
            ("discord.com", "/api/webhooks/1/x", WebhookFormat::Discord),
            ("discord.com", "/api/webhooks/1/x/slack", WebhookFormat::Slack),
            ("chat.googleapis.com", "/v1/spaces/a/messages", WebhookFormat::GoogleChat),
            ("prod-1.westus.logic.azure.com", "/workflows/a", WebhookFormat::Teams),
            ("notdiscord.com", "/hook", WebhookFormat::Json),
        ] {
            assert_eq!(WebhookFormat::of_service(host, path), format, "{host}");
        }
    }
}
