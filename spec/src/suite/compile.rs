//! From a bundle's text to a [`Suite`].

use std::collections::HashMap;
use std::path::Path;

use farm_data::{Buffer, Fill, INDEX};
use farm_expr::{Dialect, Value};
use farm_model::Bundle;
use toml::Spanned;

use super::differential::MAX_OUTPUT_BYTES;
use super::file::{BuildError, SuiteFile, TestFile};
use super::inline::{self, Inline};
use super::{Action, Requirement, Suite, Test, TestCase};
use crate::allowance::Allowance;
use crate::launch::{Commands, Launch, Memory, Program};
use crate::spec::arguments::Arguments;
use crate::spec::compile::requirements;
use crate::spec::formula::Scope;
use crate::spec::limits::{MAX_ARGUMENTS, MAX_ENTRIES, at_most, check_bundle, operations};
use crate::spec::macros::defines;
use crate::spec::place::Place;
use crate::spec::program::{Build, ProgramSpec, ReadSource};
use crate::spec::steps::{StepsSpec, Surroundings, launch_keys, with_variables};
use crate::spec::{Document, SpecError, parse_milliseconds};

const MAX_OPERATIONS: usize = 1 << 20;
/// A formula of the index counts once for each element.
const MAX_EVALUATION: usize = 100_000_000;
/// For working out all tests' steps.
const MAX_EXPANSION: usize = 20_000_000;
const MAX_LAUNCH_BYTES: usize = 256 << 10;
const MAX_NAME_BYTES: usize = 200;
/// The most that all tests' inline arrays may hold.
const MAX_INLINE_BYTES: usize = 32 << 20;
/// An agent keeps this much of the start of what a test prints, and as much of the end.
const MAX_STDOUT_BYTES: usize = 8 << 10;

impl Suite {
    pub fn compile(bundle: &Bundle) -> Result<Self, SpecError> {
        check_bundle(bundle)?;
        let document = Document { name: &bundle.name, text: &bundle.text };
        let file = SuiteFile::read(document)?;
        let compiler = Compiler {
            bundle,
            document,
            suite: &file,
            file: Place::of(document),
            sources: bundle.sources.iter().map(|(key, text)| (key, ReadSource::of(text))).collect(),
            operations: operations(MAX_OPERATIONS, "the expressions"),
            evaluation: operations(MAX_EVALUATION, "the suite's arrays from formulas"),
            expansion: operations(MAX_EXPANSION, "the suite's steps"),
        };
        let (mut tests, mut names, mut inline_bytes) = (Vec::new(), HashMap::new(), 0);
        for written in file.test.iter().map(Spanned::get_ref) {
            let test = compiler.test(written)?;
            if let Some(first) = names.insert(test.name.clone(), written.name.span()) {
                let first = document.place(first);
                let cause = format!("is a duplicate of the one at {first}");
                return Err(compiler.error(written, cause));
            }
            inline_bytes += test.case.inline.values().map(Vec::len).sum::<usize>();
            if inline_bytes > MAX_INLINE_BYTES {
                let limit = MAX_INLINE_BYTES >> 20;
                let cause = format!("takes the suite's arrays past {limit} MiB; use .npy files");
                return Err(compiler.error(written, cause));
            }
            tests.push(test);
        }
        let stem = Path::new(&bundle.name).file_stem().unwrap_or_default().to_string_lossy();
        Ok(Self { name: file.name.as_deref().unwrap_or(&stem).trim().to_owned(), tests })
    }
}

struct Compiler<'a> {
    bundle: &'a Bundle,
    document: Document<'a>,
    suite: &'a SuiteFile,
    file: Place,
    sources: HashMap<&'a String, ReadSource>,
    operations: Allowance,
    evaluation: Allowance,
    expansion: Allowance,
}

