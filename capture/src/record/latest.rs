//! What each region of memory was last seen to hold, for a launch that its process dies in.

use std::collections::VecDeque;

use farm_intercept::launch::{Launch, Memory};

const MOST_REGIONS: usize = 4096;

pub struct Latest {
    /// The newest first.
    seen: VecDeque<Seen>,
    most_bytes: u64,
}

struct Seen {
    process: u64,
    region: Memory,
    contents: Vec<u8>,
    /// The number of the launch whose input it is.
    input_of: Option<u64>,
}

impl Latest {
    pub fn new(most_bytes: u64) -> Self {
        Self { seen: VecDeque::new(), most_bytes }
    }

    pub fn add(&mut self, process: u64, launch: &Launch, all: Vec<Vec<u8>>, are_inputs: bool) {
        for (region, contents) in launch.regions().into_iter().zip(all) {
            self.seen.retain(|old| old.process != process || !region.holds(&old.region));
            let input_of = are_inputs.then_some(launch.number);
            self.seen.push_front(Seen { process, region, contents, input_of });
        }
        let mut bytes = 0;
        self.seen.truncate(MOST_REGIONS);
        self.seen.retain(|seen| {
            bytes += seen.region.bytes;
            bytes <= self.most_bytes
        });
    }

    /// The contents of the launch's regions, and whether they are just what it was given. Memory that
    /// was never seen is zeros.
    pub fn inputs(&self, process: u64, launch: &Launch) -> (Vec<Vec<u8>>, bool) {
        let mut are_exact = true;
        let contents = |region: Memory| {
            let seen =
                self.seen.iter().find(|seen| seen.process == process && seen.region.holds(&region));
            are_exact &= seen.is_some_and(|seen| seen.input_of == Some(launch.number));
            let part = |seen: &Seen| {
                seen.contents[(region.offset - seen.region.offset) as usize..]
                    [..region.bytes as usize]
                    .to_vec()
            };
            seen.map_or_else(|| vec![0; region.bytes as usize], part)
        };
        (launch.regions().into_iter().map(contents).collect(), are_exact)
    }
}
