//! Compares devices with each other where no right answer is known.

use farm_data::compare;
use farm_model::CircumstanceKind::Introduced;
use farm_model::Reason;

use super::TestCase;

/// Outputs are kept with every result, so they must be small.
pub const MAX_OUTPUT_BYTES: usize = 64 << 10;

impl TestCase {
    /// The outputs that disagree with the majority, each with its first differing element.
    /// Without a majority, that is all of them.
    pub fn odd_ones_out(&self, outputs: &[&[Vec<u8>]]) -> Vec<(usize, Reason)> {
        let buffers = self.launch().into_iter().flat_map(|launch| &launch.data.buffers);
        let buffers: Vec<_> = buffers.filter(|buffer| buffer.output).collect();
        let sizes = || buffers.iter().map(|buffer| buffer.bytes());
        let fits = |output: &&[Vec<u8>]| output.iter().map(Vec::len).eq(sizes());
        let arrays: Vec<_> = outputs.iter().map(|output| Some(*output).filter(fits)).collect();
        let difference = |one: usize, other: usize| match (arrays[one], arrays[other]) {
            _ if one == other => None,
            (Some(got), Some(expected)) => {
                let mut pairs = buffers.iter().zip(got.iter().zip(expected));
                pairs.find_map(|(buffer, (got, expected))| compare(buffer, got, expected).err())
            }
            _ => Some("an output is not this test's".into()),
        };
        let all = 0..outputs.len();
        // Nearness is not transitive, so the output that most others are near stands for them.
        let against = |centre| -> Vec<_> {
            all.clone().filter_map(|one| Some((one, difference(one, centre)?))).collect()
        };
        let odd = all.clone().map(against).min_by_key(Vec::len).unwrap_or_default();
        if 2 * odd.len() < outputs.len() {
            let told = |(one, how): (_, Reason)| {
                (one, how.with(Introduced, "differs from the majority: "))
            };
            return odd.into_iter().map(told).collect();
        }
        let disagreement = |one| {
            let how =
                all.clone().find_map(|other| difference(one, other).or(difference(other, one)));
            let how = how.unwrap_or_default();
            (one, how.with(Introduced, "the devices disagree, with no majority: "))
        };
        all.clone().map(disagreement).collect()
    }
}
