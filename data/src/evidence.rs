//! Whether a right answer could tell a wrong kernel from a right one.

use std::borrow::Cow;

use farm_model::{Remark, Topic};

use super::{Buffer, Element, Fill, Tolerance};

/// A share of an output is judged from about this many elements.
const ELEMENTS_SAMPLED: usize = 1 << 16;
/// With fewer, an answer may be uniform by chance.
const LEAST_FOR_UNIFORMITY: usize = 16;

/// An output, with what it starts as and what it must end as.
pub struct Answer<'a> {
    pub buffer: &'a Buffer,
    pub initial: &'a [u8],
    pub expected: &'a [u8],
}

/// An output's scalars of one field.
struct Column<'a> {
    element: Element,
    tolerance: Tolerance,
    initial: Cow<'a, [u8]>,
    expected: Cow<'a, [u8]>,
}

/// `has_inputs` says whether any buffer starts with contents. A kernel without any may well be
/// meant to write a constant.
pub fn remark_on_answers(answers: &[Answer], has_inputs: bool) -> Vec<Remark> {
    let blind: Vec<_> = answers.iter().filter_map(|it| it.why_blind(has_inputs)).collect();
    if blind.len() == answers.len() {
        return blind.into_iter().map(|text| Remark::unverified(Topic::Answer, text)).collect();
    }
    let weak = answers.iter().filter_map(|answer| answer.why_weak(has_inputs));
    blind.into_iter().chain(weak).map(|text| Remark::note(Topic::Answer, text)).collect()
}

impl Answer<'_> {
    fn columns(&self) -> Vec<Column<'_>> {
        let Self { buffer, initial, expected } = *self;
        let Some(record) = &buffer.record else {
            let tolerance = buffer.tolerance_for(expected);
            let [initial, expected] = [initial, expected].map(Cow::from);
            return vec![Column { element: buffer.element, tolerance, initial, expected }];
        };
        let column = |field: &super::Field| {
            let [initial, expected] =
                [initial, expected].map(|it| Cow::from(record.column(field, it)));
            let tolerance =
                field.tolerance.unwrap_or_else(|| Tolerance::default_for(field.element, &expected));
            Column { element: field.element, tolerance, initial, expected }
        };
        record.fields.iter().map(column).collect()
    }

    /// Why a kernel that computes nothing would pass, if one would.
    fn why_blind(&self, has_inputs: bool) -> Option<String> {
        let (columns, name) = (self.columns(), &self.buffer.name);
        let all = |holds: fn(&Column) -> bool| columns.iter().all(holds);
        let is_computed = has_inputs && self.buffer.expected.is_none();
        Some(if all(|column| column.is_zero()) && is_computed {
            format!(
                "the right answer for `{name}` is all zeros, which a kernel that computes nothing gives too. Check each input's `fill`, and the scalars' values"
            )
        } else if all(|it| it.answers().all(|one| !it.element.read(one).is_finite())) && is_computed
        {
            format!(
                "the right answer for `{name}` has no finite value, so any overflow passes. Give the inputs another `range` or `fill`"
            )
        } else if all(|it| it.accepts(it.initial.chunks_exact(it.element.size()))) {
            format!(
                "`{name}` passes as it is before the run, so a kernel that does nothing is right. Check its `fill`, and the `tolerance`"
            )
        } else if all(|it| it.accepts_zeros()) && !all(|it| it.is_zero()) {
            format!("the `tolerance` is so wide that zeros pass for `{name}`")
        } else if all(|it| it.accepts_one_value()) && columns.iter().any(Column::varies) {
            format!(
                "the `tolerance` is so wide that one value passes for every element of `{name}`"
            )
        } else {
            return None;
        })
    }

    /// What kind of mistake it would hide.
    fn why_weak(&self, has_inputs: bool) -> Option<String> {
        let (Self { buffer, expected, .. }, size) = (self, self.buffer.element.size());
        let (name, elements) = (&buffer.name, expected.chunks_exact(size));
        let is_plain = buffer.record.is_none()
            && buffer.expected.is_none()
            && buffer.length >= LEAST_FOR_UNIFORMITY;
        is_plain.then_some(())?;
        let sample = elements.clone().step_by((buffer.length / ELEMENTS_SAMPLED) | 1);
        let unwritten = sample.clone().filter(|one| *one == buffer.element.poison()).count();
        let percent = 100 * unwritten / sample.len();
        if buffer.fill == Fill::Poison && percent >= 10 {
            return Some(format!(
                "the reference leaves {percent}% of `{name}` unwritten. Check its `size`, and `global`"
            ));
        }
        let is_uniform = elements.clone().all(|one| *one == expected[..size]);
        (has_inputs && is_uniform && buffer.element.read(&expected[..size]) != 0.0).then(|| {
            format!("every element of `{name}` has the same right answer, so a wrong index cannot show. Use fill = \"random\"")
        })
    }
}

