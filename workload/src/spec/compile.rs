//! From a bundle's text to a [`Spec`].

use std::collections::HashSet;

use toml::Spanned;

use super::args::Arg;
use super::bundle::split_options;
use super::call::CallSpec;
use super::error::{Document, SpecError};
use super::file::{SpecFile, Table};
use super::formula::Scope;
use super::limits::{MAX_ARGUMENTS, MAX_ENTRIES, at_most, check_bundle, operations};
use super::place::Place;
use super::reference::ReferenceSpec;
use super::{Spec, device_constants, source_text};
use crate::launch::{Deadlines, Source};
use crate::model::{Bundle, DeviceInfo, Digest};
use crate::source::Signatures;
use crate::space::Parameter;
use crate::value::{Bindings, MAX_MACRO_BYTES, Value};

const MAX_OPERATIONS: usize = 1 << 16;

impl Spec {
    /// `narrowing` holds constraints beyond the spec's own. `library` is given for a kernel that
    /// each host takes from an installed library, with that library's digest.
    pub fn compile(
        bundle: &Bundle,
        device: &DeviceInfo,
        narrowing: &[String],
        library: Option<(Source, &Digest)>,
    ) -> Result<Self, SpecError> {
        check_bundle(bundle)?;
        let document = Document { name: &bundle.name, text: &bundle.text };
        let file: SpecFile = document.parse()?;
        check_lengths(&file).map_err(|cause| SpecError::new(&bundle.name, cause))?;
        let scope = Scope {
            document,
            file: &Place::of(document),
            operations: &operations(MAX_OPERATIONS, "the expressions"),
            names: names(&file, document, device)?,
            dialect: file.dialect,
        };

        let arg = |arg| Arg::compile(arg, &scope, &bundle.arrays, file.tolerance.as_ref());
        let args: Vec<_> = file.args.iter().map(arg).collect::<Result<_, _>>()?;
        let all = (0..args.len()).collect();
        let call = CallSpec::compile(&scope, &file.kernel, &file.global, file.local.as_ref(), all)?;
        let (source, digest) = match library {
            Some((source, digest)) => (source, digest.clone()),
            None => {
                let text = source_text(bundle, &file.source)?;
                call.check_against(
                    &Signatures::read(text),
                    &args,
                    scope.file.at(file.kernel.span()),
                )?;
                (Source::Blob(Digest::of(text)), Digest::of(text))
            }
        };
        let reference = file.reference.as_ref().map(|written| {
            if !args.iter().any(Arg::is_output) {
                let cause = "there is nothing to compare: mark an argument with output = true";
                return Err(document.error(written.span(), cause));
            }
            ReferenceSpec::compile(written, &file, bundle, &scope, &args)
        });

        let own = file.constraints.iter().map(|constraint| scope.formula(constraint));
        let added = narrowing
            .iter()
            .map(|text| scope.formula_at(Place::flag("--where"), &text.as_str().into()));
        let problem: Bindings = file
            .problem
            .iter()
            .map(|(name, value)| (name.to_string(), value.get_ref().clone()))
            .collect();
        let in_problem = |name: &Spanned<String>| match problem.contains_key(name.get_ref()) {
            true => Ok(name.to_string()),
            false => Err(document.error(name.span(), format!("`{name}` is not in [problem]"))),
        };
        let check = |table: &Table<Value>| -> Result<Bindings, SpecError> {
            table.iter().map(|(name, value)| Ok((in_problem(name)?, value.clone()))).collect()
        };
        let options = split_options(file.options.items()).0;
        if options.contains('\0') || call.kernel.contains('\0') {
            return Err(SpecError::new(
                &bundle.name,
                "a NUL character in the options or kernel name",
            ));
        }
        let defaults = Deadlines::default();
        Ok(Self {
            name: file.name.clone().unwrap_or_else(|| call.kernel.clone()),
            kernel_hash: Digest::of_json(&(digest, &call.kernel, &options)),
            deadlines: Deadlines {
                compile_ms: milliseconds(document, &file.compile_timeout, defaults.compile_ms)?,
                run_ms: milliseconds(document, &file.timeout, defaults.run_ms)?,
            },
            checks: file.checks.iter().map(check).collect::<Result<_, _>>()?,
            file: bundle.name.clone(),
            source,
            options,
            requires: file.requires.clone(),
            run_time: file.run_time.iter().map(in_problem).collect::<Result<_, _>>()?,
            parameters: parameters(&file, document)?,
            start: start(&file, document)?,
            constraints: own.chain(added).collect::<Result<_, _>>()?,
            own_constraints: file.constraints.len(),
            flops: scope.optional(&file.flops)?,
            reference: reference.transpose()?,
            device: device.clone(),
            problem,
            call,
            args,
        })
    }
}

fn check_lengths(file: &SpecFile) -> Result<(), String> {
    at_most(MAX_ARGUMENTS, "arguments", file.args.len())?;
    at_most(MAX_ENTRIES, "problem values", file.problem.len())?;
    at_most(MAX_ENTRIES, "run_time names", file.run_time.len())?;
    at_most(MAX_ENTRIES, "checks", file.checks.len())
}

