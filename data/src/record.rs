//! The layout of a struct, or of a vector of three, in memory.

use serde::{Deserialize, Serialize};

use super::{Element, Tolerance};

/// Of one struct, counting those of the structs inside it.
pub const MAX_FIELDS: usize = 256;
pub const MAX_RECORD_BYTES: usize = 64 << 10;

/// Bytes that belong to no field are padding. A kernel may leave anything there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub size: usize,
    pub fields: Vec<Field>,
}

/// Scalars of one type that lie side by side.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    /// Such as `body.mass`. Empty for a vector that is in no struct.
    pub name: String,
    pub element: Element,
    pub count: usize,
    pub offset: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<Tolerance>,
}

impl Field {
    pub fn bytes(&self) -> usize {
        self.count * self.element.size()
    }
}

impl Record {
    /// Whether the struct is within the limits, with its fields in order and inside it.
    pub fn is_well_formed(&self) -> bool {
        let follows = |end: usize, field: &Field| {
            let is_small = field.count.max(field.offset) <= MAX_RECORD_BYTES;
            (is_small && field.count > 0 && field.offset >= end)
                .then(|| field.offset + field.bytes())
        };
        (1..=MAX_FIELDS).contains(&self.fields.len())
            && self.size <= MAX_RECORD_BYTES
            && self.fields.iter().try_fold(0, follows).is_some_and(|end| end <= self.size)
    }

    /// The struct's size without padding.
    pub fn packed_bytes(&self) -> usize {
        self.fields.iter().map(Field::bytes).sum()
    }

    pub fn without_padding(mut self) -> Self {
        self.size = 0;
        for field in &mut self.fields {
            field.offset = self.size;
            self.size += field.bytes();
        }
        self
    }

    /// The type of each of its scalars, in order.
    pub fn scalars(&self) -> impl Iterator<Item = Element> + Clone {
        self.fields.iter().flat_map(|field| std::iter::repeat_n(field.element, field.count))
    }

    /// Whether the same bytes mean the same values in both.
    pub fn is_like(&self, other: &Self) -> bool {
        let layout = |field: &Field| (field.element, field.count, field.offset);
        self.size == other.size
            && self.fields.iter().map(layout).eq(other.fields.iter().map(layout))
    }

    /// One field of every struct in `structs`.
    pub fn column(&self, field: &Field, structs: &[u8]) -> Vec<u8> {
        let mut column = Vec::with_capacity(structs.len() / self.size * field.bytes());
        for one in structs.chunks_exact(self.size) {
            column.extend_from_slice(&one[field.offset..][..field.bytes()]);
        }
        column
    }

    pub fn set_column(&self, field: &Field, column: &[u8], structs: &mut [u8]) {
        let values = column.chunks_exact(field.bytes());
        for (one, value) in structs.chunks_exact_mut(self.size).zip(values) {
            one[field.offset..][..value.len()].copy_from_slice(value);
        }
    }

    /// Structs without padding, laid out as this one is.
    pub fn spread(&self, packed: &[u8]) -> Vec<u8> {
        let mut structs = vec![0; packed.len() / self.packed_bytes() * self.size];
        let mut rest = packed;
        for one in structs.chunks_exact_mut(self.size) {
            for field in &self.fields {
                let value;
                (value, rest) = rest.split_at(field.bytes());
                one[field.offset..][..value.len()].copy_from_slice(value);
            }
        }
        structs
    }
}
