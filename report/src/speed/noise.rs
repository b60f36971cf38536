//! How much times scatter, and how surely that is known. All sizes are differences of logarithms.

use farm_model::Measurements;

/// Assumed until a series has shown its own.
const USUAL: f64 = 0.01;
/// The first few moves may all be steps, so they suggest no more than this.
const LARGEST_GUESS: f64 = 0.045;
/// With fewer moves than this from one night to the next, a step cannot be told from the noise.
const LEAST_MOVES: usize = 4;
/// Neighbouring moves share a time, so each is worth only this much of a degree of freedom.
const FREEDOM_OF_A_MOVE: f64 = 2.0 / 3.0;
const LEAST_FREEDOM: f64 = 2.5;
/// A step is this many standard errors where the noise is known exactly.
const DEVIATIONS: f64 = 4.4;

#[derive(Clone, Copy)]
pub struct Noise {
    pub deviation: f64,
    freedom: f64,
}

impl Noise {
    /// From the moves between neighbours, so that a step spoils only one of them, which is left out.
    pub fn between_nights(moves: impl Iterator<Item = f64>) -> Self {
        let mut moves: Vec<_> = moves.map(|change| change.abs() / 2_f64.sqrt()).collect();
        moves.sort_by(f64::total_cmp);
        // These shares of a normal variable's values are within so many standard deviations.
        let rough = match moves.len() {
            ..LEAST_MOVES => {
                let least = moves.first().copied().unwrap_or_default();
                return Self { deviation: least.clamp(USUAL, LARGEST_GUESS), freedom: 0.0 };
            }
            count @ ..10 => moves[count / 3] / 0.43,
            count => moves[count * 3 / 4] / 1.15,
        };
        moves.retain(|size| *size <= 5.0 * rough.max(USUAL));
        let count = moves.len() as f64;
        let squares = moves.iter().map(|size| size * size).sum::<f64>();
        Self { deviation: (squares / count).sqrt(), freedom: count * FREEDOM_OF_A_MOVE }
    }

    /// Of one measurement, from the nights that took several.
    pub fn within_nights(nights: impl Iterator<Item = Measurements>) -> Self {
        let mut squares = 0.0;
        let mut freedom = 0.0;
        for night in nights {
            let own = f64::from(night.kept.saturating_sub(1));
            squares += own * night.deviation.powi(2);
            freedom += own;
        }
        Self { deviation: (squares / f64::max(freedom, 1.0)).sqrt(), freedom }
    }

    pub fn is_known(self) -> bool {
        self.freedom >= LEAST_FREEDOM
    }

    /// The least step that an estimate with this standard error shows. It follows Student's t, by
    /// Wallace's approximation.
    pub fn least_step(self, error: f64) -> f64 {
        if !self.is_known() {
            return f64::INFINITY;
        }
        error * (self.freedom * (DEVIATIONS.powi(2) / (self.freedom - 0.5)).exp_m1()).sqrt()
    }
}