impl Column<'_> {
    fn answers(&self) -> impl Iterator<Item = &[u8]> {
        self.expected.chunks_exact(self.element.size())
    }

    fn accepts<'a>(&self, got: impl Iterator<Item = &'a [u8]>) -> bool {
        got.zip(self.answers()).all(|(got, right)| self.tolerance.accepts(self.element, got, right))
    }

    fn is_zero(&self) -> bool {
        self.answers().all(|one| self.element.read(one) == 0.0)
    }

    fn accepts_zeros(&self) -> bool {
        self.accepts(std::iter::repeat(&[0; 8][..self.element.size()]))
    }

    fn accepts_one_value(&self) -> bool {
        self.accepts(std::iter::repeat(&self.expected[..self.element.size()]))
    }

    /// By more than rounding explains.
    fn varies(&self) -> bool {
        let tolerance = Tolerance::default_for(self.element, &self.expected);
        let first = &self.expected[..self.element.size()];
        self.expected.len() >= LEAST_FOR_UNIFORMITY * first.len()
            && self.answers().any(|one| !tolerance.accepts(self.element, first, one))
    }
}

#[cfg(test)]
mod tests {
    use farm_model::RemarkKind::{self, Note, Unverified};

    use super::*;

    fn remarks(answer: impl Fn(f32) -> f32, absolute: Option<f64>) -> Vec<Remark> {
        let tolerance = absolute.map(|absolute| Tolerance { absolute, ..Tolerance::default() });
        let buffer = Buffer { tolerance, ..Buffer::new("y", Element::Float, 32, Fill::Poison) };
        let initial: Vec<_> = (0..32_u8).map(|it| 5000.0 + f32::from(it)).collect();
        let expected: Vec<_> = (0..32_u8).map(|it| answer(it.into())).collect();
        let [initial, expected] = [&initial, &expected].map(|it| bytemuck::cast_slice(it));
        remark_on_answers(&[Answer { buffer: &buffer, initial, expected }], true)
    }

    #[track_caller]
    fn assert_one(remarks: &[Remark], kind: RemarkKind, text: &str) {
        assert!(
            matches!(remarks, [only] if only.kind == kind && only.text.contains(text)),
            "{remarks:?}"
        );
    }

    #[test]
    fn an_answer_that_a_trivial_kernel_gives_verifies_nothing() {
        assert_one(&remarks(|_| -0.0, None), Unverified, "all zeros");
        assert_one(&remarks(|_| f32::INFINITY, None), Unverified, "no finite value");
        assert_one(&remarks(|i| 5000.01 + i, None), Unverified, "does nothing");
        assert_one(&remarks(|i| i * 1e-6, Some(1e-3)), Unverified, "zeros pass");
        assert_one(&remarks(|i| 100.0 + i, Some(40.0)), Unverified, "one value passes");
        assert_eq!(remarks(|i| i * 1e-6, None), []);
    }

    #[test]
    fn an_answer_that_hides_some_mistakes_gets_a_note() {
        let poison = bytemuck::pod_read_unaligned(Element::Float.poison());
        assert_one(&remarks(|i| if i < 8.0 { i } else { poison }, None), Note, "leaves 75% of `y`");
        assert_one(&remarks(|_| 2.0, None), Note, "a wrong index cannot show");
    }
}
