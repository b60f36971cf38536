//! Where the compiler puts the scalars of a type that a source declares.

use farm_data::layout::Layout;
use farm_opencl_c::declarations::{Type, Variable};
use farm_opencl_c::packing::Packing;

/// No compiler takes a larger one.
const MAX_ALIGNMENT: usize = 1 << 32;

/// Returns `None` for a type that is not known in full, or is past a struct's limits.
pub fn layout(of_type: &Type) -> Option<Layout<()>> {
    match of_type {
        Type::Number(name) => {
            let scalar = name.trim_end_matches(|c: char| c.is_ascii_digit());
            let lanes = name[scalar.len()..].parse().unwrap_or(1);
            (1..=16).contains(&lanes).then_some(())?;
            Some(Layout::vector(scalar.parse().ok()?, lanes, ()))
        }
        Type::Struct { fields, packing } => Some(struct_layout(fields, packing)?.0),
        _ => None,
    }
}

/// A struct's layout, and the offset of each of its fields.
pub fn struct_layout(fields: &[Variable], packing: &Packing) -> Option<(Layout<()>, Vec<usize>)> {
    let mut whole = Layout::open();
    let mut offsets = Vec::new();
    for field in fields {
        let mut member = layout(&field.of_type).filter(|_| !field.is_pointer)?;
        if let Some(length) = field.length {
            let length = usize::try_from(length).ok().filter(|length| *length > 0)?;
            member = member.array(length).ok()?;
        }
        let usual = match packing.is_packed || field.packing.is_packed {
            true => 1,
            false => alignment_or(field.typedef_alignment, member.alignment)?,
        };
        // `aligned` overrules `packed`, and `#pragma pack` overrules both.
        let asked = usual.max(alignment_or(field.packing.aligned, 1)?);
        member.alignment = asked.min(alignment_or(packing.limit, asked)?);
        whole.push(&field.name, &member, false).ok()?;
        offsets.push(whole.size - member.size);
    }
    whole.alignment = whole.alignment.max(alignment_or(packing.aligned, 1)?);
    (!fields.is_empty()).then(|| (whole.close(), offsets))
}

/// Returns `None` for an alignment that is written, and could not be worked out.
fn alignment_or(written: Option<usize>, usual: usize) -> Option<usize> {
    Some(written.unwrap_or(usual)).filter(|alignment| (1..=MAX_ALIGNMENT).contains(alignment))
}

#[cfg(test)]
mod tests {
    use farm_opencl_c::declarations::Declarations;
    use farm_opencl_c::macros::Macros;
    use farm_opencl_c::preprocess::preprocess;

    use super::*;

    /// The offset of the last field of `S`, and its size. The figures are clang's.
    #[test]
    fn pragmas_and_attributes_move_fields_as_in_the_compiler() {
        for (source, expected) in [
            ("STRUCT", [8, 16]),
            ("#pragma pack(1)\nSTRUCT", [1, 9]),
            ("#define TWO 2\n#pragma pack(push, TWO)\nSTRUCT\n#pragma pack(pop)", [2, 10]),
            ("#pragma pack(push, 1)\n#pragma pack(pop)\nSTRUCT", [8, 16]),
            (
                "#pragma pack(4)\n#pragma pack(push)\n#pragma pack()\n#pragma pack(pop)\nSTRUCT",
                [4, 12],
            ),
            (
                "#pragma pack(push, a, 1)\n#pragma pack(push, 2)\n#pragma pack(pop, a)\nSTRUCT",
                [8, 16],
            ),
            ("#pragma pack(2)\n#pragma pack(3)\nSTRUCT", [2, 10]),
            ("#if 0\n#pragma pack(1)\n#endif\nSTRUCT", [8, 16]),
            ("_Pragma(\"pack(1)\") STRUCT", [1, 9]),
            ("struct T { char a; long b; };\n#pragma pack(1)\ntypedef struct T S;", [8, 16]),
            ("#pragma pack(2)\ntypedef struct { char a; long b WITH(aligned(8)); } S;", [2, 10]),
            ("#pragma pack(1)\ntypedef struct { char a; long b; } WITH(aligned(4)) S;", [1, 12]),
            ("typedef struct WITH(packed) T { char a; long b; } S;", [1, 9]),
            ("typedef struct { char a; long b; } S WITH(packed);", [8, 16]),
            ("typedef WITH(packed) struct { char a; long b; } S;", [8, 16]),
            ("typedef struct { char a; long b WITH(packed); } S;", [1, 9]),
            ("typedef struct { char a; long b WITH(aligned(4)); } WITH(__packed__) S;", [4, 12]),
            ("typedef struct { char a; WITH(aligned(2 * 16)) long b; } S;", [32, 64]),
            ("typedef long L WITH(aligned(2)); typedef struct { char a; L b; } S;", [2, 10]),
            ("typedef struct { char a; struct { char c; } WITH(aligned(4)) b; } S;", [4, 8]),
        ] {
            let source = source.replace("STRUCT", "typedef struct { char a; long b; } S;");
            let whole = format!("#define WITH(x) __attribute__((x))\n{source}");
            let tokens = preprocess(&whole, &Macros::default()).unwrap().tokens;
            let (record, _) =
                layout(&Declarations::read(&tokens).types["S"].of_type).unwrap().finish();
            assert_eq!([record.fields[1].offset, record.size], expected, "{source}");
        }
    }
}
