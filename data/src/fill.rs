//! What a buffer holds, from a description of it to its bytes.

use farm_expr::{Bindings, Dialect, Expr, ExprError, Value};
use farm_model::Digest;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::Element;

/// The name by which a formula reads an element's position.
pub const INDEX: &str = "i";
/// Between integers below this size, a random real can be any of them.
const EXACT_AS_REAL: i128 = 1 << 52;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fill {
    /// A pattern that shows which elements were never written.
    Poison,
    /// One element's bytes, repeated.
    Constant(Vec<u8>),
    Random {
        low: f64,
        high: f64,
    },
    /// Integers of 64 bits, which a real cannot hold: `first`, as its bits, plus from 0 to `reach`.
    RandomWide {
        first: u64,
        reach: u64,
    },
    /// Every element's bytes. Structs have no padding there.
    Blob(Digest),
    /// The same, for a list that was written in the file itself.
    Listed(#[serde(with = "serde_bytes")] Vec<u8>),
    Formula(IndexFormula),
    /// One for each field of a struct.
    Fields(Vec<Fill>),
}

/// An expression of [`INDEX`], with the other values that it reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexFormula {
    pub text: String,
    pub values: Bindings,
    pub dialect: Dialect,
}

impl IndexFormula {
    fn parse(&self) -> Result<Expr, ExprError> {
        let names: Vec<_> = self.values.keys().cloned().chain([INDEX.into()]).collect();
        Expr::parse(&self.text, &names, self.dialect)
    }

    /// The operations that filling one element takes.
    pub fn operations(&self) -> usize {
        self.parse().map_or(0, |expr| expr.operations())
    }

    pub fn elements(
        &self,
        element: Element,
        indices: impl Iterator<Item = usize>,
    ) -> Result<Vec<u8>, String> {
        let error = |cause: String| format!("in `{:.80}`: {cause}", self.text);
        let expr = self.parse().map_err(|cause| error(cause.to_string()))?;
        let mut values: Vec<_> = self.values.values().cloned().chain([Value::Int(0)]).collect();
        let mut bytes = Vec::new();
        for index in indices {
            values[self.values.len()] = Value::Int(index as i64);
            let value = expr.eval(&values);
            let value = value.map_err(|cause| error(format!("{cause}, with i={index}")))?;
            bytes.extend(element.encode_item(index, &value).map_err(error)?);
        }
        Ok(bytes)
    }
}

impl Fill {
    pub fn blob(&self) -> Option<&Digest> {
        if let Self::Blob(digest) = self { Some(digest) } else { None }
    }

    /// Returns `None` unless the type has every value from `low` up to `high`, which is left out.
    pub fn random(element: Element, [low, high]: &[Value; 2]) -> Option<Self> {
        let whole = |bound: &Value| match bound {
            Value::Float(real) if real.fract() == 0.0 => Some(*real as i128),
            other => other.as_i128(),
        };
        let as_reals = Self::Random { low: low.rounded()?, high: high.rounded()? };
        if element.is_real() {
            let fits = |bound: &Value| {
                bound.rounded().is_some_and(f64::is_finite) && element.encode(bound).is_some()
            };
            return (low.rounded() < high.rounded() && fits(low) && fits(high)).then_some(as_reals);
        }
        let first = whole(low)?;
        let last = whole(high)?.checked_sub(1).filter(|last| *last >= first)?;
        let fits =
            |number: i128| element.read_integer(&number.to_le_bytes()[..element.size()]) == number;
        (fits(first) && fits(last)).then(|| match first.abs().max(last.abs()) < EXACT_AS_REAL {
            true => as_reals,
            false => Self::RandomWide { first: first as u64, reach: (last - first) as u64 },
        })
    }

    pub fn is_random(&self) -> bool {
        match self {
            Self::Fields(fields) => fields.iter().any(Self::is_random),
            whole => matches!(whole, Self::Random { .. } | Self::RandomWide { .. }),
        }
    }

    /// False for zeros and poison, which scratch space and outputs start as.
    pub fn has_contents(&self) -> bool {
        match self {
            Self::Poison => false,
            Self::Constant(bytes) => bytes.iter().any(|byte| *byte != 0),
            Self::Fields(fields) => fields.iter().any(Self::has_contents),
            Self::Random { .. } | Self::RandomWide { .. } => true,
            Self::Blob(_) | Self::Listed(_) | Self::Formula(_) => true,
        }
    }

    pub(crate) fn elements(
        &self,
        element: Element,
        length: usize,
        seed: u64,
    ) -> Result<Vec<u8>, String> {
        Ok(match self {
            Self::Poison => element.poison().repeat(length),
            Self::Constant(bytes) => bytes.repeat(length),
            Self::Random { low, high } => random(element, length, [*low, *high], seed),
            Self::RandomWide { first, reach } => draw(element, length, seed, |rng, bytes| {
                let step = (u128::from(rng.random::<u64>()) * (u128::from(*reach) + 1)) >> 64;
                bytes
                    .copy_from_slice(&first.wrapping_add(step as u64).to_le_bytes()[..bytes.len()]);
            }),
            Self::Formula(formula) => formula.elements(element, 0..length)?,
            Self::Blob(_) | Self::Listed(_) | Self::Fields(_) => {
                return Err("a field cannot be filled like a whole buffer".into());
            }
        })
    }
}

pub fn random(element: Element, length: usize, [low, high]: [f64; 2], seed: u64) -> Vec<u8> {
    draw(element, length, seed, |rng, bytes| {
        element.write(low + (high - low) * rng.random::<f64>(), bytes)
    })
}

fn draw(
    element: Element,
    length: usize,
    seed: u64,
    one: impl Fn(&mut ChaCha8Rng, &mut [u8]) + Sync,
) -> Vec<u8> {
    let mut bytes = vec![0; length * element.size()];
    super::parallel::fill(&mut bytes, element.size(), |offset, piece| {
        // Each value takes two words, so the values do not depend on how the work is shared.
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_word_pos(2 * (offset / element.size()) as u128);
        piece.chunks_exact_mut(element.size()).for_each(|bytes| one(&mut rng, bytes));
    });
    bytes
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn drawn(element: Element, range: [Value; 2]) -> Option<BTreeSet<i128>> {
        let bytes = Fill::random(element, &range)?.elements(element, 200, 0).unwrap();
        Some(bytes.chunks(8).map(|one| element.read_integer(one)).collect())
    }

    #[test]
    fn random_integers_of_64_bits_have_every_bit_and_stay_in_their_range() {
        let past_reals = (1 << 53) + 1;
        let two = drawn(Element::Long, [-past_reals - 2, -past_reals].map(Value::Int));
        assert_eq!(two, Some([-past_reals - 2, -past_reals - 1].map(i128::from).into()));
        for high in [Value::unsigned(u64::MAX), Value::Float(2_f64.powi(64))] {
            let all = drawn(Element::Ulong, [Value::Int(0), high.clone()]).unwrap();
            assert_eq!(all.iter().fold(0, |bits, one| bits | one), u64::MAX.into());
            assert_eq!(drawn(Element::Long, [Value::Int(0), high]), None);
        }
    }
}
