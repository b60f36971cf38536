//! How far an output may be from the recorded one, on a device that is right.

use farm_data::{Element, Tolerance, size_at, sorted};

/// Another device's errors are other draws than the replays', and may be a little larger.
const MARGIN: f64 = 8.0;
/// An error past this share of a typical value is no rounding, but a decision that went the other way.
const LARGEST_ROUNDING: f64 = 0.02;
/// One in this many of the written elements does not count for the size of the rounding.
const RARE: usize = 1000;
const SAMPLED: usize = 1 << 16;
/// Integers that lie this close together are flags or classes, where 1 is no small error.
const NARROW_RANGE: f64 = 4.0;
/// Near zero an error is held against the value that this share of the others is below.
const SMALL_VALUES: f64 = 0.1;
/// A sum is rounded, however little is added. This many times the type's epsilon allows for that.
const LEAST_EPSILONS: f64 = 2.0;
/// Linear filtering may use weights of 8 bits.
const FILTER_ERROR: f64 = 1.0 / 128.0;

/// What the kernel's code and options let a device do.
#[derive(Clone, Copy, Default)]
pub struct Freedom {
    /// The narrowest real type that it computes in.
    pub precision: Option<Element>,
    pub is_relaxed: bool,
    /// It may make integers of reals that differ in ways which the replays do not show.
    pub rounds_freely: bool,
    /// A replay has had other rounding.
    pub was_varied: bool,
    pub filters_linearly: bool,
    pub has_atomics: bool,
    /// No replay has run its work-items in another order.
    pub order_is_untried: bool,
}

/// One output, or one field of an output's structs.
pub struct Column<'a> {
    pub element: Element,
    pub is_normalized: bool,
    pub input: &'a [u8],
    pub recorded: &'a [u8],
    pub replays: Vec<&'a [u8]>,
}

impl Freedom {
    fn relative(self, element: Element) -> f64 {
        let of_type = |element| -> f64 {
            match element {
                Element::Half => 4e-3,
                Element::Double => 1e-13,
                _ => 1e-5,
            }
        };
        let bound = of_type(element).max(self.precision.map_or(0.0, of_type));
        // Sums by atomics are rounded in any order.
        let reordered = if self.has_atomics { 10.0 } else { 1.0 };
        (bound * reordered).max(if self.is_relaxed { (100.0 * bound).min(1e-2) } else { 0.0 })
    }
}

/// Upwards, to two digits.
fn rounded(bound: f64) -> f64 {
    let near: f64 = format!("{bound:.1e}").parse().unwrap_or(bound);
    if near >= bound * (1.0 - 1e-9) {
        near
    } else {
        format!("{:.1e}", bound * 1.06).parse().unwrap_or(bound)
    }
}

