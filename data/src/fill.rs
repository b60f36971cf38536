//! What a buffer holds, from a description of it to its bytes.

use farm_expr::{Bindings, Dialect, Expr, ExprError, Value};
use farm_model::Digest;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use super::Element;

/// The name by which a formula reads an element's position.
pub const INDEX: &str = "i";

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
    /// Every element's bytes. Structs have no padding there.
    Blob(Digest),
    /// The same, for a list that was written in the file itself.
    Listed(Vec<u8>),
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

    /// False for zeros and poison, which scratch space and outputs start as.
    pub fn has_contents(&self) -> bool {
        match self {
            Self::Poison => false,
            Self::Constant(bytes) => bytes.iter().any(|byte| *byte != 0),
            Self::Fields(fields) => fields.iter().any(Self::has_contents),
            Self::Random { .. } | Self::Blob(_) | Self::Listed(_) | Self::Formula(_) => true,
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
            Self::Formula(formula) => formula.elements(element, 0..length)?,
            Self::Blob(_) | Self::Listed(_) | Self::Fields(_) => {
                return Err("a field cannot be filled like a whole buffer".into());
            }
        })
    }
}

pub fn random(element: Element, length: usize, [low, high]: [f64; 2], seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; length * element.size()];
    super::parallel::fill(&mut bytes, element.size(), |offset, piece| {
        // Each value takes two words, so the values do not depend on how the work is shared.
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_word_pos(2 * (offset / element.size()) as u128);
        for one in piece.chunks_exact_mut(element.size()) {
            element.write(low + (high - low) * rng.random::<f64>(), one);
        }
    });
    bytes
}
