//! Oclgrind's check of a winner: it needs no flag and no small problem, and drops no right kernel.

use crate::harness::{Sandbox, assert_contains};

/// The budget gives Oclgrind time enough on a busy machine.
const TUNE: &str = "submit tune k.toml --budget 20m";

/// `body` has `x`, whose elements are all 1, and must make all of `y` 2.
fn sandbox(size: usize, body: &str) -> Sandbox {
    let sandbox = Sandbox::new().with_one_worker().with_oclgrind();
    sandbox.write(
        "k.cl",
        format!(
            "kernel void k(global const int *x, global int *y, global int *spare) {{
                local int tile[32];
                const int i = get_global_id(0), l = get_local_id(0);
                {body}
            }}"
        ),
    );
    sandbox.write(
        "k.toml",
        format!(
            "source = 'k.cl'\nkernel = 'k'\nglobal = ['N']\nlocal = [32]\nproblem.N = {size}
            parameters.UNREAD = [1]
            args = [{{ name = 'x', type = 'int', size = 'N', fill = 1 }},
                {{ name = 'y', type = 'int', size = 'N', expect = 2 }},
                {{ name = 'spare', type = 'int', size = 'N', fill = 0 }}]"
        ),
    );
    sandbox
}

#[test]
fn a_missing_barrier_is_found_with_no_flag_in_a_problem_too_large_to_simulate() {
    let sandbox = sandbox(1 << 21, "tile[l] = x[i]; y[i] = tile[l] + tile[0];");
    sandbox.run(&format!("{TUNE} --no-sanitize")).exits(0);
    assert_contains(
        sandbox.run(TUNE).exits(1).stdout,
        "Read-write data race at local memory, in kernel `k` at line 4, for N=2097152",
    );
}

#[test]
fn a_race_between_neighbouring_groups_is_found_too() {
    let sandbox = sandbox(1 << 16, "spare[i] = 0; y[i] = 2 * x[i] + spare[i ^ 32];");
    assert_contains(sandbox.run(TUNE).exits(1).stdout, "data race at global memory");
}

#[test]
fn a_race_between_rounds_is_found_though_the_small_problem_has_only_one() {
    let body = "int sum = 0;
        for (int turn = 0; turn < N / 4096 + 1; turn++) {
            tile[l] = x[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            sum += tile[31 - l];
        }
        y[i] = 2 * sum / (N / 4096 + 1);";
    let sandbox = sandbox(1 << 14, body);
    assert_contains(sandbox.run(TUNE).exits(1).stdout, "data race at local memory");
}

#[test]
fn a_kernel_too_heavy_to_simulate_is_checked_in_the_first_rounds_of_its_loops() {
    let body = "int sum = 0, turn = 0;
        do {
            tile[l] = x[i];
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int k = 0; k < 200; k++) sum += tile[k % 32];
            barrier(CLK_GLOBAL_MEM_FENCE | CLK_LOCAL_MEM_FENCE);
        } while (++turn < 500);
        y[i] = sum / turn / 100;";
    let sandbox = sandbox(512, body);
    assert_contains(sandbox.run("submit tune k.toml").exits(0).stdout, "the first rounds of loops");
}

#[test]
fn a_fault_that_only_a_derived_problem_has_drops_nothing() {
    let body =
        "y[i] = x[i] + x[get_global_size(0) == N && get_num_groups(0) == N / 32 ? 60000 : -1];";
    let sandbox = sandbox(1 << 16, body);
    assert_contains(sandbox.run(TUNE).exits(0).stdout, "on the first work-groups, for N=65536");
}

#[test]
fn an_oclgrind_that_does_not_start_fails_only_a_job_that_insists() {
    let mut sandbox = sandbox(64, "y[i] = 2 * x[i];");
    sandbox.set_env("FARM_OCLGRIND", sandbox.path("k.cl"));
    sandbox.run(TUNE).exits(0);
    assert_contains(
        sandbox.run(&format!("{TUNE} --sanitize")).exits(1).stdout,
        "the winner was not sanitized: Oclgrind does not start",
    );
}

#[test]
fn common_idioms_pass_and_a_fault_beside_them_is_still_found() {
    let sandbox = Sandbox::new().with_one_worker().with_oclgrind();
    sandbox.write(
        "k.cl",
        "void add(volatile global float *total, float part) {
            float old = *total;
            while (atomic_cmpxchg((volatile global int *)total, as_int(old), as_int(old + part)) != as_int(old))
                old = *total;
        }
        kernel void k(read_only image2d_t picture, global float *total, global float3 *spare) {
            local float tile[16];
            const int i = get_global_id(0), l = get_local_id(0);
            if (FAULT != 2) tile[l] = read_imagef(picture, (int2)(l, i / get_image_width(picture))).x;
            add(total, ((float16)read_imagef(picture, (int2)(l, 0)).x).hi.s3);
            struct body { float3 place; float mass; } own;
            local struct body bodies[16];
            own.place = l;
            own.mass = 1;
            bodies[l] = own;
            float4 colour;
            colour.x = i * bodies[l].mass;
            spare[i] += (float3)(fmax(colour, 1).x, 2, FAULT == 1 ? *total : tile[l]);
        }",
    );
    sandbox.write(
        "k.toml",
        "source = 'k.cl'\nparameters.FAULT = [0, 1, 2]
        args = [{ name = 'picture', type = 'float', image = { size = [16, 4], order = 'RGBA' }, fill = 1 },
            { name = 'total', type = 'float', size = 1, fill = 0, expect = 64 },
            { name = 'spare', type = 'float', size = 256, fill = 0 }]
        steps = [{ fill = 'spare', value = 3 },
            { kernel = 'k', global = [64], local = [16], args = ['picture', 'total', 'spare'] }]",
    );
    let tune = |fault| sandbox.run(&format!("submit tune k.toml --sanitize --fixed FAULT={fault}"));
    tune(0).exits(0);
    assert_contains(tune(1).exits(1).stdout, "Read-write data race at global memory");
    assert_contains(tune(2).exits(1).stdout, "Uninitialized value written to global memory");
}
