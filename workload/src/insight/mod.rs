//! What stored jobs say when they are put side by side.

mod diff;
mod history;
mod noise;
#[cfg(test)]
mod tests;

pub use self::diff::{Findings, compare};
pub use self::history::{Sighting, timelines};
use crate::model::{ClassReport, DeviceInfo, Ranked, ShapeReport, Status};
use crate::value::describe;

impl DeviceInfo {
    /// The model's name, with its platform where the name alone would not tell CPU drivers apart.
    pub fn label(&self) -> String {
        format!("{} ({})", self.name, self.platform.replace("Portable Computing Language", "PoCL"))
    }
}

impl Status {
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::Fail | Self::BuildError | Self::LaunchError | Self::Crash | Self::Timeout
        )
    }
}

impl ClassReport {
    /// How surely this is the same hardware as `earlier`, if at all: the same class, the same model
    /// under another driver version, or a device that a new driver has renamed.
    fn likeness(&self, earlier: &Self) -> Option<u8> {
        let model = |class: &Self| (class.info.label(), class.info.limits.compute_units);
        let shares_device = self.devices.iter().any(|device| earlier.devices.contains(device));
        let ranks = [
            self.class == earlier.class,
            model(self) == model(earlier) && shares_device,
            shares_device,
            model(self) == model(earlier),
        ];
        ranks.iter().position(|holds| *holds).map(|rank| rank as u8)
    }
}

/// Pairs each later class with at most one earlier one, likest first, as indices.
fn pair_up(earlier: &[&ClassReport], later: &[&ClassReport]) -> Vec<Option<usize>> {
    let mut candidates = Vec::new();
    for (new, class) in later.iter().enumerate() {
        candidates.extend(
            earlier
                .iter()
                .enumerate()
                .filter_map(|(old, other)| Some((class.likeness(other)?, new, old))),
        );
    }
    candidates.sort_unstable();
    let mut pairs = vec![None; later.len()];
    for (_, new, old) in candidates {
        if pairs[new].is_none() && !pairs.contains(&Some(old)) {
            pairs[new] = Some(old);
        }
    }
    pairs
}

impl ShapeReport {
    /// The configurations whose speed is followed from job to job, each with a name that holds its
    /// problem and values. Two searches find different winners, so only like is compared with like.
    fn followed(&self) -> impl Iterator<Item = (String, &Ranked)> {
        let start = self.start.as_ref();
        let winner = self
            .winner
            .iter()
            .filter(move |winner| start.is_none_or(|start| start.parameters != winner.parameters));
        start
            .into_iter()
            .chain(winner)
            .map(|ranked| (subject(&self.problem, &ranked.parameters), ranked))
    }
}

fn subject(problem: &crate::value::Bindings, parameters: &crate::value::Bindings) -> String {
    format!("{}: {}", describe(problem), describe(parameters)).trim_start_matches(": ").into()
}
