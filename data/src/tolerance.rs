//! How near to the right answer an element must be.

use serde::{Deserialize, Serialize};

use super::Element;

/// An element is right within `absolute + relative * |expected|`, or within `ulp` steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
    pub ulp: u64,
    /// The share of elements that may be anything.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub outliers: f64,
    /// Both sides are sorted before they are compared.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub any_order: bool,
    /// Only the very same bits are right, even among zeros and NaNs.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bits: bool,
}

fn is_zero(share: &f64) -> bool {
    *share == 0.0
}

impl Tolerance {
    /// Allows for reordered sums. The absolute part follows the data's typical size, since a fixed
    /// one would accept zeros for an answer that is made of small numbers.
    pub fn default_for(element: Element, expected: &[u8]) -> Self {
        let relative = match element {
            Element::Half => 1e-2,
            Element::Float => 1e-4,
            Element::Double => 1e-11,
            _ => return Self::default(),
        };
        Self { absolute: relative * size_at(0.5, element, expected), relative, ..Self::default() }
    }

    /// Whether a real that is rounded otherwise can pass.
    pub fn allows_rounding(&self) -> bool {
        self.absolute > 0.0 || self.relative > 0.0 || self.ulp > 0
    }

    #[inline]
    pub(crate) fn is_near(&self, got: f64, expected: f64) -> bool {
        // Written so that a NaN or an infinity on either side is never near.
        !self.bits && (got - expected).abs() - self.relative * expected.abs() <= self.absolute
    }

    pub fn accepts(&self, element: Element, got: &[u8], expected: &[u8]) -> bool {
        if got == expected || self.bits {
            return got == expected;
        }
        let (x, y) = (element.read(got), element.read(expected));
        if !element.is_real() {
            let distance = element.read_integer(got).abs_diff(element.read_integer(expected));
            return distance as f64 <= self.absolute + self.relative * y.abs();
        }
        if x.is_nan() && y.is_nan() {
            return got != element.poison();
        }
        let steps = || ordinal(got).abs_diff(ordinal(expected));
        self.is_near(x, y) || x.is_finite() && y.is_finite() && steps() <= self.ulp
    }
}

/// A real's position among all values of its type, with both zeros at zero.
fn ordinal(bytes: &[u8]) -> i64 {
    let bits = Element::Ulong.read_integer(bytes) as u64;
    let sign = 1 << (8 * bytes.len() - 1);
    if bits & sign == 0 { bits as i64 } else { -((bits ^ sign) as i64) }
}

/// The size that this share of a sample of the elements is below, without zeros and infinities.
pub fn size_at(share: f64, element: Element, bytes: &[u8]) -> f64 {
    let elements = bytes.chunks_exact(element.size());
    let step = (elements.len() / 1000) | 1;
    let sample = elements.step_by(step).map(|bytes| element.read(bytes).abs());
    let mut sizes: Vec<_> = sample.filter(|size| size.is_normal()).collect();
    sizes.sort_by(f64::total_cmp);
    sizes.get((share * sizes.len() as f64) as usize).copied().unwrap_or(0.0)
}

/// The elements from the lowest to the highest, and then the NaNs.
pub fn sorted(element: Element, bytes: &[u8]) -> Vec<u8> {
    let mut elements: Vec<_> = bytes.chunks_exact(element.size()).collect();
    match element.is_real() {
        true => elements.sort_by_cached_key(|one| (element.read(one).is_nan(), ordinal(one))),
        false => elements.sort_by_cached_key(|one| element.read_integer(one)),
    }
    elements.concat()
}
