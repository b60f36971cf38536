//! Replays each case on the device that recorded it, to see that it can be, and what is unstable in it.

mod runs;
mod tolerance;
mod variation;

use std::borrow::Cow;
use std::path::Path;

use farm_agent::Local;
use farm_data::image::Filter;
use farm_data::{Buffer, Element, Record, Tolerance, compare};
use farm_model::{DeviceId, DeviceState, Outcome, Phase, ReasonKind, Status};
use farm_spec::launch::{Argument, Command};
use futures_util::StreamExt;
use itertools::Itertools;

use self::runs::Loaded;
use self::tolerance::{Column, Freedom};
use self::variation::Variation;
use crate::capture::{Capture, Entry, Replayable};
use crate::code::Code;
use crate::summary::NoteKind;

const PLAIN_REPLAYS: usize = 2;
/// Each holds its arrays in memory several times.
const MOST_AT_ONCE: usize = 6;

/// The outputs of each run of a case.
#[derive(Default)]
struct Replays {
    plain: Vec<Vec<Vec<u8>>>,
    varied: Option<Vec<Vec<u8>>>,
    was_regrouped: bool,
}

impl Capture {
    pub fn cases_to_replay(&self) -> usize {
        self.entries.iter().filter(|entry| entry.replayable.is_some()).count()
    }

    /// Gives each case its tolerances. Without `local` they come from its code alone. If the future is
    /// dropped, a second call takes up the cases that are left.
    pub async fn replay(&mut self, local: Option<&Local>, on_case: impl Fn()) {
        let path = &self.suite_path();
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let entries = self.entries.iter_mut().filter(|entry| entry.replayable.is_some());
        let settle = async |entry: &mut Entry| {
            entry.settle(path, local).await;
            entry.replayable = None;
            on_case();
        };
        futures_util::stream::iter(entries)
            .for_each_concurrent(cores.min(MOST_AT_ONCE), settle)
            .await;
    }
}

impl Replayable {
    fn device_in(&self, local: &Local) -> Option<DeviceId> {
        let is_named =
            |own: &str, recorded: &[u8]| own.trim() == String::from_utf8_lossy(recorded).trim();
        let mut devices =
            local.host().devices.into_iter().filter(|device| device.state == DeviceState::Ready);
        let found = devices.find(|device| {
            is_named(&device.info.platform, &self.device.platform)
                && is_named(&device.info.name, &self.device.name)
                && is_named(&device.info.driver, &self.device.driver)
        });
        Some(found?.id)
    }
}

impl Entry {
    async fn settle(&mut self, path: &Path, local: Option<&Local>) {
        let Some(replayable) = &self.replayable else { return };
        let code = replayable.code.clone();
        let device = local.and_then(|local| Some((local, replayable.device_in(local)?)));
        let loaded = match Loaded::read(path, self.to_toml()) {
            Ok(loaded) => loaded,
            Err(why) => return self.skip(format!("a suite cannot hold it: {why}")),
        };
        let replays = match &device {
            Some((local, device)) => self.run(&loaded, &code, local, device).await,
            None if local.is_some() => {
                self.without_replays("farm does not find the device that recorded it")
            }
            None => self.without_replays("the capture was stopped first"),
        };
        let freedom = freedom(&loaded, &code, &replays);
        for (index, buffer) in loaded.outputs().enumerate() {
            self.size_tolerances(&loaded, index, buffer, &replays, freedom);
        }
    }

    fn skip(&mut self, why: String) {
        self.test.set("skip", &*why);
        self.notes.push((NoteKind::LeftOut, why));
    }

    fn warn_of_tolerances(&mut self, why: &str) {
        self.notes.push((
            NoteKind::NotReplayed,
            format!("its tolerances may be too narrow, since {why}"),
        ));
    }

    fn without_replays(&mut self, why: &str) -> Replays {
        self.warn_of_tolerances(&format!("it was not replayed: {why}"));
        Replays::default()
    }

    async fn run(
        &mut self,
        loaded: &Loaded,
        code: &Code,
        local: &Local,
        device: &DeviceId,
    ) -> Replays {
        let mut replays = Replays::default();
        for _ in 0..PLAIN_REPLAYS {
            let outcome = match loaded.run(local, device).await {
                Ok(outputs) => {
                    replays.plain.push(outputs);
                    continue;
                }
                Err(outcome) => outcome,
            };
            let detail = &outcome.detail;
            match outcome.status {
                Status::NotRun | Status::Skip => return self.without_replays(&detail.to_string()),
                // A busy host does that, and the program has shown that it builds.
                Status::Timeout if detail.phase == Some(Phase::Compile) => {
                    return self.without_replays(&detail.to_string());
                }
                _ if detail.kind == ReasonKind::StrayWrite => {
                    self.notes.push((
                        NoteKind::Unstable,
                        format!("it fails on the device that recorded it, for {detail}"),
                    ));
                }
                status => self.skip(format!(
                    "it does not replay on the device that recorded it ({status}: {detail})"
                )),
            }
            return Replays::default();
        }
        let variation = Variation::of(code);
        let regroups = loaded.has_open_groups() && variation::reads_its_group(code);
        replays.was_regrouped = regroups;
        if variation.is_nothing() && !regroups {
            replays.varied = replays.plain.last().cloned();
        } else if let Some(varied) = loaded.varied(&variation, regroups) {
            match varied.run(local, device).await {
                Ok(outputs) => replays.varied = Some(outputs),
                Err(Outcome { status, .. }) => self.warn_of_tolerances(&format!(
                    "a run with other rounding or order ended in `{status}`"
                )),
            }
        }
        replays
    }

