//! Images and samplers, from how they are written.

use farm_data::image::{Addressing, ChannelOrder, Filter, channel_type};
use farm_data::{Element, Image, Sampler};
use farm_expr::{MAX_SIZE, Value};
use farm_model::ArrayFile;
use toml::Spanned;

use super::file::{ArgFile, ImageFile};
use crate::spec::error::SpecError;
use crate::spec::formula::{Formula, Scope};
use crate::spec::place::Place;

pub struct ImageSpec {
    pub place: Place,
    size: Vec<Formula>,
    layers: Option<Formula>,
    order: ChannelOrder,
    pub normalized: bool,
}

impl ImageSpec {
    pub fn compile(
        written: &Spanned<ImageFile>,
        (element, lanes): (Element, usize),
        is_in_buffer: bool,
        scope: &Scope,
    ) -> Result<Self, SpecError> {
        let file = written.get_ref();
        let place = scope.file.at(written.span());
        let order: ChannelOrder = scope.word(&file.order, "order")?;
        let dimensions = file.size.len();
        let is_array = file.layers.is_some();
        let cause = if !(1..=3).contains(&dimensions) {
            "an image's `size` is its width, and perhaps its height and depth".into()
        } else if dimensions == 3 && is_array {
            "a 3-D image cannot have `layers`".into()
        } else if is_in_buffer && (dimensions == 3 || is_array) {
            "an image in a buffer has one or two dimensions, and no `layers`".into()
        } else if lanes != 1 && lanes != order.channels() {
            format!("a pixel in the order {order} is no {element}{lanes}")
        } else if channel_type(element, file.normalized).is_some() {
            let size = scope.formulas(&file.size)?;
            let layers = scope.optional(&file.layers)?;
            return Ok(Self { place, size, layers, order, normalized: file.normalized });
        } else if file.normalized {
            format!("a normalised image is stored as char, uchar, short or ushort, not {element}")
        } else {
            format!("an image cannot hold {element}")
        };
        Err(SpecError::new(place, cause))
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.size.iter().chain(&self.layers)
    }

    /// The image, and how many scalars it holds.
    pub fn resolve(&self, values: &[Value]) -> Result<(Image, usize), SpecError> {
        let image = Image {
            size: self.size.iter().map(|size| size.size(values)).collect::<Result<_, _>>()?,
            layers: self.layers.as_ref().map(|layers| layers.size(values)).transpose()?,
            order: self.order,
            normalized: self.normalized,
        };
        let scalars = image.extents().fold(self.order.channels(), usize::saturating_mul);
        match scalars < MAX_SIZE {
            true => Ok((image, scalars)),
            false => Err(SpecError::new(&self.place, "the image is past the limit of 2^48 values")),
        }
    }

    /// Refuses a file with the right sizes in the wrong order, such as width before height.
    pub fn check_shape(&self, image: &Image, array: &ArrayFile) -> Result<(), SpecError> {
        let extents = image.extents().rev().chain([image.order.channels()]);
        let wanted: Vec<_> = extents.map(|extent| extent as u64).collect();
        let [mut own, mut held] = [&wanted, &array.shape]
            .map(|shape| shape.iter().filter(|extent| **extent != 1).collect::<Vec<_>>());
        // A file of another rank is taken to be flattened.
        if own.len() != held.len() || own == held {
            return Ok(());
        }
        own.sort();
        held.sort();
        let hint = if own == held { " (NumPy has the height before the width)" } else { "" };
        let cause = format!("it needs a file of shape {wanted:?}, not {:?}{hint}", array.shape);
        Err(SpecError::new(&self.place, cause))
    }
}

pub fn sampler(file: &ArgFile, scope: &Scope) -> Result<Sampler, SpecError> {
    let filter =
        file.filter.as_ref().map_or(Ok(Filter::Nearest), |word| scope.word(word, "filter"));
    let mut sampler =
        Sampler { normalized: file.normalized, addressing: Addressing::Clamp, filter: filter? };
    if let Some(word) = &file.addressing {
        sampler.addressing = scope.word(word, "addressing")?;
        let repeats = matches!(sampler.addressing, Addressing::Repeat | Addressing::MirroredRepeat);
        if repeats && !file.normalized {
            return Err(scope.error(word.span(), format!("`{word}` needs normalized = true")));
        }
    }
    Ok(sampler)
}
