//! Holds a store's records against its blobs. It is given the records first, and then each blob.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use farm_model::text::count;
use farm_model::{Digest, StoreCheck, Sweep};
use farm_proto::v1 as api;
use prost::Message;

use super::collect::Named;
use super::keys;
use super::record::decode;

const FINDINGS_LISTED: usize = 100;
const USERS_NAMED: usize = 3;

#[derive(Default)]
pub struct Audit {
    /// What each job is called.
    jobs: BTreeMap<u64, String>,
    definitions: BTreeMap<u64, Digest>,
    /// Also those of jobs that have gone since.
    definition_digests: HashSet<Digest>,
    without_arrays: HashSet<u64>,
    sweeps: BTreeMap<Vec<u8>, Sweep>,
    named: HashMap<Digest, Named>,
    /// Whether each is whole.
    blobs: HashMap<Digest, bool>,
    has_tokens: bool,
    pub damage: Vec<String>,
}

impl Audit {
    /// With no value, the record was removed after it was first seen.
    pub fn add_record(&mut self, key: &[u8], value: Option<&[u8]>) {
        let job = keys::job_of(key, value.unwrap_or_default()).unwrap_or_default();
        match (key.first().copied(), value) {
            (Some(keys::JOB), None) => drop(self.jobs.remove(&job)),
            (Some(keys::JOB), Some(value)) => match api::Job::decode(value) {
                Ok(record) => drop(self.jobs.insert(job, format!("job {:.8}", record.id))),
                Err(error) => {
                    self.damage.push(format!("the record of job number {job} is damaged: {error}"))
                }
            },
            (Some(keys::DEFINITION), Some(value)) => {
                self.definition_digests.insert(keys::digest_in(value));
                self.definitions.insert(job, keys::digest_in(value));
            }
            (Some(keys::WITHOUT_ARRAYS), Some(_)) => drop(self.without_arrays.insert(job)),
            (Some(keys::TOKEN), Some(_)) => self.has_tokens = true,
            (Some(keys::SWEEP), None) => drop(self.sweeps.remove(key)),
            (Some(keys::SWEEP), Some(value)) => match decode::<Sweep>(value) {
                Ok(sweep) => drop(self.sweeps.insert(key.into(), sweep)),
                Err(error) => self.damage.push(error.to_string()),
            },
            _ => {}
        }
    }

    /// Whether `add_blob` must be given this one's contents.
    pub fn reads(&self, digest: &Digest) -> bool {
        self.definition_digests.contains(digest)
    }

    pub fn add_blob(&mut self, digest: Digest, mut is_whole: bool, contents: &[u8]) {
        if is_whole && self.reads(&digest) {
            let named = Named::in_definition(contents).ok();
            is_whole = named.is_some();
            self.named.extend(named.map(|named| (digest.clone(), named)));
        }
        self.blobs.insert(digest, is_whole);
    }

    /// After the records. No token works without the key that it was made for.
    pub fn add_identity(
        &mut self,
        folder: &Path,
        exists: bool,
        read: impl Fn(&Path) -> std::io::Result<String>,
    ) {
        if (exists || self.has_tokens)
            && let Err(error) = super::Identity::from_files(folder, read)
        {
            let folder = folder.display();
            self.damage
                .push(format!("{folder} is damaged: {error}. Take that folder from a backup"));
        }
    }

    /// `folder` is where the blobs are said to be.
    pub fn finish(mut self, place: &Path, folder: &Path) -> StoreCheck {
        let mut broken = BTreeMap::<_, BTreeSet<String>>::new();
        let mut need = |digest: &Digest, role, user: &String| {
            if self.blobs.get(digest) != Some(&true) {
                broken.entry((digest.clone(), role)).or_default().insert(user.clone());
            }
        };
        for (number, job) in &self.jobs {
            let Some(definition) = self.definitions.get(number) else { continue };
            need(definition, "the definition", job);
            let Some(named) = self.named.get(definition) else { continue };
            named.sources.iter().for_each(|source| need(source, "a source", job));
            let arrays = named.arrays.iter().filter(|_| !self.without_arrays.contains(number));
            arrays.for_each(|array| need(array, "an array", job));
        }
        for sweep in self.sweeps.values() {
            let user = format!("the sweep {}", sweep.name);
            sweep.arrays().iter().for_each(|array| need(array, "an array", &user));
        }
        for ((digest, role), users) in broken {
            let state = if self.blobs.contains_key(&digest) { "damaged" } else { "missing" };
            let more = users.len().saturating_sub(USERS_NAMED);
            let mut users: Vec<_> = users.into_iter().take(USERS_NAMED).collect();
            users.extend((more > 0).then(|| format!("and {more} more")));
            self.damage.push(format!(
                "{} is {state}. It is {role} of {}. To repair it, submit the same files again, or delete what needs it",
                folder.join(&*digest).display(), users.join(", ")
            ));
        }
        let unlisted = self.damage.len().saturating_sub(FINDINGS_LISTED);
        self.damage.truncate(FINDINGS_LISTED);
        let others = count(unlisted as u64, "other finding");
        self.damage.extend((unlisted > 0).then(|| format!("and {others}")));
        let jobs = self.jobs.len() as u64;
        let files = self.blobs.len() as u64;
        StoreCheck { place: place.display().to_string(), jobs, files, damage: self.damage }
    }
}
