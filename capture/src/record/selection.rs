//! Turns what was recorded into the tests of a capture, once the program has ended.

use std::cmp::Reverse;
use std::collections::HashSet;

use farm_intercept::ledger::{ALL_VARIANTS, Report, Unfinished};
use itertools::Itertools;

use super::programs::text;
use super::state::{Case, State, Time, bytes_of, extensions};
use crate::capture::{Entry, Replayable};
use crate::code::Parsed;
use crate::summary::{KernelTime, NoteKind};
use crate::test::Test;

const CASES_KEPT: usize = 4;
/// The oldest may have ended an instant before its process, which then never heard of that.
const FIRST_UNFINISHED: usize = 3;
const USUAL_TIMEOUT_S: u64 = 30;
const LONGEST_TIMEOUT_S: u64 = 600;
/// How many times as long another device may take before it is said to hang.
const SLOWER_THAN_A_CPU: u64 = 30;
const SLOWER_THAN_A_GPU: u64 = 2000;

impl State {
    pub fn add_times(&mut self, ledger: &Report) {
        for sum in &ledger.sums {
            let time = self.times.entry((sum.kernel, sum.variant)).or_default();
            time.launches += sum.launches;
            time.nanoseconds += sum.nanoseconds;
        }
    }

    fn time(&self, kernel: u64, variant: u64) -> Time {
        self.times.get(&(kernel, variant)).copied().unwrap_or_default()
    }

    /// By name, the slowest first.
    pub fn kernel_times(&self) -> Vec<KernelTime> {
        let by_name = (1..).zip(self.kernels.keys()).into_group_map_by(|(_, key)| &key.name);
        let sums = by_name.into_iter().map(|(name, builds)| {
            let times = builds.iter().map(|(id, _)| self.time(*id, ALL_VARIANTS));
            KernelTime {
                name: name.clone(),
                launches: times.clone().map(|time| time.launches).sum(),
                time_ms: times.map(|time| time.nanoseconds as f64 / 1e6).sum(),
                tests: 0,
            }
        });
        sums.sorted_by(|one, other| {
            other.time_ms.total_cmp(&one.time_ms).then(one.name.cmp(&other.name))
        })
        .collect()
    }

    /// The launches that were running, or next in line, when their process ended. After a proper exit of
    /// a program that succeeds, the driver has only not told of their end yet.
    pub fn unfinished_launches(
        &mut self,
        process: u64,
        ledger: Report,
        has_failed: bool,
    ) -> Vec<Entry> {
        let has_error = ledger.unfinished.iter().any(|own| own.error.is_some());
        let all =
            ledger.unfinished.into_iter().filter(|_| has_error || has_failed || !ledger.has_exited);
        let launches = all.sorted_by_key(|own| own.launch.number);
        let mut seen = HashSet::new();
        let mut kernels = HashSet::new();
        let mut entries = Vec::new();
        for Unfinished { launch, error } in launches {
            let Some(key) = self.key(launch.kernel) else { continue };
            let name = key.name.clone();
            let is_on_cpu = key.device.is_cpu;
            let is_new =
                seen.insert((launch.kernel, launch.global.clone(), launch.arguments.clone()));
            // A GPU's driver does not tell which of its latest launches has failed.
            let is_suspect = !is_on_cpu && kernels.insert(launch.kernel);
            if !is_new || entries.len() >= FIRST_UNFINISHED && !is_suspect {
                continue;
            }
            self.kernels[launch.kernel as usize - 1].has_unfinished = true;
            let number = launch.number;
            let mut note = match error {
                Some(code) => format!("launch {number} ended with the error {code}"),
                None if entries.is_empty() => {
                    format!("launch {number} was running when its process ended")
                }
                None => {
                    format!("launch {number} was running, or next in line, when its process ended")
                }
            };
            let test = if !self.is_wanted(&name) {
                Err("--kernel leaves it out".into())
            } else if bytes_of(&launch) > self.files.limit {
                Err(self.files.too_large(bytes_of(&launch)))
            } else {
                let (inputs, are_exact) = self.latest.inputs(process, &launch);
                if !are_exact {
                    note += &format!(
                        ". Its sizes and scalars are exact, but its buffers are as they were last seen. \
                         `--launch {number}` records those too"
                    );
                }
                self.test(&launch, None, &inputs, None)
            };
            let test = test.unwrap_or_else(|why| {
                note += &format!(". It is not recorded: {why}");
                Test::skipped(&why)
            });
            entries.push(Entry::new(&name, test).with_note(NoteKind::Unfinished, note));
        }
        entries
    }

