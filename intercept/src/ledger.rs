//! Memory that a process shares with the recorder: what its kernels' launches add up to, and which
//! launches are running. Writing it takes no system call, and it outlives a crash.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use crate::codec::Encode;
use crate::launch::Launch;

/// A kernel's id, a variant's key, a count of launches, and their nanoseconds.
const TALLY_WORDS: usize = 4;
const TALLIES: usize = 1 << 14;
/// The length of an encoded launch, its error code, and the launch.
const SLOT_WORDS: usize = 768;
pub(crate) const SLOTS: usize = 192;
/// The first word says whether the process has come to its exit.
const FIRST_TALLY: usize = 1;
const FIRST_SLOT: usize = FIRST_TALLY + TALLIES * TALLY_WORDS;
pub(crate) const WORDS: usize = FIRST_SLOT + SLOTS * SLOT_WORDS;
pub const BYTES: usize = 8 * WORDS;
/// The key of the tally of all of a kernel's launches.
pub const ALL_VARIANTS: u64 = 0;

/// The process's side.
pub(crate) struct Ledger {
    words: &'static [AtomicU64],
    tallies: AtomicUsize,
}

#[derive(Clone, Copy)]
pub(crate) struct Tally(&'static [AtomicU64]);

impl Ledger {
    pub fn new(words: &'static [AtomicU64]) -> Self {
        Self { words, tallies: AtomicUsize::new(0) }
    }

    /// Variants may use only half of the tallies, so that a late kernel still gets one.
    pub fn tally(&self, kernel: u64, variant: u64) -> Option<Tally> {
        let most = if variant == ALL_VARIANTS { TALLIES } else { TALLIES / 2 };
        let taken = self.tallies.fetch_update(Relaxed, Relaxed, |n| (n < most).then_some(n + 1));
        let words = &self.words[FIRST_TALLY + taken.ok()? * TALLY_WORDS..][..TALLY_WORDS];
        words[0].store(kernel, Relaxed);
        words[1].store(variant, Relaxed);
        Some(Tally(words))
    }

    fn slot(&self, index: usize) -> &[AtomicU64] {
        &self.words[FIRST_SLOT + index * SLOT_WORDS..][..SLOT_WORDS]
    }

    pub fn set_running(&self, slot: usize, encoded: &[u8]) {
        let (head, body) = self.slot(slot).split_at(2);
        for (word, piece) in body.iter().zip(encoded.chunks(8)) {
            let mut bytes = [0; 8];
            bytes[..piece.len()].copy_from_slice(piece);
            word.store(u64::from_ne_bytes(bytes), Relaxed);
        }
        head[0].store(encoded.len() as u64, Release);
    }

    pub fn set_failed(&self, slot: usize, code: i32) {
        self.slot(slot)[1].store(code as u64, Relaxed);
    }

    pub fn clear(&self, slot: usize) {
        self.slot(slot)[0].store(0, Release);
    }

    pub fn set_exited(&self) {
        self.words[0].store(1, Relaxed);
    }
}

impl Tally {
    pub fn count_launch(self) {
        self.0[2].fetch_add(1, Relaxed);
    }

    pub fn add_time(self, nanoseconds: u64) {
        self.0[3].fetch_add(nanoseconds, Relaxed);
    }

    pub fn key(self) -> u64 {
        self.0[1].load(Relaxed)
    }

    pub fn launches(self) -> u64 {
        self.0[2].load(Relaxed)
    }

    pub fn nanoseconds(self) -> u64 {
        self.0[3].load(Relaxed)
    }
}

/// The recorder's side.
pub struct Report {
    pub has_exited: bool,
    pub sums: Vec<Sum>,
    pub unfinished: Vec<Unfinished>,
}

pub struct Sum {
    pub kernel: u64,
    pub variant: u64,
    pub launches: u64,
    pub nanoseconds: u64,
}

pub struct Unfinished {
    pub launch: Launch,
    /// The driver's, if it has ended the launch with one.
    pub error: Option<i32>,
}

impl Report {
    /// Returns `None` if `bytes` are too few to be a ledger.
    pub fn read(bytes: &[u8]) -> Option<Self> {
        let (words, _) = bytes.get(..BYTES)?.as_chunks::<8>();
        let word = |bytes: &[u8; 8]| u64::from_ne_bytes(*bytes);
        let sum = |words: &[[u8; 8]]| Sum {
            kernel: word(&words[0]),
            variant: word(&words[1]),
            launches: word(&words[2]),
            nanoseconds: word(&words[3]),
        };
        let unfinished = |words: &[[u8; 8]]| {
            let mut encoded = words[2..].as_flattened().get(..word(&words[0]) as usize)?;
            let error = Some(word(&words[1]) as i32).filter(|code| *code != 0);
            Some(Unfinished { launch: Launch::read(&mut encoded).ok()?, error })
        };
        let sums = words[FIRST_TALLY..FIRST_SLOT].chunks(TALLY_WORDS).map(sum);
        Some(Self {
            has_exited: word(&words[0]) != 0,
            sums: sums.filter(|sum| sum.launches > 0).collect(),
            unfinished: words[FIRST_SLOT..].chunks(SLOT_WORDS).filter_map(unfinished).collect(),
        })
    }
}
