use std::path::Path;

use super::*;
use crate::fixtures::device;
use crate::spec::bundle::gather;

/// The remarks, or the refusal, for kernel `k` with these arguments and further keys.
fn inspect(source: &str, args: &str, keys: &str) -> Result<String, String> {
    let parameters = if keys.contains("parameters") { "" } else { "parameters.A = [1]" };
    let text = format!(
        "source = 'k.cl'\nkernel = 'k'\nglobal = [4]\nargs = [{args}]\n{keys}\n{parameters}"
    );
    let run = || {
        let bundle = gather(Path::new("s.toml"), text.clone(), &vec![("k.cl", source)])?.bundle;
        let spec = Spec::compile(&bundle, &device(), &[], None)?;
        spec.inspect(&bundle, &spec.problem, &spec.start)
    };
    let texts =
        |remarks: Vec<Remark>| remarks.into_iter().map(|it| it.text).collect::<Vec<_>>().join("\n");
    run().map(texts).map_err(|error| error.cause)
}

fn one_argument(parameter: &str, body: &str, keys: &str) -> Result<String, String> {
    let types = "typedef double real; typedef struct { int id; float mass; } Body;\n#define PTR(T, ...) global T *__VA_ARGS__\n";
    inspect(
        &format!("{types}kernel void k({parameter}) {{ {body} }}"),
        &format!("{{ name = 'a', {keys} }}"),
        "",
    )
}

const RANDOM: &str = "size = 4, fill = 'random'";
const IMAGE: &str = "image = { size = [4, 4], order = 'RGBA' }, fill = 1";

#[test]
fn an_argument_of_another_type_is_refused_with_both_types() {
    let fields = |list: &str| format!("type = 'struct', size = 4, fill = 1, fields = [{list}]");
    for (parameter, keys, expected) in [
        (
            "float by",
            "type = 'int', value = 3".into(),
            "`a` is a scalar of type int, but kernel `k` takes `float by`",
        ),
        ("real by", "type = 'float', value = 3".into(), "takes `double by`"),
        ("long n", "type = 'int', value = 3".into(), "takes `long n`"),
        ("float4 v", "type = 'float2', value = 3".into(), "has 16 bytes and not 8"),
        ("float4 v", "type = 'float3', value = 3".into(), "takes `float4 v`"),
        ("ulong n", format!("type = 'ulong', {RANDOM}"), "is a buffer of ulong"),
        ("global float *x", format!("type = 'int', {RANDOM}"), "takes `global float *x`"),
        ("global float *x", format!("type = 'uchar', {RANDOM}"), "a buffer of uchar"),
        ("global half *x", format!("type = 'ushort', {RANDOM}"), "a buffer of ushort"),
        ("global int *x", format!("type = 'uchar', {RANDOM}, reinterpret = false"), "of uchar"),
        ("global uchar *x", format!("type = 'float', {RANDOM}"), "takes `global uchar *x`"),
        ("PTR(real, x)", format!("type = 'float', {RANDOM}"), "takes `global double *x`"),
        ("local float *x", format!("type = 'float', {RANDOM}"), "takes `local float *x`"),
        ("global float x[]", "type = 'float', size = 4, local = true".into(), "is local memory"),
        ("image2d_t x", format!("type = 'float', {RANDOM}"), "takes `image2d_t x`"),
        ("image3d_t x", format!("type = 'float', {IMAGE}"), "is an image2d_t of float"),
        ("sampler_t s", "type = 'long', value = 0".into(), "takes `sampler_t s`"),
        ("global Body *x", format!("type = 'double', {RANDOM}"), "takes `global struct *x`"),
        (
            "global Body *x",
            fields("{ type = 'float' }, { type = 'int' }"),
            "has no float at byte 0",
        ),
        ("global Body *x", fields("{ type = 'int' }"), "has 8 bytes and not 4"),
    ] {
        let refusal = one_argument(parameter, "", &keys).unwrap_err();
        assert!(refusal.contains(expected), "{parameter}: {refusal}");
    }
    for cast in ["((global const float4 *)x)[0];", "((real global *)x)[0];"] {
        assert!(one_argument("global float *x", cast, &format!("type = 'int', {RANDOM}")).is_err());
    }
    let refusal =
        one_argument("image2d_t x", "read_imagef(x, 0);", &format!("type = 'uchar', {IMAGE}"));
    assert!(
        refusal.unwrap_err().ends_with("channels as float; store reals, or add normalized = true")
    );
}

#[test]
fn deliberate_reinterpretation_is_accepted() {
    for (parameter, body, keys) in [
        ("global float4 *x", "", format!("type = 'float', {RANDOM}")),
        ("global float *x", "", format!("type = 'float3', {RANDOM}")),
        ("global uint *x", "", format!("type = 'int', {RANDOM}")),
        ("global uint *x", "", format!("type = 'uchar', {RANDOM}")),
        ("global float *x", "", "type = 'uchar', fill = [0, 0, 128, 63]".into()),
        ("global ushort *x", "", format!("type = 'half', {RANDOM}")),
        ("global Body *x", "", format!("type = 'uchar', {RANDOM}")),
        ("global Body *x", "", format!("type = 'float', {RANDOM}")),
        ("global void *x", "", format!("type = 'double', {RANDOM}")),
        ("global char *x", "((global float *)(x + 4))[0];", format!("type = 'float', {RANDOM}")),
        ("global int *x", "", format!("type = 'float', {RANDOM}, reinterpret = true")),
        ("local int *x", "", "type = 'float', size = 4, local = true".into()),
        ("Body b", "", "type = 'uchar8', value = 1".into()),
        ("float4 v", "", "type = 'float', value = [1, 2, 3, 4]".into()),
        ("unsigned n", "", "type = 'int', value = 1".into()),
    ] {
        assert_eq!(one_argument(parameter, body, &keys), Ok(String::new()), "{parameter}");
    }
}

