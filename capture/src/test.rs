//! One test of a capture's suite, until it is written.

use std::fmt::Write;

use farm_data::Tolerance;
use farm_intercept::launch::{Argument, Launch};
use farm_spec::requirement::Requirement;
use regex::{Captures, regex};
use toml::{Table, Value};

use crate::arguments::Arguments;
use crate::code::Code;
use crate::program::Source;

/// Every device of the full profile has this much.
const LEAST_LOCAL_BYTES: u64 = 32 << 10;
const LEAST_CONSTANT_BYTES: u64 = 64 << 10;

#[derive(Clone, Default)]
pub struct Test {
    keys: Table,
    args: Vec<Table>,
}

impl Test {
    pub fn skipped(reason: &str) -> Self {
        let mut test = Self::default();
        test.set("skip", reason);
        test
    }

    /// A test that only builds.
    pub fn of_build(source: &Source, requires: &[Requirement]) -> Self {
        let mut test = Self::default();
        test.set("source", &*source.file.path);
        if !source.options.trim().is_empty() {
            test.set("options", source.options.trim());
        }
        if source.units > 1 {
            test.set("units", source.units as i64);
        }
        if !requires.is_empty() {
            test.set("requires", Vec::from_iter(requires.iter().map(Requirement::to_string)));
        }
        test
    }

    pub fn of_launch(
        source: &Source,
        kernel: &str,
        code: &Code,
        launch: &Launch,
        local_bytes: u64,
        arguments: &Arguments,
    ) -> Self {
        let constants =
            launch.arguments.iter().zip(&code.parameters).filter_map(|pair| match pair {
                (Argument::Memory { memory }, parameter) if parameter.is_constant => {
                    Some(memory.bytes)
                }
                _ => None,
            });
        let mut requires = code.requires.clone();
        requires.extend(
            (local_bytes > LEAST_LOCAL_BYTES).then_some(Requirement::LocalMemory(local_bytes)),
        );
        requires.extend(
            constants
                .max()
                .filter(|bytes| *bytes > LEAST_CONSTANT_BYTES)
                .map(Requirement::ConstantMemory),
        );
        let mut test = Self { args: arguments.all.clone(), ..Self::of_build(source, &requires) };

        let mut keys = Table::from_iter([("kernel".into(), kernel.into())]);
        for (key, sizes) in
            [("global", &launch.global), ("local", &launch.local), ("offset", &launch.offset)]
        {
            if sizes.iter().any(|size| *size > 0) {
                keys.insert(
                    key.into(),
                    Vec::from_iter(sizes.iter().map(|size| *size as i64)).into(),
                );
            }
        }
        if test.args.iter().filter_map(|arg| arg["name"].as_str()).eq(&arguments.passed) {
            test.keys.extend(keys);
        } else {
            keys.insert("args".into(), arguments.passed.clone().into());
            test.set("steps", vec![keys]);
        }
        test
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.keys.insert(key.into(), value.into());
    }

    pub fn set_recorded_time(&mut self, launches: u64, nanoseconds: f64) {
        self.set("recorded_launches", launches as i64);
        self.set("recorded_ms", nanoseconds.round() / 1e6);
    }

    pub fn is_skipped(&self) -> bool {
        self.keys.contains_key("skip")
    }

    pub fn compares(&self) -> bool {
        self.args.iter().any(|arg| arg.contains_key("expect"))
    }

    /// The files that it names.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        let contents = self.args.iter().flat_map(|arg| [arg.get("fill"), arg.get("expect")]);
        contents.chain([self.keys.get("source")]).filter_map(|value| value?.as_str())
    }

    /// Gives an output a tolerance for each of its fields. With none, it is no longer compared.
    pub fn set_tolerances(&mut self, name: &str, tolerances: Option<&[Tolerance]>) {
        let Some(arg) = self.args.iter_mut().find(|arg| arg["name"].as_str() == Some(name)) else {
            return;
        };
        let Some(tolerances) = tolerances else { return drop(arg.remove("expect")) };
        let columns: Vec<_> = match arg.contains_key("fields") {
            true => arg["fields"]
                .as_array_mut()
                .into_iter()
                .flatten()
                .filter_map(Value::as_table_mut)
                .collect(),
            false => vec![arg],
        };
        for (keys, tolerance) in columns.into_iter().zip(tolerances) {
            let Tolerance { absolute, relative, outliers, any_order, .. } = *tolerance;
            let bounds = [("absolute", absolute), ("relative", relative), ("outliers", outliers)];
            let bounds = bounds.into_iter().filter(|(_, bound)| *bound > 0.0);
            let mut written: Table =
                bounds.map(|(key, bound)| (key.into(), bound.into())).collect();
            written.extend(any_order.then(|| ("any_order".into(), true.into())));
            keys.extend((!written.is_empty()).then(|| ("tolerance".into(), written.into())));
        }
    }

    pub fn to_toml(&self, name: &str, comments: &[String]) -> String {
        let mut text = String::from("\n");
        for line in comments.iter().flat_map(|comment| comment.lines()) {
            _ = writeln!(text, "# {}", line.replace(char::is_control, " "));
        }
        _ = writeln!(text, "[[test]]\nname = {}", Value::from(name));
        for (key, value) in &self.keys {
            _ = writeln!(text, "{key} = {value}");
        }
        if !self.compares() && self.keys.contains_key("source") {
            text += "completes = true\n";
        }
        if !self.args.is_empty() {
            let lines: String = self
                .args
                .iter()
                .map(|arg| format!("    {},\n", Value::from(arg.clone())))
                .collect();
            let with_exponent =
                |tiny: &Captures| format!("= {:e}", tiny[1].parse::<f64>().unwrap_or_default());
            let lines = regex!(r"= (0\.000[0-9]+)").replace_all(&lines, with_exponent);
            _ = writeln!(text, "args = [\n{lines}]");
        }
        text
    }
}
