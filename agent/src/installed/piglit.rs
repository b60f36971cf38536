//! piglit's OpenCL tests.

use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::process::Command;

use farm_model::{Outcome, Status, Subtest};
use serde::Deserialize;

use super::{Adapter, Finished, Place, Target, Test};
use crate::config::SuiteConfig;

const PROFILE: &str = "tests/cl.xml.gz";

pub struct Piglit;

#[derive(Deserialize)]
struct Profile {
    #[serde(rename = "Test", default)]
    tests: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    #[serde(rename = "@name")]
    name: String,
    #[serde(rename = "option", default)]
    options: Vec<Setting>,
}

#[derive(Deserialize)]
struct Setting {
    #[serde(rename = "@name")]
    name: String,
    /// A Python string, or a list of them.
    #[serde(rename = "@value")]
    value: String,
}

/// One `PIGLIT:` line.
#[derive(Deserialize)]
struct Said {
    result: Option<String>,
    #[serde(default)]
    subtest: std::collections::BTreeMap<String, String>,
}

impl Adapter for Piglit {
    fn usual_folder(&self) -> Option<PathBuf> {
        Some(format!("/usr/lib/{}-linux-gnu/piglit", std::env::consts::ARCH).into())
    }

    fn is_installed(&self, folder: &Path) -> bool {
        folder.join(PROFILE).is_file()
    }

    /// piglit takes the first device whose name starts as asked, so it cannot reach a later twin.
    fn can_select(&self, place: &Place) -> bool {
        place.is_first_of_its_name
    }

    fn list(&self, suite: &SuiteConfig) -> Result<Vec<Test>, String> {
        let path = suite.folder.join(PROFILE);
        let unreadable = |cause: String| format!("{}: {cause}", path.display());
        let file = std::fs::File::open(&path).map_err(|error| unreadable(error.to_string()))?;
        let profile =
            quick_xml::de::from_reader(BufReader::new(flate2::read::GzDecoder::new(file)));
        let profile: Profile = profile.map_err(|error| unreadable(error.to_string()))?;
        profile.tests.iter().map(|test| test.command(&suite.folder).map_err(unreadable)).collect()
    }

    fn aim(&self, command: &mut Command, target: &Target) {
        // Tests name their include folders from piglit's top folder, which is above `bin`.
        if let Some(top) = command.get_current_dir().and_then(Path::parent).map(Path::to_owned) {
            command.current_dir(top);
        }
        command
            .env("PIGLIT_CL_PLATFORM", &target.info.platform)
            .env("PIGLIT_CL_DEVICE", &target.info.name);
    }

    fn interpret(&self, _: &Test, target: &Target, run: &Finished) -> Result<Outcome, String> {
        // piglit answers `warn` to this, which would count as a pass.
        for missing in ["Could not find device", "Could not find platform"] {
            if run.after(missing).next().is_some() {
                return Err(format!("piglit says: {missing}"));
            }
        }
        if let Some(other) = run.after("#   Device:").find(|name| *name != target.info.name) {
            return Err(format!("it ran on {other}"));
        }
        let mut result = None;
        let mut subtests = Vec::new();
        for said in run.after("PIGLIT:").filter_map(|json| serde_json::from_str::<Said>(json).ok())
        {
            result = said.result.or(result);
            subtests
                .extend(said.subtest.iter().map(|(name, word)| Subtest::new(name, status(word))));
        }
        let outcome = match (result.as_deref(), run.status.code()) {
            (None, _) => run.ending(Status::Crash, " without a result"),
            (Some(_), None | Some(2..)) => run.ending(Status::Crash, ""),
            (Some(word), Some(code)) => match status(word) {
                Status::Pass | Status::Skip if code != 0 && word != "warn" => {
                    run.ending(Status::Fail, "")
                }
                Status::Pass if word == "warn" => Outcome::new(Status::Pass, "with a warning"),
                Status::Pass => Outcome::new(Status::Pass, ""),
                Status::Skip => {
                    Outcome::new(Status::Skip, run.after("# Skipping").next().unwrap_or_default())
                }
                failure => Outcome::new(failure, run.first_complaint()),
            },
        };
        Ok(outcome.with(farm_model::TestReply { subtests, ..Default::default() }))
    }
}

impl Listed {
    fn command(&self, folder: &Path) -> Result<Test, String> {
        let strings = |option: &str| {
            let value = &self.options.iter().find(|setting| setting.name == option)?.value;
            Some(value.split('\'').skip(1).step_by(2).map(str::to_owned).collect::<Vec<_>>())
        };
        let (program, arguments) =
            match (strings("filename").as_deref(), strings("command").as_deref()) {
                (Some([file]), _) => {
                    ("cl-program-tester".into(), vec![folder.join(file).display().to_string()])
                }
                (_, Some([program, arguments @ ..])) => (program.clone(), arguments.to_vec()),
                _ => return Err(format!("the test `{}` has no command", self.name)),
            };
        let program = Path::new("bin").join(program);
        Ok(Test { name: self.name.clone(), program, arguments, only_on: None })
    }
}

fn status(word: &str) -> Status {
    match word {
        "pass" | "warn" => Status::Pass,
        "skip" => Status::Skip,
        "crash" => Status::Crash,
        "timeout" => Status::Timeout,
        _ => Status::Fail,
    }
}
