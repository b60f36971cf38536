//! What lies on either side of a buffer, so that a kernel that strays there gives itself away.

use serde::{Deserialize, Serialize};

use super::{Buffer, Element, random};

/// The kernel that fills local and private memory with a [`Guard::word`].
pub const SCRUB_SOURCE: &str = include_str!("scrub.cl");

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Guard {
    /// Numbers that differ between buffers, so that copying one guard into another, or adding to
    /// one, shows. A read of them shows in a sum.
    Ordinary,
    /// Extreme values show in a minimum, a maximum, or a product with zero.
    Lowest,
    Highest,
    /// NaN, and for integers a value that the others lack.
    Odd,
}

impl Guard {
    pub fn bytes(self, (index, buffer): (usize, &Buffer), length: usize) -> Vec<u8> {
        let one = match &buffer.record {
            _ if self == Self::Ordinary => {
                let count = length / buffer.element.size();
                return random(buffer.element, count, [2.0, 100.0], u64::MAX - index as u64);
            }
            Some(record) => record.spread(
                &record.scalars().flat_map(|scalar| self.value(scalar)).collect::<Vec<_>>(),
            ),
            None => self.value(buffer.element),
        };
        one.into_iter().cycle().take(length).collect()
    }

    /// What local and private memory holds before a run. Its type is not known there, so each word
    /// is much the same to every type: NaN, far below zero, far above it, or zero.
    pub fn word(self) -> u32 {
        match self {
            Self::Ordinary => 0x7ff5_7ff5,
            Self::Lowest => 0xfbff_fbff,
            Self::Highest => 0x7bff_7bff,
            Self::Odd => 0,
        }
    }

    fn value(self, element: Element) -> Vec<u8> {
        let mut bytes = vec![if self == Self::Highest { 0xff } else { 0 }; element.size()];
        match self {
            Self::Lowest if element.is_real() => element.write(f64::NEG_INFINITY, &mut bytes),
            Self::Highest if element.is_real() => element.write(f64::INFINITY, &mut bytes),
            _ if element.is_real() => element.write(f64::NAN, &mut bytes),
            Self::Lowest | Self::Highest => {
                bytes[element.size() - 1] ^= u8::from(element.is_signed()) << 7
            }
            Self::Odd | Self::Ordinary => bytes[0] = u8::from(!element.is_signed()),
        }
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extremes_are_each_types_own() {
        let shown = |element: Element| {
            [Guard::Lowest, Guard::Highest, Guard::Odd]
                .map(|guard| element.show(&guard.value(element)))
        };
        assert_eq!(shown(Element::Short), ["-32768", "32767", "0"]);
        assert_eq!(shown(Element::Uchar), ["0", "255", "1"]);
        assert_eq!(shown(Element::Half), ["-inf", "inf", "NaN"]);
    }
}
