//! NumPy's `.npy` files, as raw elements.

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::Element;

#[derive(Debug, thiserror::Error)]
pub enum NpyError {
    #[error("it is not a .npy file ({0})")]
    Header(#[from] std::io::Error),
    #[error("its type {0} is no OpenCL scalar type; convert it with astype()")]
    Type(String),
    #[error("it is in Fortran order; save numpy.ascontiguousarray() of it")]
    Order,
    #[error("its data is not as long as its header says")]
    Length,
}

/// The array's type and its elements, little-endian, in C order.
pub fn parse(mut file: &[u8]) -> Result<(Element, Vec<u8>), NpyError> {
    let header = NpyHeader::from_reader(&mut file)?;
    let unsupported = || NpyError::Type(header.dtype().descr());
    let DType::Plain(scalar) = header.dtype() else { return Err(unsupported()) };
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
        _ => return Err(unsupported()),
    };
    if header.order() == Order::Fortran && header.shape().iter().filter(|&&n| n > 1).count() > 1 {
        return Err(NpyError::Order);
    }
    if header.len().checked_mul(scalar.size_field()) != Some(file.len() as u64) {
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