impl Column<'_> {
    /// Its `outliers` are 1 if it is too unstable to be compared.
    pub fn tolerance(&self, freedom: Freedom) -> Tolerance {
        let in_order = self.in_order(freedom);
        if !freedom.has_atomics || in_order.outliers == 0.0 && !freedom.order_is_untried {
            return in_order;
        }
        let recorded = sorted(self.element, self.recorded);
        let replays: Vec<_> =
            self.replays.iter().map(|replay| sorted(self.element, replay)).collect();
        let replays = replays.iter().map(Vec::as_slice).collect();
        let written = self.written();
        let any_order = Column { recorded: &recorded, replays, ..*self }.widened(
            freedom,
            &written,
            freedom.relative(self.element),
        );
        match any_order.outliers < in_order.outliers || in_order.outliers == 0.0 {
            true => Tolerance { any_order: true, ..any_order },
            false => in_order,
        }
    }

    fn in_order(&self, freedom: Freedom) -> Tolerance {
        let written = self.written();
        let whole = freedom.relative(self.element);
        // A kernel that only nudges its values could otherwise do nothing, and pass.
        let nudge = if freedom.was_varied { self.typical_change().min(1.0) } else { 1.0 };
        let relative = (whole * nudge).max(LEAST_EPSILONS * self.element.epsilon()).min(whole);
        let usual = self.widened(freedom, &written, relative);
        // Values of many magnitudes, as an exponential gives, each have an error of their own size.
        let wider = [10.0, 100.0].map(|factor| (factor * whole).min(LARGEST_ROUNDING));
        let wider = wider.into_iter().filter(|_| self.element.is_real() && usual.outliers == 1.0);
        let mut tried = wider.map(|relative| self.widened(freedom, &written, relative));
        tried.find(|tolerance| tolerance.outliers < 1.0).unwrap_or(usual)
    }

    /// How much the launch changes an element, as a share of what it becomes, in the median.
    fn typical_change(&self) -> f64 {
        let elements = |bytes| {
            <[u8]>::chunks_exact(bytes, self.element.size()).map(|one| self.element.read(one))
        };
        let changes = elements(self.recorded)
            .zip(elements(self.input))
            .map(|(after, before)| ((after - before) / after).abs());
        let mut changes: Vec<_> = changes.filter(|change| *change != 0.0).take(SAMPLED).collect();
        changes.sort_by(f64::total_cmp);
        changes.get(changes.len() / 2).copied().unwrap_or(1.0)
    }

    /// The elements that the launch has changed, or all if it has changed none.
    fn written(&self) -> Vec<u8> {
        let size = self.element.size();
        let pairs = self.recorded.chunks_exact(size).zip(self.input.chunks_exact(size));
        let changed: Vec<u8> = pairs
            .filter(|(after, before)| after.iter().ne(*before))
            .flat_map(|(after, _)| after)
            .copied()
            .collect();
        if changed.is_empty() { self.recorded.into() } else { changed }
    }

    fn widened(&self, freedom: Freedom, written: &[u8], relative: f64) -> Tolerance {
        let element = self.element;
        let count = written.len() / element.size();
        let typical = size_at(0.5, element, written);
        let values = || {
            written
                .chunks_exact(element.size())
                .map(|one| element.read(one))
                .filter(|one| one.is_finite())
        };
        let widen = |(low, high): (f64, f64), one: f64| (low.min(one), high.max(one));
        let range = std::cell::LazyCell::new(|| values().fold((0.0, 0.0), widen));
        // The first test spares a large picture from being read to its end.
        let is_wide =
            || values().any(|one| one.abs() > NARROW_RANGE) || range.1 - range.0 > NARROW_RANGE;
        let is_rounded = freedom.precision.is_some() && (element.is_real() || is_wide());
        let mut tolerance = Tolerance::default();
        let mut largest_rounding = 0.0;
        if element.is_real() {
            tolerance.relative = rounded(relative);
            let small =
                size_at(if freedom.was_varied { SMALL_VALUES } else { 0.5 }, element, written);
            // A lane that was never set often holds a small integer's bits, which stand for a tiny real.
            let small = small.max(typical * element.epsilon());
            // A device may flush the smallest floats to zero.
            let flushed = if element == Element::Float { f32::MIN_POSITIVE.into() } else { 0.0 };
            tolerance.absolute = (tolerance.relative * small).max(flushed);
            largest_rounding = LARGEST_ROUNDING * typical;
        } else if is_rounded || self.is_normalized {
            tolerance.absolute =
                if freedom.rounds_freely || self.is_normalized { 1.0 } else { 0.0 };
            largest_rounding = (LARGEST_ROUNDING * typical).max(1.0).floor();
        }
        if freedom.filters_linearly && is_rounded {
            let (lowest, highest) = *range;
            tolerance.absolute = tolerance.absolute.max(FILTER_ERROR * highest.max(-lowest));
        }

        let differing = self.replays.iter().filter(|replay| **replay != self.recorded);
        let errors =
            Vec::from_iter(differing.map(|replay| self.errors(replay, tolerance.relative)));
        for errors in &errors {
            // An integer that is off by 1 is no outlier, however rare that is.
            let rare = if element.is_real() { count / RARE } else { 0 };
            let rounding = errors.iter().skip(rare).find(|error| **error <= largest_rounding);
            let rounding = rounding.map_or(0.0, |error| {
                if *error == 1.0 && !element.is_real() { 1.0 } else { MARGIN * error }
            });
            tolerance.absolute = tolerance.absolute.max(rounding.min(largest_rounding));
        }
        let near_the_bound =
            if element.is_real() { tolerance.absolute / 4.0 } else { tolerance.absolute };
        let beyond =
            errors.iter().map(|errors| errors.partition_point(|error| *error > near_the_bound));
        if let Some(beyond @ 1..) = beyond.max() {
            let allowed = 2 * beyond + 4 * beyond.isqrt() + 2;
            let length = self.recorded.len() / element.size();
            tolerance.outliers =
                if allowed > count / 2 { 1.0 } else { rounded(allowed as f64 / length as f64) };
        }
        Tolerance { absolute: rounded(tolerance.absolute), ..tolerance }
    }

    /// How far each element that differs is past a quarter of the relative bound, the largest first.
    fn errors(&self, replay: &[u8], relative: f64) -> Vec<f64> {
        let element = self.element;
        let pairs =
            replay.chunks_exact(element.size()).zip(self.recorded.chunks_exact(element.size()));
        let differing =
            pairs.filter(|(got, recorded)| !Tolerance::default().accepts(element, got, recorded));
        let error = |(got, recorded): (&[u8], &[u8])| match element.is_real() {
            true => {
                (element.read(got) - element.read(recorded)).abs()
                    - relative / 4.0 * element.read(recorded).abs()
            }
            false => element.read_integer(got).abs_diff(element.read_integer(recorded)) as f64,
        };
        let errors =
            differing.map(error).map(|error| if error.is_nan() { f64::INFINITY } else { error });
        let mut errors: Vec<_> = errors.filter(|error| *error > 0.0).collect();
        errors.sort_unstable_by(|one, other| other.total_cmp(one));
        errors
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FLOATS: Freedom = Freedom {
        precision: Some(Element::Float),
        is_relaxed: false,
        rounds_freely: false,
        was_varied: true,
        filters_linearly: false,
        has_atomics: false,
        order_is_untried: false,
    };

    /// The recorded answer is 1 to 1,000, and the replay's is what `replay` makes of each.
    fn tolerance(element: Element, freedom: Freedom, replay: impl Fn(f64) -> f64) -> Tolerance {
        let bytes = |change: &dyn Fn(f64) -> f64| {
            let mut all = vec![0; 1000 * element.size()];
            (1..)
                .zip(all.chunks_mut(element.size()))
                .for_each(|(n, one)| element.write(change(n.into()), one));
            all
        };
        let [input, recorded, replayed] = [bytes(&|_| 0.0), bytes(&|n| n), bytes(&replay)];
        Column {
            element,
            is_normalized: false,
            input: &input,
            recorded: &recorded,
            replays: vec![&replayed],
        }
        .tolerance(freedom)
    }

    #[test]
    fn a_stable_answer_gets_only_what_its_code_allows() {
        assert_eq!(tolerance(Element::Int, Freedom::default(), |n| n), Tolerance::default());
        assert_eq!(tolerance(Element::Int, FLOATS, |n| n), Tolerance::default());
        assert_eq!(
            tolerance(Element::Int, Freedom { rounds_freely: true, ..FLOATS }, |n| n).absolute,
            1.0
        );
        assert_eq!(tolerance(Element::Float, FLOATS, |n| n).relative, 1e-5);
        assert_eq!(
            tolerance(Element::Float, Freedom { is_relaxed: true, ..FLOATS }, |n| n).relative,
            1e-3
        );
    }

    #[test]
    fn rounding_widens_the_bound_and_rare_jumps_are_outliers() {
        let cancelled = tolerance(Element::Float, FLOATS, |n| n + 0.125);
        assert_eq!((cancelled.absolute, cancelled.outliers), (1.0, 0.0));
        let jumpy = tolerance(Element::Float, FLOATS, |n| if n == 7.0 { 500.0 } else { n });
        assert!(jumpy.absolute < 0.01 && jumpy.outliers == 0.008, "{jumpy:?}");
    }

    #[test]
    fn a_small_update_is_held_to_its_own_size() {
        let [input, recorded] = [1000.0_f32, 1000.5].map(f32::to_le_bytes);
        let column = Column {
            element: Element::Float,
            is_normalized: false,
            input: &input,
            recorded: &recorded,
            replays: vec![&recorded],
        };
        let tolerance = column.tolerance(Freedom { is_relaxed: true, ..FLOATS });
        assert!(
            !tolerance.accepts(Element::Float, &1000.49_f32.to_le_bytes(), &recorded),
            "{tolerance:?}"
        );
    }

    #[test]
    fn tiny_leftovers_in_an_unset_lane_may_be_zero_elsewhere() {
        let leftover = f32::from_bits(1 << 24).to_le_bytes();
        let recorded = [[0.5, 0.25, 1.0].map(f32::to_le_bytes).as_flattened(), &leftover].concat();
        let column = Column {
            element: Element::Float,
            is_normalized: false,
            input: &[0; 16],
            recorded: &recorded,
            replays: vec![&recorded],
        };
        let tolerance = column.tolerance(FLOATS);
        assert!(tolerance.accepts(Element::Float, &[0; 4], &leftover), "{tolerance:?}");
        assert!(tolerance.absolute < 1e-10, "{tolerance:?}");
    }

    #[test]
    fn values_of_many_magnitudes_get_a_wider_relative_bound() {
        let bytes = |error: f64| {
            Vec::from_iter((0..200).flat_map(|n| (error * 1.4_f64.powi(n)).to_le_bytes()))
        };
        let [input, recorded, replay] = [0.0, 1.0, 1.0001].map(bytes);
        let column = Column {
            element: Element::Double,
            is_normalized: false,
            input: &input,
            recorded: &recorded,
            replays: vec![&replay],
        };
        let Tolerance { relative, outliers, .. } = column.tolerance(FLOATS);
        assert_eq!((relative, outliers), (1e-3, 0.0));
    }

    #[test]
    fn another_order_is_allowed_only_with_atomics() {
        let reversed = |freedom| tolerance(Element::Int, freedom, |n| 1001.0 - n);
        let any_order = Tolerance { any_order: true, ..Tolerance::default() };
        assert_eq!(reversed(Freedom { has_atomics: true, ..Freedom::default() }), any_order);
        assert_eq!(reversed(Freedom::default()).outliers, 1.0);
    }
}
