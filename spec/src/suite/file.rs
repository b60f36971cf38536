//! A suite as it is written.

use farm_expr::Value;
use serde::Deserialize;
use toml::Spanned;

use super::Routine;
use crate::spec::arguments::{ArgFile, ToleranceFile};
use crate::spec::options::split_options;
use crate::spec::steps::Steps;
use crate::spec::written::{Formula, Many, Table};
use crate::spec::{Document, SpecError};

pub const MAX_TESTS: usize = 5000;
/// Each test takes its own copy of the settings at the top.
const MAX_SHARED_BYTES: usize = 8 << 10;

/// Every key but `name` and `test` is a default for the tests.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SuiteFile {
    /// Defaults to the file's name.
    pub name: Option<String>,
    pub source: Option<Spanned<String>>,
    #[serde(default, alias = "build_options")]
    pub options: Many<String>,
    #[serde(default)]
    pub include: Vec<String>,
    pub requires: Option<Spanned<Many<String>>>,
    pub timeout: Option<Spanned<String>>,
    pub tolerance: Option<ToleranceFile>,
    /// Oclgrind looks at each test that fails unexpectedly.
    #[serde(default)]
    pub sanitize: bool,
    /// All the device time of the program that it was recorded from.
    pub recorded_ms: Option<f64>,
    #[serde(default)]
    pub test: Vec<Spanned<TestFile>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TestFile {
    pub name: Spanned<String>,
    pub source: Option<Spanned<String>>,
    pub kernel: Option<Spanned<String>>,
    pub global: Option<Spanned<Vec<Formula>>>,
    /// Absent: the driver chooses.
    pub local: Option<Spanned<Vec<Formula>>>,
    pub offset: Option<Spanned<Vec<Formula>>>,
    pub round_up: Option<Spanned<bool>>,
    pub steps: Option<Steps>,
    #[serde(default)]
    pub args: Vec<Spanned<ArgFile>>,
    /// The ids of a SPIR-V module's specialisation constants, by the defines that set them.
    #[serde(default)]
    pub constants: Table<u32>,
    #[serde(default, alias = "build_options")]
    pub options: Many<String>,
    #[serde(default)]
    pub include: Vec<String>,
    /// Macros of the kernel, which formulas can read too.
    #[serde(default)]
    pub defines: Table<Spanned<Value>>,
    pub requires: Option<Spanned<Many<String>>>,
    pub timeout: Option<Spanned<String>>,
    pub tolerance: Option<ToleranceFile>,
    pub stdout: Option<Spanned<Many<String>>>,
    #[serde(alias = "expect_build_error", alias = "expect_build_failure")]
    pub build_error: Option<BuildError>,
    #[serde(default)]
    pub differential: bool,
    pub routine: Option<Routine>,
    /// It need only build and, if it launches anything, run to its end.
    #[serde(default)]
    pub completes: bool,
    pub units: Option<std::num::NonZeroU8>,
    /// The device whose own answer is expected, which nobody has checked.
    pub recorded_on: Option<String>,
    /// How many of a program's launches it stands for, and the time that they took.
    pub recorded_launches: Option<u64>,
    pub recorded_ms: Option<f64>,
    /// Why it is not run. Its other keys are then left unread.
    pub skip: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected true, or text that the build log must hold")]
pub enum BuildError {
    Expected(bool),
    Saying(String),
}

/// How one test's source is built, with the suite's defaults applied.
pub struct Build<'a> {
    /// For a launch that names none.
    pub source: Option<&'a Spanned<String>>,
    pub options: String,
    pub folders: Vec<String>,
}

impl SuiteFile {
    pub fn read(document: Document) -> Result<Self, SpecError> {
        let file: Self = document.parse()?;
        if !(1..=MAX_TESTS).contains(&file.test.len()) {
            let cause = format!("a suite needs from 1 to {MAX_TESTS} [[test]] tables");
            return Err(document.error(0..0, cause));
        }
        if file.shared_bytes() > MAX_SHARED_BYTES {
            let limit = MAX_SHARED_BYTES >> 10;
            let cause = format!("the settings for every test are past the limit of {limit} KiB");
            return Err(document.error(0..0, cause));
        }
        Ok(file)
    }

    /// As they would be written in a list, so that empty ones count.
    fn shared_bytes(&self) -> usize {
        let single = self.source.iter().chain(&self.timeout).map(Spanned::get_ref);
        let requires = self.requires.iter().flat_map(|list| list.get_ref().items());
        let texts = single.chain(requires).chain(self.options.items()).chain(&self.include);
        texts.map(|text| text.len() + "'', ".len()).sum()
    }

    pub fn build_of<'a>(&'a self, test: &'a TestFile) -> Build<'a> {
        let (options, flagged) =
            split_options(&[self.options.items(), test.options.items()].concat());
        let folders = [&test.include[..], &flagged, &self.include].concat();
        Build { source: test.source.as_ref().or(self.source.as_ref()), options, folders }
    }
}

impl TestFile {
    pub fn has_launch(&self) -> bool {
        self.kernel.is_some()
            || self.global.is_some()
            || self.steps.is_some()
            || !self.args.is_empty()
    }
}

impl Build<'_> {
    /// A source's name in a bundle. Other include folders may make another text of one file.
    pub fn key(&self, source: &str) -> String {
        self.folders.iter().fold(source.to_owned(), |key, folder| key + " -I " + folder)
    }
}