/// Parameters, then the problem, then the device's constants.
fn names(
    file: &SpecFile,
    document: Document,
    device: &DeviceInfo,
) -> Result<Vec<String>, SpecError> {
    if !(1..=MAX_ENTRIES).contains(&file.parameters.len()) {
        let cause = format!("[parameters] needs from 1 to {MAX_ENTRIES} entries");
        return Err(SpecError::new(document.name, cause));
    }
    let mut names: Vec<String> = Vec::new();
    for name in file.parameters.keys().chain(file.problem.keys()) {
        let text = name.get_ref();
        check_macro_name(name, document)?;
        if names.contains(text) {
            return Err(document.error(name.span(), format!("`{text}` is also a parameter")));
        }
        names.push(text.clone());
    }
    for value in file.parameters.values().flatten().chain(file.problem.values()) {
        check_macro_value(value, document)?;
    }
    names.extend(device_constants(device).map(|(name, _)| name.to_owned()));
    Ok(names)
}

pub fn check_macro_name(name: &Spanned<String>, document: Document) -> Result<(), SpecError> {
    let text = name.get_ref();
    let is_identifier = text.starts_with(|c: char| !c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match is_identifier {
        true => Ok(()),
        false => Err(document.error(name.span(), format!("`{text}` cannot be a macro's name"))),
    }
}

pub fn check_macro_value(value: &Spanned<Value>, document: Document) -> Result<(), SpecError> {
    if value.get_ref().fits_a_macro() {
        return Ok(());
    }
    let cause = format!(
        "this cannot be a macro's value, which is a finite number or one line of at most \
         {MAX_MACRO_BYTES} bytes"
    );
    Err(document.error(value.span(), cause))
}

fn parameters(file: &SpecFile, document: Document) -> Result<Vec<Parameter>, SpecError> {
    let parameter = |(name, written): (&Spanned<String>, &Vec<Spanned<Value>>)| {
        let mut seen = HashSet::new();
        let values = written.iter().map(|value| value.get_ref().clone());
        let values: Vec<_> = values.filter(|value| seen.insert(value.to_string())).collect();
        if !(1..=usize::from(u16::MAX)).contains(&values.len()) {
            let cause =
                format!("`{name}` needs from 1 to 65535 values; with none the space is empty");
            return Err(document.error(name.span(), cause));
        }
        Ok(Parameter { name: name.to_string(), values })
    };
    file.parameters.iter().map(parameter).collect()
}

/// `[start]`, with each parameter that it leaves out at its first value.
fn start(file: &SpecFile, document: Document) -> Result<Bindings, SpecError> {
    let firsts = file.parameters.iter().filter_map(|(name, values)| Some((name, values.first()?)));
    let mut start: Bindings =
        firsts.map(|(name, v)| (name.to_string(), v.get_ref().clone())).collect();
    for (name, value) in &file.start {
        let mut listed = file.parameters.get(name).into_iter().flatten();
        if !listed.any(|listed| listed.get_ref() == value) {
            return Err(
                document.error(name.span(), format!("{name} = {value} is not in [parameters]"))
            );
        }
        start.insert(name.to_string(), value.clone());
    }
    Ok(start)
}

fn milliseconds(
    document: Document,
    written: &Option<Spanned<String>>,
    default: u64,
) -> Result<u64, SpecError> {
    let Some(written) = written else { return Ok(default) };
    parse_milliseconds(written.get_ref()).map_err(|cause| document.error(written.span(), cause))
}

/// Reads a time such as `90s` or `2m 30s`, of at least a millisecond.
pub fn parse_milliseconds(text: &str) -> Result<u64, String> {
    // The library panics when nanoseconds carry into 2^64 seconds. Even as years, this is less.
    const MAX_SUM: f64 = 5e11;
    let packed: String = text.split_whitespace().collect();
    let numbers = packed.split(|c: char| !c.is_ascii_digit() && c != '.');
    if numbers.filter_map(|number| number.parse::<f64>().ok()).sum::<f64>() > MAX_SUM {
        return Err(format!("`{text}` has too large a number for a time"));
    }
    match humantime::parse_duration(text.trim()).map(|time| time.as_millis()) {
        Ok(0) => Err(format!("`{text}` is too short a time")),
        Ok(milliseconds) => Ok(milliseconds.min(1 << 48) as u64),
        Err(error) => Err(format!("`{text}` is not a time such as 30s or 5m: {error}")),
    }
}

/// Reads a config's `Duration`, or its `Option`, as [`parse_milliseconds`] does.
pub fn deserialize_time<'de, D: serde::Deserializer<'de>, T: From<std::time::Duration>>(
    from: D,
) -> Result<T, D::Error> {
    let text: String = serde::Deserialize::deserialize(from)?;
    let milliseconds = parse_milliseconds(&text).map_err(serde::de::Error::custom)?;
    Ok(std::time::Duration::from_millis(milliseconds).into())
}
