//! NumPy's `.npy` files, as raw elements.

use std::io;

use npyz::{Endianness, TypeChar, TypeStr};

use super::Element;

#[derive(Debug, thiserror::Error)]
pub enum NpyError {
    #[error("it is not a .npy file ({0})")]
    Header(#[from] io::Error),
    #[error("its type {0} is no OpenCL scalar type; convert it with astype()")]
    Type(String),
    #[error("it is in Fortran order; save numpy.ascontiguousarray() of it")]
    Order,
    #[error("its data is not as long as its header says")]
    Length,
}

/// What a file's header, a Python dictionary, says of the data after it.
struct Header {
    scalar: TypeStr,
    is_fortran_order: bool,
    shape: Vec<u64>,
}

impl Header {
    /// The library's reader is not used: it takes exponential time over nested brackets, and its
    /// count of elements overflows.
    fn split_off(file: &mut &[u8]) -> Result<Self, NpyError> {
        let wrong = |cause: &str| NpyError::Header(io::Error::other(cause));
        let (length, rest) = match file.strip_prefix(b"\x93NUMPY") {
            Some([1, 0, a, b, rest @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
            Some([2 | 3, 0, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
            _ => return Err(wrong("it does not start as one of version 1, 2 or 3")),
        };
        let (text, data) = rest
            .split_at_checked(length as usize)
            .ok_or_else(|| wrong("its header is cut short"))?;
        *file = data;
        let text = String::from_utf8_lossy(text).replace('"', "'");
        let after = |key: &str| {
            let (_, rest) = text.split_once(&format!("'{key}'"))?;
            Some(rest.trim_start().strip_prefix(':')?.trim_start())
        };
        let descr = after("descr").ok_or_else(|| wrong("its header has no type"))?;
        let name = descr.strip_prefix('\'').and_then(|rest| rest.split('\'').next());
        let name = name.ok_or_else(|| NpyError::Type("with fields".into()))?;
        let scalar = name.parse().map_err(|_| NpyError::Type(format!("'{name:.40}'")))?;
        let is_fortran_order = match after("fortran_order") {
            Some(rest) if rest.starts_with("True") => true,
            Some(rest) if rest.starts_with("False") => false,
            _ => return Err(wrong("its header has no order")),
        };
        let shape =
            after("shape").and_then(shape).ok_or_else(|| wrong("its header has no shape"))?;
        Ok(Self { scalar, is_fortran_order, shape })
    }
}

/// The tuple of sizes that `text` starts with.
fn shape(text: &str) -> Option<Vec<u64>> {
    let (sizes, _) = text.strip_prefix(['(', '['])?.split_once([')', ']'])?;
    sizes.trim().split_terminator(',').map(|size| size.trim().parse().ok()).collect()
}

/// The array's type and its elements, little-endian, in C order.
pub fn parse(mut file: &[u8]) -> Result<(Element, Vec<u8>), NpyError> {
    let Header { scalar, is_fortran_order, shape } = Header::split_off(&mut file)?;
    let element = match (scalar.type_char(), scalar.size_field()) {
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
        _ => return Err(NpyError::Type(format!("'{scalar}'"))),
    };
    if is_fortran_order && shape.iter().filter(|&&n| n > 1).count() > 1 {
        return Err(NpyError::Order);
    }
    if shape.into_iter().try_fold(scalar.size_field(), u64::checked_mul) != Some(file.len() as u64)
    {
        return Err(NpyError::Length);
    }
    let mut bytes = file.to_vec();
    if scalar.endianness() == Endianness::Big {
        bytes.chunks_exact_mut(element.size()).for_each(<[u8]>::reverse);
    }
    Ok((element, bytes))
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
        assert_eq!(parsed, (Element::Short, vec![1, 0, 2, 0]));
    }

    #[test]
    fn files_that_would_be_misread_are_refused() {
        assert!(matches!(parse(&file("|u1", "True", "(2, 2)", &[0; 4])), Err(NpyError::Order)));
        assert!(matches!(parse(&file("<f4", "False", "(2,)", &[0; 7])), Err(NpyError::Length)));
        assert!(matches!(parse(&file("<U1", "False", "(1,)", &[0; 4])), Err(NpyError::Type(_))));
        assert!(matches!(parse(b"1,2,3"), Err(NpyError::Header(_))));
    }
}
