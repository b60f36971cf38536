//! A buffer or an image with contents of its own, from how it is written to one configuration's.

use farm_data::image::full_scale;
use farm_data::layout::Layout;
use farm_data::npy::Items;
use farm_data::{Buffer, Element, Fill, Record, Tolerance};
use farm_expr::{MAX_SIZE, Value};

use super::contents::{Contents, Reader};
use super::file::{self, ArgFile, FieldFile, ToleranceFile, npy_name};
use super::image::ImageSpec;
use super::types;
use crate::spec::error::SpecError;
use crate::spec::formula::{Formula, Scope};
use crate::spec::place::Place;
use crate::spec::written::Many;

pub struct BufferSpec {
    pub name: String,
    pub place: Place,
    pub output: bool,
    pub scratch: bool,
    /// What it is made of, and for a vector without padding how many of them an item has.
    items: Items,
    lanes: usize,
    extent: Extent,
    fill: Contents,
    expected: Option<Contents>,
    /// For each field of a struct, or for the whole.
    tolerances: Vec<Option<ToleranceSpec>>,
}

enum Extent {
    Items(Formula),
    Image(ImageSpec),
}

struct ToleranceSpec {
    absolute: Option<Formula>,
    relative: Option<Formula>,
    ulp: u64,
    outliers: Option<Formula>,
    any_order: bool,
    bits: bool,
}

/// A buffer as it is written, while it is compiled.
struct Draft<'a> {
    file: &'a ArgFile,
    reader: &'a Reader<'a>,
    name: &'a str,
    place: &'a Place,
    items: Items,
    /// Each field's type and own keys. A plain buffer has one, without keys.
    columns: Vec<(Element, Option<&'a FieldFile>)>,
    is_normalized: bool,
}

impl BufferSpec {
    /// `tolerance` is the whole file's.
    pub fn compile(
        file: &ArgFile,
        (name, place): (&str, &Place),
        reader: &Reader,
        tolerance: Option<&ToleranceFile>,
    ) -> Result<Self, SpecError> {
        let scope = reader.scope;
        let mut lanes = 1;
        let mut image = None;
        let (items, mut fields) = if types::is_named(&file.element, "struct") {
            let (record, fields) = structs(file, reader)?;
            (Items::Structs(record), fields.into_iter())
        } else {
            let vector = types::vector(&file.element, scope)?;
            let compile = |image| ImageSpec::compile(image, vector, false, scope);
            image = file.image.as_ref().map(compile).transpose()?;
            let items = match vector {
                (element, 3) => Items::Structs(Layout::vector(element, 3, ()).finish().0),
                (element, own) => {
                    lanes = own;
                    Items::Scalars(element)
                }
            };
            (items, Vec::new().into_iter())
        };
        let columns = match &items {
            Items::Scalars(element) => vec![(*element, None)],
            Items::Structs(record) => {
                record.fields.iter().map(|f| (f.element, fields.next())).collect()
            }
        };
        let is_normalized = image.as_ref().is_some_and(|image| image.normalized);
        let draft = Draft { file, reader, name, place, items, columns, is_normalized };
        let fill = draft.fill()?;
        let expected = draft.expected()?;
        let given = fill.scalars().or(expected.as_ref().and_then(Contents::scalars));
        let extent = match (image, scope.optional(&file.size)?, given) {
            (Some(image), ..) => Extent::Image(image),
            (_, Some(size), _) => Extent::Items(size),
            (_, _, Some(scalars)) => {
                let count = scalars.div_ceil(draft.items.scalars() * lanes) as i64;
                Extent::Items(scope.formula_at(place.clone(), &count.into())?)
            }
            _ => return Err(draft.wrong("needs a `value` (a scalar) or a `size` (a buffer)")),
        };
        let tolerances = draft.tolerances(tolerance)?;
        let output = file.output || expected.is_some();
        let scratch = file.scratch;
        if output && scratch {
            return Err(draft.wrong("is an output, so it cannot be scratch too"));
        }
        let Draft { items, .. } = draft;
        let name = name.to_owned();
        let place = place.clone();
        Ok(Self { name, place, output, scratch, items, lanes, extent, fill, expected, tolerances })
    }

    pub fn has_expected(&self) -> bool {
        self.expected.is_some()
    }

    /// Whether an element may be far from the one in its place.
    pub fn has_loose_tolerance(&self) -> bool {
        self.tolerances.iter().flatten().any(|own| own.outliers.is_some() || own.any_order)
    }

    pub fn is_image(&self) -> bool {
        matches!(self.extent, Extent::Image(_))
    }

    /// Whether the buffer is no output, and starts with nothing of the problem in it.
    pub fn is_plain_space(&self) -> bool {
        let is_plain = |contents: &Contents| {
            matches!(contents, Contents::Zero | Contents::Poison | Contents::Constant(_))
        };
        let starts_plain = match &self.fill {
            Contents::Fields(fields) => fields.iter().all(is_plain),
            whole => is_plain(whole),
        };
        starts_plain && !self.output && !self.is_image()
    }

