//! The CTS's `test_spir`, which does without the common harness. It writes no results file, and
//! unpacks its kernels into its working folder.

use std::path::Path;

use farm_model::{Outcome, Status};

use super::Finished;

/// The harness's code for a skip, -100, as an exit status.
const SKIPPED: i32 = 156;
/// The program's own errors, such as an archive that it cannot unpack.
const UNABLE: [i32; 2] = [2, 3];

pub fn is_spir_test(program: &Path) -> bool {
    program.ends_with("test_spir")
}

pub fn interpret(run: &Finished) -> Outcome {
    let says = |start: &str| {
        run.output.lines().any(|line| line.starts_with(start) && line.ends_with(" test suites."))
    };
    let reason = run.output.lines().rfind(|line| line.contains("is not supported")).map(str::trim);
    // The program counts a skipped kernel as passed.
    let counts = run.after("PASSED ").filter_map(|rest| rest.strip_suffix(" tests."));
    let kernels: usize =
        counts.filter_map(|count| count.split(' ').next()?.parse::<usize>().ok()).sum();
    let skipped = run.after("Skipped. (").count();
    match (run.status.code(), reason) {
        (Some(0), _) if says("PASSED ") && skipped >= kernels.max(1) => {
            Outcome::new(Status::Skip, "the CTS skipped all of its kernels on this device")
        }
        (Some(0), _) if says("PASSED ") => Outcome::new(Status::Pass, ""),
        (Some(_), _) if says("FAILED ") => Outcome::new(Status::Fail, run.first_complaint()),
        (Some(0), Some(reason)) => Outcome::new(Status::Skip, reason),
        (Some(SKIPPED), _) => Outcome::new(Status::Skip, reason.unwrap_or("the CTS skipped it")),
        (Some(code), _) if UNABLE.contains(&code) && !run.output.contains("Running tests:") => {
            run.ending(Status::NotRun, " before its first test")
        }
        (Some(code), _) if UNABLE.contains(&code) => run.ending(Status::Fail, ""),
        (Some(_), _) => run.ending(Status::Crash, " without a result"),
        (None, _) => run.ending(Status::Crash, ""),
    }
}
