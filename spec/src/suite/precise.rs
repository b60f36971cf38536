//! Numbers that are the sum of two doubles, with about 100 bits: enough to judge a double's error.

use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Precise {
    pub high: f64,
    pub low: f64,
}

const PI: Precise = Precise { high: std::f64::consts::PI, low: 1.2246467991473532e-16 };
const LN_2: Precise = Precise { high: std::f64::consts::LN_2, low: 2.3190468138462996e-17 };

impl From<f64> for Precise {
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Precise {
    /// The rounded sum, and what the rounding lost.
    fn sum(a: f64, b: f64) -> Self {
        let high = a + b;
        let b_part = high - a;
        Self { high, low: (a - (high - b_part)) + (b - b_part) }
    }

    pub fn sqrt(self) -> Self {
        let guess = Self::from(self.high.sqrt());
        guess + (self - guess * guess) / (guess + guess)
    }

    pub fn exp(self) -> Self {
        let doublings = (self.high / LN_2.high).round();
        let rest = self - LN_2 * doublings.into();
        let one = Self::from(1.0);
        let series = (1..=24).rev().fold(one, |sum, n| one + sum * rest / f64::from(n).into());
        series * doublings.exp2().into()
    }

    pub fn ln(self) -> Self {
        let guess = Self::from(self.high.ln());
        let power = guess.exp();
        guess + (self - power) / power
    }

    /// Accurate for arguments up to about a million.
    pub fn sin(self) -> Self {
        let half_turns = (self.high / PI.high).round();
        let rest = self - PI * half_turns.into();
        let one = Self::from(1.0);
        let term =
            |sum: Self, n: i32| one - sum * rest * rest / f64::from(2 * n * (2 * n + 1)).into();
        let sine = rest * (1..=17).rev().fold(one, term);
        if half_turns % 2.0 == 0.0 { sine } else { -sine }
    }

    pub fn cos(self) -> Self {
        (self + PI * 0.5.into()).sin()
    }
}

impl Add for Precise {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let (highs, lows) = (Self::sum(self.high, other.high), Self::sum(self.low, other.low));
        let most = Self::sum(highs.high, highs.low + lows.high);
        Self::sum(most.high, most.low + lows.low)
    }
}

impl Neg for Precise {
    type Output = Self;
    fn neg(self) -> Self {
        Self { high: -self.high, low: -self.low }
    }
}

impl Sub for Precise {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Precise {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let high = self.high * other.high;
        let lost = self.high.mul_add(other.high, -high);
        Self::sum(high, lost + (self.high * other.low + self.low * other.high))
    }
}

impl Div for Precise {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let first = self.high / other.high;
        Self::sum(first, (self - other * first.into()).high / other.high)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second parts come from 120-digit decimal arithmetic.
    #[test]
    fn functions_are_right_far_past_a_double() {
        let number = Precise::from;
        for (got, high, low) in [
            (number(3.0).sqrt(), 1.7320508075688772, 1.0035084221806903e-16),
            (number(-37.5).exp(), 5.175555005801869e-17, -2.3609618230840602e-33),
            (number(7.0).ln(), 1.9459101490553132, 7.323586207904907e-17),
            (number(50.0).sin(), -0.26237485370392877, -1.8313465606574875e-17),
            (number(2.0).cos(), -0.4161468365471424, 1.990596398957495e-17),
            (number(1.0) / number(7.0), 0.14285714285714285, 7.93016446160826e-18),
        ] {
            let error = (got - Precise { high, low }).high / high;
            assert!(error.abs() < 1e-28, "{got:?} is off by {error:e}");
        }
    }
}
