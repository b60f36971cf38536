//! The examples, the manual's first specs, and the tutorial, run as a reader would.

use std::path::{Path, PathBuf};

use serde_json::json;

use crate::harness::{Sandbox, assert_contains};

pub fn project() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new().with_one_worker();
    sandbox.run_program(&format!("cp -r '{}' .", project().join("examples").display())).exits(0);
    sandbox
}

#[test]
fn every_example_spec_has_a_verified_winner() {
    let (sandbox, mut tuned) = (sandbox(), 0);
    for folder in std::fs::read_dir(sandbox.path("examples")).unwrap() {
        let name = folder.unwrap().file_name().into_string().unwrap();
        if !["README.md", "suite", "sweep", "scale", "python", "levels", "pixels"].contains(&&*name)
        {
            let job = sandbox.json(&format!("submit tune examples/{name}/{name}.toml --trials 1"));
            assert_eq!(job["classes"][0]["counts"], json!({ "pass": 1 }), "{name}");
            tuned += 1;
        }
    }
    assert_eq!(tuned, 7);
}

#[test]
fn example_sweep_runs_the_example_suite_and_is_clean() {
    let sandbox = sandbox();
    sandbox.run("sweep add examples/sweep/nightly.toml").exits(0);
    assert_contains(sandbox.run("sweep run nightly").exits(0).stdout, "3 pass");
}

#[test]
fn manual_opens_its_formats_with_the_examples_own_files() {
    for (page, file) in [
        ("specs", "scale/scale"),
        ("arguments", "smooth/smooth"),
        ("suites", "suite/suite"),
        ("tutorial-farm", "sweep/nightly"),
    ] {
        let read = |path: String| std::fs::read_to_string(project().join(path)).unwrap();
        assert_contains(read(format!("docs/{page}.md")), &read(format!("examples/{file}.toml")));
    }
}

#[test]
fn tutorial_leads_from_a_kernel_to_a_winner_in_a_program() {
    let sandbox = sandbox();
    let new = "new examples/scale/scale.cl --kernel scale --out mine.toml";
    assert_eq!(sandbox.json(new)["parameters"], json!(["STEP", "GROUP"]));
    assert_contains(sandbox.run(new).exits(2).stderr, "mine.toml exists already");
    let narrowed = "--where 'GROUP == 64 && STEP < 4'";
    let job = sandbox.json(&format!("submit tune mine.toml {narrowed}"));
    assert_eq!(job["classes"][0]["counts"], json!({ "pass": 2 }));

    sandbox.run(&format!("submit tune examples/scale/scale.toml {narrowed}")).exits(0);
    let files = sandbox.json("export last --out tuned");
    sandbox.run_program("cc examples/scale/main.c -o main -lOpenCL").exits(0);
    let main = format!("./main {}", files[0]);
    assert_eq!(sandbox.run_program(&main).exits(0).stdout, "1048575 became 2097150\n");
}

#[test]
fn first_spec_for_images_and_a_struct_runs_unedited() {
    let sandbox = sandbox();
    let source = "examples/blur/blur.cl";
    assert_contains(
        sandbox.run(&format!("new {source} --out a")).exits(2).stderr,
        "blur_along, blur_plainly",
    );
    sandbox
        .run(&format!("new {source} --kernel blur_along --out examples/sort/mine.toml"))
        .exits(0);
    sandbox.run("submit tune examples/sort/mine.toml --trials 1 --shape W=64,H=32").exits(0);
}
