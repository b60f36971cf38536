//! The Khronos OpenCL-CTS. Each subtest of each program is a test, run in a process of its own.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use farm_model::text::without_bom;
use farm_model::{Outcome, Status, Subtest};
use futures_util::future::BoxFuture;
use serde::Deserialize;

use super::{
    Adapter, Finished, Suite, Target, Test, command_within, cts_spir, linked_folder, programs,
};
use crate::config::SuiteConfig;
use crate::process::Process;

const RESULTS: &str = "results.json";
const LISTING_DEADLINE: Duration = Duration::from_secs(30);
const LISTING_BYTES: usize = 1 << 20;

pub struct Cts;

#[derive(Deserialize)]
struct Results {
    results: BTreeMap<String, String>,
}

impl Adapter for Cts {
    /// The CTS's `printf` tests make their files in these places.
    fn writable(&self) -> &'static [&'static str] {
        &["/tmp"]
    }

    /// The CTS's programs read data from their working folder, and some write there. So each gets a new
    /// one, with links to all that its own holds.
    fn choose_folder(&self, command: &mut Command, target: &Target) -> io::Result<()> {
        let program = PathBuf::from(command.get_program());
        let original = program.parent().filter(|_| !cts_spir::is_spir_test(&program));
        command.current_dir(linked_folder(original, target.scratch)?);
        Ok(())
    }

    fn list(&self, suite: &SuiteConfig) -> Result<Vec<Test>, String> {
        match &suite.list {
            Some(list) => read_list(&suite.folder.join(list)),
            None => Ok(programs(&suite.folder, 3).iter().filter_map(|path| whole(path)).collect()),
        }
    }

    fn split<'a>(&self, suite: &'a Suite, row: Test) -> BoxFuture<'a, Vec<Test>> {
        Box::pin(async move {
            let subtests = subtests(suite, &row.program).await;
            split(row, &subtests)
        })
    }

    fn aim(&self, command: &mut Command, target: &Target) {
        command
            .env("CL_PLATFORM_INDEX", target.place.platform.to_string())
            .env("CL_DEVICE_TYPE", target.place.kind.to_string())
            .env("CL_DEVICE_INDEX", target.place.device_of_type.to_string())
            .env("CL_CONFORMANCE_RESULTS_FILENAME", target.scratch.join(RESULTS));
    }

    /// Only the results file is believed: a skipped subtest prints PASSED and exits with 0.
    fn interpret(&self, test: &Test, target: &Target, run: &Finished) -> Result<Outcome, String> {
        let header = run.after("Compute Device Name = ").next();
        match header.and_then(|rest| rest.split(", Compute Device Vendor").next()).map(str::trim) {
            Some(name) if name != target.info.name => return Err(format!("it ran on {name}")),
            // The program's output may have died with it, in a buffer.
            None if run.status.code().is_some() => return Err(run.ending_without_device()),
            _ => {}
        }
        if cts_spir::is_spir_test(&test.program) {
            return Ok(cts_spir::interpret(run));
        }
        let written = std::fs::read(target.scratch.join(RESULTS)).unwrap_or_default();
        let Ok(Results { mut results }) = serde_json::from_slice(&written) else {
            return Ok(run.ending(Status::Crash, " without a result"));
        };
        // A failed start marks every subtest, also those that were not asked for.
        let asked = test.name.rsplit_once('@').map(|(_, subtest)| subtest);
        results.retain(|name, _| asked.is_none_or(|asked| asked == name));
        let status = |word: &str| match word {
            "pass" => Status::Pass,
            "skip" => Status::Skip,
            _ => Status::Fail,
        };
        let has = |wanted| results.values().any(|word| status(word) == wanted);
        let mut outcome = match run.status.code() {
            None => run.ending(Status::Crash, ""),
            _ if results.is_empty() => run.ending(Status::Crash, " without a result"),
            _ if has(Status::Fail) => Outcome::new(Status::Fail, run.first_complaint()),
            Some(0) if has(Status::Pass) => Outcome::new(Status::Pass, ""),
            Some(0) => Outcome::new(Status::Skip, "the CTS skipped it on this device"),
            Some(_) => run.ending(Status::Fail, ""),
        };
        if asked.is_none() {
            outcome.test_mut().subtests =
                results.iter().map(|(name, word)| Subtest::new(name, status(word))).collect();
        }
        Ok(outcome)
    }
}

