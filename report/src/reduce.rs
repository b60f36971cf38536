//! Which launch of a failed trial is reduced, and the text that is pasted into a bug tracker.

use farm_model::text::plain;
use farm_model::{ClassReport, DeviceInfo, Outcome, Status};
use farm_plan::reduce::launches_of;
use farm_spec::launch::{Commands, Launch, Program};

use crate::error::CannotReduce;
use crate::repro::Repro;

const LOG_LINES: usize = 20;

/// The launch of a trial that failed, with the trial's others.
pub struct FailingLaunch {
    pub launches: Vec<Launch>,
    pub index: usize,
}

impl Repro<'_> {
    pub fn failing_launch(&self) -> Result<FailingLaunch, CannotReduce> {
        let result = self.result;
        let status = result.outcome.status;
        if status.is_failure() && result.trial.is_for_sanitizer() {
            return Err(CannotReduce::FoundByOclgrind { trial: result.number });
        }
        if !status.is_failure() {
            return Err(CannotReduce::NoFailure { trial: result.number, status });
        }
        let index = result.outcome.culprit().unwrap_or(0) as usize;
        Ok(FailingLaunch { launches: launches_of(self.work()), index })
    }
}

impl FailingLaunch {
    pub fn opencl_program(&self) -> Option<&Program> {
        let first = self.launches.get(self.index)?.commands.programs().first();
        first.filter(|program| program.constants.is_none())
    }
}

/// What each candidate is held against, or why it is not.
pub struct Checks {
    /// The class on which it passes.
    pub other: Result<ClassReport, String>,
    pub sanitizer: Result<(), String>,
}

impl Checks {
    /// What has been shown of the kernel, and what has not.
    pub fn in_words(&self) -> [String; 2] {
        let other = match &self.other {
            Ok(ClassReport { info, .. }) => {
                format!("It passes on {}, driver {}.", info.label(), info.driver_label())
            }
            Err(why) => format!("NOT SHOWN to pass elsewhere: {why}."),
        };
        let sanitizer = match &self.sanitizer {
            Ok(()) => "Oclgrind finds no race, stray access, uninitialised value or undefined arithmetic in it.".into(),
            Err(why) => format!("NOT SHOWN to be a valid kernel: {why}."),
        };
        [other, sanitizer]
    }
}

/// Indented, which no text of a kernel or a driver can end.
fn block(text: &str) -> String {
    plain(text).lines().map(|line| format!("    {line}\n")).collect()
}

pub fn markdown(
    device: &DeviceInfo,
    source: &str,
    launch: &Launch,
    outcome: &Outcome,
    checks: &Checks,
) -> String {
    let right_answer = "The value that is called expected below, and no write outside a buffer.";
    let (title, expected) = match outcome.status {
        Status::Fail => ("A wrong result", right_answer),
        Status::BuildError => ("A kernel does not build", "The kernel builds."),
        Status::Timeout => ("A hang", "The kernel builds, runs and ends."),
        Status::Crash => ("A crash", "The kernel builds, runs and ends."),
        _ => ("A launch fails", "The launch succeeds."),
    };
    let is_shown = checks.other.is_ok() && checks.sanitizer.is_ok();
    let doubt = if is_shown { "" } else { ", NOT SHOWN to be the driver's fault (see Checks)" };
    let DeviceInfo { name, vendor, platform, opencl_version, .. } = device;
    let driver = device.driver_label();
    let about = format!(
        "Device:   {name} ({vendor})\nPlatform: {platform}, {opencl_version}\nDriver:   {driver}"
    );
    let mut sizes = match &launch.commands {
        Commands::Call(call) if call.local.is_empty() => format!(
            "{}: global size {:?}, local size left to the driver\n",
            call.kernel, call.global
        ),
        Commands::Call(call) => {
            format!("{}: global size {:?}, local size {:?}\n", call.kernel, call.global, call.local)
        }
        Commands::Sequence(_) => "several steps, which launch.h lists\n".into(),
    };
    for program in launch.commands.programs().iter().filter(|own| !own.options.is_empty()) {
        sizes += &format!("build options: {}\n", program.options);
    }
    for (index, buffer) in launch.data.buffers.iter().enumerate() {
        let start = match &buffer.fill {
            farm_data::Fill::Constant(bytes) if buffer.record.is_none() => {
                format!("all {}", buffer.element.show(bytes))
            }
            _ => format!("from buffer{index}.input"),
        };
        sizes += &format!("{}, {start}\n", launch.data.memory(index));
    }
    let log = outcome.attempts.last().map_or("", |attempt| &attempt.log).lines().take(LOG_LINES);
    let got =
        format!("{}: {}\n{}", outcome.status, outcome.detail, log.collect::<Vec<_>>().join("\n"));
    format!(
        "# {title}{doubt}\n\n{}\n## Kernel\n\n{}\n## Launch\n\n{}\n## Expected\n\n{expected}\n\n## Got\n\n{}\n## Checks\n\n{}\n## To run it\n\n{}",
        block(&about),
        block(source),
        block(&sizes),
        block(&got),
        block(&checks.in_words().join("\n")),
        block("cc -o repro repro.c -lOpenCL -lm && ./repro"),
    )
}
