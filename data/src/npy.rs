//! NumPy's `.npy` files, as raw elements.

use std::io::{self, Read};

use npyz::{Endianness, TypeChar, TypeStr};

use super::layout::Layout;
use super::{Element, Record};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Of structs within structs.
const MAX_DEPTH: usize = 8;
const PIECE_BYTES: usize = 1 << 20;

#[derive(Debug, PartialEq)]
pub struct Array {
    pub items: Items,
    pub shape: Vec<u64>,
    /// Little-endian, in C order, and without padding.
    pub bytes: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Items {
    Scalars(Element),
    /// Laid out as in the file if that has padding, else as OpenCL C would.
    Structs(Record),
}

impl Items {
    /// The size of one in an array's bytes.
    pub fn packed_bytes(&self) -> usize {
        match self {
            Self::Scalars(element) => element.size(),
            Self::Structs(record) => record.packed_bytes(),
        }
    }

    /// How many scalars one has.
    pub fn scalars(&self) -> usize {
        match self {
            Self::Scalars(_) => 1,
            Self::Structs(record) => record.fields.iter().map(|field| field.count).sum(),
        }
    }

    /// The text that stands for the array in a bundle.
    pub fn to_text(&self) -> String {
        match self {
            Self::Scalars(element) => element.to_string(),
            Self::Structs(record) => serde_json::to_string(record).expect("it has string keys"),
        }
    }

    pub fn from_text(text: &str) -> Option<Self> {
        let record = || serde_json::from_str(text).ok().filter(Record::is_well_formed);
        text.parse().ok().map(Self::Scalars).or_else(|| record().map(Self::Structs))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum NpyError {
    #[error("it is not a .npy file ({0})")]
    Header(#[from] io::Error),
    #[error("its type {0} is no OpenCL scalar type; convert it with astype()")]
    Type(String),
    #[error("{0}")]
    Struct(String),
    #[error("it is in Fortran order; save numpy.ascontiguousarray() of it")]
    Order,
    #[error("its data is not as long as its header says")]
    Length,
    #[error("{0}")]
    Data(io::Error),
}

/// What a file's header, a Python dictionary, says of the data after it.
struct Header {
    item: Item,
    is_fortran_order: bool,
    shape: Vec<u64>,
}

impl Header {
    /// Returns the header and its length. The library's reader is not used: it takes exponential time
    /// over nested brackets, and its count of elements overflows.
    fn read(mut file: impl Read) -> Result<(Self, u64), NpyError> {
        let wrong = |cause: &str| NpyError::Header(io::Error::other(cause));
        let mut next = |bytes: usize| {
            let mut read = Vec::new();
            file.by_ref().take(bytes as u64).read_to_end(&mut read).map(|_| read)
        };
        let start = next(MAGIC.len() + 2)?;
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, 0]) => 2,
            Some([2 | 3, 0]) => 4,
            _ => return Err(wrong("it does not start as one of version 1, 2 or 3")),
        };
        let length = next(length_bytes)?.iter().rfold(0, |sum, byte| sum << 8 | usize::from(*byte));
        let text = Some(next(length)?).filter(|text| text.len() == length);
        let text = text.ok_or_else(|| wrong("its header is cut short"))?;
        let text = String::from_utf8_lossy(&text).replace('"', "'");
        let mut descr = value_of("descr", &text).ok_or_else(|| wrong("its header has no type"))?;
        let before = &text[..text.len() - descr.len()];
        let item = Item::split_off(&mut descr, 0)?;
        // A field may have a key's name.
        let after = |key| value_of(key, descr).or(value_of(key, before));
        let is_fortran_order = match after("fortran_order") {
            Some(rest) if rest.starts_with("True") => true,
            Some(rest) if rest.starts_with("False") => false,
            _ => return Err(wrong("its header has no order")),
        };
        let shape =
            after("shape").and_then(shape).ok_or_else(|| wrong("its header has no shape"))?;
        Ok((Self { item, is_fortran_order, shape }, (start.len() + length_bytes + length) as u64))
    }
}

fn value_of<'a>(key: &str, dictionary: &'a str) -> Option<&'a str> {
    let (_, rest) = dictionary.split_once(&format!("'{key}'"))?;
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}

/// The tuple of sizes that `text` starts with.
fn shape(text: &str) -> Option<Vec<u64>> {
    let (sizes, _) = text.strip_prefix(['(', '['])?.split_once([')', ']'])?;
    sizes.trim().split_terminator(',').map(|size| size.trim().parse().ok()).collect()
}

/// A type in a header. Each field is marked with whether it is big-endian.
struct Item {
    in_file: Layout<bool>,
    aligned: Layout<bool>,
    is_struct: bool,
}

