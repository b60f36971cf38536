//! A backup is one instant of the store, whatever is committed while it is being read.

use std::io::{self, Write};

use farm_coordinator::Store;
use farm_coordinator::change::Change;
use farm_model::{Digest, Job, Outcome, TrialResult};

/// Adds results to a job and notes their count in it, in one commit. The job's key is scanned
/// before the results' keys.
fn grow(store: &Store, from: u64, to: u64) {
    let result = |number: u64| {
        // Text that does not compress, so that the backup is written in many pieces.
        let outcome = Outcome {
            detail: Digest::of(number.to_be_bytes()).to_string().into(),
            ..Outcome::default()
        };
        Change::Result {
            job: 1,
            result: TrialResult {
                number,
                ..TrialResult::new(farm_model::Trial::list_tests(), outcome)
            }
            .into(),
        }
    };
    let job = Change::Job(Job { number: 1, submitted_at: to, ..Job::default() });
    store.commit((from + 1..=to).map(result).chain([job]).collect()).unwrap();
}

/// Commits whenever the backup writes.
struct Busy<'a> {
    store: &'a Store,
    results: u64,
    backup: Vec<u8>,
}

impl Write for Busy<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        grow(self.store, self.results, self.results + 1);
        self.results += 1;
        self.backup.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn commits_during_a_backup_are_in_it_whole_or_not_at_all() {
    const AT_FIRST: u64 = 5000;
    let [old, new] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let store = Store::open(old.path()).unwrap();
    grow(&store, 0, AT_FIRST);
    let mut busy = Busy { store: &store, results: AT_FIRST, backup: Vec::new() };
    store.back_up(&mut busy).unwrap();

    Store::restore(&busy.backup[..], new.path()).unwrap();
    let restored = Store::open(new.path()).unwrap();
    let results = restored.results(1, 0).count() as u64;
    assert!(results > AT_FIRST + 2, "the scan met only {results}");
    assert_eq!(restored.job(1).unwrap().submitted_at, results);
}
