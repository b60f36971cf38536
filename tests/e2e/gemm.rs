//! The built-in GEMM: its precisions, layouts and cut blocks, and the C function that launches it.

use serde_json::{Value, json};

use crate::harness::{Cluster, Sandbox, assert_contains, fixture};

#[test]
fn builtin_gemm_is_right_in_every_precision_on_an_odd_shape() {
    let sandbox = Cluster::new(Sandbox::with_stock_pocl().with_one_worker());
    let _agent = sandbox.agent("a");
    for precision in ["half", "32", "double"] {
        let job = sandbox.json(&format!(
            "submit tune-xgemm -m 67 -n 45 -k 33 --beta -0.5 --precision {precision} --trials 2"
        ));
        let (class, shape) = (&job["classes"][0], &job["classes"][0]["shapes"][0]);
        assert_eq!(class["counts"], json!({ "pass": 2 }));
        let flops = shape["winner"]["gflops"].as_f64().unwrap()
            * shape["winner"]["time_ms"].as_f64().unwrap()
            * 1e6;
        assert!((flops - 2.0 * 67.0 * 45.0 * 33.0).abs() < 1.0, "{flops}");
        assert!(shape["gain"].as_f64().unwrap() >= 1.0);
        let all = sandbox.run("results last --all --json").exits(0).lines();
        assert!(all.iter().any(|result| result["stage"] == "check" && result["status"] == "pass"));
    }
}

#[test]
fn gemm_winner_that_is_wrong_on_another_shape_is_not_reported() {
    // Only the checks read back 37 by 131 floats.
    let sandbox = Sandbox::with_faults("read garble if=bytes=19388$");
    let report = sandbox.run("submit tune-xgemm --shape 64x64x64 --trials 1").exits(1).stdout;
    assert_contains(&report, "no finalist passed its final checks");
    assert!(!report.contains("winner ("), "{report}");
    sandbox.run("export last").exits(1);
    // Its pass in the search is not taken over either.
    assert_eq!(sandbox.run("retry last --json").exits(1).json()["classes"][0]["reused"], 0);
}

#[test]
fn exported_function_is_right_for_transposed_padded_batches_with_cut_blocks() {
    let sandbox = Sandbox::new().with_one_worker();
    let layout = "--transpose-a --transpose-b --lda 50 --ldb 300 --ldc 41 --batch 2 --stride-b 0";
    sandbox
        .run(&format!("submit tune-xgemm --shape 45x40x300 {layout} --fixed SPLIT=1,WAVES=2"))
        .exits(0);
    let header = &sandbox.json("export last --format c")[0];
    sandbox.write("user.c", fixture("gemm_user.c"));
    let build = format!("cc -O1 -Wall -Wextra -Werror -include {header} user.c -lOpenCL");
    sandbox.run_program(&build).exits(0);
    sandbox.run_program("./a.out").exits(0);
}

#[test]
fn winner_with_cut_blocks_is_still_exported_with_the_plain_kernel_and_its_sizes() {
    let sandbox = Sandbox::new().with_one_worker();
    let job = sandbox.json("submit tune-xgemm --shape 100x70x900 --fixed SPLIT=2,WAVES=2");
    let shape = &job["classes"][0]["shapes"][0];
    assert_eq!(shape["winner"]["steps"][1]["name"], "gemm_sum");
    assert_eq!(shape["problem"].get("PLAIN"), None);
    let files = sandbox.json("export last");
    let launch: Value = sandbox.read(files[1].as_str().unwrap()).parse().unwrap();
    assert_eq!((&launch["kernel"], &launch["global"]), (&json!("gemm"), &json!([2, 2])));
    assert_contains(sandbox.read(files[0].as_str().unwrap()), "#define PLAIN 1");
}

#[test]
fn layouts_that_overlap_and_impossible_problems_are_refused() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--lda 29", "29 is less than a row of A, which has K=30 elements"),
        ("--transpose-b --ldb 20", "K=30"),
        ("--batch 2 --stride-c 0", "0 is less than one C, which takes 200 elements"),
        ("--batch 2 --stride-a 299", "takes 300 elements"),
        ("--shape 0x4x4", "M must be 1 or more"),
        ("--shape M=8,PRECISION=64", "with --precision"),
        ("--alpha 1e39", "ALPHA is too large"),
        ("--fixed SPLIT=1", "breaks a constraint: (SPLIT == 0) == (WAVES == 0)"),
    ] {
        let refused = sandbox.run(&format!("submit tune-xgemm --shape 10x20x30 {flags}")).exits(2);
        assert_contains(refused.stderr, cause);
    }
}

#[test]
fn best_keeps_the_winners_of_every_layout_and_each_can_be_sanitized() {
    let sandbox = Sandbox::new().with_one_worker().with_oclgrind();
    for flags in ["--batch 3 --no-sanitize", "--sanitize", "--alpha 1 --no-sanitize"] {
        sandbox.run(&format!("submit tune-xgemm --shape 32x32x32 {flags} --fixed")).exits(0);
    }
    let best = sandbox.run("best").exits(0).stdout;
    assert_eq!(best.matches("M=32").count(), 3, "{best}");
    assert!(!best.contains("has changed"), "{best}");
}
