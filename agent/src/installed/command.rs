//! Any program as a test. Its exit status is its result, as in Automake and Meson.

use std::process::Command;

use farm_model::{Outcome, Status};

use super::{Adapter, Finished, Target, Test, programs};
use crate::config::SuiteConfig;

const SKIPPED: i32 = 77;
const DEVICE_LINE: &str = "FARM_DEVICE:";

pub struct Programs;

impl Adapter for Programs {
    fn list(&self, suite: &SuiteConfig) -> Result<Vec<Test>, String> {
        let found = |program: std::path::PathBuf| Test {
            name: program.display().to_string(),
            program,
            ..Test::default()
        };
        let named = |(name, words): (&String, &Vec<String>)| {
            let (program, arguments) =
                words.split_first().ok_or_else(|| format!("the test `{name}` has no program"))?;
            let arguments = arguments.to_vec();
            Ok(Test { name: name.clone(), program: program.into(), arguments, only_on: None })
        };
        match suite.tests.is_empty() {
            true => Ok(programs(&suite.folder, 3).into_iter().map(found).collect()),
            false => suite.tests.iter().map(named).collect(),
        }
    }

    fn aim(&self, command: &mut Command, target: &Target) {
        command
            .env("FARM_PLATFORM_INDEX", target.place.platform.to_string())
            .env("FARM_DEVICE_INDEX", target.place.device.to_string())
            .env("FARM_DEVICE_NAME", &target.info.name);
    }

    fn interpret(&self, _: &Test, target: &Target, run: &Finished) -> Result<Outcome, String> {
        let names: Vec<_> = run.after(DEVICE_LINE).collect();
        if let Some(other) = names.iter().find(|name| **name != target.info.name) {
            return Err(format!("it ran on {other}"));
        }
        Ok(match run.status.code() {
            // A program sees one driver. If that has one device, there is no other to run on.
            Some(0) if names.is_empty() && !target.place.is_drivers_only_device => {
                return Err(format!(
                    "the driver has several devices, so it must print `{DEVICE_LINE} NAME`"
                ));
            }
            Some(0) => Outcome::new(Status::Pass, ""),
            Some(SKIPPED) => run.ending(Status::Skip, ""),
            Some(_) => run.ending(Status::Fail, ""),
            None => run.ending(Status::Crash, ""),
        })
    }
}