impl Item {
    /// Reads `'<f4'`, or a list such as `[('id', '|u1'), ('', '|V3'), ('at', '<f4', (3,))]`.
    fn split_off(text: &mut &str, depth: usize) -> Result<Self, NpyError> {
        if let Some(name) = quoted(text) {
            return Self::scalar(name, depth)
                .ok_or_else(|| NpyError::Type(format!("'{name:.40}'")));
        }
        let unreadable = || NpyError::Type("with these fields".into());
        if depth == MAX_DEPTH || !eat(text, '[') {
            return Err(unreadable());
        }
        let mut whole = Self { in_file: Layout::open(), aligned: Layout::open(), is_struct: true };
        while !eat(text, ']') {
            let name = eat(text, '(').then(|| quoted(text)).flatten().ok_or_else(unreadable)?;
            eat(text, ',');
            let member = Self::split_off(text, depth + 1)?;
            let mut length = Some(1);
            if eat(text, ',') {
                let sizes = shape(text.trim_start()).ok_or_else(unreadable)?;
                length = sizes.into_iter().try_fold(1, u64::checked_mul);
                *text = text.split_once([')', ']']).unwrap_or_default().1;
            }
            let length =
                length.filter(|length| *length > 0 && eat(text, ')')).ok_or_else(unreadable)?;
            eat(text, ',');
            let repeated =
                |one: Layout<_>| if length == 1 { Ok(one) } else { one.array(length as usize) };
            repeated(member.in_file)
                .and_then(|in_file| whole.in_file.push(name, &in_file, true))
                .and_then(|()| whole.aligned.push(name, &repeated(member.aligned)?, false))
                .map_err(NpyError::Struct)?;
        }
        Ok(Self { aligned: whole.aligned.close(), ..whole })
    }

    fn scalar(name: &str, depth: usize) -> Option<Self> {
        let scalar: TypeStr = name.parse().ok()?;
        let kind = scalar.type_char();
        let bytes = usize::try_from(scalar.size_field()).ok()?;
        let layout = if kind == TypeChar::RawData && depth > 0 {
            Layout::padding(bytes)
        } else {
            let element = element(kind, bytes)?;
            Layout::vector(element, bytes / element.size(), scalar.endianness() == Endianness::Big)
        };
        Some(Self { in_file: layout.clone(), aligned: layout, is_struct: false })
    }
}

fn eat(text: &mut &str, token: char) -> bool {
    text.trim_start().strip_prefix(token).map(|rest| *text = rest).is_some()
}

fn quoted<'a>(text: &mut &'a str) -> Option<&'a str> {
    let inside;
    (inside, *text) = text.trim_start().strip_prefix('\'')?.split_once('\'')?;
    Some(inside)
}

fn element(kind: TypeChar, bytes: usize) -> Option<Element> {
    Some(match (kind, bytes) {
        (TypeChar::Int, 1) => Element::Char,
        (TypeChar::Int, 2) => Element::Short,
        (TypeChar::Int, 4) => Element::Int,
        (TypeChar::Int, 8) => Element::Long,
        (TypeChar::Uint | TypeChar::Bool, 1) => Element::Uchar,
        (TypeChar::Uint, 2) => Element::Ushort,
        (TypeChar::Uint, 4) => Element::Uint,
        (TypeChar::Uint, 8) => Element::Ulong,
        (TypeChar::Float, 2) => Element::Half,
        (TypeChar::Float, 4) | (TypeChar::Complex, 8) => Element::Float,
        (TypeChar::Float, 8) | (TypeChar::Complex, 16) => Element::Double,
        _ => return None,
    })
}

/// What stands before the bytes of such an array in its file. Structs keep their padding.
pub fn header(items: &Items, shape: &[u64]) -> Vec<u8> {
    let name = |element: Element| match (element.is_real(), element.is_signed()) {
        (true, _) => format!("'<f{}'", element.size()),
        (_, true) => format!("'<i{}'", element.size()),
        _ => format!("'<u{}'", element.size()),
    };
    let descr = match items {
        Items::Scalars(element) => name(*element),
        Items::Structs(record) => {
            let padding =
                |bytes| if bytes > 0 { format!("('', '|V{bytes}'), ") } else { String::new() };
            let mut list = String::new();
            let mut end = 0;
            for field in &record.fields {
                let own = if field.name.is_empty() { "lanes" } else { &field.name };
                let count =
                    if field.count > 1 { format!(", ({},)", field.count) } else { String::new() };
                list += &format!(
                    "{}('{own}', {}{count}), ",
                    padding(field.offset - end),
                    name(field.element)
                );
                end = field.offset + field.bytes();
            }
            format!("[{list}{}]", padding(record.size - end))
        }
    };
    let shape: String = shape.iter().map(|size| format!("{size}, ")).collect();
    let text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({shape})}}");
    let before = MAGIC.len() + 6;
    let length = (before + text.len() + 1).next_multiple_of(64) - before;
    let text = format!("{text}{}\n", " ".repeat(length - 1 - text.len()));
    [MAGIC, &[2, 0], &(length as u32).to_le_bytes(), text.as_bytes()].concat()
}

/// Reads an array's bytes a piece at a time.
pub struct Reader<R> {
    pub items: Items,
    pub shape: Vec<u64>,
    file: R,
    bytes_left: u64,
    stored: Record,
    /// For each field.
    big_endian: Vec<bool>,
}