    fn sizes(&self) -> Vec<&Formula> {
        match &self.extent {
            Extent::Items(size) => vec![size],
            Extent::Image(image) => image.formulas().collect(),
        }
    }

    pub fn formulas(&self) -> Vec<&Formula> {
        [self.sizes(), self.fill.formulas()].concat()
    }

    /// Whether the buffer's size reads one of the first `count` names.
    pub fn size_reads(&self, count: usize) -> bool {
        self.sizes().iter().any(|size| size.reads_any_of(count))
    }

    pub fn resolve(&self, values: &[Value]) -> Result<Buffer, SpecError> {
        let (image, count, size_place) = match &self.extent {
            Extent::Items(size) => (None, size.size(values)? * self.lanes, &size.place),
            Extent::Image(spec) => {
                let (image, scalars) = spec.resolve(values)?;
                (Some(image), scalars, &spec.place)
            }
        };
        let (element, mut record) = match &self.items {
            Items::Scalars(element) => (*element, None),
            Items::Structs(record) => (Element::Uchar, Some(record.clone())),
        };
        let length = count.saturating_mul(record.as_ref().map_or(1, |record| record.size));
        if length >= MAX_SIZE {
            let cause = format!("`{}` is past the limit of 2^48 elements", self.name);
            return Err(SpecError::new(size_place, cause));
        }
        let scalars = count * self.items.scalars();
        let contents = |contents: &Contents| {
            let other_length = contents.scalars().filter(|given| *given != scalars);
            match (contents, other_length, &self.extent, &image) {
                (Contents::Listed { place, .. }, Some(given), ..) => {
                    let cause = format!("the list has {given} values, but the buffer {scalars}");
                    return Err(SpecError::new(place, cause));
                }
                (_, Some(given), ..) => {
                    let cause =
                        format!("`{}` has {scalars} elements, but its file has {given}", self.name);
                    return Err(SpecError::new(size_place, cause));
                }
                (Contents::File(array, _), _, Extent::Image(spec), Some(image)) => {
                    spec.check_shape(image, array)?
                }
                _ => {}
            }
            contents.resolve(values, element, count, record.as_ref())
        };
        let fill = contents(&self.fill)?;
        let expected = self.expected.as_ref().map(contents).transpose()?;
        let mut tolerance = None;
        for (index, spec) in self.tolerances.iter().enumerate() {
            let field = record.as_mut().map(|record| &mut record.fields[index]);
            let own = field.map_or(&mut tolerance, |field| &mut field.tolerance);
            *own = spec.as_ref().map(|spec| spec.resolve(values)).transpose()?;
        }
        let plain = Buffer::new(&self.name, element, length, fill);
        Ok(Buffer { output: self.output, expected, tolerance, image, record, ..plain })
    }
}

/// Without `fields`, a buffer's structs are those of its file.
fn structs<'a>(
    file: &'a ArgFile,
    reader: &Reader,
) -> Result<(Record, Vec<&'a FieldFile>), SpecError> {
    let named = file.fill.as_ref().and_then(npy_name).or(file.expect.as_ref().and_then(npy_name));
    if let (None, Some(name)) = (&file.fields, file.file.clone().or(named))
        && let (_, Items::Structs(record)) = reader.array(&name)?
    {
        if file.bytes.is_some() {
            return Err(reader.scope.error(file.element.span(), "`bytes` needs `fields`"));
        }
        return Ok((if file.packed { record.without_padding() } else { record }, Vec::new()));
    }
    let (record, members) = types::record(file, "fill range tolerance", reader.scope)?;
    Ok((record, members.into_iter().map(|(written, _)| written.get_ref()).collect()))
}

