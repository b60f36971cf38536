//! Runs a batch through one of the C programs beside this file.

use std::fs;
use std::process::Command;

use farm_generate::{Argument, ArgumentKind, Case};
use itertools::Itertools;

pub struct Ran {
    /// The kernels whose answer is not the interpreter's.
    pub wrong: Vec<String>,
    pub complaints: String,
}

pub struct Host {
    pub file: &'static str,
    pub flags: &'static [&'static str],
    /// The words before the program in the command that runs it.
    pub runner: &'static [&'static str],
    pub calls_kernels_as_c: bool,
}

impl Host {
    /// `source` has the cases' kernels.
    pub fn run(&self, cases: &[Case], source: &str) -> Ran {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("program.cl"), source).unwrap();
        fs::write(folder.path().join("cases.h"), self.header(cases)).unwrap();
        let file = format!("{}/tests/legal/{}", env!("CARGO_MANIFEST_DIR"), self.file);
        let mut compiler = Command::new("cc");
        let built = compiler
            .args([&file, "-w", "-I.", "-o", "host"])
            .args(self.flags)
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let ran = Command::new("env")
            .args(self.runner)
            .arg("./host")
            .current_dir(&folder)
            .output()
            .unwrap();
        let ending = if ran.status.success() { String::new() } else { ran.status.to_string() };
        let printed = String::from_utf8_lossy(&ran.stderr);
        // The compiler counts its warnings, such as of a comparison that is always true.
        let complaints = printed.lines().filter(|line| !line.ends_with(" generated.")).join("\n");
        Ran {
            wrong: String::from_utf8_lossy(&ran.stdout).lines().map(Into::into).collect(),
            complaints: complaints + &ending,
        }
    }

    fn header(&self, cases: &[Case]) -> String {
        let mut calls = String::new();
        let mut launches = String::new();
        for (position, case) in cases.iter().enumerate() {
            let name = Case::kernel_name(position, cases.len());
            let arguments = case.arguments();
            let passed = |(at, own): (usize, &Argument)| match own.kind {
                ArgumentKind::Scalar => format!("*({} *)all[{at}]", own.scalar),
                _ => format!("all[{at}]"),
            };
            let passed = arguments.iter().enumerate().map(passed).join(", ");
            let call =
                if self.calls_kernels_as_c { format!("{name}({passed});") } else { String::new() };
            calls += &format!("static void call_{name}(void **all) {{ {call} }}\n");
            let shape = case.shape();
            let sizes = [shape.global(), shape.local, shape.offset]
                .map(|own| own.iter().join(", "))
                .join("}, {");
            launches += &format!(
                "{{\"{name}\", {}, {{{sizes}}}, {}, (const struct argument[]){{{}}}, call_{name}}},\n",
                shape.dimensions,
                arguments.len(),
                arguments.iter().map(argument).join(", "),
            );
        }
        let options = cases[0].options();
        format!(
            "#define OPTIONS {options:?}\n{calls}static const struct launch LAUNCHES[] = {{\n{launches}{{0}}}};\n"
        )
    }
}

fn argument(argument: &Argument) -> String {
    let string = |bytes: &Vec<u8>| {
        format!("\"{}\"", bytes.iter().format_with("", |byte, f| f(&format_args!("\\{byte:o}"))))
    };
    let kind = format!("{:?}", argument.kind).to_uppercase();
    let expected = argument.expected.as_ref().map_or("0".into(), string);
    format!("{{{kind}, {}, {}, {expected}}}", argument.bytes.len(), string(&argument.bytes))
}
