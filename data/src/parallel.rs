//! Spreads work on a large array over the host's cores. A device waits for it.

use std::thread;

/// Less than this is not worth a thread.
const LEAST_BYTES: usize = 1 << 20;

pub(super) fn threads() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// How long each thread's piece is, in whole items of this size.
fn piece_length(length: usize, item: usize, least: usize) -> usize {
    if length <= least { length } else { length.div_ceil(threads()).max(least) }
        .next_multiple_of(item)
        .max(item)
}

/// `work` is given each piece's offset, and the piece.
pub fn fill<T: Send>(all: &mut [T], item: usize, work: impl Fn(usize, &mut [T]) + Sync) {
    let length = piece_length(all.len(), item, LEAST_BYTES / size_of::<T>());
    if length >= all.len() {
        return work(0, all);
    }
    thread::scope(|scope| {
        for (index, piece) in all.chunks_mut(length).enumerate() {
            let work = &work;
            scope.spawn(move || work(index * length, piece));
        }
    });
}

/// Whether `holds` is true of every two pieces that lie alike in two arrays of one length.
pub fn all(
    one: &[u8],
    other: &[u8],
    item: usize,
    holds: impl Fn(&[u8], &[u8]) -> bool + Sync,
) -> bool {
    let length = piece_length(one.len(), item, LEAST_BYTES);
    if length >= one.len() {
        return holds(one, other);
    }
    thread::scope(|scope| {
        let pieces = one.chunks(length).zip(other.chunks(length));
        let holds = &holds;
        let threads: Vec<_> =
            pieces.map(|(one, other)| scope.spawn(move || holds(one, other))).collect();
        threads.into_iter().all(|thread| thread.join().is_ok_and(|holds| holds))
    })
}
