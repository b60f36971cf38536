use std::path::Path;

use super::*;
use crate::fixtures::device;
use crate::spec::bundle::gather;
use crate::spec::{Spec, rewrites};

fn try_draft(source: &str, kernel: Option<&str>) -> Result<Draft, String> {
    draft(source, kernel, &Paths { source: "k.cl", include: &[] })
}

/// The spec for kernel `k`, which must be one that a job accepts.
fn spec(source: &str) -> toml::Table {
    let Draft { text, gaps, .. } = try_draft(source, Some("k")).unwrap();
    assert_eq!(gaps, [""; 0], "{text}");
    let bundle = gather(Path::new("k.toml"), text.clone(), &vec![("k.cl", source)]).unwrap().bundle;
    let bundle =
        rewrites::expand(&bundle, &device(), &[]).unwrap_or_else(|e| panic!("{e}\n{text}"));
    let spec =
        Spec::compile(&bundle, &device(), &[], None).unwrap_or_else(|e| panic!("{e}\n{text}"));
    spec.validate(&spec.problem, &spec.space(&spec.problem))
        .unwrap_or_else(|e| panic!("{e}\n{text}"));
    text.parse().unwrap()
}

/// One key of every argument, with `-` where it has none.
fn column(spec: &toml::Table, key: &str) -> String {
    let cell = |arg: &toml::Value| {
        arg.get(key).map_or("-".into(), |value| value.to_string().replace('"', ""))
    };
    spec["args"].as_array().unwrap().iter().map(cell).collect::<Vec<_>>().join(" ")
}

