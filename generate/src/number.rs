//! Scalar and vector types, and their values.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Scalar {
    Char,
    Uchar,
    Short,
    Ushort,
    Int,
    Uint,
    Long,
    Ulong,
    Float,
    Double,
}

impl Scalar {
    pub fn bytes(self) -> usize {
        match self {
            Self::Char | Self::Uchar => 1,
            Self::Short | Self::Ushort => 2,
            Self::Int | Self::Uint | Self::Float => 4,
            Self::Long | Self::Ulong | Self::Double => 8,
        }
    }

    pub fn is_real(self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    pub(crate) fn bits(self) -> u32 {
        8 * self.bytes() as u32
    }

    /// False for reals.
    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::Char | Self::Short | Self::Int | Self::Long)
    }

    pub(crate) fn integer(bytes: usize, is_signed: bool) -> Option<Self> {
        let is_wanted = |own: &Self| own.bytes() == bytes && own.is_signed() == is_signed;
        <Self as strum::VariantArray>::VARIANTS.iter().copied().find(is_wanted)
    }

    /// The signed integer of the same size.
    pub(crate) fn signed(self) -> Self {
        Self::integer(self.bytes(), true).expect("every size has an integer")
    }

    pub(crate) fn unsigned(self) -> Self {
        Self::integer(self.bytes(), false).expect("every size has an integer")
    }

    pub(crate) fn least(self) -> i128 {
        if self.is_signed() { -(1 << (self.bits() - 1)) } else { 0 }
    }

    pub(crate) fn most(self) -> i128 {
        (1 << (self.bits() - u32::from(self.is_signed()))) - 1
    }

    pub(crate) fn holds(self, number: i128) -> bool {
        (self.least()..=self.most()).contains(&number)
    }

    /// The lowest bits of `number`, as many as the type has.
    pub(crate) fn wrap(self, number: i128) -> u64 {
        number as u64 & u64::MAX >> (64 - self.bits())
    }

    pub(crate) fn saturate(self, number: i128) -> u64 {
        self.wrap(number.clamp(self.least(), self.most()))
    }

    pub(crate) fn read_integer(self, bits: u64) -> i128 {
        let unused = 64 - self.bits();
        if self.is_signed() { ((bits << unused) as i64 >> unused).into() } else { bits.into() }
    }

    pub(crate) fn read_real(self, bits: u64) -> f64 {
        if self == Self::Float { f32::from_bits(bits as u32).into() } else { f64::from_bits(bits) }
    }

    /// The bits of the nearest real of this type.
    pub(crate) fn round(self, real: f64) -> u64 {
        if self == Self::Float { (real as f32).to_bits().into() } else { real.to_bits() }
    }

    pub(crate) fn top_bit(self, bits: u64) -> bool {
        bits >> (self.bits() - 1) == 1
    }

    pub(crate) fn times(self, width: usize) -> Number {
        Number { scalar: self, width }
    }
}

/// A scalar or a vector type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    pub scalar: Scalar,
    pub width: usize,
}

impl Number {
    pub const WIDTHS: [usize; 6] = [1, 2, 3, 4, 8, 16];
    pub const INT: Self = Self { scalar: Scalar::Int, width: 1 };
    pub const UINT: Self = Self { scalar: Scalar::Uint, width: 1 };

    pub fn is_vector(self) -> bool {
        self.width > 1
    }

    pub fn is_scalar_integer(self) -> bool {
        !self.is_vector() && !self.scalar.is_real()
    }

    /// A vector of three takes the room of four.
    pub fn bytes(self) -> usize {
        self.scalar.bytes() * self.width.next_power_of_two()
    }

    pub fn of(self, scalar: Scalar) -> Self {
        Self { scalar, ..self }
    }

    /// C's integer promotion, which vectors do not get.
    pub fn promoted(self) -> Self {
        if !self.is_vector() && self.scalar.bytes() < 4 { Self::INT } else { self }
    }

    /// The type of a comparison of two of these.
    pub fn truth(self) -> Self {
        if self.is_vector() { self.of(self.scalar.signed()) } else { Self::INT }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.width {
            1 => write!(f, "{}", self.scalar),
            width => write!(f, "{}{width}", self.scalar),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value {
    pub ty: Number,
    /// Each component's bits, with zeros above them.
    lanes: [u64; 16],
}

impl Value {
    pub fn from_lanes(ty: Number, mut lane: impl FnMut(usize) -> u64) -> Self {
        Self::try_from_lanes(ty, |index| Some(lane(index))).expect("every lane has a value")
    }

    pub fn try_from_lanes(ty: Number, mut lane: impl FnMut(usize) -> Option<u64>) -> Option<Self> {
        let mut lanes = [0; 16];
        for (index, bits) in lanes[..ty.width].iter_mut().enumerate() {
            *bits = lane(index)?;
        }
        Some(Self { ty, lanes })
    }

    /// `number` in every component, be they integers or reals.
    pub fn splat(ty: Number, number: i128) -> Self {
        let scalar = ty.scalar;
        let bits = if scalar.is_real() { scalar.round(number as f64) } else { scalar.wrap(number) };
        Self::from_lanes(ty, |_| bits)
    }

    pub fn from_bytes(ty: Number, bytes: &[u8]) -> Self {
        let size = ty.scalar.bytes();
        Self::from_lanes(ty, |lane| {
            bytes[lane * size..][..size].iter().rfold(0, |bits, byte| bits << 8 | u64::from(*byte))
        })
    }

    pub fn write_to(&self, bytes: &mut [u8]) {
        let size = self.ty.scalar.bytes();
        for (bits, bytes) in self.lanes().iter().zip(bytes.chunks_exact_mut(size)) {
            bytes.copy_from_slice(&bits.to_le_bytes()[..size]);
        }
    }

    pub fn lanes(&self) -> &[u64] {
        &self.lanes[..self.ty.width]
    }

    /// A scalar stands for a vector that has it in every component.
    pub fn bits(&self, lane: usize) -> u64 {
        self.lanes[if self.ty.is_vector() { lane } else { 0 }]
    }

    pub fn integer(&self, lane: usize) -> i128 {
        self.ty.scalar.read_integer(self.bits(lane))
    }

    pub fn real(&self, lane: usize) -> f64 {
        self.ty.scalar.read_real(self.bits(lane))
    }

    pub fn is_true(&self) -> bool {
        self.lanes[0] != 0
    }

    pub fn has_nan(&self) -> bool {
        self.ty.scalar.is_real() && (0..self.ty.width).any(|lane| self.real(lane).is_nan())
    }
}