impl Compiler<'_> {
    fn error(&self, test: &TestFile, cause: impl std::fmt::Display) -> SpecError {
        self.document.error(test.name.span(), format!("test `{}` {cause}", test.name))
    }

    fn test(&self, test: &TestFile) -> Result<Test, SpecError> {
        let name = test.name.get_ref().trim().to_owned();
        // These mean something in a baseline file.
        let is_reserved = |c: char| c.is_control() || c == ',' || c == '@';
        if !(1..=MAX_NAME_BYTES).contains(&name.len())
            || name.contains(is_reserved)
            || name.starts_with('#')
        {
            let cause = format!(
                "a test's name has 1 to {MAX_NAME_BYTES} bytes, no `,`, `@` or control \
                 character, and no `#` at its start"
            );
            return Err(self.document.error(test.name.span(), cause));
        }
        at_most(MAX_ARGUMENTS, "arguments", test.args.len())
            .and(at_most(MAX_ENTRIES, "defines", test.defines.len()))
            .and(at_most(MAX_ENTRIES, "constants", test.constants.len()))
            .map_err(|cause| self.document.error(test.name.span(), cause))?;
        let timeout_ms = test.timeout.as_ref().or(self.suite.timeout.as_ref()).map(|time| {
            parse_milliseconds(time.get_ref()).map_err(|why| self.document.error(time.span(), why))
        });
        let (requires, stdout) = (self.requirements(test)?, self.stdout(test)?);
        let (action, inline) = self.action(test)?;
        let case = TestCase { action, requires, stdout, inline, sanitize: self.suite.sanitize };
        let timeout_ms = timeout_ms.transpose()?;
        let recorded_on =
            test.recorded_on.as_ref().map(|device| format!("{device:.MAX_NAME_BYTES$}"));
        Ok(Test { name, timeout_ms, differential: test.differential, recorded_on, case })
    }

    fn requirements(&self, test: &TestFile) -> Result<Vec<Requirement>, SpecError> {
        let lists = [&self.suite.requires, &test.requires].into_iter().flatten();
        lists.flat_map(|list| requirements(list, self.document)).collect()
    }

    fn stdout(&self, test: &TestFile) -> Result<Vec<String>, SpecError> {
        let Some(written) = &test.stdout else { return Ok(Vec::new()) };
        let texts = written.get_ref().items();
        let bytes: usize = texts.iter().map(String::len).sum();
        if !(1..=MAX_STDOUT_BYTES).contains(&bytes) || texts.iter().any(String::is_empty) {
            let cause = format!("`stdout` needs text, of at most {MAX_STDOUT_BYTES} bytes in all");
            return Err(self.document.error(written.span(), cause));
        }
        Ok(texts.iter().map(|text| text.replace("\r\n", "\n")).collect())
    }

    fn action(&self, test: &TestFile) -> Result<(Action, Inline), SpecError> {
        if let Some(reason) = &test.skip {
            return Ok((Action::Skip(format!("{reason:.1000}")), Inline::new()));
        }
        let saying = match &test.build_error {
            None | Some(BuildError::Expected(false)) => None,
            Some(BuildError::Expected(true)) => Some(String::new()),
            Some(BuildError::Saying(text)) => Some(text.clone()),
        };
        let expects = test.args.iter().any(|arg| arg.get_ref().expect.is_some());
        let checks_a_run = expects
            || test.differential
            || test.stdout.is_some()
            || test.completes && test.has_launch();
        let defines = defines(&test.defines, self.document)?;
        if let Some((name, _)) = test.defines.get_key_value(INDEX) {
            return Err(self.document.error(name.span(), "`i` is the index in formulas"));
        }
        let (names, values): (_, Vec<_>) = defines.clone().into_iter().unzip();
        let scope = Scope {
            document: self.document,
            file: &self.file,
            operations: &self.operations,
            names,
            dialect: Dialect::C,
        };
        let options = self.suite.build_of(test).options;
        if options.contains('\0') {
            return Err(self.error(test, "has a NUL character in its options"));
        }
        let mut build = Build::new(defines, &options)
            .map_err(|cause| self.document.error(test.name.span(), cause))?;
        build.units = test.units.map(u8::from);
        if let Some(routine) = test.routine.clone() {
            if test.has_launch() || test.differential || saying.is_some() {
                let cause = "has a `routine`, which launches and checks for itself";
                return Err(self.error(test, cause));
            }
            routine.check().map_err(|cause| self.error(test, cause))?;
            let program = self.program(test, &scope, &build)?;
            if program.constants.is_some() {
                let cause = "has a `routine`, which needs OpenCL C and not SPIR-V";
                return Err(self.error(test, cause));
            }
            return Ok((Action::Routine { program, routine }, Inline::new()));
        }
        let cause = match (saying, checks_a_run) {
            (Some(saying), false) => {
                let program = self.program(test, &scope, &build)?;
                return Ok((Action::FailToBuild { program, saying }, Inline::new()));
            }
            (None, true) => return self.launch(test, &scope, &values, &build),
            (None, false) if test.completes => {
                let program = self.program(test, &scope, &build)?;
                return Ok((Action::Build { program }, Inline::new()));
            }
            (Some(_), true) => {
                "must fail to build, so it can have no `expect`, `stdout` or `differential`"
            }
            (None, false) => {
                "checks nothing: give it an `expect`, `stdout`, `build_error`, `differential` or `completes`"
            }
        };
        Err(self.error(test, cause))
    }

    fn program(&self, test: &TestFile, scope: &Scope, build: &Build) -> Result<Program, SpecError> {
        let written = self.suite.build_of(test);
        let source = written.source.ok_or_else(|| self.error(test, "needs a `source`"))?;
        let read = self.sources.get(&written.key(source.get_ref()));
        let read = read.ok_or_else(|| self.error(test, "was sent without its source"))?;
        let program = ProgramSpec::compile(source, read, &test.constants, scope)?;
        ProgramSpec::check_ids([&program].into_iter(), &test.constants, scope)?;
        program.resolve(build)
    }

    fn launch(
        &self,
        test: &TestFile,
        scope: &Scope,
        values: &[Value],
        build: &Build,
    ) -> Result<(Action, Inline), SpecError> {
        let stepped = with_variables(scope, &[&test.steps])?;
        let tolerance = test.tolerance.as_ref().or(self.suite.tolerance.as_ref());
        let args =
            Arguments::compile(&test.args, [scope, &stepped], &self.bundle.arrays, tolerance)?;
        let written = self.suite.build_of(test);
        let around = Surroundings {
            scope: &stepped,
            args: &args,
            source: written.source,
            read: &|source| self.sources.get(&written.key(source)),
            constants: &test.constants,
        };
        let missing = |what: &str| self.error(test, format!("needs {what}"));
        let steps = StepsSpec::compile(launch_keys!(test, None), around, &missing)?;
        ProgramSpec::check_ids(steps.programs.iter(), &test.constants, scope)?;
        let (mut data, mut inline) = (args.resolve(values)?, Inline::new());
        for (buffer, spec) in data.buffers.iter_mut().zip(&args.buffers) {
            inline::work_out(buffer, &mut inline, &self.evaluation)
                .map_err(|cause| SpecError::new(&spec.place, cause))?;
        }
        let commands = steps.resolve(values, build, &data)?;
        if !steps.is_plain {
            let spent = self.expansion.spend(steps.expand(values, &data)?.cost);
            spent.map_err(|cause| self.document.error(test.name.span(), cause))?;
        }

        let outputs = data.buffers.iter().filter(|buffer| buffer.output);
        let output_bytes = outputs.map(|buffer| buffer.bytes()).sum();
        if test.differential && !(1..=MAX_OUTPUT_BYTES).contains(&output_bytes) {
            let cause = format!(
                "is differential, so its buffers with output = true must hold from 1 to \
                 {MAX_OUTPUT_BYTES} bytes, not {output_bytes}"
            );
            return Err(self.error(test, cause));
        }
        let launch = Box::new(Launch { commands, data });
        if !is_bounded_by_other_limits(&launch) {
            let fits = launch.check_size(MAX_LAUNCH_BYTES);
            fits.map_err(|cause| self.document.error(test.name.span(), cause))?;
        }
        Ok((Action::Launch { launch, differential: test.differential }, inline))
    }
}

/// One launch on plain buffers is small enough for a lease, however it is written.
fn is_bounded_by_other_limits(Launch { commands, data }: &Launch) -> bool {
    let is_plain = |memory: Memory| memory.image.is_none() && memory.record.is_none();
    let has_formula =
        data.buffers.iter().flat_map(Buffer::fills).any(|fill| matches!(fill, Fill::Formula(_)));
    let is_sequence = |commands: &Commands| matches!(commands, Commands::Sequence(_));
    let has_steps = is_sequence(commands) || data.reference_commands().is_some_and(is_sequence);
    !has_steps && !has_formula && data.views.is_empty() && data.memories().all(is_plain)
}