    fn size_tolerances(
        &mut self,
        loaded: &Loaded,
        index: usize,
        buffer: &Buffer,
        replays: &Replays,
        freedom: Freedom,
    ) {
        let name = &buffer.name;
        let input = loaded.contents(buffer, &buffer.fill);
        let recorded =
            buffer.expected.as_ref().map(|fill| loaded.contents(buffer, fill)).unwrap_or_default();
        let of_runs = |runs: &[&Vec<Vec<u8>>]| {
            let runs: Vec<_> = runs.iter().map(|outputs| &outputs[index][..]).collect();
            tolerances(buffer, &input, &recorded, &runs, freedom)
        };
        let all = of_runs(&Vec::from_iter(replays.plain.iter().chain(&replays.varied)));
        let is_compared = all.iter().any(|own| own.outliers < 1.0);
        let differs = |outputs: &Vec<Vec<u8>>| compare(buffer, &outputs[index], &recorded).is_err();
        let is_erratic = replays.plain.iter().any(differs);
        let causes = [
            (freedom.precision.is_some(), "rounding"),
            (freedom.has_atomics, "the order of work-items"),
            (replays.was_regrouped, "the driver's choice of work-groups"),
        ];
        let causes =
            causes.into_iter().filter_map(|(holds, cause)| holds.then_some(cause)).join(" or ");
        let cause = match is_erratic && !freedom.has_atomics {
            true => "differs in a replay on the same device, as after a race, a read of uninitialised memory or a write from another queue".into(),
            false => format!("depends on {causes}"),
        };
        let note = if !is_compared {
            Some(format!("`{name}` is not compared, since it {cause}"))
        } else if all.iter().any(|own| own.outliers == 1.0) || is_erratic && !freedom.has_atomics {
            Some(format!("`{name}` is compared loosely, since it {cause}"))
        } else {
            let is_blind = input != recorded
                && compare(&with_tolerances(buffer, &all), &input, &recorded).is_ok();
            is_blind.then(|| {
                format!("`{name}` changes by less than its tolerance, so it would pass unwritten")
            })
        };
        self.notes.extend(note.map(|text| (NoteKind::Unstable, text)));
        self.test.set_tolerances(name, is_compared.then_some(&all));
    }
}

fn with_tolerances(buffer: &Buffer, all: &[Tolerance]) -> Buffer {
    let mut own = Buffer { tolerance: all.first().copied(), ..buffer.clone() };
    let fields = own.record.iter_mut().flat_map(|record| &mut record.fields);
    fields.zip(all).for_each(|(field, tolerance)| field.tolerance = Some(*tolerance));
    own
}

/// One for each of the buffer's fields.
fn tolerances(
    buffer: &Buffer,
    input: &[u8],
    recorded: &[u8],
    replays: &[&[u8]],
    freedom: Freedom,
) -> Vec<Tolerance> {
    let is_normalized = buffer.image.as_ref().is_some_and(|image| image.normalized);
    let of_column = |element, part: &dyn for<'a> Fn(&'a [u8]) -> Cow<'a, [u8]>| {
        let replays: Vec<_> = replays.iter().map(|replay| part(replay)).collect();
        let replays = replays.iter().map(AsRef::as_ref).collect();
        Column { element, is_normalized, input: &part(input), recorded: &part(recorded), replays }
            .tolerance(freedom)
    };
    let Some(record) = &buffer.record else {
        return vec![of_column(buffer.element, &|bytes| bytes.into())];
    };
    record
        .fields
        .iter()
        .map(|field| of_column(field.element, &|bytes| record.column(field, bytes).into()))
        .collect()
}

fn freedom(loaded: &Loaded, code: &Code, replays: &Replays) -> Freedom {
    let operations =
        loaded.launch.commands.expand(&loaded.launch.data).unwrap_or_default().operations;
    let is_linear = |argument: &Argument| match argument {
        Argument::Sampler(sampler) => sampler.filter == Filter::Linear,
        _ => false,
    };
    let has_linear_sampler = operations.iter().any(|operation| {
        matches!(&operation.command, Command::Launch(launch) if launch.args.iter().any(is_linear))
    });
    let writes_reals = loaded.outputs().any(|buffer| {
        buffer.element.is_real()
            || buffer.record.iter().flat_map(Record::scalars).any(Element::is_real)
    });
    Freedom {
        precision: code.precision,
        is_relaxed: variation::is_relaxed(code),
        rounds_freely: (variation::rounds_freely(code) || replays.varied.is_none())
            && (code.makes_integers || !writes_reals),
        was_varied: replays.varied.is_some(),
        filters_linearly: has_linear_sampler || code.mentions("CLK_FILTER_LINEAR"),
        has_atomics: code.has_atomics(),
        order_is_untried: replays.varied.is_none() || !variation::can_be_mirrored(code),
    }
}
