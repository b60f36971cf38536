use std::path::Path;

use super::bundle::gather;
use super::*;
use crate::fixtures::*;
use crate::launch::Call;

fn check(text: &str) -> Result<Spec, CannotRun> {
    let spec = Spec::compile(&bundle(text)?, &device(), &[], None)?;
    spec.validate(&spec.problem, &spec.space(&spec.problem))?;
    Ok(spec)
}

fn call(launch: &Launch) -> Call {
    let Commands::Call(call) = &launch.commands else { panic!("it has steps") };
    call.clone()
}

#[test]
fn configurations_share_one_reference() {
    let spec = check(SCALE).unwrap();
    let step = |n: i64| Bindings::from([("STEP".to_owned(), n.into())]);
    let [two, four] = [2, 4].map(|n| spec.launch(&spec.problem, &step(n), &step(1)).unwrap());
    assert_eq!((call(&two).global, call(&four).global), (vec![32], vec![16]));
    assert_eq!(call(&four).program.text("x"), "#define N 64\n#define STEP 4\n#line 1\nx");
    assert_eq!(two.data, four.data);
    assert_eq!(spec.space(&spec.problem).enumerate(9).unwrap().len(), 4);
    assert!(spec.is_verified());
}

#[test]
fn mistakes_name_file_place_and_cause() {
    for (from, to, expected) in [
        ("global = [\"N / STEP\"]", "globl = [1]", "s.toml:3:1: unknown field `globl`"),
        ("N / STEP", "N / STP", "s.toml:3:11: in `N / STP`: undefined name `STP`"),
        (
            "N / STEP",
            "N / (STEP - 8)",
            "s.toml:3:11: in `N / (STEP - 8)`: a size is a whole number",
        ),
        (
            "N % STEP == 0",
            "N % (STEP - 4) >= 0",
            "s.toml:4:16: in `N % (STEP - 4) >= 0`: division by zero, with STEP=4",
        ),
        ("N % STEP == 0", "STEP > 9", "s.toml: the space is empty"),
        ("[1, 2, 3, 4, 8]", "[]", "s.toml:10:1: `STEP` needs from 1 to 65535 values"),
        ("scale.cl", "gone.cl", "s.toml:1:10: cannot read gone.cl"),
        ("kernel = \"scale\"", "kernel = \"scal\"", "s.toml:2:10: the source has no kernel `scal`"),
        (
            "[reference]",
            "[[args]]\nname = \"n\"\ntype = \"int\"\nvalue = 1\n[reference]",
            "s.toml:2:10: kernel `scale` takes 1 arguments, but the spec gives 2",
        ),
        ("\"float\"", "\"real\"", "s.toml:14:8: unknown type `real`"),
        (
            "N = 64",
            "N = 1073741824",
            "s.toml:12:1: buffer `y` needs 4096 MiB, past the device's memory limit of 1024 MiB",
        ),
        ("N = 64", "N = 64\nSTEP = 1", "s.toml:8:1: `STEP` is also a parameter"),
        ("output = true", "", "s.toml:19:1: there is nothing to compare"),
        ("[problem]", "timeout = \"soon\"\n[problem]", "s.toml:6:11: `soon` is not a time"),
        (
            "[problem]",
            "[start]\nSTEP = 5\n[problem]",
            "s.toml:7:1: STEP = 5 is not in [parameters]",
        ),
    ] {
        let message = check(&SCALE.replacen(from, to, 1)).err().expect(to).to_string();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn spec_without_reference_is_unverified() {
    assert!(!check(SCALE.split("[reference]").next().unwrap()).unwrap().is_verified());
}

#[test]
fn includes_are_written_out_once_with_their_lines() {
    let files = vec![
        (
            "scale.cl",
            "#include \"a.h\"\n// #include \"no.h\"\n#ifdef CUDA\n#include <cuda.h>\n#endif\n",
        ),
        ("lib/a.h", "\u{feff}#include \"a.h\"\r\nint a;\r\n"),
    ];
    let text = format!("options = \"-I lib -w\"\n{SCALE}");
    let bundle = gather(Path::new("s.toml"), text, &files).unwrap().bundle;
    let expected = "#line 1 \"scale.cl\"\n#line 1 \"a.h\"\n\nint a;\n#line 2 \"scale.cl\"\n\
                    // #include \"no.h\"\n#ifdef CUDA\n#include <cuda.h>\n#endif\n";
    assert_eq!(bundle.sources["scale.cl"], expected);
    let error = gather(Path::new("s.toml"), SCALE.into(), &files).err().unwrap();
    assert_eq!(error.to_string(), "scale.cl:1: cannot find `a.h`");
}

/// What the compiler sees of `scale.cl` with each value of `STEP`, before the kernel.
fn included(source: &str, options: &str) -> Vec<String> {
    let source = format!("{source}\nkernel void scale(ARGUMENTS) {{}} void plain(ARGUMENTS);");
    let headers = [
        ("a.h", "beside"),
        ("lib/a.h", "listed"),
        ("lib/b.h", "#include_next <b.h>\nb"),
        ("more/b.h", "next"),
        ("s1.h", "one"),
        ("s2.h", "two"),
    ];
    let files = [&[("scale.cl", &*source)][..], &headers].concat();
    let text = format!("options = '-Ilib -Imore {options}'\n{SCALE}");
    let bundle = gather(Path::new("s.toml"), text, &files).unwrap().bundle;
    let spec = Spec::compile(&bundle, &device(), &[], None).unwrap();
    let seen = |step| {
        let parameters = [("STEP".to_owned(), Value::Int(step))].into();
        let launch = spec.launch(&spec.problem, &parameters, &parameters).unwrap();
        let macros = launch.commands.programs()[0].macros();
        let read =
            farm_opencl_c::preprocess::preprocess(&bundle.sources["scale.cl"], &macros).unwrap();
        read.tokens.into_iter().take_while(|token| token != "kernel").collect::<Vec<_>>().join(" ")
    };
    [1, 2].map(seen).into()
}

#[test]
fn every_way_of_including_a_header_finds_the_compilers_choice() {
    for (source, options, expected) in [
        (" #  include\"a.h\" // why", "", ["beside"; 2]),
        ("#include <a.h>", "", ["listed"; 2]),
        ("#include \\\n  \"lib\\a.h\"", "", ["listed"; 2]),
        ("/* one\n two */ #include \"a.h\" /* three\n four */ x", "", ["beside x"; 2]),
        ("#include <b.h>", "", ["next b"; 2]),
        ("#if __has_include(<a.h>)\nyes\n#endif", "", ["yes"; 2]),
        ("#include <stdint.h>", "", [""; 2]),
        ("#define H <a.h>\n#include H", "", ["listed"; 2]),
        ("#include H", r#"-DH=\"a.h\""#, ["beside"; 2]),
        (
            "#define S(x) #x\n#define N(n) S(s##n.h)\n#define H(n) N(n)\n#include H(STEP)",
            "",
            ["one", "two"],
        ),
        (
            "#if STEP == 1\n#define H \"s2.h\"\n#else\n#define H \"s1.h\"\n#endif\n#include H",
            "",
            ["two", "one"],
        ),
    ] {
        assert_eq!(included(source, options), expected, "{source}");
    }
}
