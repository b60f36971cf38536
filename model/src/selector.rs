//! `--on` selectors: which devices a job targets.

use std::str::FromStr;

use strum::VariantNames;

use crate::{Device, DeviceKind, Host};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SelectorError {
    #[error(
        "unknown selector key `{0}` (there are {keys}; a label is selected with label={0}=VALUE)",
        keys = Key::VARIANTS.join(", ")
    )]
    UnknownKey(String),
    #[error("unknown device type `{0}` (there are {kinds})", kinds = DeviceKind::VARIANTS.join(", "))]
    UnknownKind(String),
    #[error("the selector `{0}` has an empty value")]
    Empty(String),
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
enum Key {
    Vendor,
    Type,
    Host,
    Label,
    Extension,
    Name,
    Platform,
    Driver,
    Build,
    Class,
    Id,
}

#[derive(Clone, Debug)]
struct Term {
    key: Key,
    negated: bool,
    /// In lower case. One of them must match.
    values: Vec<String>,
}

/// Terms that a device must all meet. With none, every device matches.
#[derive(Clone, Debug, Default)]
pub struct Selector {
    terms: Vec<Term>,
}

impl Selector {
    pub fn parse(texts: &[String]) -> Result<Self, SelectorError> {
        let terms = texts.iter().flat_map(|text| text.split(',')).map(Term::parse);
        Ok(Self { terms: terms.collect::<Result<_, _>>()? })
    }

    /// Whether a device of this host can match, whatever its driver says.
    pub fn may_match_on(&self, host: &Host) -> bool {
        let device =
            Device { host: host.name.clone(), ..host.devices.first().cloned().unwrap_or_default() };
        let is_of_host = |term: &&Term| {
            term.key == Key::Host || term.key == Key::Label && !host.devices.is_empty()
        };
        Self { terms: self.terms.iter().filter(is_of_host).cloned().collect() }.matches(&device)
    }

    pub fn matches(&self, device: &Device) -> bool {
        let holds = |term: &Term| term.values.iter().any(|value| term.key.matches(value, device));
        self.terms.iter().all(|term| holds(term) != term.negated)
    }
}

impl Term {
    fn parse(text: &str) -> Result<Self, SelectorError> {
        let (key, values) = text.split_once('=').unwrap_or(("type", text));
        let negated = key.ends_with('!');
        let key = key.trim_end_matches('!').trim();
        let key = Key::from_str(key).map_err(|_| SelectorError::UnknownKey(key.into()))?;
        let values: Vec<_> = values.split('|').map(|value| value.trim().to_lowercase()).collect();
        for value in &values {
            if value.is_empty() {
                return Err(SelectorError::Empty(text.into()));
            }
            if key == Key::Type && DeviceKind::from_str(value).is_err() {
                return Err(SelectorError::UnknownKind(value.clone()));
            }
        }
        Ok(Self { key, negated, values })
    }
}

impl Key {
    fn matches(self, value: &str, device: &Device) -> bool {
        let info = &device.info;
        let within = |text: &str| text.to_lowercase().contains(value);
        match self {
            // People say "pocl" or "amd" for a vendor, which neither vendor string spells so.
            Self::Vendor => {
                let driver_file = device.id.split('/').nth(1).unwrap_or_default();
                within(&info.vendor.replace("Advanced Micro Devices", "AMD"))
                    || within(&info.vendor)
                    || within(&info.platform)
                    || within(driver_file)
            }
            Self::Type => DeviceKind::from_str(value) == Ok(info.kind),
            Self::Host => match value.strip_suffix('*') {
                Some(prefix) => device.host.to_lowercase().starts_with(prefix),
                None => device.host.eq_ignore_ascii_case(value),
            },
            Self::Label => device.labels.iter().any(|(name, text)| {
                name.to_lowercase() == value || format!("{name}={text}").to_lowercase() == value
            }),
            Self::Extension => info.has_extension(value),
            Self::Name => within(&info.name) || within(&info.board),
            Self::Platform => within(&info.platform),
            Self::Driver => within(&info.driver),
            Self::Build => within(&info.build),
            Self::Class => device.class.starts_with(value),
            Self::Id => [&device.id, &device.id.across_builds(&info.build)]
                .iter()
                .any(|id| id.to_lowercase().starts_with(value)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DeviceInfo;

    #[test]
    fn terms_select_by_each_key() {
        let device = Device {
            id: "node1/rocm/0".into(),
            host: "node1".into(),
            labels: [("rack".into(), "A".into())].into(),
            info: DeviceInfo {
                vendor: "Advanced Micro Devices, Inc.".into(),
                kind: DeviceKind::Gpu,
                extensions: vec!["cl_khr_fp64".into()],
                ..DeviceInfo::default()
            },
            ..Device::default()
        };
        for (text, expected) in [
            ("gpu", true),
            ("Vendor = AMD, type=cpu|gpu", true),
            ("vendor=rocm", true),
            ("vendor=amd,type=cpu", false),
            ("vendor!=amd", false),
            ("host=node", false),
            ("host=node*", true),
            ("label=rack", true),
            ("label=rack=a", true),
            ("label=rack=b", false),
            ("extension=cl_khr_fp64", true),
            ("extension=cl_khr_fp16", false),
        ] {
            let selector = Selector::parse(&[text.into()]).unwrap();
            assert_eq!(selector.matches(&device), expected, "{text}");
        }
    }

    #[test]
    fn mistakes_are_named() {
        let error = |text: &str| Selector::parse(&[text.into()]).unwrap_err();
        assert_eq!(error("rack=a"), SelectorError::UnknownKey("rack".into()));
        assert_eq!(error("type=tpu"), SelectorError::UnknownKind("tpu".into()));
        assert_eq!(error("host="), SelectorError::Empty("host=".into()));
    }
}
