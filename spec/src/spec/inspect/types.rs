//! Whether a kernel's parameter takes an argument as it is described.

use farm_data::{Element, Fill, Image};
use farm_opencl_c::declarations::{Type, Variable, builtin_type};

use super::Kernel;
use crate::declared_layout::layout;
use crate::launch::{Data, Memory, Passed};
use crate::spec::arguments::{Arg, Kind};

/// A value, or one item of a buffer: its size, and each scalar's type and offset.
struct Item {
    bytes: usize,
    scalars: Vec<(Element, usize)>,
    is_struct: bool,
}

/// Why the kernel cannot mean this argument, if it cannot.
pub fn mismatch(
    arg: &Arg,
    data: &Data,
    (kernel, parameter): (&str, &Variable),
    Kernel { body, typedefs, .. }: &Kernel,
) -> Option<String> {
    let is_reinterpreted = arg.reinterpret == Some(true);
    let memory = arg.memory().map(|index| data.memory(index));
    let image = memory.and_then(|memory| memory.image);
    let given = match (arg.kind, image) {
        (Kind::Scalar, _) => format!("a scalar of type {}", arg.type_name),
        (Kind::Buffer | Kind::SubBuffer, _) => format!("{} of {}", arg.kind, arg.type_name),
        (_, Some(image)) => format!("an {} of {}", image_type(image, arg.kind), arg.type_name),
        (kind, None) => kind.to_string(),
    };
    let refusal = |more: &str| {
        let name = &arg.name;
        let wanted = declaration(parameter);
        Some(format!("`{name}` is {given}, but kernel `{kernel}` takes `{wanted}` there{more}"))
    };
    let is_same_kind = match (&parameter.of_type, arg.kind) {
        (_, Kind::Local) if parameter.points() => parameter.is("local"),
        (_, kind) if parameter.points() => kind.is_pointer() && !parameter.is("local"),
        (Type::Other(_) | Type::Void, _) => return None,
        (Type::Image(name), kind) => {
            image.is_some_and(|it| image_type(it, kind) == name.replace("_depth", ""))
        }
        (Type::Sampler, kind) => kind == Kind::Sampler,
        (Type::Number(_) | Type::Struct { .. }, kind) => {
            matches!(kind, Kind::Scalar | Kind::Struct)
        }
    };
    if !is_same_kind {
        return refusal("");
    }
    if let Some((memory, image)) = memory.zip(image) {
        let own = match memory.element {
            element if element.is_real() || image.normalized => "float",
            element if element.is_signed() => "int",
            _ => "uint",
        };
        let used: Vec<_> = body.channel_types(&parameter.name).collect();
        let advice =
            if used.contains(&"float") { "; store reals, or add normalized = true" } else { "" };
        let is_misread = !used.is_empty() && !used.contains(&own) && !is_reinterpreted;
        return is_misread
            .then(|| refusal(&format!(", and uses its channels as {}{advice}", used[0])))?;
    }
    let wanted = Item::of_type(&parameter.of_type).filter(|_| !is_reinterpreted)?;
    let difference = match (&arg.passed, memory) {
        (Passed::Value { bytes, parts }, _) => {
            let scalars = parts.iter().map(|part| (part.element, part.offset)).collect();
            let own = Item { bytes: *bytes, scalars, is_struct: arg.kind == Kind::Struct };
            let lacks_a_lane =
                !own.is_struct && !wanted.is_struct && own.scalars.len() < wanted.scalars.len();
            let difference = own.differs_from(&wanted, wanted.is_struct);
            difference.or_else(|| own.differs_in_size(&wanted)).or(lacks_a_lane.then(String::new))
        }
        (_, Some(memory)) => {
            // Bytes that were drawn or computed one by one make no sensible reals.
            let is_made_up = matches!(
                data.buffers[memory.buffer].fill,
                Fill::Random { .. } | Fill::RandomWide { .. } | Fill::Formula(_)
            );
            let differs_from = |wanted: &Item| {
                let has_reals = wanted.scalars.iter().all(|(element, _)| element.is_real());
                let takes_raw = wanted.is_struct || !(is_made_up && has_reals);
                Item::of_memory(&memory)
                    .differs_from(wanted, takes_raw && arg.reinterpret.is_none())
            };
            let may_fit = |cast: &str| {
                let named = || Some(typedefs.get(cast)?.of_type.clone());
                let item = builtin_type(cast).or_else(named).and_then(|it| Item::of_type(&it));
                item.is_none_or(|item| differs_from(&item).is_none())
            };
            differs_from(&wanted).filter(|_| !body.casts(&parameter.name).any(may_fit))
        }
        _ => None,
    };
    refusal(&format!(
        "{}. If its bytes are meant to be read that way, add reinterpret = true",
        difference?
    ))
}

