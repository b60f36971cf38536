//! Draws types, and values of them.

use rand::Rng;

use super::Drawer;
use crate::mix::Feature;
use crate::number::{Number, Scalar, Value};
use crate::types::{Length, Record, Type};

/// Keeps private and local memory small on any device.
const MOST_RECORD_BYTES: usize = 96;

impl Drawer<'_> {
    pub(super) fn scalar_type(&mut self) -> Scalar {
        self.one_of(&self.mix.scalars)
    }

    pub(super) fn integer_type(&mut self) -> Number {
        let scalar = self.scalar_type();
        if scalar.is_real() { Number::UINT } else { scalar.times(1) }
    }

    pub(super) fn number_type(&mut self) -> Number {
        self.scalar_type().times(self.one_of(&self.mix.widths))
    }

    /// Of a buffer's elements. The host cannot say what lies in the gap after a vector of three.
    pub(super) fn gapless_type(&mut self) -> Number {
        let ty = self.number_type();
        ty.scalar.times(ty.width.next_power_of_two())
    }

    /// Anything but an array.
    pub(super) fn element_type(&mut self) -> Type {
        match self.records.is_empty() || self.chance(0.5) {
            true => self.number_type().into(),
            false => self.one_of(&self.records.clone()),
        }
    }

    pub(super) fn variable_type(&mut self) -> Type {
        let mut ty = self.element_type();
        for chance in [0.3, 0.05] {
            if self.maybe(Feature::Arrays, chance) && ty.bytes(&self.kernel.shape) <= 48 {
                let most = if ty.number().is_some_and(|own| !own.is_vector()) { 7 } else { 2 };
                ty = ty.array(Length::Fixed(2 + self.below(most)));
            }
        }
        ty
    }

    pub(super) fn add_records(&mut self) {
        if self.mix.has(Feature::Unions) {
            let union = self.union();
            self.records.push(union);
        }
        for _ in 0..self.weight(Feature::Structs, 2) {
            let members = (0..1 + self.below(4)).map(|_| self.variable_type()).collect();
            let ty = Type::Record(Record { is_union: false, members });
            self.records.extend((ty.bytes(&self.kernel.shape) <= MOST_RECORD_BYTES).then_some(ty));
        }
    }

    fn union(&mut self) -> Type {
        let bytes = self.one_of(&[8, 8, 16]);
        let member = |drawer: &mut Self| {
            let element = drawer.integer_type();
            match bytes / element.bytes() {
                1 => element.into(),
                count if drawer.maybe(Feature::Vectors, 0.4) => element.scalar.times(count).into(),
                count => Type::from(element).array(Length::Fixed(count)),
            }
        };
        let members = (0..2 + self.below(2)).map(|_| member(self)).collect();
        Type::Record(Record { is_union: true, members })
    }

    pub(super) fn value(&mut self, ty: Number) -> Value {
        let is_mild = self.chance(0.5);
        let first = self.component(ty.scalar, is_mild);
        let is_splat = self.chance(0.3);
        Value::from_lanes(ty, |_| if is_splat { first } else { self.component(ty.scalar, is_mild) })
    }

    /// The bytes of something of the type. Mild numbers overflow less, and the others sit on more edges.
    pub(super) fn contents(&mut self, ty: &Type) -> Vec<u8> {
        let mut bytes = vec![0; ty.bytes(&self.kernel.shape)];
        let is_mild = self.chance(0.35);
        self.fill(ty, &mut bytes, is_mild);
        bytes
    }

    fn fill(&mut self, ty: &Type, bytes: &mut [u8], is_mild: bool) {
        if let Some(number) = ty.number() {
            Value::from_lanes(number, |_| self.component(number.scalar, is_mild)).write_to(bytes);
        }
        for (part, offset) in ty.parts(&self.kernel.shape.clone()) {
            self.fill(part, &mut bytes[offset..], is_mild);
        }
    }

    fn component(&mut self, scalar: Scalar, is_mild: bool) -> u64 {
        if scalar.is_real() {
            return scalar.round(self.real(is_mild));
        }
        let near = self.random.random_range(-1..=1);
        scalar.wrap(match if is_mild { 0 } else { self.below(6) } {
            0 if scalar.is_signed() => self.random.random_range(-4..12),
            0 => self.random.random_range(0..16),
            1 => self.one_of(&[scalar.least(), scalar.most(), 0]) + near,
            2 => (1 << self.below(scalar.bits() as usize)) + near,
            3 => (self.random.random::<i64>() >> self.below(64)).into(),
            _ => self.random.random::<u64>().into(),
        })
    }

    fn real(&mut self, is_mild: bool) -> f64 {
        let magnitude = match if is_mild { 0 } else { self.below(8) } {
            0 | 1 => self.below(64) as f64 / 4.0,
            2 if self.chance(0.1) => f64::INFINITY,
            2 => self.one_of(&[0.0, 0.5, 1.0, 0.5_f32.next_down().into(), 8_388_609.0]),
            3 => {
                (1_u128 << self.one_of(&[7, 8, 15, 16, 23, 24, 31, 32, 52, 63, 64])) as f64
                    - self.one_of(&[0.0, 0.5, 1.0])
            }
            _ => (1.0 + self.random.random::<f64>()) * (1_u64 << self.below(40)) as f64 / 1024.0,
        };
        if self.chance(0.35) { -magnitude } else { magnitude }
    }
}
