//! The arguments of a spec or a test, from how they are written to their values for one
//! configuration.

mod buffer;
mod contents;
mod file;
mod image;
mod types;
mod view;

use std::collections::BTreeMap;

use farm_data::layout::Layout;
use farm_expr::Value;
use farm_model::ArrayFile;
use toml::Spanned;

pub use self::buffer::BufferSpec;
use self::contents::Reader;
pub use self::file::{ArgFile, ToleranceFile, npy_name};
use self::view::ViewSpec;
use super::error::SpecError;
use super::formula::{Formula, Scope};
use super::place::Place;
use super::written::stray_key;
use crate::launch::{Argument, Data, Passed};

pub struct Arguments {
    /// In the order in which they are written.
    pub all: Vec<Arg>,
    pub buffers: Vec<BufferSpec>,
    pub views: Vec<ViewSpec>,
}

#[derive(Clone)]
pub struct Arg {
    pub name: String,
    pub place: Place,
    pub kind: Kind,
    pub passed: Passed<Formula>,
    /// The type as it was written.
    pub type_name: String,
    pub reinterpret: Option<bool>,
    /// The argument is an input that starts as zeros only because nothing was said.
    pub lacks_fill: bool,
}

#[derive(Clone, Copy, PartialEq, strum::Display)]
pub enum Kind {
    #[strum(to_string = "a scalar")]
    Scalar,
    #[strum(to_string = "a struct that is passed by value")]
    Struct,
    #[strum(to_string = "a sampler")]
    Sampler,
    #[strum(to_string = "local memory")]
    Local,
    #[strum(to_string = "a null buffer")]
    Null,
    #[strum(to_string = "a buffer")]
    Buffer,
    #[strum(to_string = "an image")]
    Image,
    #[strum(to_string = "a sub-buffer")]
    SubBuffer,
    #[strum(to_string = "an image in a buffer")]
    BufferImage,
}

impl Kind {
    fn of(file: &ArgFile) -> Self {
        let has_contents = file.fill.is_some() || file.file.is_some() || file.expect.is_some();
        let is_array = has_contents || file.size.is_some() || file.output;
        match (&file.of, &file.image) {
            _ if types::is_named(&file.element, "sampler") => Self::Sampler,
            _ if file.null => Self::Null,
            _ if file.value.is_some() && !types::is_named(&file.element, "struct") => Self::Scalar,
            _ if file.local => Self::Local,
            (Some(_), Some(_)) => Self::BufferImage,
            (Some(_), None) => Self::SubBuffer,
            _ if types::is_named(&file.element, "struct") && !is_array => Self::Struct,
            (None, Some(_)) => Self::Image,
            (None, None) => Self::Buffer,
        }
    }

    fn keys(self, is_struct: bool) -> &'static str {
        match self {
            Self::Scalar => "value",
            Self::Struct => "fields packed bytes",
            Self::Sampler => "addressing filter normalized",
            Self::Local if is_struct => "local size fields packed bytes",
            Self::Local => "local size",
            Self::Null => "null",
            Self::Buffer | Self::Image if is_struct => {
                "size fill range file output expect scratch fields packed bytes"
            }
            Self::Buffer => "size fill range file output expect scratch",
            Self::Image => "image fill range file output expect scratch",
            Self::SubBuffer => "of offset size",
            Self::BufferImage => "of offset image",
        }
    }

    pub fn is_pointer(self) -> bool {
        matches!(self, Self::Local | Self::Null | Self::Buffer | Self::SubBuffer)
    }
}

impl Arg {
    /// `memory` is asked for the index of one that has memory. `scope` has the steps' counters.
    fn compile(
        written: &ArgFile,
        name: String,
        place: Place,
        scope: &Scope,
        memory: impl FnOnce(Kind, (&str, &Place)) -> Result<usize, SpecError>,
    ) -> Result<Self, SpecError> {
        let kind = Kind::of(written);
        let is_struct = types::is_named(&written.element, "struct");
        let wrong = |cause: String| SpecError::new(&place, format!("argument `{name}` {cause}"));
        if written.fields.is_some() && !is_struct {
            // A misspelt `struct` is the likelier mistake.
            types::vector(&written.element, scope)?;
        }
        if let Some(key) = stray_key(&written.keys(), kind.keys(is_struct)) {
            return Err(wrong(format!("is {kind}, which takes no `{key}`")));
        }
        let passed = match (kind, &written.value) {
            (_, Some(value)) => types::vector_value(&written.element, value, scope)?,
            (Kind::Struct, _) => types::struct_value(written, scope)?,
            (Kind::Sampler, _) => Passed::Fixed(Argument::Sampler(image::sampler(written, scope)?)),
            (Kind::Null, _) => {
                (!is_struct).then(|| types::vector(&written.element, scope)).transpose()?;
                Passed::Fixed(Argument::Null)
            }
            (Kind::Local, _) => {
                let item_bytes = if is_struct {
                    types::record(written, "", scope)?.0.size
                } else {
                    let (element, lanes) = types::vector(&written.element, scope)?;
                    Layout::vector(element, lanes, ()).size
                };
                let missing = || wrong("needs a `size`".into());
                let items = scope.optional(&written.size)?.ok_or_else(missing)?;
                Passed::Local { items, item_bytes }
            }
            _ => Passed::Fixed(Argument::Buffer(memory(kind, (&name, &place))?)),
        };
        let has_filled_field =
            written.fields.iter().flatten().any(|field| field.get_ref().fill.is_some());
        let lacks_fill = matches!(kind, Kind::Buffer | Kind::Image)
            && [&written.fill, &written.expect].iter().all(|given| given.is_none())
            && !(written.file.is_some() || written.output || has_filled_field);
        let type_name = written.element.get_ref().trim().to_lowercase();
        let reinterpret = written.reinterpret;
        Ok(Self { name, place, kind, passed, type_name, reinterpret, lacks_fill })
    }

