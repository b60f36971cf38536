//! CLBlast's correctness tests: one program for each routine, with a subtest for each precision.

use std::path::{Path, PathBuf};
use std::process::Command;

use farm_model::{Outcome, Status, Subtest};

use super::{Adapter, Finished, Target, Test, programs};
use crate::config::SuiteConfig;

const PREFIX: &str = "clblast_test_x";

pub struct Clblast;

impl Adapter for Clblast {
    fn usual_folder(&self) -> Option<PathBuf> {
        Some("/usr/bin".into())
    }

    fn is_installed(&self, folder: &Path) -> bool {
        folder.join(format!("{PREFIX}axpy")).is_file()
    }

    fn list(&self, suite: &SuiteConfig) -> Result<Vec<Test>, String> {
        let test = |program: PathBuf| {
            let name = format!("x{}", program.to_str()?.strip_prefix(PREFIX)?);
            Some(Test { name, program, ..Test::default() })
        };
        Ok(programs(&suite.folder, 0).into_iter().filter_map(test).collect())
    }

    fn aim(&self, command: &mut Command, target: &Target) {
        command.args(["-platform", &target.place.platform.to_string()]);
        command.args(["-device", &target.place.device.to_string()]);
    }

    fn interpret(&self, _: &Test, target: &Target, run: &Finished) -> Result<Outcome, String> {
        let output = without_colours(run.output);
        let run = Finished { output: &output, ..*run };
        // CLBlast shortens some names, and takes AMD's from the board.
        let is_target = |name: &&str| {
            [&target.info.name, &target.info.board].iter().any(|own| own.contains(name))
        };
        let names: Vec<_> = run.after("Running on OpenCL device").filter_map(quoted).collect();
        if let Some(other) = names.iter().find(|name| !is_target(name)) {
            return Err(format!("it ran on {other}"));
        }
        let subtests: Vec<_> =
            output.split("* Starting tests for the").skip(1).map(routine).collect();
        let has = |wanted| subtests.iter().any(|subtest| subtest.status == wanted);
        let outcome = match run.status.code() {
            None => run.ending(Status::Crash, ""),
            _ if names.is_empty() => return Err(run.ending_without_device()),
            _ if subtests.is_empty() || has(Status::Crash) => {
                run.ending(Status::Crash, " without a result")
            }
            Some(0) if has(Status::Pass) => Outcome::new(Status::Pass, ""),
            Some(0) => Outcome::new(Status::Skip, "every case was skipped"),
            Some(_) => run.ending(Status::Fail, ""),
        };
        Ok(outcome.with(farm_model::TestReply { subtests, ..Default::default() }))
    }
}

fn quoted(text: &str) -> Option<&str> {
    text.split('\'').nth(1).map(str::trim)
}

/// Reads one precision's part of the output.
fn routine(text: &str) -> Subtest {
    let count = |what: &str| {
        text.lines().find_map(|line| line.trim().strip_suffix(what)?.trim().parse::<u64>().ok())
    };
    // A kernel that does not compile is marked `\`, which CLBlast calls "not executed".
    let is_marks = |line: &&str| line.trim().chars().all(|mark| ":.X/\\o-".contains(mark));
    let status = match (count("test(s) passed"), count("test(s) failed")) {
        (_, Some(1..)) => Status::Fail,
        _ if text.lines().filter(is_marks).any(|marks| marks.contains('\\')) => Status::BuildError,
        (Some(1..), Some(0)) => Status::Pass,
        (Some(0), Some(0)) => Status::Skip,
        _ if text.contains("All tests skipped") => Status::Skip,
        _ => Status::Crash,
    };
    Subtest::new(quoted(text).unwrap_or("unnamed"), status)
}

fn without_colours(text: &str) -> String {
    let mut parts = text.split("\x1b[");
    let first = parts.next().into_iter();
    first.chain(parts.map(|part| part.split_once('m').map_or(part, |(_, rest)| rest))).collect()
}
