//! An array that a kernel reads or writes, and what it holds at the start.

use farm_model::Digest;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Element, Fill, Image, Record, Tolerance};

/// Memory with contents of its own: a buffer or an image.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Buffer {
    pub name: String,
    /// `uchar` for a buffer of structs.
    pub element: Element,
    pub length: usize,
    pub fill: Fill,
    pub output: bool,
    /// The right answer, where it does not come from the reference.
    #[serde(serialize_with = "serialize_expected", deserialize_with = "deserialize_expected")]
    pub expected: Option<Fill>,
    pub tolerance: Option<Tolerance>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub record: Option<Record>,
    /// For scratch space whose size is tuned: the length that the reference is given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference_length: Option<usize>,
    #[serde(default, skip_serializing_if = "Role::is_scratch")]
    pub role: Role,
}

/// What is asked of a buffer that is not marked as an output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It may end as anything.
    #[default]
    Scratch,
    /// It is compared if the reference writes it.
    Blank,
    /// It is compared if the reference writes it, and must otherwise stay as it is.
    Input,
}

impl Role {
    pub fn is_scratch(&self) -> bool {
        *self == Self::Scratch
    }
}

/// A part of a buffer under a name of its own: a sub-buffer, or an image that lies in the buffer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    pub name: String,
    pub buffer: usize,
    /// In bytes, as is `bytes`.
    pub offset: usize,
    pub bytes: usize,
    pub element: Element,
    pub image: Option<Image>,
}

impl Buffer {
    /// The blob that holds exactly the bytes which `fill` stands for, if there is one.
    pub fn verbatim<'a>(&self, fill: &'a Fill) -> Option<&'a Digest> {
        fill.blob().filter(|_| self.record.is_none())
    }

    /// The bytes that `fill` stands for. `blob` is the blob that it names, if it names one. Random
    /// values depend on `position` alone, so every host and every repro sees the same inputs.
    pub fn contents(&self, fill: &Fill, position: usize, blob: &[u8]) -> Result<Vec<u8>, String> {
        let whole = match fill {
            Fill::Blob(_) => Some(blob),
            Fill::Listed(bytes) => Some(&bytes[..]),
            _ => None,
        };
        let Some(record) = &self.record else {
            let made = || fill.elements(self.element, self.length, position as u64);
            return whole.map_or_else(made, |bytes| Ok(bytes.to_vec()));
        };
        if let Some(packed) = whole {
            return Ok(record.spread(packed));
        }
        let mut bytes = vec![0; self.bytes()];
        for (index, field) in record.fields.iter().enumerate() {
            let own = if let Fill::Fields(fills) = fill { &fills[index] } else { fill };
            let length = self.bytes() / record.size * field.count;
            let seed = (index as u64) << 32 | position as u64;
            record.set_column(field, &own.elements(field.element, length, seed)?, &mut bytes);
        }
        Ok(bytes)
    }

    /// A plain buffer that is not read back.
    pub fn new(name: &str, element: Element, length: usize, fill: Fill) -> Self {
        Self {
            name: name.to_owned(),
            element,
            length,
            fill,
            output: false,
            expected: None,
            tolerance: None,
            image: None,
            record: None,
            reference_length: None,
            role: Role::Scratch,
        }
    }

    pub fn bytes(&self) -> usize {
        self.length * self.element.size()
    }

    /// The size of what an index counts: an element, or a struct.
    pub fn item_bytes(&self) -> usize {
        self.record.as_ref().map_or(self.element.size(), |record| record.size)
    }

    /// What it starts from, and what it must end as.
    pub fn fills(&self) -> impl Iterator<Item = &Fill> {
        [&self.fill].into_iter().chain(&self.expected)
    }
}

/// Stored repro folders hold an expected blob as its bare digest.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Expected<D, F> {
    Blob(D),
    Other(F),
}

fn serialize_expected<S: Serializer>(fill: &Option<Fill>, to: S) -> Result<S::Ok, S::Error> {
    let written = |fill| Fill::blob(fill).map_or(Expected::Other(fill), Expected::Blob);
    fill.as_ref().map(written).serialize(to)
}

fn deserialize_expected<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Fill>, D::Error> {
    Ok(Option::<Expected<Digest, Fill>>::deserialize(from)?.map(|expected| match expected {
        Expected::Blob(digest) => Fill::Blob(digest),
        Expected::Other(fill) => fill,
    }))
}