fn whole(program: &Path) -> Option<Test> {
    let name =
        program.file_name()?.to_str()?.strip_prefix("test_").filter(|name| !name.contains('.'))?;
    Some(Test { name: name.into(), program: program.into(), ..Test::default() })
}

/// Rows of `[device type,]name,command`.
fn read_list(path: &Path) -> Result<Vec<Test>, String> {
    let text =
        std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let row = |(number, line): (usize, &str)| {
        let wrong = |cause: &str| format!("{}:{number}: {cause}", path.display());
        let (kind, name, command) = match line.split(',').map(str::trim).collect::<Vec<_>>()[..] {
            [name, command] => (None, name, command),
            [kind, name, command] => {
                (Some(kind.to_lowercase().replace("cl_device_type_", "")), name, command)
            }
            _ => return Err(wrong("expected [DEVICE TYPE,]NAME,COMMAND")),
        };
        let only_on =
            kind.map(|kind| kind.parse()).transpose().map_err(|_| wrong("unknown device type"))?;
        let mut words = shlex::split(command).unwrap_or_default().into_iter();
        let program =
            words.next().ok_or_else(|| wrong("the command is missing, or has an open quote"))?;
        let name = name.to_lowercase().replace('@', " ");
        Ok(Test { name, program: program.into(), arguments: words.collect(), only_on })
    };
    let lines = (1..).zip(without_bom(&text).lines().map(str::trim));
    lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')).map(row).collect()
}

/// Returns no subtests if the program will not list them. Releases before August 2025 tell only in
/// their help.
async fn subtests(suite: &Suite, program: &Path) -> Vec<String> {
    for (flag, heading) in [("--list", ""), ("--help", "Test names:")] {
        let Ok(mut command) = command_within(&suite.config, program) else { break };
        // With no driver to find, a program that ignores the flag cannot disturb a device.
        command.arg(flag).env("OCL_ICD_VENDORS", "/dev/null").env_remove("OCL_ICD_FILENAMES");
        command.stdin(Stdio::null());
        let Ok(mut process) = Process::spawn(command.into(), LISTING_BYTES, &suite.confinement)
        else {
            break;
        };
        let ended = tokio::time::timeout(LISTING_DEADLINE, process.wait()).await;
        let output = String::from_utf8_lossy(&process.stdout.take()).into_owned();
        let lines = output.split_once(heading).map_or("", |(_, rest)| rest).lines();
        let names = lines.filter_map(|line| Some(line.strip_prefix('\t')?.trim().to_owned()));
        let names: Vec<_> = names.filter(|name| name.split_whitespace().count() == 1).collect();
        if matches!(ended, Ok(Ok(status)) if status.success()) && !names.is_empty() {
            return names;
        }
    }
    Vec::new()
}

/// One test for each subtest that the row selects. A program without any runs whole.
fn split(row: Test, subtests: &[String]) -> Vec<Test> {
    if subtests.is_empty() {
        return vec![row];
    }
    let selects = |argument: &str, name: &str| {
        argument.strip_suffix('*').map_or(argument == name, |start| name.starts_with(start))
    };
    let is_selector = |word: &String| subtests.iter().any(|name| selects(word, name));
    let (selection, options): (Vec<_>, Vec<_>) =
        row.arguments.iter().cloned().partition(is_selector);
    let is_selected =
        |name: &&String| selection.is_empty() || selection.iter().any(|word| selects(word, name));
    let test = |name: &String| Test {
        name: format!("{}@{name}", row.name),
        arguments: [name.clone()].into_iter().chain(options.clone()).collect(),
        ..row.clone()
    };
    subtests.iter().filter(is_selected).map(test).collect()
}