impl Item {
    fn of_type(of_type: &Type) -> Option<Self> {
        let (record, _) = layout(of_type)?.finish();
        Some(Self::of_record(&record, matches!(of_type, Type::Struct { .. })))
    }

    fn of_memory(memory: &Memory) -> Self {
        let Some(record) = memory.record else {
            let element = memory.element;
            return Self { bytes: element.size(), scalars: vec![(element, 0)], is_struct: false };
        };
        Self::of_record(record, !record.fields[0].name.is_empty())
    }

    fn of_record(record: &farm_data::Record, is_struct: bool) -> Self {
        let scalars = record.fields.iter().flat_map(|field| {
            (0..field.count).map(|at| (field.element, field.offset + at * field.element.size()))
        });
        Self { bytes: record.size, scalars: scalars.collect(), is_struct }
    }

    /// What to add to the two types' names, if they differ. With `takes_raw`, bytes stand for any
    /// type, and 16-bit integers for halves.
    fn differs_from(&self, wanted: &Self, takes_raw: bool) -> Option<String> {
        let stands_for = |own: Element, other: Element| match (own, other) {
            _ if own == other => true,
            (Element::Half, _) => other.size() == 2,
            _ if own.is_real() => false,
            (_, Element::Half) if own.size() == 2 => takes_raw,
            _ => !other.is_real() && own.size() == other.size(),
        };
        if self.is_struct && wanted.is_struct {
            // A field that one side leaves out may be padding.
            let is_wanted = |(own, at): &&(Element, usize)| {
                let there = wanted.scalars.binary_search_by_key(at, |(_, offset)| *offset);
                there.is_ok_and(|index| stands_for(*own, wanted.scalars[index].0))
            };
            // A field in the kernel's padding is harmless only if none of the kernel's is left unset.
            let sets_all = wanted.scalars.iter().all(|(_, at)| {
                self.scalars.binary_search_by_key(at, |(_, offset)| *offset).is_ok()
            });
            let is_padding =
                |(own, at): &&(Element, usize)| own.size() == 1 || sets_all && !wanted.covers(*at);
            let odd = self.scalars.iter().find(|scalar| !is_wanted(scalar) && !is_padding(scalar));
            let odd = odd.map(|(own, at)| format!(", which has no {own} at byte {at}"));
            return odd.or_else(|| self.differs_in_size(wanted));
        }
        let is_bytes = takes_raw && self.scalars.iter().all(|(own, _)| own.size() == 1);
        let shares_a_type = match self.is_struct {
            true => self.scalars.iter().any(|(own, _)| stands_for(*own, wanted.scalars[0].0)),
            false => wanted.scalars.iter().any(|(other, _)| stands_for(self.scalars[0].0, *other)),
        };
        (!is_bytes && !shares_a_type).then(String::new)
    }

    /// Whether a byte belongs to one of the scalars.
    fn covers(&self, byte: usize) -> bool {
        let started = self.scalars.partition_point(|(_, offset)| *offset <= byte);
        self.scalars[..started].last().is_some_and(|(own, offset)| byte < offset + own.size())
    }

    fn differs_in_size(&self, wanted: &Self) -> Option<String> {
        (self.bytes != wanted.bytes)
            .then(|| format!(", which has {} bytes and not {}", wanted.bytes, self.bytes))
    }
}

fn image_type(image: &Image, kind: Kind) -> String {
    let ending = match image.layers {
        Some(_) => "_array",
        None if kind == Kind::BufferImage && image.size.len() == 1 => "_buffer",
        None => "",
    };
    format!("image{}d{ending}_t", image.size.len())
}

/// With its typedefs worked out.
fn declaration(parameter: &Variable) -> String {
    let space = ["global", "local", "constant"].into_iter().find(|space| parameter.is(space));
    let name = match &parameter.of_type {
        Type::Number(name) | Type::Image(name) | Type::Other(name) => name,
        Type::Struct { .. } => "struct",
        Type::Sampler => "sampler_t",
        Type::Void => "void",
    };
    let (space, star) = (space.unwrap_or_default(), if parameter.points() { "*" } else { "" });
    format!("{space} {name} {star}{}", parameter.name).trim().to_owned()
}
