//! The verdict on one output buffer.

use farm_model::text::figure;
use farm_model::{Reason, ReasonKind};

use super::{Buffer, Element, Fill, Tolerance, sorted};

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
        return compare_elements(name, buffer.element, &tolerance, got, expected, &locate);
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
        compare_elements(name, field.element, &tolerance, &got, &expected, &locate)
    })
}

fn compare_elements(
    buffer: &str,
    element: Element,
    tolerance: &Tolerance,
    got: &[u8],
    expected: &[u8],
    locate: &dyn Fn(usize) -> String,
) -> Result<(), Reason> {
    if tolerance.any_order {
        let [got, expected] = [got, expected].map(|bytes| sorted(element, bytes));
        let in_order = Tolerance { any_order: false, ..*tolerance };
        return compare_elements(buffer, element, &in_order, &got, &expected, locate).map_err(
            |_| {
                let missing = missing_values(element, &in_order, &got, &expected);
                let first = missing.first().map(|one| format!(", such as {}", element.show(one)));
                let words = format!(
                    "{buffer} lacks {} of the expected values{}",
                    missing.len(),
                    first.unwrap_or_default()
                );
                Reason::new(ReasonKind::WrongAnswer, words).in_buffer(buffer, None)
            },
        );
    }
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
    let length = pairs.len();
    let wrong = pairs.enumerate().filter(|(_, (x, y))| !tolerance.accepts(element, x, y));
    let count = wrong.clone().count();
    let is_excused = count as f64 <= tolerance.outliers * length as f64;
    let Some((index, (x, y))) = wrong.clone().next().filter(|_| !is_excused) else { return Ok(()) };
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
    let mut words =
        format!("{} {found}, {right} ({count} of {length} elements are wrong)", locate(index));
    let distances = wrong.map(|(at, (x, y))| (at, (element.read(x) - element.read(y)).abs()));
    let finite = distances.filter(|(_, distance)| distance.is_normal() && count > 1);
    if let Some((at, distance)) = finite.min_by(|(_, one), (_, other)| other.total_cmp(one)) {
        let distance = if element.is_real() { figure(distance) } else { distance.to_string() };
        words += &format!("; the largest difference is {distance}, at {}", locate(at));
    }
    Err(Reason::new(kind, words).in_buffer(buffer, Some(index as i64)))
}

/// The expected elements that have no partner. Both sides are sorted.
fn missing_values<'a>(
    element: Element,
    tolerance: &Tolerance,
    got: &[u8],
    expected: &'a [u8],
) -> Vec<&'a [u8]> {
    let mut got = got.chunks_exact(element.size()).peekable();
    let is_missing = |wanted: &&[u8]| {
        let is_partner = |one: &&[u8]| tolerance.accepts(element, one, wanted);
        while got
            .next_if(|one| !is_partner(one) && element.read(one) < element.read(wanted))
            .is_some()
        {}
        got.next_if(is_partner).is_none()
    };
    expected.chunks_exact(element.size()).filter(is_missing).collect()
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
            Err("y[1] is NaN, expected 2.0 (2 of 3 elements are wrong); the largest difference is 0.5000, at y[2]".into())
        );
    }

    #[test]
    fn outliers_and_another_order_pass_only_where_they_are_allowed() {
        let passes = |got: [i32; 4], outliers, any_order| {
            let tolerance = Tolerance { outliers, any_order, ..Tolerance::default() };
            verdict(Element::Int, &got, &[-1, 2, 3, 4], Some(tolerance)).is_ok()
        };
        assert!(passes([-1, 2, 3, 9], 0.25, false) && !passes([-1, 2, 9, 9], 0.25, false));
        assert!(passes([4, -1, 3, 2], 0.0, true) && !passes([4, -1, 3, 3], 0.0, true));
        assert!(!passes([4, -1, 3, 2], 0.0, false));
        let any_order = Some(Tolerance { any_order: true, ..Tolerance::default() });
        let lacking = verdict(Element::Int, &[9, 3, 4], &[3, 2, 4], any_order);
        assert_eq!(lacking, Err("y lacks 1 of the expected values, such as 2".into()));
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
