//! A source that a spec or a test names, and how it is built for one configuration.

use farm_expr::{Bindings, overridden};
use farm_model::Digest;
use farm_opencl_c::spirv::{Constant, Module};
use farm_opencl_c::{Signature, Signatures};
use toml::Spanned;

use super::error::SpecError;
use super::formula::Scope;
use super::include::{value_macro, value_macros_in};
use super::options::split_options;
use super::place::Place;
use super::written::Table;
use crate::launch::{Program, Source};

/// What is known of a source. It is read once, since thousands of tests may share it.
pub struct ReadSource {
    source: Source,
    pub digest: Digest,
    contents: Contents,
    /// The macros whose values choose a header.
    choosers: Vec<String>,
}

enum Contents {
    Text(Signatures),
    Spirv(Result<Module, String>),
    /// Only the hosts have the source.
    Unseen,
}

impl ReadSource {
    pub fn of(text: &str) -> Self {
        let as_text = || Contents::Text(Signatures::read(text));
        let digest = Digest::of(text);
        let contents = Module::from_text(text).map_or_else(as_text, Contents::Spirv);
        let choosers = value_macros_in(text);
        Self { source: Source::Blob(digest.clone()), digest, contents, choosers }
    }

    pub fn in_library(source: Source, build: &Digest) -> Self {
        Self { source, digest: build.clone(), contents: Contents::Unseen, choosers: Vec::new() }
    }

    pub fn signature(&self, kernel: &str) -> Signature {
        match &self.contents {
            Contents::Text(signatures) => signatures.of(kernel),
            Contents::Spirv(Ok(module)) if !module.kernels.contains(kernel) => Signature::Absent,
            Contents::Spirv(_) | Contents::Unseen => Signature::Unknown,
        }
    }
}

pub struct ProgramSpec {
    source: Source,
    pub digest: Digest,
    place: Place,
    /// For SPIR-V: its specialisation constants, each under the name of the value that sets it.
    constants: Option<Vec<Constant>>,
    choosers: Vec<String>,
    /// A step's own macros, which replace those of the same name.
    pub own_defines: Bindings,
}

impl ProgramSpec {
    /// `ids` says which value sets which constant, where their names do not.
    pub fn compile(
        name: &Spanned<String>,
        read: &ReadSource,
        ids: &Table<u32>,
        scope: &Scope,
    ) -> Result<Self, SpecError> {
        let place = scope.file.at(name.span());
        let named = |constant: &Constant| {
            let given =
                ids.iter().find(|(_, id)| **id == constant.id).map(|(name, _)| name.get_ref());
            let own = Some(&constant.name).filter(|name| !ids.contains_key(name.as_str()));
            let name = given.or(own).filter(|name| scope.names.contains(name))?;
            Some(constant.named(name))
        };
        let constants = match &read.contents {
            Contents::Spirv(Err(cause)) => return Err(SpecError::new(place, cause)),
            Contents::Spirv(Ok(module)) => {
                Some(module.constants.iter().filter_map(named).collect())
            }
            Contents::Text(_) | Contents::Unseen => None,
        };
        let source = read.source.clone();
        let digest = read.digest.clone();
        let choosers = read.choosers.clone();
        Ok(Self { source, digest, place, constants, choosers, own_defines: Bindings::new() })
    }

    /// Refuses an entry of `ids` that sets nothing in any of the programs.
    pub fn check_ids<'a>(
        programs: impl Iterator<Item = &'a Self> + Clone,
        ids: &Table<u32>,
        scope: &Scope,
    ) -> Result<(), SpecError> {
        let constants = programs.flat_map(|program| program.constants.iter().flatten());
        for (name, id) in ids {
            if !constants.clone().any(|constant| constant.name == *name.get_ref()) {
                let cause = match scope.names.contains(name.get_ref()) {
                    true => format!(
                        "no SPIR-V source has a constant with the id {id} for `{name}` to set"
                    ),
                    false => format!("`{name}` has no value to set a constant to"),
                };
                return Err(scope.error(name.span(), cause));
            }
        }
        Ok(())
    }

    /// The values that set one of its constants, or choose one of its headers.
    pub fn names_set(&self) -> impl Iterator<Item = &String> {
        self.constants.iter().flatten().map(|constant| &constant.name).chain(&self.choosers)
    }

    pub fn resolve(&self, build: &Build) -> Result<Program, SpecError> {
        let mut defines = overridden(&build.defines, &self.own_defines);
        let setting = |constant: &Constant| {
            let setting = constant.set_to(defines.get(&constant.name)?);
            Some(setting.map_err(|cause| SpecError::new(&self.place, cause)))
        };
        let constants = self.constants.as_ref().map(|all| all.iter().filter_map(setting).collect());
        let chosen = |name: &String| Some(value_macro(name, defines.get(name)?));
        defines.extend(self.choosers.iter().filter_map(chosen).collect::<Vec<_>>());
        Ok(Program {
            source: self.source.clone(),
            defines,
            options: build.options.clone(),
            constants: Option::transpose(constants)?,
            units: build.units,
        })
    }
}

/// The macros and options of one configuration.
pub struct Build {
    defines: Bindings,
    options: String,
    pub units: Option<u8>,
}

impl Build {
    /// Each `{NAME}` in `options` that is a macro's name is replaced by its value.
    pub fn new(defines: Bindings, options: &str) -> Result<Self, String> {
        let mut parts = options.split('{');
        let mut written = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let known = |(name, rest)| Some((defines.get(name)?, rest));
            written += &match part.split_once('}').and_then(known) {
                Some((value, rest)) => format!("{value}{rest}"),
                None => format!("{{{part}"),
            };
            if written.len() > options.len() + MAX_SUBSTITUTED_BYTES {
                let limit = MAX_SUBSTITUTED_BYTES >> 10;
                return Err(format!("the values in the options are past the limit of {limit} KiB"));
            }
        }
        match split_options(&[written]) {
            (options, folders) if folders.is_empty() => Ok(Self { defines, options, units: None }),
            _ => Err("a value in the options cannot be an -I, since includes are read once, when you submit".into()),
        }
    }
}

const MAX_SUBSTITUTED_BYTES: usize = 64 << 10;
