//! The verdict on a configuration, and the one wording in which everything shows it.

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{Reason, Topic, api_enum};
use crate::wire::Wire;

// From the most trust to the least.
api_enum!(VerificationLevel { Verified, Unchanged, Overruled, Unverified, Refuted });

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Wire)]
#[serde(default)]
pub struct Verification {
    pub level: VerificationLevel,
    pub checked: Vec<Finding>,
    pub not_checked: Vec<Finding>,
    pub against: Vec<Finding>,
    pub overruled: Vec<Finding>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, Wire)]
pub struct Finding {
    pub topic: Topic,
    pub detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
}

impl Finding {
    pub fn new(topic: Topic, detail: impl Into<String>) -> Self {
        Self { topic, detail: detail.into(), reason: None }
    }

    pub fn of(topic: Topic, reason: Reason) -> Self {
        Self { topic, detail: reason.to_string(), reason: Some(reason) }
    }
}

impl VerificationLevel {
    pub fn is_verified(self) -> bool {
        self == Self::Verified
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Verified => "verified",
            Self::Unchanged => "answer unchanged from the starting configuration's",
            Self::Overruled => "evidence against it overruled",
            Self::Unverified => "unverified",
            Self::Refuted => "refuted by another job",
        }
    }
}

impl Verification {
    /// With no check beyond the comparison that `level` speaks of.
    pub fn new(level: VerificationLevel) -> Self {
        Self { level, ..Self::default() }
    }

    pub fn has_passed(&self, topic: Topic) -> bool {
        self.checked.iter().any(|finding| finding.topic == topic)
    }

    /// Lowers the level to `level`, and never raises it.
    pub fn limit_to(&mut self, level: VerificationLevel) {
        self.level = self.level.max(level);
    }

    /// Takes in a check that has shown the code wrong, unless the record has that fault already.
    pub fn add_evidence(&mut self, finding: Finding, is_overruled: bool) {
        let (list, level) = match is_overruled {
            true => (&mut self.overruled, VerificationLevel::Overruled),
            false => (&mut self.against, VerificationLevel::Refuted),
        };
        let cause = |finding: &Finding| finding.reason.as_ref().map(Reason::cause);
        if list.iter().all(|known| cause(known) != cause(&finding)) {
            list.push(finding);
        }
        self.limit_to(level);
    }

    /// Whether the verdict's line has to say that races were not checked.
    fn is_open_to_races(&self) -> bool {
        self.level < VerificationLevel::Unverified
            && !self.has_passed(Topic::Races)
            && self.overruled.iter().all(|finding| finding.topic != Topic::Races)
    }

    /// Whether the verdict's line is "verified" and no more.
    pub fn is_plainly_verified(&self) -> bool {
        self.level.is_verified() && !self.is_open_to_races()
    }

    /// The verdict's own line.
    pub fn summary(&self) -> String {
        let races = if self.is_open_to_races() { "; races not checked" } else { "" };
        format!("{}{races}", self.level.in_words())
    }

    /// The rest of the record, a line for each entry, the gravest first.
    pub fn notes(&self) -> Vec<String> {
        let labelled = |label: &str, finding: &Finding| format!("{label}: {}", finding.detail);
        let against = self.against.iter().map(|finding| labelled("against it", finding));
        let overruled = self.overruled.iter().map(|finding| labelled("overruled by name", finding));
        let not_checked = self.not_checked.iter().map(|finding| match finding.topic {
            Topic::Races if !self.has_passed(Topic::Races) => {
                labelled("races not checked", finding)
            }
            Topic::GivenUp => labelled("given up", finding),
            _ => labelled("not checked", finding),
        });
        let checked = Vec::from_iter(self.checked.iter().map(|finding| &*finding.detail));
        let checked = (!checked.is_empty() && self.level < VerificationLevel::Unverified)
            .then(|| format!("also checked with: {}", checked.join(", ")));
        against.chain(overruled).chain(not_checked).chain(checked).collect()
    }

    /// The summary, and then the notes.
    pub fn lines(&self) -> Vec<String> {
        [vec![self.summary()], self.notes()].concat()
    }
}

/// As JSON it has its words too, so that no reader needs a wording of its own.
impl Serialize for Verification {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("level", &self.level)?;
        map.serialize_entry("summary", &self.summary())?;
        map.serialize_entry("notes", &self.notes())?;
        map.serialize_entry("checked", &self.checked)?;
        map.serialize_entry("not_checked", &self.not_checked)?;
        map.serialize_entry("against", &self.against)?;
        map.serialize_entry("overruled", &self.overruled)?;
        map.end()
    }
}
