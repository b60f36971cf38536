//! A recorded region of memory as a buffer or an image of a test.

use farm_data::image::{ChannelOrder, channel_type};
use farm_data::npy::Items;
use farm_data::{Element, Record, size_at};
use farm_intercept::launch::{Image, Memory};
use itertools::Itertools;
use strum::VariantNames;
use toml::{Table, Value};

use super::values::{as_vector, number, record_of, type_keys};
use crate::code::{Code, Parameter};
use crate::files::NewFile;

/// Bytes are taken for reals if this share of those that are not zero has a size in this range.
const SHARE_OF_PLAUSIBLE: f64 = 0.95;
const PLAUSIBLE_SIZES: std::ops::Range<f64> = 1e-12..1e12;
const SAMPLED: usize = 1 << 14;

pub struct Region<'launch, 'a> {
    pub memory: &'launch Memory,
    /// The arguments that lie in it.
    pub parts: Vec<(&'launch Parameter, &'launch Memory)>,
    pub input: &'a [u8],
    /// What the launch has left there, if that is to be checked.
    pub output: Option<&'a [u8]>,
}

/// An image's channels, and its key in a suite.
pub fn image_format(image: &Image) -> Result<(Element, Table), String> {
    let unknown = || {
        format!(
            "a suite cannot describe its image of order {:#x} and type {:#x}",
            image.order, image.channel_type
        )
    };
    let elements = Element::VARIANTS.iter().filter_map(|name| name.parse().ok());
    let is_meant = |&(element, normalized): &(Element, bool)| {
        channel_type(element, normalized)
            .is_some_and(|(_, code)| u64::from(code) == image.channel_type)
    };
    let (element, normalized) =
        elements.cartesian_product([false, true]).find(is_meant).ok_or_else(unknown)?;
    let order = ChannelOrder::from_repr(image.order as usize).ok_or_else(unknown)?;
    let mut size: Vec<_> = image.extents.iter().map(|extent| *extent as i64).collect();
    let layers = image.is_array().then(|| size.pop()).flatten();
    let mut keys = Table::new();
    keys.insert("size".into(), size.into());
    keys.extend(layers.map(|layers| ("layers".into(), layers.into())));
    keys.insert("order".into(), order.to_string().into());
    keys.extend(normalized.then(|| ("normalized".into(), true.into())));
    Ok((element, keys))
}

impl<'a> Region<'_, 'a> {
    /// The type that its bytes are compared as. Many kernels take bytes and cast them, and reals that
    /// are compared as bytes would differ wherever they are rounded otherwise.
    pub fn item(&self, code: &Code) -> Result<Record, String> {
        let scalar = |element| record_of("", element, 1);
        if let Some(image) = self.parts.iter().find_map(|(_, memory)| memory.image.as_ref()) {
            return Ok(scalar(image_format(image)?.0));
        }
        let of_parameter = |parameter: &Parameter| {
            let declared = parameter.declared.clone().map(|record| match as_vector(&record) {
                Some(field) if field.bytes() == record.size => scalar(field.element),
                _ => record,
            });
            let holds_reals = |record: &Record| record.scalars().any(Element::is_real);
            let is_bytes = declared.as_ref().is_none_or(|record| record.size == 1);
            let likely = code
                .cast_reals
                .iter()
                .copied()
                .filter(|real| is_bytes || parameter.cast == Some(*real));
            match (&declared, parameter.cast) {
                (Some(record), Some(cast))
                    if *record == scalar(Element::Float) && self.is_denormal() =>
                {
                    Some(scalar(cast))
                }
                (Some(record), _) if holds_reals(record) => declared,
                (_, Some(cast)) if is_bytes && cast.size() > 1 => Some(scalar(cast)),
                _ => likely.clone().find(|real| self.looks_like(*real)).map(scalar).or(declared),
            }
        };
        let fits = |record: &Record| {
            let mut parts = self.parts.iter().map(|(_, memory)| *memory);
            parts.all(|part| {
                [part.offset - self.memory.offset, part.bytes]
                    .iter()
                    .all(|bytes| bytes % record.size as u64 == 0)
            })
        };
        let records = self.parts.iter().filter_map(|(parameter, _)| of_parameter(parameter));
        let with_fallback =
            records.flat_map(|record| [scalar(record.fields[0].element), record]).filter(fits);
        let best = with_fallback
            .max_by_key(|record| (record.scalars().any(Element::is_real), record.size));
        Ok(match best.unwrap_or(scalar(Element::Uchar)) {
            // Sums in fixed point are kept so, and -1 is then as near to 0 as 1 is.
            wide if wide == scalar(Element::Ulong) && code.precision.is_some() => {
                scalar(Element::Long)
            }
            other => other,
        })
    }

    /// Small integers are so, when they are read as floats.
    fn is_denormal(&self) -> bool {
        let typical = size_at(0.5, Element::Float, self.output.unwrap_or(self.input));
        typical > 0.0 && typical < f32::MIN_POSITIVE.into()
    }

    /// It looks at what the launch has written, if anything, since the rest may be uninitialised.
    fn looks_like(&self, real: Element) -> bool {
        let written = self.output.filter(|output| *output != self.input);
        let pairs = self
            .input
            .chunks_exact(real.size())
            .zip(written.unwrap_or(self.input).chunks_exact(real.size()));
        let telling = pairs.filter(|(before, after)| written.is_none() || before != after);
        let sizes = telling.map(|(_, after)| real.read(after).abs()).filter(|size| *size != 0.0);
        let sizes: Vec<_> = sizes.take(SAMPLED).collect();
        let plausible = sizes.iter().filter(|size| PLAUSIBLE_SIZES.contains(*size)).count();
        real != Element::Half && plausible as f64 >= SHARE_OF_PLAUSIBLE * sizes.len() as f64
    }

    /// Its keys, after its name. The arrays that they name are added to `files`.
    pub fn keys(&self, item: &Record, files: &mut Vec<NewFile<'a>>) -> Result<Table, String> {
        let mut keys = type_keys(item);
        let count = (self.input.len() / item.size) as u64;
        let shape = match &self.memory.image {
            Some(image) => {
                keys.insert("image".into(), image_format(image)?.1.into());
                let channels = count / image.extents.iter().product::<u64>();
                image.extents.iter().rev().copied().chain([channels]).collect()
            }
            None => {
                keys.insert("size".into(), (count as i64).into());
                vec![count]
            }
        };
        let items = match as_vector(item) {
            Some(field) if field.count == 1 => Items::Scalars(field.element),
            _ => Items::Structs(item.clone()),
        };
        let mut contents = |bytes: &'a [u8]| -> Value {
            let (first, rest) = bytes.split_at(item.size);
            let one_value = match items {
                Items::Scalars(element) if bytes.starts_with(rest) => number(element, first),
                Items::Structs(_)
                    if bytes.starts_with(rest) && first.iter().all(|byte| *byte == 0) =>
                {
                    Some(0.into())
                }
                _ => None,
            };
            one_value.unwrap_or_else(|| {
                files.push(NewFile::array(&items, &shape, bytes));
                files[files.len() - 1].path.clone().into()
            })
        };
        keys.insert("fill".into(), contents(self.input));
        keys.extend(self.output.map(|bytes| ("expect".into(), contents(bytes))));
        Ok(keys)
    }
}