fn names(spec: &toml::Table, table: &str) -> String {
    spec[table].as_table().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn plain_kernel_gets_its_bound_its_output_and_rewrites() {
    let spec = spec(
        "__kernel void k(const unsigned int items, float a, __global float *x,\r\n\
         global float* restrict y) { /* y[0] = x[0] = Z; */ int i = get_global_id(0), j = 0;\r\n\
         if (i < items) y[i] += a * x[i + j] + M_PI_F; }",
    );
    assert_eq!(column(&spec, "type"), "uint float float float");
    assert_eq!(column(&spec, "value"), "N 0.5 - -");
    assert_eq!(column(&spec, "output"), "- - - true");
    assert_eq!(spec["rewrites"].as_bool(), Some(true));
}

#[test]
fn no_break_spaces_from_a_web_page_are_spaces_as_for_the_compiler() {
    let plain = "kernel void k(global const int *x, global int *y) { y[0] = x[0]; }";
    assert_eq!(spec(&plain.replace(' ', "\u{a0}")), spec(plain));
}

#[test]
fn signature_is_the_one_after_macros_conditions_and_typedefs() {
    let spec = spec(
        "#define JOIN(a, b) a ## b\n#define VECTOR(a, b) JOIN(a, b)\n#define OUT(t, n) global t *n
        #if PRECISION == 32\ntypedef float real;\n#elif PRECISION == 64\ntypedef double real;\n#endif
        typedef global const real *input; enum mode { FAST = 1, EXACT };
        kernel void k(input in, OUT(VECTOR(short, 4), out), global TYPE *other,
        #ifdef NEVER\n long gone,\n#endif\n enum mode m) { out[0].x = in[EXACT] + other[FAST]; }",
    );
    assert_eq!(column(&spec, "type"), "float short4 float int");
    assert_eq!(column(&spec, "output"), "- true - -");
    assert_eq!(spec["parameters"]["PRECISION"].to_string(), "[32, 64]");
    assert_eq!(names(&spec, "problem"), "TYPE N");
}

#[test]
fn macros_become_group_sizes_work_per_item_switches_and_sizes() {
    let spec = spec(
        "#ifndef STEP\n#define STEP 2\n#endif
        kernel void other(global int *y) { y[0] = ELSEWHERE; }
        kernel void k(global float *y, int N) { local float tile[SIDE][SIDE + 1];
        const int column = get_global_id(0) * STEP; int row = get_global_id(1);
        #if USE_TILE\n#pragma unroll UNROLL\n#endif\n y[row * WIDTH + column] = tile[0][N]; }",
    );
    assert_eq!(names(&spec, "parameters"), "SIDE STEP USE_TILE");
    assert_eq!(spec["parameters"]["STEP"].to_string(), "[2, 1, 4]");
    assert_eq!(spec["global"].to_string(), r#"["WIDTH / STEP", "H"]"#);
    assert_eq!(spec["local"].to_string(), r#"["SIDE", "SIDE"]"#);
    assert_eq!(names(&spec, "problem"), "ELSEWHERE WIDTH H");
}

#[test]
fn images_samplers_structs_and_local_memory_are_described() {
    let spec = spec(
        "struct inner { uchar flags[2 * 2]; }; typedef struct __attribute__((packed)) { float3 a, b; struct inner c; } look;
        kernel __attribute__((reqd_work_group_size(8, 4, 1))) void k(read_only image2d_t in,
        __write_only image2d_t out, sampler_t edge, look one, global const look *many, local int *scratch) {
        write_imageui(out, (int2)(get_global_id(0), get_global_id(1)), read_imagef(in, edge, one.a.xy)); }",
    );
    assert_eq!(column(&spec, "type"), "float uint sampler struct struct int");
    assert_eq!(column(&spec, "packed"), "- - - true true -");
    assert_eq!(spec["args"][3]["fields"][2]["fields"][0]["size"].as_integer(), Some(4));
    assert_eq!(spec["local"].to_string(), r#"["8", "4"]"#);
}

#[test]
fn packed_and_aligned_structs_keep_their_layout() {
    let spec = spec(
        "#pragma pack(push, 1)\ntypedef struct tight { char a; int b; } tight_t;\n#pragma pack(2)
        typedef struct { char a; int b; } even;\n#pragma pack(pop)
        typedef struct { char a; even b[2]; int c; } __attribute__((aligned(32))) wide;
        kernel void k(global tight_t *x, global wide *y) { x[get_global_id(0)].b = y[0].c; }",
    );
    assert_eq!((column(&spec, "packed"), column(&spec, "bytes")), ("true -".into(), "- 32".into()));
    let fields = spec["args"][1]["fields"].as_array().unwrap();
    let offsets: Vec<_> = fields.iter().map(|field| field["offset"].to_string()).collect();
    assert_eq!(offsets, ["0", "2", "16"]);
    assert_eq!(fields[1]["bytes"].as_integer(), Some(6));
}

#[test]
fn a_macro_of_another_kernel_is_no_work_group_size() {
    let spec = spec(
        "kernel void other(global int *x) { *x = TILE; }
        kernel void k(global int *x) { x[get_global_id(0)] = 1; }",
    );
    assert!(!spec.contains_key("local") && names(&spec, "parameters").is_empty(), "{spec}");
}

#[test]
fn what_cannot_be_described_is_named() {
    let source = "typedef union { int a; } u; kernel void k(u both) {} kernel void l() {}";
    let gaps = try_draft(source, Some("k")).unwrap().gaps;
    assert_eq!(gaps[0], "describe `both`, whose type is a union");
    let doubling: String = (0..40).map(|n| format!("#define M{n} M{0} M{0}\n", n + 1)).collect();
    for (source, kernel, cause) in [
        (source, None, "choose one with --kernel: k, l"),
        (source, Some("m"), "no kernel `m`"),
        ("void k() {}", None, "defines no kernel"),
        (&(doubling.replace("M40", &"x ".repeat(5000)) + "M0"), None, "past the limit"),
    ] {
        assert!(try_draft(source, kernel).err().unwrap().contains(cause), "{cause}");
    }
}

#[test]
fn every_way_of_writing_makes_an_output_and_no_declared_name_a_parameter() {
    let spec = spec(
        "int unused(global const uchar (*const table)[6]) { return table[0][0]; }
        kernel void k(global float *x, global float *a, global half *b, global float *c) {
            const int i = get_global_id(0);
            vstore4(vload4(i, x), i, a); vstore_half(vload2(min(i, 1), x + 1).x, i, b); if (x[i]) (c[i]) = 3;
        }",
    );
    assert_eq!(column(&spec, "output"), "- true true true");
    assert_eq!(names(&spec, "parameters"), "");
}

#[test]
fn a_group_is_flat_along_an_axis_that_its_shared_memory_ignores() {
    let spec = spec(
        "kernel void k(global float *x) { local float row[256]; int y = get_global_id(1);
         row[get_local_id(0)] = x[y]; barrier(CLK_LOCAL_MEM_FENCE); x[y] = row[0]; }",
    );
    assert_eq!(names(&spec, "parameters"), "GROUP_X");
}
