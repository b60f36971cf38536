//! The verdict on one output buffer.

use serde::{Deserialize, Serialize};

use super::Element;
use crate::data::Buffer;

/// An element is right within `absolute + relative * |expected|`, or within `ulp` steps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tolerance {
    pub absolute: f64,
    pub relative: f64,
    pub ulp: u64,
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
        let elements = expected.chunks_exact(element.size());
        let step = (elements.len() / 1000) | 1;
        let sample = elements.step_by(step).map(|bytes| element.read(bytes).abs());
        let mut sizes: Vec<_> = sample.filter(|size| size.is_normal()).collect();
        sizes.sort_by(f64::total_cmp);
        let typical = sizes.get(sizes.len() / 2).copied().unwrap_or(0.0);
        Self { absolute: relative * typical, relative, ulp: 0 }
    }

    #[inline]
    fn is_near(&self, got: f64, expected: f64) -> bool {
        // Written so that a NaN or an infinity on either side is never near.
        (got - expected).abs() - self.relative * expected.abs() <= self.absolute
    }

    fn accepts(&self, element: Element, got: &[u8], expected: &[u8]) -> bool {
        if got == expected {
            return true;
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

/// Whether a buffer holds nothing but poison and NaN.
pub fn is_blank(element: Element, bytes: &[u8]) -> bool {
    bytes.chunks_exact(element.size()).all(|e| e == element.poison() || element.read(e).is_nan())
}

/// Compares an output with the right answer. The error names the first wrong element.
pub fn compare(buffer: &Buffer, got: &[u8], expected: &[u8]) -> Result<(), String> {
    let element = buffer.element;
    let tolerance = buffer.tolerance.unwrap_or_else(|| Tolerance::default_for(element, expected));
    if got == expected || element == Element::Float && floats_are_near(got, expected, &tolerance) {
        return Ok(());
    }
    let pairs = got.chunks_exact(element.size()).zip(expected.chunks_exact(element.size()));
    let mut wrong = pairs.enumerate().filter(|(_, (x, y))| !tolerance.accepts(element, x, y));
    let Some((index, (x, y))) = wrong.next() else { return Ok(()) };
    let found = match x == element.poison() {
        true => "was not written".to_owned(),
        false => format!("is {}", element.show(x)),
    };
    Err(format!(
        "{}[{index}] {found}, expected {} ({} of {} elements are wrong)",
        buffer.name,
        element.show(y),
        wrong.count() + 1,
        buffer.length
    ))
}

/// The usual case as a loop without branches, which vectorises: a GPU waits on this every trial.
fn floats_are_near(got: &[u8], expected: &[u8], tolerance: &Tolerance) -> bool {
    let value = |bytes: &[u8; 4]| f64::from(f32::from_le_bytes(*bytes));
    let pairs = got.as_chunks().0.iter().zip(expected.as_chunks().0);
    pairs.fold(true, |near, (x, y)| near & tolerance.is_near(value(x), value(y)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Fill;

    fn verdict<T: bytemuck::Pod>(
        element: Element,
        got: &[T],
        expected: &[T],
        tolerance: Option<Tolerance>,
    ) -> Result<(), String> {
        let (name, length, fill) = ("y".into(), got.len(), Fill::Poison);
        let buffer =
            Buffer { name, element, length, fill, output: true, expected: None, tolerance };
        compare(&buffer, bytemuck::cast_slice(got), bytemuck::cast_slice(expected))
    }

    #[test]
    fn first_wrong_element_is_named() {
        assert_eq!(
            verdict(Element::Float, &[1.0f32, f32::NAN, 3.5], &[1.00001, 2.0, 3.0], None),
            Err("y[1] is NaN, expected 2.0 (2 of 3 elements are wrong)".into())
        );
    }

    #[test]
    fn zeros_do_not_pass_for_tiny_answers() {
        assert!(verdict(Element::Float, &[0.0f32, 0.0], &[1e-9, 2e-9], None).is_err());
    }

    #[test]
    fn nothing_finite_is_near_infinity() {
        assert!(verdict(Element::Float, &[1.0f32], &[f32::INFINITY], None).is_err());
        let ulp = Some(Tolerance { ulp: 4, ..Tolerance::default() });
        assert!(verdict(Element::Float, &[f32::MAX], &[f32::INFINITY], ulp).is_err());
    }

    #[test]
    fn poison_does_not_pass_for_an_expected_nan() {
        let poison: f32 = bytemuck::pod_read_unaligned(Element::Float.poison());
        assert!(verdict(Element::Float, &[-f32::NAN], &[f32::NAN], None).is_ok());
        assert!(verdict(Element::Float, &[poison], &[f32::NAN], None).is_err());
    }

    #[test]
    fn ulps_are_counted_across_zero() {
        let (tiny, within) =
            (f64::from_bits(1), |ulp| Some(Tolerance { ulp, ..Tolerance::default() }));
        assert!(verdict(Element::Double, &[-tiny], &[tiny], within(2)).is_ok());
        assert!(verdict(Element::Double, &[-tiny], &[tiny], within(1)).is_err());
    }

    #[test]
    fn large_integers_compare_exactly() {
        assert!(verdict(Element::Ulong, &[u64::MAX - 1], &[u64::MAX], None).is_err());
    }
}