    /// An argument that is written inside a step, where it is the `number`th.
    pub fn inline(
        written: &ArgFile,
        number: usize,
        place: Place,
        scope: &Scope,
    ) -> Result<Self, SpecError> {
        let name = written.name.clone().unwrap_or_else(|| format!("argument{number}"));
        Self::compile(written, name, place, scope, |kind, (_, place)| {
            Err(SpecError::new(place, format!("{kind} belongs in `args` at the top; name it here")))
        })
    }

    /// The argument's index for [`Data::memory`].
    pub fn memory(&self) -> Option<usize> {
        if let Passed::Fixed(Argument::Buffer(index)) = self.passed { Some(index) } else { None }
    }
}

impl Arguments {
    /// Values may read the counters and variables that `with_variables` has beyond `scope`, but
    /// memory may not. `tolerance` is the whole file's.
    pub fn compile(
        written: &[Spanned<ArgFile>],
        [scope, with_variables]: [&Scope; 2],
        arrays: &BTreeMap<String, ArrayFile>,
        tolerance: Option<&ToleranceFile>,
    ) -> Result<Self, SpecError> {
        let reader = Reader::new(scope, arrays);
        let has_contents = |file: &&ArgFile| matches!(Kind::of(file), Kind::Buffer | Kind::Image);
        let owners: Vec<_> = written.iter().map(Spanned::get_ref).filter(has_contents).collect();
        let mut all = Vec::new();
        let mut buffers = Vec::new();
        let mut views = Vec::new();
        for (span, file) in written.iter().map(|arg| (arg.span(), arg.get_ref())) {
            let unnamed = || scope.error(span.clone(), "missing field `name`");
            let name = file.name.clone().ok_or_else(unnamed)?;
            let memory = |_, named: (&str, &Place)| {
                let Some(of) = &file.of else {
                    buffers.push(BufferSpec::compile(file, named, &reader, tolerance)?);
                    return Ok(buffers.len() - 1);
                };
                let is_it = |other: &&ArgFile| {
                    other.name.as_ref() == Some(of.get_ref()) && other.image.is_none()
                };
                let missing =
                    || scope.error(of.span(), format!("no buffer `{of}` with contents of its own"));
                let buffer = owners.iter().position(is_it).ok_or_else(missing)?;
                views.push(ViewSpec::compile(file, named, buffer, scope)?);
                Ok(owners.len() + views.len() - 1)
            };
            all.push(Arg::compile(file, name, scope.file.at(span), with_variables, memory)?);
        }
        Ok(Self { all, buffers, views })
    }

    /// The formulas that give the sizes, places and contents of memory.
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        let of_views = self.views.iter().flat_map(ViewSpec::formulas);
        self.buffers.iter().flat_map(BufferSpec::formulas).chain(of_views)
    }

    /// Whether the buffer starts as zeros only because nothing was said.
    pub fn lacks_fill(&self, buffer: usize) -> bool {
        self.all.iter().any(|arg| arg.lacks_fill && arg.memory() == Some(buffer))
    }

    pub fn has_views_of(&self, buffer: usize) -> bool {
        self.views.iter().any(|view| view.buffer == buffer)
    }

    pub fn resolve(&self, values: &[Value]) -> Result<Data, SpecError> {
        let buffers = self.buffers.iter().map(|buffer| buffer.resolve(values));
        let buffers: Vec<_> = buffers.collect::<Result<_, _>>()?;
        let views = self.views.iter().map(|view| view.resolve(values, &buffers));
        Ok(Data { views: views.collect::<Result<_, _>>()?, buffers, ..Data::default() })
    }
}
