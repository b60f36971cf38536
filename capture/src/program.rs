//! A program as the application has built it, and the one source file that stands for it.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use farm_client::disk::Disk;
use farm_opencl_c::macros::Macros;
use farm_opencl_c::spirv::{self, Module, Setting};
use farm_spec::bundle::{Files, split_options, write_out_includes};
use farm_spec::launch::UNIT_MACRO;
use itertools::Itertools;
use regex::regex;
use serde::{Deserialize, Serialize};

use crate::files::NewFile;

/// What a compiler's messages call the program's own text.
const FILE_NAME: &str = "program.cl";

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Program {
    Unbuilt(String),
    /// One unit, or several that were compiled apart and linked.
    Built(Vec<Unit>),
    Spirv {
        module: Vec<u8>,
        settings: Vec<Setting>,
        options: String,
    },
    /// Why it has no source.
    Unusable(String),
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unit {
    /// With its includes written out.
    text: String,
    options: String,
}

/// What a test says of its program.
pub struct Source<'a> {
    pub file: NewFile<'a>,
    /// `None` for SPIR-V.
    pub text: Option<Cow<'a, str>>,
    pub options: String,
    pub units: usize,
}

/// The disk, with the headers that a program has handed to its compiler before it.
struct WithHeaders<'a>(&'a [(PathBuf, String)]);

impl Files for WithHeaders<'_> {
    fn read(&self, path: &Path, limit: usize) -> io::Result<Vec<u8>> {
        let given = self.0.iter().find(|(own, _)| own == path);
        given.map_or_else(|| Disk.read(path, limit), |(_, text)| Ok(text.clone().into()))
    }
}

impl Program {
    /// `headers` are texts by their names. Includes are read now, as the driver is about to.
    pub fn build(&self, options: &str, folder: &Path, headers: Vec<(String, String)>) -> Self {
        let forced = regex!(r#"(?:^|\s)-include\s+(?:"([^"]*)"|(\S+))"#);
        let includes = forced
            .captures_iter(options)
            .map(|found| format!("#include {:?}\n", found.extract::<1>().1[0]));
        let includes: String = includes.collect();
        let (options, folders) = split_options(&[forced.replace_all(options, "").into_owned()]);
        match self {
            Self::Unbuilt(text) => {
                let folders: Vec<_> =
                    folders.iter().map(|own| folder.join(own)).chain([folder.into()]).collect();
                let headers: Vec<_> =
                    headers.into_iter().map(|(name, text)| (folder.join(name), text)).collect();
                let path = folder.join(FILE_NAME);
                match write_out_includes(
                    &path,
                    &(includes + text),
                    &folders,
                    &options,
                    &WithHeaders(&headers),
                ) {
                    Ok(text) => Self::Built(vec![Unit { text, options }]),
                    Err(error) => Self::Unusable(format!("its source cannot be gathered: {error}")),
                }
            }
            Self::Spirv { module, settings, .. } => {
                Self::Spirv { module: module.clone(), settings: settings.clone(), options }
            }
            // It was loaded from a binary, whose options are those of its first build.
            Self::Built(_) | Self::Unusable(_) => self.clone(),
        }
    }

    pub fn link(inputs: &[&Self], options: &str) -> Self {
        // A linker's options that relax arithmetic are a compiler's too, but for one spelling.
        let relaxing = options.split_whitespace().filter(|word| word.starts_with("-cl-"));
        let relaxing: String =
            relaxing.map(|word| format!(" {}", word.replace("zeroes", "zeros"))).collect();
        let mut all = Vec::new();
        for input in inputs {
            match input {
                Self::Built(units) => all.extend(units.iter().cloned()),
                Self::Unusable(_) => return (*input).clone(),
                Self::Spirv { .. } if inputs.len() == 1 => return (*input).clone(),
                Self::Spirv { .. } | Self::Unbuilt(_) => {
                    return Self::Unusable("it was linked from SPIR-V and other parts".into());
                }
            }
        }
        all.iter_mut().for_each(|unit| unit.options += &relaxing);
        Self::Built(all)
    }

    pub fn module(&self) -> Option<Module> {
        let Self::Spirv { module, .. } = self else { return None };
        Module::from_text(&spirv::as_text(module).ok()?)?.ok()
    }

    pub fn source(&self) -> Result<Source<'_>, String> {
        let (text, options, units) = match self {
            Self::Built(units) if units.len() == 1 => {
                (Cow::from(&units[0].text), units[0].options.clone(), 1)
            }
            Self::Built(units) => {
                (joined(units).into(), options_without_macros(units), units.len())
            }
            Self::Spirv { settings, options, .. } => {
                let module = self.module().ok_or("its intermediate language is not SPIR-V")?;
                let file = NewFile::source(module.specialised(settings).into(), "spv");
                return Ok(Source { file, text: None, options: options.clone(), units: 1 });
            }
            Self::Unbuilt(_) => return Err("its build was not seen".into()),
            Self::Unusable(why) => return Err(why.clone()),
        };
        let file = NewFile::source(text.as_bytes().to_vec().into(), "cl");
        Ok(Source { file, text: Some(text), options, units })
    }
}

/// Each unit has its own macros. Without the unit's number all are read, as a search for a kernel needs.
fn joined(units: &[Unit]) -> String {
    let part = |(number, Unit { text, options }): (usize, &Unit)| {
        let macros = Macros::in_options(options);
        let defines: String =
            macros.defined.iter().map(|(name, to)| format!("#define {name} {to}\n")).collect();
        format!("#if !defined({UNIT_MACRO}) || {UNIT_MACRO} == {number}\n{defines}{text}\n#endif\n")
    };
    units.iter().enumerate().map(part).collect()
}

fn options_without_macros(units: &[Unit]) -> String {
    let words = units.iter().flat_map(|unit| unit.options.split_whitespace());
    words.filter(|word| word.starts_with("-cl-")).unique().join(" ")
}
