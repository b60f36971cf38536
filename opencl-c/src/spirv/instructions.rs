//! A module's words as instructions, and what their operands mean.

use farm_expr::Element;
use spirv::{Decoration, ExecutionModel, Op};

pub const HEADER_WORDS: usize = 5;
pub const KERNEL: u32 = ExecutionModel::Kernel as u32;
pub const SPEC_ID: u32 = Decoration::SpecId as u32;

/// Each instruction's position, opcode and operands, or `None` if the module is damaged. Unknown
/// opcodes are left out.
pub fn instructions(words: &[u32]) -> Option<Vec<(usize, Op, &[u32])>> {
    let mut found = Vec::new();
    let mut position = HEADER_WORDS;
    while let Some(first) = words.get(position) {
        let end = position + (first >> 16) as usize;
        let operands = words.get(position + 1..end)?;
        found.extend(Op::from_u32(first & 0xffff).map(|op| (position, op, operands)));
        position = end;
    }
    Some(found)
}

pub fn scalar_type(op: Op, bits: u32) -> Option<Element> {
    Some(match (op, bits) {
        (Op::TypeInt, 8) => Element::Uchar,
        (Op::TypeInt, 16) => Element::Ushort,
        (Op::TypeInt, 32) => Element::Uint,
        (Op::TypeInt, 64) => Element::Ulong,
        (Op::TypeFloat, 16) => Element::Half,
        (Op::TypeFloat, 32) => Element::Float,
        (Op::TypeFloat, 64) => Element::Double,
        _ => return None,
    })
}

pub fn signed(element: Element) -> Element {
    match element {
        Element::Uchar => Element::Char,
        Element::Ushort => Element::Short,
        Element::Uint => Element::Int,
        Element::Ulong => Element::Long,
        other => other,
    }
}

pub fn literal(words: &[u32]) -> String {
    let bytes = words.iter().flat_map(|word| word.to_le_bytes()).take_while(|byte| *byte != 0);
    String::from_utf8_lossy(&bytes.collect::<Vec<_>>()).into_owned()
}