pub fn is_one(mut file: impl Read) -> bool {
    let mut start = [0; MAGIC.len()];
    file.read_exact(&mut start).is_ok() && start == MAGIC
}

impl<R: Read> Reader<R> {
    pub fn new(mut file: R, file_bytes: u64) -> Result<Self, NpyError> {
        let (Header { item, is_fortran_order, shape }, header_bytes) = Header::read(&mut file)?;
        let (stored, big_endian) = item.in_file.finish();
        let Some(first) = stored.fields.first() else {
            return Err(NpyError::Type("without fields".into()));
        };
        if is_fortran_order && shape.iter().filter(|&&n| n > 1).count() > 1 {
            return Err(NpyError::Order);
        }
        let bytes = shape.iter().copied().try_fold(stored.size as u64, u64::checked_mul);
        let held = file_bytes.checked_sub(header_bytes);
        let bytes_left = bytes.filter(|_| bytes == held).ok_or(NpyError::Length)?;
        let items = match item.is_struct {
            false => Items::Scalars(first.element),
            true if stored.packed_bytes() < stored.size => Items::Structs(stored.clone()),
            true => Items::Structs(item.aligned.finish().0),
        };
        Ok(Self { items, shape, file, bytes_left, stored, big_endian })
    }

    fn packed(&self, piece: Vec<u8>) -> Vec<u8> {
        let Self { stored, big_endian, .. } = self;
        if stored.packed_bytes() == stored.size && !big_endian.contains(&true) {
            return piece;
        }
        let mut bytes = Vec::with_capacity(piece.len());
        for one in piece.chunks_exact(stored.size) {
            for (field, is_big_endian) in stored.fields.iter().zip(big_endian) {
                let start = bytes.len();
                bytes.extend_from_slice(&one[field.offset..][..field.bytes()]);
                if *is_big_endian {
                    bytes[start..].chunks_exact_mut(field.element.size()).for_each(<[u8]>::reverse);
                }
            }
        }
        bytes
    }
}

/// The pieces are little-endian, in C order, and without padding.
impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Vec<u8>, NpyError>;

    fn next(&mut self) -> Option<Self::Item> {
        let whole_items = (PIECE_BYTES / self.stored.size).max(1) * self.stored.size;
        let mut piece = vec![0; self.bytes_left.min(whole_items as u64) as usize];
        self.bytes_left -= piece.len() as u64;
        let read = (!piece.is_empty()).then(|| self.file.read_exact(&mut piece))?;
        Some(read.map(|()| self.packed(piece)).map_err(NpyError::Data))
    }
}

pub fn parse(file: &[u8]) -> Result<Array, NpyError> {
    let mut reader = Reader::new(file, file.len() as u64)?;
    let bytes = reader.by_ref().collect::<Result<Vec<_>, _>>()?.concat();
    Ok(Array { items: reader.items, shape: reader.shape, bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
        let header =
            format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), data].concat()
    }

    #[test]
    fn big_endian_data_is_swapped() {
        let parsed = parse(&file(">i2", "False", "(2,)", &[0, 1, 0, 2])).unwrap();
        assert_eq!(
            (parsed.items, parsed.bytes),
            (Items::Scalars(Element::Short), vec![1, 0, 2, 0])
        );
    }

    #[test]
    fn structs_keep_a_files_padding_and_otherwise_get_opencls() {
        let layout = |fields: &str, data: &[u8]| {
            let file = file("?", "False", "(1,)", data);
            let header =
                String::from_utf8_lossy(&file[10..file.len() - data.len()]).replace("'?'", fields);
            let file = [&file[..8], &[header.len() as u8, 0], header.as_bytes(), data].concat();
            let Array { items: Items::Structs(record), bytes, .. } = parse(&file).unwrap() else {
                panic!("it has fields")
            };
            let offsets =
                record.fields.iter().map(|field| format!("{}@{}", field.name, field.offset));
            (offsets.collect::<Vec<_>>().join(" "), record.size, bytes)
        };
        let nested = "[('shape', '|u1'), ('in', [('a', '|u1'), ('b', '>i2', (2,))])]";
        assert_eq!(
            layout(nested, &[1, 2, 0, 3, 0, 4]),
            ("shape@0 in.a@2 in.b@4".into(), 8, vec![1, 2, 3, 0, 4, 0])
        );
        let padded = "[('a', '|u1'), ('', '|V2'), ('b', '|u1')]";
        assert_eq!(layout(padded, &[1, 9, 9, 2]), ("a@0 b@3".into(), 4, vec![1, 2]));
    }

    #[test]
    fn files_that_would_be_misread_are_refused() {
        assert!(matches!(parse(&file("|u1", "True", "(2, 2)", &[0; 4])), Err(NpyError::Order)));
        assert!(matches!(parse(&file("<f4", "False", "(2,)", &[0; 7])), Err(NpyError::Length)));
        assert!(matches!(parse(&file("<U1", "False", "(1,)", &[0; 4])), Err(NpyError::Type(_))));
        assert!(matches!(parse(b"1,2,3"), Err(NpyError::Header(_))));
    }
}
