use farm_data::npy;

use super::assert_refused;

pub fn file(descr: &str, shape: &str) -> Vec<u8> {
    let header = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes()].concat()
}

#[test]
fn header_that_claims_more_than_the_file_has_is_refused() {
    assert_refused(npy::parse(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}"), "its header is cut short");
}

#[test]
fn shape_does_not_wrap_round_to_an_empty_array() {
    let wrapping = file("'<f4'", "(4294967296, 4294967296)");
    assert_refused(npy::parse(&wrapping), "not as long as its header says");
    assert_eq!(npy::parse(&file("'<f4'", "(0, 3)")).unwrap().bytes, [0; 0]);
}

#[test]
fn nested_header_is_refused() {
    for depth in [40, 100_000] {
        let nested = "[".repeat(depth) + &"]".repeat(depth);
        assert_refused(npy::parse(&file(&nested, "(1,)")), "no OpenCL scalar type");
        assert_refused(npy::parse(&file("'<f4'", &nested)), "not a .npy file");
    }
}
