//! All that the recorded processes have said, and which of their launches are taken as cases.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use farm_intercept::launch::Launch;
use farm_intercept::protocol::{Device, Ending, NOTHING, Offer, Request};
use indexmap::{IndexMap, IndexSet};
use regex::Regex;

use super::latest::Latest;
use super::programs::{Programs, text};
use crate::arguments::{self, Contents};
use crate::code::{Code, Parsed};
use crate::files::Files;
use crate::program::Program;
use crate::test::Test;

/// For one build of a kernel, from all processes. Only the best few are kept in the end.
const MOST_CASES: usize = 24;

pub struct State {
    pub programs: Programs,
    /// A kernel's id is its position, counted from one.
    pub kernels: IndexMap<KernelKey, Kernel>,
    pub files: Files,
    pub latest: Latest,
    pub unseen_functions: IndexSet<String>,
    pub wanted: Option<Regex>,
    /// The last program that was read, since a program's kernels tend to come together.
    pub parsed: Option<(u64, Parsed)>,
    pub times: HashMap<(u64, u64), Time>,
}

/// One build of a kernel, on one kind of device.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct KernelKey {
    pub program: u64,
    pub name: String,
    pub device: Device,
}

#[derive(Default)]
pub struct Kernel {
    code: Option<Arc<Code>>,
    pub cases: Vec<Case>,
    /// Why launches of it were not recorded.
    pub refusals: IndexSet<String>,
    pub has_unfinished: bool,
    /// The most that any offered launch has taken.
    local_bytes: u64,
}

pub struct Case {
    pub test: Test,
    /// The key of its tally.
    pub variant: u64,
    /// A launch that has changed nothing cannot show that a driver does nothing.
    pub has_changed_memory: bool,
    pub number: u64,
    pub is_asked_for: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Time {
    pub launches: u64,
    pub nanoseconds: u64,
}

pub fn extensions(device: &Device) -> Vec<String> {
    text(&device.extensions).split_whitespace().map(str::to_owned).collect()
}

pub fn bytes_of(launch: &Launch) -> u64 {
    launch.regions().iter().map(|region| region.bytes).sum()
}

fn slices(all: &[Vec<u8>]) -> Contents<'_> {
    all.iter().map(Vec::as_slice).collect()
}

impl State {
    pub fn is_wanted(&self, name: &str) -> bool {
        self.wanted.as_ref().is_none_or(|wanted| wanted.is_match(name))
    }

    /// Answers any request that is not followed by more.
    pub fn answer(&mut self, request: Request) -> u64 {
        let programs = &mut self.programs;
        match request {
            Request::Source { text: own } => return programs.add(Program::Unbuilt(text(&own))),
            Request::Spirv { module } => {
                return programs.add(Program::Spirv {
                    module,
                    settings: Vec::new(),
                    options: String::new(),
                });
            }
            Request::Binary { binary } => return programs.of_binary(&binary),
            Request::Specialise { program, constant, value } => {
                return programs.specialise(program, constant, &value);
            }
            Request::Build { program, options, folder, headers } => {
                return programs.build(
                    program,
                    &text(&options),
                    Path::new(OsStr::from_bytes(&folder)),
                    &headers,
                );
            }
            Request::Link { programs: inputs, options } => {
                return programs.link(&inputs, &text(&options));
            }
            Request::Kernel { program, name, device } => {
                let entry = self.kernels.entry(KernelKey { program, name: text(&name), device });
                let id = entry.index() as u64 + 1;
                entry.or_default();
                return id;
            }
            Request::Wants { kernel } => {
                return self.key(kernel).is_some_and(|key| self.is_wanted(&key.name)).into();
            }
            Request::Built { program, has_failed } => programs.end_build(program, has_failed),
            Request::GaveBinary { program, binary } => programs.remember_binary(program, &binary),
            Request::Unseen { function } => drop(self.unseen_functions.insert(text(&function))),
            Request::Start | Request::Offer { .. } => {}
        }
        NOTHING
    }

    pub fn key(&self, kernel: u64) -> Option<&KernelKey> {
        Some(self.kernels.get_index(kernel.checked_sub(1)? as usize)?.0)
    }

    fn kernel(&mut self, id: u64) -> &mut Kernel {
        &mut self.kernels[id as usize - 1]
    }