#[test]
fn a_struct_is_held_to_its_packed_or_aligned_layout() {
    let check = |source: &str, keys: &str, more: &str| {
        let source = format!("{source}\nkernel void k(global S *s) {{}}");
        let fields = format!("[{{ type = 'short' }}, {{ type = 'float'{more} }}]");
        let arg = format!("{{ name = 's', type = 'struct', {RANDOM}, fields = {fields}{keys} }}");
        inspect(&source, &arg, "")
    };
    let packed = "#pragma pack(2)\ntypedef struct { short a; float b; } S;";
    assert!(check(packed, "", "").unwrap_err().contains("has no float at byte 4"));
    assert_eq!(check(packed, ", packed = true", ""), Ok(String::new()));
    let aligned = "typedef struct { short a; float b __attribute__((aligned(8))); } S;";
    assert!(check(aligned, "", "").unwrap_err().contains("has no float at byte 4"));
    assert!(check(aligned, "", ", offset = 8").unwrap_err().contains("16 bytes and not 12"));
    assert_eq!(check(aligned, ", bytes = 16", ", offset = 8"), Ok(String::new()));
    assert_eq!(
        check(aligned, ", bytes = 16", ", offset = 8 }, { type = 'uint'"),
        Ok(String::new())
    );
    assert!(check(aligned, ", bytes = 16", "").unwrap_err().contains("has no float at byte 4"));
    assert!(check(aligned, "", ", offset = 1").unwrap_err().contains("end at byte 2"));
    assert!(check(aligned, ", bytes = 7", "").unwrap_err().contains("take 8 bytes"));
}

#[test]
fn a_type_that_a_driver_or_a_parameter_may_choose_is_not_refused() {
    let (kernel, arg) = ("kernel void k(T x) {}", "{ name = 'a', type = 'float', value = 1 }");
    let by_driver = format!(
        "#ifdef __NV_CL_C_VERSION\n#define T float\n#else\n#define T int\n#endif\n{kernel}"
    );
    assert!(
        inspect(&by_driver, arg, "").unwrap().starts_with("depending on the macros that a driver")
    );
    let by_option = by_driver.replace("__NV_CL_C_VERSION", "__FAST_RELAXED_MATH__");
    assert_eq!(inspect(&by_option, arg, "options = '-cl-fast-relaxed-math'"), Ok(String::new()));
    assert!(inspect(&by_option, arg, "").is_err());
    assert_eq!(inspect(kernel, arg, "parameters.T = ['int', 'float']"), Ok(String::new()));
    assert!(inspect(kernel, arg, "parameters.T = ['int', 'long']").is_err());
    assert!(inspect(kernel, arg, "options = '-D T=int'").is_err());
}

#[test]
fn parameters_that_cannot_work_are_named() {
    let two = "parameters.TILE = [1, 2]";
    for (code, keys, expected) in [
        ("\n#undef TILE\n#define TILE 4\nn = TILE;", two, "k.cl:2 defines `TILE` again"),
        ("n = tile;", two, "never reads the parameter `TILE` (it reads `tile`)"),
        (
            "// TILE\n#ifndef TILE\n#define TILE 4\n#endif\n",
            two,
            "never reads the parameter `TILE`,",
        ),
        ("\n#if defined(TILE)\n#endif\n", two, "only asks whether `TILE` is defined"),
        (
            "",
            "problem.n = 4",
            "`n` clashes with the name of an argument or a variable in the source, and replaces it. Add run_time = [\"n\"]",
        ),
        ("local int t[4];", "parameters.local = [1, 2]", "`local` clashes with a keyword"),
        ("n = step(1, 2);", "parameters.step = [1, 2]", "`step` clashes with a function's name"),
        ("n = v.x;", "problem.x = 1", "`x` clashes with a field's name"),
        ("\n#ifndef TILE\n#define TILE 4\n#endif\nreturn TILE * n;", two, ""),
        ("\n#define S(x) _Pragma(#x)\nS(unroll TILE) for (;;);", two, ""),
        ("\n#define CAT(a, b) a##b\nn = CAT(TI, LE);", two, ""),
        ("n = step * 2;", "parameters.step = [1, 2]", ""),
        ("", "local = ['TILE']\nparameters.TILE = [1, 2]", ""),
        ("", "problem.n = 4\nrun_time = ['n']", ""),
    ] {
        let source = format!("kernel void k(int n) {{ {code} }}");
        let remarks = inspect(&source, "{ name = 'n', type = 'int', value = 1 }", keys).unwrap();
        assert!(
            remarks.contains(expected) && remarks.is_empty() == expected.is_empty(),
            "{code}: {remarks}"
        );
    }
}

#[test]
fn an_input_without_a_fill_is_told_from_scratch_space() {
    let is_named = |body, fill: &str| {
        let remarks = one_argument("global int *x", body, &format!("type = 'int', size = 4{fill}"));
        remarks.unwrap().contains("`a` has no `fill`")
    };
    assert!(is_named("int y = x[0];", ""));
    assert!(!is_named("int y = x[0];", ", fill = 0"));
    assert!(!is_named("x[1] = x[0];", "") && !is_named("atomic_inc(x);", "") && !is_named("", ""));
}

#[test]
fn a_real_that_integer_division_makes_zero_is_named() {
    let remarks =
        |value| one_argument("float w", "", &format!("type = 'float', value = '{value}'"));
    assert!(remarks("1 / 4").unwrap().starts_with("`a` is 0, since"));
    assert_eq!(remarks("1.0 / 4"), Ok(String::new()));
}