impl Draft<'_> {
    fn wrong(&self, cause: &str) -> SpecError {
        SpecError::new(self.place, format!("argument `{}` {cause}", self.name))
    }

    fn fill(&self) -> Result<Contents, SpecError> {
        let ArgFile { file, fill, range, .. } = self.file;
        let whole = match (file.clone().or(fill.as_ref().and_then(npy_name)), fill) {
            (_, Some(_)) if file.is_some() => {
                return Err(self.wrong("has both a `file` and a `fill`"));
            }
            (Some(name), _) => self.reader.file(&name, &self.items)?,
            (_, Some(list)) if matches!(list.get_ref(), Many::List(_)) => {
                self.reader.list(list, &self.items)?
            }
            _ => return self.by_column(|element, field| self.column(element, field)),
        };
        let mut fields = self.columns.iter().filter_map(|(_, field)| *field);
        if range.is_some() {
            return Err(self.wrong("has a `range` without fill = \"random\""));
        }
        match fields.any(|field| field.fill.is_some() || field.range.is_some()) {
            true => Err(self.wrong("is filled whole, so its fields take no `fill` or `range`")),
            false => Ok(whole),
        }
    }

    fn by_column(
        &self,
        one: impl Fn(Element, Option<&FieldFile>) -> Result<Contents, SpecError>,
    ) -> Result<Contents, SpecError> {
        let columns = self.columns.iter().map(|(element, field)| one(*element, *field));
        match &self.items {
            Items::Scalars(element) => one(*element, None),
            Items::Structs(_) => columns.collect::<Result<_, _>>().map(Contents::Fields),
        }
    }

    fn column(&self, element: Element, field: Option<&FieldFile>) -> Result<Contents, SpecError> {
        let own_fill = field.and_then(|field| field.fill.as_ref());
        let own_range = field.and_then(|field| field.range.as_ref());
        let fill = own_fill.or(self.file.fill.as_ref());
        let range = own_range.or(self.file.range.as_ref());
        match (fill, fill.and_then(keyword).as_deref()) {
            (_, Some("random")) => {
                Fill::random(element, range.unwrap_or(&self.usual_range(element)))
                    .map(Contents::Random)
                    .ok_or_else(|| {
                        self.wrong("needs a `range` of [low, high] that its type can hold")
                    })
            }
            _ if own_range.is_some() || own_fill.is_none() && range.is_some() => {
                Err(self.wrong("has a `range` without fill = \"random\""))
            }
            (None, _) if self.file.output || self.file.expect.is_some() => Ok(Contents::Poison),
            (_, Some("poison")) => Ok(Contents::Poison),
            (None, _) | (_, Some("zero" | "zeros")) => Ok(Contents::Zero),
            (Some(formula), _) => self.reader.formula(formula),
        }
    }

    fn usual_range(&self, element: Element) -> [Value; 2] {
        let range = match (element.is_real(), self.is_normalized) {
            (true, _) => [-1.0, 1.0],
            (_, true) if element.is_signed() => [-full_scale(element), full_scale(element) + 1.0],
            (_, true) => [0.0, full_scale(element) + 1.0],
            _ => [0.0, 100.0],
        };
        range.map(Value::Float)
    }

    fn expected(&self) -> Result<Option<Contents>, SpecError> {
        let read =
            |expect: &file::Contents| match (self.reader.answer_file(expect), expect.get_ref()) {
                (Some(name), _) => self.reader.file(&name, &self.items),
                (_, Many::List(_)) => self.reader.list(expect, &self.items),
                (_, Many::One(_)) => self.by_column(|_, _| self.reader.formula(expect)),
            };
        self.file.expect.as_ref().map(read).transpose()
    }

    /// A tolerance that is shared is meant for reals: counts and indices stay exact.
    fn tolerances(
        &self,
        of_file: Option<&ToleranceFile>,
    ) -> Result<Vec<Option<ToleranceSpec>>, SpecError> {
        let of_arg = self.file.tolerance.as_ref();
        let is_shared = types::is_named(&self.file.element, "struct");
        let one = |&(element, field): &(Element, Option<&FieldFile>)| {
            let own =
                field.and_then(|field| field.tolerance.as_ref()).or(of_arg.filter(|_| !is_shared));
            let written = own.or(of_arg.or(of_file).filter(|_| element.is_real()));
            written.map(|written| ToleranceSpec::compile(written, self.reader.scope)).transpose()
        };
        self.columns.iter().map(one).collect()
    }
}

fn keyword(fill: &file::Contents) -> Option<String> {
    let Many::One(Value::Text(word)) = fill.get_ref() else { return None };
    Some(word.trim().to_lowercase())
}

impl ToleranceSpec {
    fn compile(file: &ToleranceFile, scope: &Scope) -> Result<Self, SpecError> {
        let absolute = scope.optional(&file.absolute)?;
        let relative = scope.optional(&file.relative)?;
        let outliers = scope.optional(&file.outliers)?;
        let ToleranceFile { ulp, any_order, bits, .. } = *file;
        if let Some(bound) = absolute.as_ref().or(relative.as_ref()).filter(|_| bits) {
            return Err(bound.error("a tolerance with `bits` allows no difference"));
        }
        Ok(Self { absolute, relative, ulp, outliers, any_order, bits })
    }

    fn resolve(&self, values: &[Value]) -> Result<Tolerance, SpecError> {
        let bound = |formula: &Option<Formula>| match formula {
            None => Ok(0.0),
            Some(formula) => match formula.number(values)? {
                bound if bound >= 0.0 => Ok(bound),
                bound => Err(formula.error(format!("{bound} is no tolerance"))),
            },
        };
        let outliers = bound(&self.outliers)?;
        if let Some(formula) = self.outliers.as_ref().filter(|_| outliers > 1.0) {
            return Err(formula.error("`outliers` is a share of the elements, from 0 to 1"));
        }
        Ok(Tolerance {
            absolute: bound(&self.absolute)?,
            relative: bound(&self.relative)?,
            ulp: self.ulp,
            outliers,
            any_order: self.any_order,
            bits: self.bits,
        })
    }
}
