//! `farm export --format header`, in a C program.

use farm_model::Limits;
use farm_spec::winners::{DeviceName, Winners};

use crate::examples::sandbox;
use crate::harness::{Sandbox, assert_contains};

const FLAGS: &str = "-Wall -Wextra -Werror -I. -lOpenCL -lm";

#[test]
fn example_takes_the_nearest_valid_winner_on_two_drivers_and_a_fallback_on_a_third() {
    let mut sandbox = sandbox();
    sandbox.add_system_driver("rusticl");
    sandbox.set_env("RUSTICL_ENABLE", "llvmpipe");
    // The objective makes the winners certain: the largest group that divides each size.
    let spec = sandbox.read("examples/scale/scale.toml") + "[metrics]\nwidth = 'GROUP'";
    sandbox.write("examples/scale/scale.toml", spec);
    let job = sandbox.json("submit tune examples/scale/scale.toml --where 'STEP == 1 && GROUP != 64' --shape N=96 --shape N=4096 --objective max:width");
    assert_eq!(job["classes"].as_array().unwrap().len(), 2);
    assert_eq!(sandbox.json("export last --format header").as_array().unwrap().len(), 2);

    sandbox
        .run_program(&format!(
            "cc -std=c99 -pedantic examples/scale/any_size.c -o any_size {FLAGS}"
        ))
        .exits(0);
    sandbox.write("vendors/oclgrind.icd", "/usr/lib/oclgrind/liboclgrind-rt-icd.so");
    let printed =
        sandbox.run_program("./any_size examples/scale/scale.cl 2048 4128 100").exits(0).stdout;
    for (role, times) in [("winner", 2), ("fallback", 1)] {
        let lines = format!(
            "  2048: the last became 4094, with -DN=2048 -DGROUP=128 -DSTEP=1, the {role} for N=4096
  4128: the last became 8254, with -DN=4128 -DGROUP=32 -DSTEP=1, the {role} for N=96
  100: no winner is valid\n"
        );
        assert_eq!(printed.matches(&lines).count(), times, "{printed}");
    }
}

#[test]
fn header_and_json_agree_on_every_operator() {
    let sandbox = Sandbox::new();
    let constraints = "constraints = ['(COUNT - 99) / 7 % 3 != -1', 'COUNT // 5 in [409, 12, 44] or COUNT & 64', \
        'min(COUNT, 900) ** 2 >> 3 > 1000 | 1', 'WORD != \"long\" && COUNT * SHARE / 2 != 24 ? 1 : 1 / 0']";
    sandbox.edit(
        "shift.toml",
        "timeout",
        &format!("{constraints}\noptions = '-DTEXT={{SHARE}}%'\nround_up = true\ntimeout"),
    );
    sandbox.edit("shift.toml", "COUNT = 2048", "COUNT = 2048\nSHARE = 0.5\nWORD = 'short'");
    sandbox.run("submit tune shift.toml --trials 1").exits(0);
    sandbox.run("export last --format header").exits(0);
    sandbox.write(
        "list.cpp",
        r#"#define CL_TARGET_OPENCL_VERSION 120
        #include <CL/cl.h>
        #include "shift-winners.h"
        int main() {
            cl_platform_id platform; cl_device_id device; shift_choice choice;
            clGetPlatformIDs(1, &platform, NULL); clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
            if (shift_choose(device, {2048, 0.5, "long"}, &choice)) return 1;
            for (int count = -2; count < 300; count++)
                if (shift_choose(device, {count, 0.5, "short"}, &choice)) printf("%d:%zu ", count, choice.launch.global[0]);
            fprintf(stderr, "%s", shift_choose(device, {2048, 0.25, "short"}, &choice) ? choice.options : "");
        }"#,
    );
    sandbox.run_program(&format!("c++ list.cpp -o list {FLAGS}")).exits(0);
    let listed = sandbox.run_program("./list").exits(0);
    assert_contains(&listed.stderr, "-DWORD=short -DMARK=0 -DTEXT=2.50000000000000000e-01%");

    let winners: Winners = serde_json::from_str(&sandbox.read("shift-winners.json")).unwrap();
    let limits: Limits =
        serde_json::from_value(sandbox.json("devices")[0]["limits"].clone()).unwrap();
    let valid = (-2..300).filter_map(|count| {
        let problem = serde_json::from_value(
            serde_json::json!({ "COUNT": count, "SHARE": 0.5, "WORD": "short" }),
        )
        .unwrap();
        Some(format!(
            "{count}:{} ",
            winners.choose(&DeviceName::default(), &limits, &problem).unwrap()?.global_size[0]
        ))
    });
    assert_eq!(listed.stdout, valid.collect::<String>());
    assert_contains(&listed.stdout, "95:96 97:128 ");
}

#[test]
fn winner_is_valid_only_where_each_of_its_steps_can_launch() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "fold.cl",
        "kernel void fold(global int *x, local int *spare) { x[get_global_id(0)] = 7; }",
    );
    sandbox.write(
        "fold.toml",
        "source = 'fold.cl'
        problem = { N = 32 }
        parameters = { GROUP = [4] }
        args = [
            { name = 'x', type = 'int', size = 'N', expect = 7 },
            { name = 'spare', type = 'int', size = 'N == 16 ? LOCAL_MEM_SIZE : 1', local = true },
        ]
        steps = [
            { set = { n = 'N' } },
            { while = 'n >= GROUP', index = 't', steps = [
                { kernel = 'fold', global = ['n'], local = ['GROUP'], when = 't != 1' },
                { set = { n = 'n / 2' } },
            ] },
        ]",
    );
    sandbox.run("submit tune fold.toml").exits(0);
    sandbox.run("export last --format header").exits(0);
    sandbox.write(
        "list.c",
        r#"#define CL_TARGET_OPENCL_VERSION 120
        #include <CL/cl.h>
        #include "fold-winners.h"
        int main(void) {
            cl_platform_id platform; cl_device_id device; struct fold_choice choice;
            clGetPlatformIDs(1, &platform, NULL); clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
            for (struct fold_problem problem = {4}; problem.N <= 40; problem.N++)
                if (fold_choose(device, problem, &choice)) printf("%lld ", problem.N);
        }"#,
    );
    sandbox.run_program(&format!("cc -std=c99 -pedantic list.c -o list {FLAGS}")).exits(0);
    // The second round launches nothing, the third has a quarter of N, and 16 lacks local memory.
    assert_eq!(sandbox.run_program("./list").exits(0).stdout, "4 8 12 32 ");

    let winners: Winners = serde_json::from_str(&sandbox.read("fold-winners.json")).unwrap();
    let limits: Limits =
        serde_json::from_value(sandbox.json("devices")[0]["limits"].clone()).unwrap();
    let is_valid = |size: &i64| {
        let problem = [("N".into(), (*size).into())].into();
        winners.choose(&DeviceName::default(), &limits, &problem).unwrap().is_some()
    };
    assert_eq!(Vec::from_iter((4..=40).filter(is_valid)), [4, 8, 12, 32]);
}
