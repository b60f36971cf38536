//! A fuzzing job's findings as a suite that `farm submit conformance` runs.

use farm_model::{ArgumentKind, GeneratedArgument, GeneratedTest, Job};
use farm_spec::suite::FILE_IN_FOLDER;
use farm_spec::suite::generated::element_of;
use itertools::Itertools;
use serde_json::json;

use super::names::{comment, slug};
use crate::error::Error;
use crate::file::File;
use crate::findings::{Finding, driver, values};

pub fn files(job: &Job) -> Result<Vec<File>, Error> {
    let mut text = format!(
        "# The findings of job {}. Each answer is the only one that OpenCL allows.\n",
        job.id.short()
    );
    text += "name = \"findings\"\ntolerance = { ulp = 0 }\n";
    let mut files = Vec::new();
    for Finding { bug, wrong_on, .. } in Finding::all(job) {
        let file = format!("{:.100}.cl", slug(&bug.name));
        text += "\n";
        text.extend(
            wrong_on
                .iter()
                .map(|(class, own)| format!("# {} on {}\n", own.status, comment(&driver(class)))),
        );
        text += &table(&bug.name, &file, &bug.test);
        files.push(File::new(file, bug.test.source.clone()));
    }
    if files.is_empty() {
        return Err(Error::NoFindings(job.id.clone()));
    }
    files.insert(0, File::new(FILE_IN_FOLDER, text));
    Ok(files)
}

/// TOML reads strings and lists as JSON writes them.
fn table(name: &str, file: &str, test: &GeneratedTest) -> String {
    let keys = [
        ("name", json!(name)),
        ("source", json!(file)),
        ("kernel", json!(test.kernel)),
        ("options", json!(test.options)),
        ("requires", json!(test.requires)),
        ("global", json!(test.global)),
        ("local", json!(test.local)),
        ("offset", json!(test.offset)),
    ];
    let given = keys.iter().filter(|(_, value)| *value != json!("") && *value != json!([]));
    let lines = given.map(|(key, value)| format!("{key} = {value}\n")).join("");
    format!("[[test]]\n{lines}args = [\n{}]\n", test.arguments.iter().map(argument).join(""))
}

fn argument(argument: &GeneratedArgument) -> String {
    let element = element_of(argument);
    let size = argument.contents.len() / element.size();
    let list = |bytes: &[u8]| match &values(argument, bytes)[..] {
        [first, rest @ ..] if rest.iter().all(|other| other == first) => first.clone(),
        all => format!("[{}]", all.join(", ")),
    };
    let contents = list(&argument.contents);
    let keys = match (argument.kind, &argument.expected) {
        (ArgumentKind::Scalar, _) => format!("value = {contents}"),
        (ArgumentKind::Local, _) => format!("size = {size}, local = true"),
        (ArgumentKind::Buffer, None) => format!("size = {size}, fill = {contents}"),
        (ArgumentKind::Buffer, Some(expected)) => {
            format!("size = {size}, fill = {contents}, expect = {}", list(expected))
        }
    };
    format!("    {{ name = {}, type = \"{element}\", {keys} }},\n", json!(argument.name))
}
