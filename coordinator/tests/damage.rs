//! With one bit flipped anywhere in a store, its data is whole or the damage is named.

#[path = "../../tests/effort.rs"]
mod effort;

use std::fs;
use std::path::{Path, PathBuf};

use farm_coordinator::change::Change;
use farm_coordinator::{Identity, Store, StoreError};
use farm_model::{
    Attempt, Bundle, Digest, Job, JobDefinition, JobRequest, JobState, Outcome, Task, Token, Trial,
    TrialResult,
};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

const JOBS: u64 = 40;

fn add_job(store: &Store, number: u64) {
    let source = format!("kernel {number}");
    store.blobs.put(source.as_bytes()).unwrap();
    let bundle = Bundle { sources: [("k.cl".into(), source)].into(), ..Bundle::default() };
    let request = JobRequest::new(Task::Tune(bundle.clone()));
    let definition = JobDefinition::new(request, [("c".into(), bundle)].into());
    let job = Job {
        number,
        id: (&format!("{number:08}")).into(),
        state: JobState::Succeeded,
        ..Job::default()
    };
    store
        .commit(vec![
            Change::Definition {
                job: number,
                definition: definition.into(),
                priors: Default::default(),
            },
            Change::Job(job),
        ])
        .unwrap();
    for trial in 1..=4_u64 {
        // One is long enough for sled to give it a file of its own.
        let log = Digest::of(trial.to_be_bytes()).repeat(if (number, trial) == (30, 1) {
            600
        } else {
            1
        });
        let outcome =
            Outcome { attempts: vec![Attempt { log, ..Attempt::default() }], ..Outcome::default() };
        let result =
            TrialResult { number: trial, ..TrialResult::new(Trial::list_tests(), outcome) };
        store.commit(vec![Change::Result { job: number, result: result.into() }]).unwrap();
    }
}

fn files_in(folder: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let files = paths.into_iter().flat_map(|path| match path.is_dir() {
        true => files_in(&path),
        false => vec![(path.clone(), fs::read(path).unwrap())],
    });
    files.collect()
}

fn copy_of(folder: &Path) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    let copied = std::process::Command::new("cp").arg("-aT").args([folder, copy.path()]).status();
    assert!(copied.unwrap().success());
    copy
}

fn records(store: &Store) -> String {
    let mut text = format!("{:?}", store.tokens().unwrap());
    for job in store.jobs_before(u64::MAX, usize::MAX).unwrap() {
        for result in store.results(job.number, 0) {
            let mut result = result.unwrap();
            store.add_logs(job.number, &mut result).unwrap();
            text += &format!("{job:?} {result:?}");
        }
    }
    text
}

#[test]
fn flipped_bits_are_harmless_or_named() {
    let (first, digest) = (tempfile::tempdir().unwrap(), Digest::of("secret"));
    let store = Store::open(first.path()).unwrap();
    Identity::generate("localhost:1".into()).unwrap().save(first.path()).unwrap();
    store.put_token(None, &digest, Token::default()).unwrap();
    (1..=JOBS / 2).for_each(|number| add_job(&store, number));
    // A second start gives sled a snapshot.
    let original = copy_of(first.path());
    let store = Store::open(original.path()).unwrap();
    (JOBS / 2 + 1..=JOBS).for_each(|number| add_job(&store, number));
    store
        .put_token(Some(&digest), &digest, Token { revoked_at: Some(1), ..Token::default() })
        .unwrap();
    let (whole, mut random, mut outcomes) = (records(&store), ChaCha8Rng::seed_from_u64(1), [0; 3]);

    for flip in 0..effort::rounds(64) {
        let copy = copy_of(original.path());
        let mut files = files_in(copy.path());
        let kinds =
            ["sled/db", "sled/db", "sled/db", "sled/", "blobs/", "acknowledged", "sled/db", "o"];
        let kind = kinds[flip % kinds.len()];
        files.retain(|(path, bytes)| {
            path.strip_prefix(copy.path()).unwrap().to_str().unwrap().contains(kind)
                && !bytes.is_empty()
        });
        let (path, mut bytes) = files.swap_remove(random.random_range(0..files.len()));
        // Most of sled's file is room that it has not used.
        let used: Vec<_> = (0..bytes.len())
            .step_by(8)
            .filter(|at| bytes[*at..].iter().take(8).any(|byte| *byte != 0))
            .collect();
        let at = (used[random.random_range(0..used.len())] + random.random_range(0..8))
            .min(bytes.len() - 1);
        bytes[at] ^= 1 << random.random_range(0..8);
        fs::write(&path, bytes).unwrap();
        let (place, before) = (format!("byte {at} of {}", path.display()), files_in(copy.path()));

        match Store::open(copy.path()) {
            Ok(store) => {
                assert!(records(&store) == whole, "{place}");
                let (named, is_blob) = (
                    store.check().unwrap().damage.concat(),
                    path.parent() == Some(&copy.path().join("blobs")),
                );
                assert_eq!(named.contains(path.to_str().unwrap()), is_blob, "{place}: {named}");
                outcomes[usize::from(is_blob)] += 1;
            }
            Err(StoreError::Format { path: named, .. }) => assert_eq!(named, path),
            Err(refusal) => {
                assert!(matches!(refusal, StoreError::Refused { .. }), "{place}: {refusal}");
                assert!(files_in(copy.path()) == before, "{place}");
                outcomes[2] += 1;
                if outcomes[2] % 4 == 0 {
                    let kept_in = Store::salvage(copy.path(), 0).unwrap().unwrap().kept_in;
                    let kept = kept_in.join(path.strip_prefix(copy.path()).unwrap());
                    assert!(before.contains(&(path, fs::read(kept).unwrap())), "{place}");
                    let salvaged = Store::open(copy.path()).unwrap();
                    assert_eq!(salvaged.tokens().unwrap()[0].1.revoked_at, Some(1), "{place}");
                    assert_eq!(
                        (salvaged.check().unwrap().damage, salvaged.last_job()),
                        (Vec::new(), JOBS)
                    );
                }
            }
        }
    }
    assert!(outcomes.iter().all(|count| *count >= effort::rounds(5)), "{outcomes:?}");
}