    pub fn code(&mut self, id: u64) -> Result<Arc<Code>, String> {
        let key = self.key(id).ok_or("it is unknown")?.clone();
        if let Some(code) = &self.kernel(id).code {
            return Ok(code.clone());
        }
        let program = self.programs.get(key.program);
        let source = program.source()?;
        let code = match (&source.text, program.module()) {
            (Some(text), _) => {
                let known = self.parsed.take().filter(|(program, _)| *program == key.program);
                let read =
                    || (key.program, Parsed::read(text, &source.options, &extensions(&key.device)));
                Code::read(&self.parsed.insert(known.unwrap_or_else(read)).1, &key.name)
            }
            (None, module) => Code::of_module(
                &module.ok_or("its module cannot be read")?,
                &key.name,
                &source.options,
            ),
        };
        Ok(self.kernel(id).code.insert(code.into()).clone())
    }

    /// Whether the contents of its memory are wanted. A kernel's further cases get only the first half
    /// of the limit, so that later kernels have room.
    pub fn accepts(&mut self, offer: &Offer, asked_for: Option<u64>) -> bool {
        let Offer { launch, variant, local_bytes, .. } = offer;
        if self.key(launch.kernel).is_none() {
            return false;
        }
        let bytes = bytes_of(launch);
        let too_large = self.files.too_large(bytes);
        let is_half_full = self.files.bytes() + bytes > self.files.limit / 2;
        let fits = (bytes <= self.files.limit).then_some(()).ok_or(too_large);
        let usable =
            self.code(launch.kernel).and_then(|code| arguments::check(launch, &code)).and(fits);
        let kernel = self.kernel(launch.kernel);
        kernel.local_bytes = kernel.local_bytes.max(*local_bytes);
        if let Err(why) = usable {
            kernel.refuse(why);
            return false;
        }
        let telling = || kernel.cases.iter().filter(|case| case.has_changed_memory);
        let is_known = telling().any(|case| Some(case.variant) == *variant);
        let is_further = telling().next().is_some();
        if variant.is_none() || asked_for == Some(launch.number) {
            return true;
        } else if is_known || kernel.cases.len() >= MOST_CASES {
            return false;
        } else if is_further && is_half_full {
            kernel.refuse(
                "its further launches would take the capture past half of its limit".into(),
            );
            return false;
        }
        true
    }

    pub fn add_case(
        &mut self,
        offer: &Offer,
        inputs: &[Vec<u8>],
        ending: Ending,
        is_asked_for: bool,
    ) {
        let Offer { process, launch, variant, local_bytes } = offer;
        let outputs = match ending {
            Ending::Outputs { contents }
                if contents.iter().map(Vec::len).eq(inputs.iter().map(Vec::len)) =>
            {
                contents
            }
            Ending::Refused { code } => {
                return self
                    .kernel(launch.kernel)
                    .refuse(format!("the driver refused a launch, with the error {code}"));
            }
            // The ledger tells of a launch that has failed.
            Ending::Outputs { .. } | Ending::Failed { .. } => return,
        };
        match self.test(launch, Some(*local_bytes), inputs, Some(&outputs)) {
            Ok(test) => self.kernel(launch.kernel).cases.push(Case {
                test,
                variant: variant.unwrap_or_default(),
                has_changed_memory: outputs != inputs,
                number: launch.number,
                is_asked_for,
            }),
            Err(why) => self.kernel(launch.kernel).refuse(why),
        }
        self.latest.add(*process, launch, outputs, false);
    }

    /// Stores the test's files too. One without `outputs` has not ended, and may go past the limit.
    pub fn test(
        &mut self,
        launch: &Launch,
        local_bytes: Option<u64>,
        inputs: &[Vec<u8>],
        outputs: Option<&[Vec<u8>]>,
    ) -> Result<Test, String> {
        let code = self.code(launch.kernel)?;
        let local_bytes = local_bytes.unwrap_or(self.kernel(launch.kernel).local_bytes);
        let key = self.key(launch.kernel).ok_or("it is unknown")?;
        let source = self.programs.get(key.program).source()?;
        let arguments =
            arguments::describe(launch, &code, &slices(inputs), outputs.map(slices).as_ref())?;
        let test = Test::of_launch(&source, &key.name, &code, launch, local_bytes, &arguments);
        let mut files = arguments.files;
        files.push(source.file);
        self.files.store(&files, outputs.is_none()).map(|()| test)
    }
}

impl Kernel {
    /// Launches of many sizes are refused in many words, of which a few are enough.
    fn refuse(&mut self, why: String) {
        if self.refusals.len() < 2 {
            self.refusals.insert(why);
        }
    }
}
