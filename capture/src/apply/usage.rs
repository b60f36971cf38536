//! Which of a program's launches have used a winner, and why the others have not.

use farm_intercept::winners::Outcome;
use serde::Serialize;

#[derive(Serialize)]
pub struct Usage {
    pub launches: u64,
    /// Those that a winner has stood in for, or run beside.
    pub with_winner: u64,
    /// Those for which a winner that should keep every bit has not.
    pub different: u64,
    pub kernels: Vec<KernelUsage>,
}

#[derive(Serialize)]
pub struct KernelUsage {
    /// `None` for all that the capture does not have.
    pub name: Option<String>,
    pub launches: Vec<Launches>,
}

#[derive(Serialize)]
pub struct Launches {
    pub count: u64,
    pub outcome: &'static str,
    pub detail: &'static str,
}

impl Usage {
    pub(super) fn new(names: &[String], counts: &[u8]) -> Self {
        let (words, _) = counts.as_chunks();
        let count = |row: usize, outcome: Outcome| {
            words.get(outcome.place(row)).map_or(0, |word| u64::from_ne_bytes(*word))
        };
        let sum = |outcomes: &[Outcome]| {
            (0..=names.len()).flat_map(|row| outcomes.iter().map(move |own| count(row, *own))).sum()
        };
        let kernel = |row: usize| {
            let all = Outcome::ALL.into_iter().map(|own| {
                let (outcome, detail) = in_words(own);
                Launches { count: count(row, own), outcome, detail }
            });
            KernelUsage {
                name: names.get(row).cloned(),
                launches: all.filter(|own| own.count > 0).collect(),
            }
        };
        Self {
            launches: sum(&Outcome::ALL),
            with_winner: sum(&[
                Outcome::Used,
                Outcome::Same,
                Outcome::Different,
                Outcome::DifferentWithTolerance,
            ]),
            different: sum(&[Outcome::Different]),
            kernels: (0..=names.len())
                .map(kernel)
                .filter(|kernel| !kernel.launches.is_empty())
                .collect(),
        }
    }
}

/// A word for programs, and a sentence for people.
fn in_words(outcome: Outcome) -> (&'static str, &'static str) {
    match outcome {
        Outcome::Used => ("used", "a winner ran"),
        Outcome::Same => ("same", "both ran, and left the same bits"),
        Outcome::Different => ("different", "both ran, and THEIR RESULTS DIFFER"),
        Outcome::DifferentWithTolerance => (
            "different-with-tolerance",
            "both ran, and their bits differ. It was tuned with a tolerance, which is not checked here",
        ),
        Outcome::NotCompared => (
            "not-compared",
            "a winner fits, but its memory could not be copied, or a user event was open",
        ),
        Outcome::NotCaptured => ("not-captured", "the job has no kernel of that name"),
        Outcome::NoWinner => ("no-winner", "the job has left it as it is"),
        Outcome::OtherDevice => {
            ("other-device", "it was tuned for another device, or another driver")
        }
        Outcome::OtherSource => (
            "other-source",
            "its source or its options are not those that were tuned, or a macro names a header",
        ),
        Outcome::UnknownBinary => (
            "unknown-binary",
            "it was loaded as a binary of unknown source; empty the program's cache of kernels",
        ),
        Outcome::OtherConstants => {
            ("other-constants", "its winners need other values of its scalars")
        }
        Outcome::Overlap => ("overlap", "two of its arguments share memory"),
        Outcome::Misaligned => ("misaligned", "a buffer does not start at a multiple of 16 bytes"),
        Outcome::OtherSizes => {
            ("other-sizes", "its winners are not for these sizes, or this offset")
        }
        Outcome::TooSmall => {
            ("too-small", "the launch is so much smaller or narrower that a winner may be slower")
        }
        Outcome::UnknownArgument => {
            ("unknown-argument", "an argument is unset, null, or memory that farm does not follow")
        }
        Outcome::BuildFailed => ("build-failed", "its winner does not build here"),
        Outcome::Refused => ("refused", "the driver has refused its winner's launch"),
    }
}
