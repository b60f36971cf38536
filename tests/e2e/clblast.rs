//! Tuning the installed CLBlast's own kernel.

use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_contains};

/// Two small configurations, one of each of the kernel's variants.
const BOTH_VARIANTS: &str = "--strategy exhaustive --where 'MWG == 16 && NWG == 32 && MDIMC == 8 && NDIMC == 8' \
    --where 'MDIMA == 8 && NDIMB == 8 && KWG <= 16 && KREG == 1 && VWM * VWN == 1 && SA + SB + STRM + STRN == 0'";

fn sandbox() -> Sandbox {
    let mut sandbox = Sandbox::with_stock_pocl().with_one_worker();
    // Optimising the library's kernels would be half of these tests' time.
    sandbox.set_env("POCL_EXTRA_BUILD_FLAGS", "-cl-opt-disable");
    sandbox
}

#[test]
fn winner_is_confirmed_through_the_library_and_exported_for_it() {
    let sandbox = sandbox();
    let job = sandbox
        .json(&format!("submit tune-xgemm --kernel clblast -m 100 -n 256 -k 64 {BOTH_VARIANTS}"));
    let shape = &job["classes"][0]["shapes"][0];
    // The third is the library's shipped configuration.
    assert_eq!(job["classes"][0]["counts"], json!({ "pass": 3 }));
    assert_eq!(shape["problem"]["M"], 128);
    assert!(shape["gain"].as_f64().unwrap() >= 1.0);
    assert!(sandbox.results("last").iter().any(|result| result["parameters"]["GEMMK"] == 1));
    let all = sandbox.run("results last --all --json").exits(0).lines();
    let check = all.iter().rfind(|result| result["stage"] == "check").unwrap();
    assert_eq!(
        (&check["status"], &check["parameters"]),
        (&json!("pass"), &shape["winner"]["parameters"])
    );

    sandbox.run("export last --format clblast").exits(0);
    let entry: Value = sandbox.read("clblast_xgemm_1_32.json").parse().unwrap();
    assert_eq!(
        [&entry["arg_n"], &entry["arg_alpha"], &entry["clblast_device_type"]],
        ["256", "2.00", "CPU"]
    );
    assert_eq!(entry["results"][0]["parameters"]["PRECISION"], 32);
    assert_eq!(entry["results"][0]["time"], shape["winner"]["time_ms"]);

    let snippet =
        sandbox.json("export last --format clblast-override")[0].as_str().unwrap().to_owned();
    let function = snippet.trim_start_matches("./").trim_end_matches(".c").replace('-', "_");
    let program = format!(
        "#define CL_TARGET_OPENCL_VERSION 120\n#include \"{snippet}\"
        int main(void) {{
            cl_platform_id platform;
            cl_device_id device;
            clGetPlatformIDs(1, &platform, NULL);
            clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
            return farm_apply_{function}(device) != CLBlastSuccess;
        }}"
    );
    sandbox.write("apply.c", program);
    sandbox.run_program("sh -c 'cc -Wall -Werror apply.c -lclblast -lOpenCL && ./a.out'").exits(0);
}

#[test]
fn complex_double_goes_through_the_library_too() {
    let job = sandbox()
        .json("submit tune-xgemm --kernel clblast --precision 6464 --shape 128x128x32 --trials 1");
    assert_eq!((&job["name"], &job["state"]), (&json!("clblast-zgemm"), &json!("succeeded")));
}

#[test]
fn missing_library_or_precision_is_reported() {
    let sandbox = Sandbox::new();
    assert_contains(
        sandbox.run("submit tune-xgemm --kernel clblast --precision half").exits(2).stderr,
        "lacks cl_khr_fp16",
    );
    sandbox.write("config.toml", "agent.clblast = 'elsewhere/libclblast.so'");
    assert_contains(
        sandbox.run("submit tune-xgemm --kernel clblast").exits(2).stderr,
        "CLBlast is not installed",
    );
}
