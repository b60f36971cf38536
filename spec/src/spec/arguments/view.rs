//! A sub-buffer, or an image in a buffer.

use farm_data::{Buffer, Element, View};
use farm_expr::Value;

use super::file::ArgFile;
use super::image::ImageSpec;
use super::types;
use crate::spec::error::SpecError;
use crate::spec::formula::{Formula, Scope};
use crate::spec::place::Place;

pub struct ViewSpec {
    name: String,
    place: Place,
    pub buffer: usize,
    /// `None` for a part of a buffer of structs.
    vector: Option<(Element, usize)>,
    offset: Option<Formula>,
    size: Option<Formula>,
    image: Option<ImageSpec>,
}

impl ViewSpec {
    pub fn compile(
        file: &ArgFile,
        (name, place): (&str, &Place),
        buffer: usize,
        scope: &Scope,
    ) -> Result<Self, SpecError> {
        let is_struct = types::is_named(&file.element, "struct") && file.image.is_none();
        let vector = (!is_struct).then(|| types::vector(&file.element, scope)).transpose()?;
        let image = file.image.as_ref().zip(vector);
        let image = image.map(|(image, vector)| ImageSpec::compile(image, vector, true, scope));
        Ok(Self {
            name: name.to_owned(),
            place: place.clone(),
            buffer,
            vector,
            offset: scope.optional(&file.offset)?,
            size: scope.optional(&file.size)?,
            image: image.transpose()?,
        })
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.offset.iter().chain(&self.size).chain(self.image.iter().flat_map(ImageSpec::formulas))
    }

    /// Whether the view's place or size reads one of the first `count` names.
    pub fn reads_any_of(&self, count: usize) -> bool {
        self.formulas().any(|formula| formula.reads_any_of(count))
    }

    pub fn resolve(&self, values: &[Value], buffers: &[Buffer]) -> Result<View, SpecError> {
        let name = self.name.clone();
        let whole = &buffers[self.buffer];
        let wrong = |cause: String| SpecError::new(&self.place, format!("`{name}` {cause}"));
        let has_its_type = match (self.vector, &whole.record) {
            (Some((element, lanes)), None) => element == whole.element && lanes != 3,
            (Some((element, lanes)), Some(record)) => {
                matches!(&record.fields[..], [only] if (only.element, only.count, lanes) == (element, 3, 3))
            }
            (None, record) => record.is_some(),
        };
        if !has_its_type {
            return Err(wrong(format!("must have the type of `{}`", whole.name)));
        }
        let lanes = self.vector.filter(|_| whole.record.is_none()).map_or(1, |(_, lanes)| lanes);
        let item = whole.item_bytes() * lanes;
        let offset = self.offset.as_ref().map_or(Ok(0), |offset| {
            offset.value(values)?.as_size(0).map_err(|cause| offset.error(cause))
        })?;
        let offset = offset.saturating_mul(item);
        let image = self.image.as_ref().map(|image| image.resolve(values)).transpose()?;
        let bytes = match (&image, &self.size) {
            (Some((_, scalars)), _) => scalars * whole.element.size(),
            (_, Some(size)) => size.size(values)?.saturating_mul(item),
            (None, None) => whole.bytes().saturating_sub(offset).max(item),
        };
        if offset.saturating_add(bytes) > whole.bytes() {
            let end = offset / item + bytes / item;
            let length = whole.bytes() / item;
            let cause = format!("ends after {end} elements, but `{}` has {length}", whole.name);
            return Err(wrong(cause));
        }
        let element = whole.element;
        let image = image.map(|(image, _)| image);
        Ok(View { name, buffer: self.buffer, offset, bytes, element, image })
    }
}
