//! The verdict on one output buffer.

use farm_model::{Reason, ReasonKind};

use super::{Buffer, Element, Fill, Tolerance};

impl Buffer {
    /// OpenCL lets a device round a normalised channel either way.
    pub fn tolerance_for(&self, expected: &[u8]) -> Tolerance {
        self.tolerance.unwrap_or_else(|| match &self.image {
            Some(image) if image.normalized => Tolerance { absolute: 1.0, ..Tolerance::default() },
            _ => Tolerance::default_for(self.element, expected),
        })
    }
}

/// Whether a buffer holds nothing but poison and NaN.
pub fn is_blank(buffer: &Buffer, bytes: &[u8]) -> bool {
    let blank = |element: Element, bytes: &[u8]| {
        let mut elements = bytes.chunks_exact(element.size());
        elements.all(|one| one == element.poison() || element.read(one).is_nan())
    };
    match &buffer.record {
        Some(record) => record.fields.iter().all(|f| blank(f.element, &record.column(f, bytes))),
        None => blank(buffer.element, bytes),
    }
}

/// An integer's poison is a number like any other. This gives an output other poison, half its
/// range away, wherever the usual one would pass for the answer. `None` if there is no such place.
pub fn second_poison(buffer: &Buffer, expected: &[u8]) -> Option<Vec<u8>> {
    let element = buffer.element;
    if buffer.fill != Fill::Poison || element.is_real() {
        return None;
    }
    let tolerance = buffer.tolerance_for(expected);
    let may_pass = |right: &[u8]| tolerance != Tolerance::default() || right == element.poison();
    expected.chunks_exact(element.size()).any(may_pass).then_some(())?;
    let usual = element.poison().repeat(buffer.length);
    let mut poison = usual.clone();
    let right = expected.chunks_exact(element.size());
    for (one, right) in poison.chunks_exact_mut(element.size()).zip(right) {
        if tolerance.accepts(element, one, right) {
            one[one.len() - 1] ^= 0x80;
        }
    }
    (poison != usual).then_some(poison)
}

/// Compares an output with the right answer. The error names the first wrong element. Each field
/// of a struct is judged by its own type and tolerance, and padding not at all.
pub fn compare(buffer: &Buffer, got: &[u8], expected: &[u8]) -> Result<(), Reason> {
    let name = &buffer.name;
    let Some(record) = &buffer.record else {
        let locate = |index| match &buffer.image {
            Some(image) => format!("{name}{}", image.locate(index)),
            None => format!("{name}[{index}]"),
        };
        let tolerance = buffer.tolerance_for(expected);
        return compare_elements(name, buffer.element, &tolerance, got, expected, locate);
    };
    record.fields.iter().try_for_each(|field| {
        let [got, expected] = [got, expected].map(|structs| record.column(field, structs));
        let locate = |index: usize| {
            let dot = if field.name.is_empty() { "" } else { "." };
            let within =
                if field.count > 1 { format!("[{}]", index % field.count) } else { "".into() };
            format!("{name}[{}]{dot}{}{within}", index / field.count, field.name)
        };
        let default = || Tolerance::default_for(field.element, &expected);
        let tolerance = field.tolerance.unwrap_or_else(default);
        compare_elements(name, field.element, &tolerance, &got, &expected, locate)
    })
}

fn compare_elements(
    buffer: &str,
    element: Element,
    tolerance: &Tolerance,
    got: &[u8],
    expected: &[u8],
    locate: impl Fn(usize) -> String,
) -> Result<(), Reason> {
    let is_right = |got: &[u8], expected: &[u8]| {
        let mut pairs = got.chunks_exact(element.size()).zip(expected.chunks_exact(element.size()));
        got == expected
            || element == Element::Float && floats_are_near(got, expected, tolerance)
            || pairs.all(|(x, y)| tolerance.accepts(element, x, y))
    };
    if super::parallel::all(got, expected, element.size(), is_right) {
        return Ok(());
    }
    let pairs = got.chunks_exact(element.size()).zip(expected.chunks_exact(element.size()));
    let mut wrong = pairs.enumerate().filter(|(_, (x, y))| !tolerance.accepts(element, x, y));
    let Some((index, (x, y))) = wrong.next() else { return Ok(()) };
    let (kind, found) = match element.read(x) {
        _ if x == element.poison() => (ReasonKind::Unwritten, "was not written".into()),
        value if value.is_nan() => (ReasonKind::NotANumber, "is NaN".into()),
        value if value.is_infinite() => (ReasonKind::Infinite, format!("is {value}")),
        _ => (ReasonKind::WrongAnswer, format!("is {}", element.show(x))),
    };
    let right = match element.is_real() && y == element.poison() {
        true => "but the reference leaves it unwritten".to_owned(),
        false => format!("expected {}", element.show(y)),
    };
    let words = format!(
        "{} {found}, {right} ({} of {} elements are wrong)",
        locate(index),
        wrong.count() + 1,
        got.len() / element.size()
    );
    Err(Reason::new(kind, words).in_buffer(buffer, Some(index as i64)))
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

    fn verdict<T: bytemuck::Pod>(
        element: Element,
        got: &[T],
        expected: &[T],
        tolerance: Option<Tolerance>,
    ) -> Result<(), String> {
        let buffer = Buffer { tolerance, ..Buffer::new("y", element, got.len(), Fill::Poison) };
        compare(&buffer, bytemuck::cast_slice(got), bytemuck::cast_slice(expected))
            .map_err(|reason| reason.to_string())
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
