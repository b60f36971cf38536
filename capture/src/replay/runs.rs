//! One test as a farm would read it, and its runs on the device that recorded it.

use std::collections::HashMap;
use std::path::Path;

use farm_agent::Local;
use farm_client::disk::Disk;
use farm_data::{Buffer, Fill};
use farm_model::{DeviceId, Digest, Outcome, Status};
use farm_spec::bundle::Gathered;
use farm_spec::launch::{Commands, Deadlines, Launch, Source};
use farm_spec::suite::{self, Suite};
use farm_spec::work::{Order, Readings, Work};

use super::variation::{Variation, jitter};

#[derive(Clone)]
pub struct Loaded {
    pub launch: Launch,
    deadlines: Deadlines,
    blobs: HashMap<Digest, Vec<u8>>,
}

impl Loaded {
    /// `text` is a suite of one test, whose files lie beside `path`.
    pub fn read(path: &Path, text: String) -> Result<Self, String> {
        let Gathered { bundle, arrays } =
            suite::gather(path, text, &Disk).map_err(|error| error.cause)?;
        let test = Suite::compile(&bundle).map_err(|error| error.cause)?.tests.remove(0);
        let mut blobs: HashMap<_, _> =
            bundle.sources.into_values().map(|text| (Digest::of(&text), text.into())).collect();
        for array in arrays {
            let pieces = array.open().and_then(Iterator::collect::<Result<Vec<_>, _>>);
            blobs.insert(array.digest, pieces.map_err(|error| error.to_string())?.concat());
        }
        let usual = Deadlines::default();
        let deadlines = Deadlines { run_ms: test.timeout_ms.unwrap_or(usual.run_ms), ..usual };
        Ok(Self {
            launch: test.case.whole_launch().ok_or("it launches nothing")?,
            deadlines,
            blobs,
        })
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Buffer> {
        self.launch.data.buffers.iter().filter(|buffer| buffer.output)
    }

    pub fn contents(&self, buffer: &Buffer, fill: &Fill) -> Vec<u8> {
        let blob = fill.blob().and_then(|digest| self.blobs.get(digest));
        buffer.contents(fill, 0, blob.map_or(&[], Vec::as_slice)).unwrap_or_default()
    }

    /// Whether it leaves the size of its work-groups to the driver.
    pub fn has_open_groups(&self) -> bool {
        matches!(&self.launch.commands, Commands::Call(call) if call.local.is_empty())
    }

    /// Returns `None` for SPIR-V. With `regroups`, each work-item is a group of its own.
    pub fn varied(&self, variation: &Variation, regroups: bool) -> Option<Self> {
        let mut varied = self.clone();
        let Self { launch: Launch { commands, data }, blobs, .. } = &mut varied;
        let mut replace = |digest: &mut Digest, change: &dyn Fn(&mut Vec<u8>)| {
            let mut bytes = self.blobs[digest].clone();
            change(&mut bytes);
            *digest = Digest::of(&bytes);
            blobs.insert(digest.clone(), bytes);
        };
        for program in commands.programs_mut() {
            let (Source::Blob(digest), None) = (&mut program.source, &program.constants) else {
                return None;
            };
            replace(digest, &|text| {
                *text = variation.source(&String::from_utf8_lossy(text)).into()
            });
            program.options = variation.renamed(&program.options);
        }
        for Buffer { element, fill, .. } in
            data.buffers.iter_mut().filter(|buffer| buffer.element.is_real())
        {
            if let Fill::Blob(digest) = fill {
                replace(digest, &|bytes| jitter(*element, bytes));
            }
        }
        if let (Commands::Call(call), true) = (commands, regroups) {
            call.local = vec![1; call.global.len()];
        }
        Some(varied)
    }

    /// The contents of its outputs, or how it has ended otherwise.
    pub async fn run(&self, local: &Local, device: &DeviceId) -> Result<Vec<Vec<u8>>, Outcome> {
        let mut launch = self.launch.clone();
        launch.data.remove_answers();
        let given: Vec<_> = launch.blobs().into_iter().cloned().collect();
        given.iter().for_each(|digest| local.give(digest.clone(), self.blobs[digest].clone()));
        let readings = Readings { outputs: true, ..Readings::default() };
        let work = Work { readings, ..Work::new(Order::Verify(vec![launch]), self.deadlines) };
        let outcome =
            local.run(device, &work).await.unwrap_or_else(|why| Outcome::new(Status::NotRun, why));
        given.iter().for_each(|digest| drop(local.take(digest)));
        let outputs =
            outcome.outputs.iter().filter_map(|output| local.take(&output.digest)).collect();
        if outcome.status == Status::Pass { Ok(outputs) } else { Err(outcome) }
    }
}