    /// A program that succeeds may have tried a build that it can do without, so that is only named.
    pub fn unfinished_builds(&mut self, has_failed: bool) -> Vec<Entry> {
        let device_extensions =
            self.kernels.keys().next().map(|key| extensions(&key.device)).unwrap_or_default();
        let mut entries = Vec::new();
        for (program, has_ended) in self.programs.unbuilt() {
            let Ok(source) = program.source() else { continue };
            let parsed = source
                .text
                .as_ref()
                .map(|text| Parsed::read(text, &source.options, &device_extensions));
            let mut test =
                Test::of_build(&source, parsed.as_ref().map_or(&[], |parsed| &parsed.requires));
            let (kind, note) = match has_ended {
                false => (NoteKind::Unfinished, "this build was running when its process ended"),
                true if has_failed => (NoteKind::Unfinished, "the driver refused this build"),
                true => (
                    NoteKind::LeftOut,
                    "the driver refused this build, and the program did without it",
                ),
            };
            if kind == NoteKind::LeftOut {
                test.set("skip", note);
            }
            if let Err(why) = self.files.store(&[source.file], true) {
                test = Test::skipped(&why);
            }
            entries.push(Entry::new("build", test).with_note(kind, note.into()));
        }
        entries
    }

    /// For each build of a kernel, the few cases that stand for most of its time.
    pub fn cases(&mut self) -> Vec<Entry> {
        let mut entries = Vec::new();
        for id in 1..=self.kernels.len() as u64 {
            let code = self.code(id);
            let kernel = std::mem::take(&mut self.kernels[id as usize - 1]);
            let Some(key) = self.key(id).filter(|key| self.is_wanted(&key.name)) else { continue };
            let weight = |case: &Case| {
                (
                    case.is_asked_for,
                    case.has_changed_memory,
                    self.time(id, case.variant).nanoseconds,
                )
            };
            let any_has_changed = kernel.cases.iter().any(|case| case.has_changed_memory);
            let cases = kernel
                .cases
                .into_iter()
                .filter(|case| case.has_changed_memory == any_has_changed || case.is_asked_for);
            let best = cases
                .sorted_by_key(|case| Reverse(weight(case)))
                .unique_by(|case| (case.variant, case.is_asked_for));
            let best: Vec<_> = best.take(CASES_KEPT).sorted_by_key(|case| case.number).collect();
            let is_unexplained =
                best.is_empty() && kernel.refusals.is_empty() && !kernel.has_unfinished;
            let unexplained =
                is_unexplained.then(|| "none of its launches was seen to end".to_owned());
            // The launches that no test is one of are shared out among the tests.
            let whole = self.time(id, ALL_VARIANTS);
            let covered: u64 =
                best.iter().map(|case| self.time(id, case.variant).nanoseconds).sum();
            let scale = (whole.nanoseconds as f64 / covered.max(1) as f64).max(1.0);
            let uncovered = best.is_empty().then_some(whole);
            for Case { mut test, variant, .. } in best {
                let Time { launches, nanoseconds } = self.time(id, variant);
                let slowness =
                    if key.device.is_cpu { SLOWER_THAN_A_CPU } else { SLOWER_THAN_A_GPU };
                let seconds =
                    (nanoseconds / launches.max(1)).saturating_mul(slowness) / 1_000_000_000;
                if seconds > USUAL_TIMEOUT_S {
                    test.set("timeout", format!("{}s", seconds.min(LONGEST_TIMEOUT_S)));
                }
                test.set("recorded_on", text(&key.device.name).trim());
                test.set_recorded_time(
                    (launches as f64 * scale).round() as u64,
                    nanoseconds as f64 * scale,
                );
                entries.push(Entry {
                    replayable: code
                        .clone()
                        .ok()
                        .map(|code| Replayable { code, device: key.device.clone() }),
                    ..Entry::new(&key.name, test)
                });
            }
            for why in kernel.refusals.into_iter().chain(unexplained).take(1) {
                let mut test = Test::skipped(&why);
                uncovered.iter().for_each(|time| {
                    test.set_recorded_time(time.launches, time.nanoseconds as f64)
                });
                entries.push(Entry::new(&key.name, test).with_note(NoteKind::LeftOut, why));
            }
        }
        entries
    }
}
