//! Rewrites, run on generated kernels and sizes against their originals, and as a plain spec asks for them.

use std::collections::BTreeSet;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::effort::rounds;
use crate::harness::{Sandbox, assert_contains};

const SEEDS: usize = 4;
const GUARDS: [&str; 5] = [
    "if (x >= limit) return; BODY",
    "if (x < limit) { for (int once = 0; once < 1; once++) { if (y != 2) { BODY } } }",
    "if (in[at] & 1) goto end; BODY end:;",
    "if (x > limit) out[at] = 7; else { BODY }",
    "BODY",
];
/// Each leaves a number in `sum`.
const STATEMENTS: [&str; 11] = [
    "for (int d = -radius; d <= radius; d++) sum += in[clamp(at + d, 0, COUNT - 1)];",
    "for (int d = 0; d < x % 5; d++) { if (d == radius) continue; sum ^= d * in[at]; }",
    "sum += helper(radius) + get_global_size(0) * 3 + get_global_size(2) + get_work_dim();",
    "if (sum % 7 == 0) return;",
    "atomic_add(counts + (in[at] & 3), x + y);",
    "sum += out[at] * limit;",
    "switch (x % 3) { case 0: sum++; break; case 1: sum += z; default: sum *= 3; }",
    "sum += (int)(0.25f * in[at] + radius);",
    "{ int2 pair = (int2)(x, radius); sum += pair.yx.x * get_global_id(0); }",
    "sum += GROUPED(get_local_id(0) + 5 * get_group_id(0) + get_num_groups(1) * get_local_size(0));",
    "do { sum /= radius + 1; } while (sum > 100);",
];

/// A kernel in which each work-item writes only its own element, and a spec for it.
fn generate(seed: u64) -> (String, String) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let dimensions = seed as usize % 3 + 1;
    let has_local = seed % 2 == 1;
    let local = Vec::from_iter(
        (0..dimensions).map(|_| if has_local { random.random_range(1..4) } else { 1 }),
    );
    let global = Vec::from_iter(
        local.iter().zip([23, 5, 3]).map(|(own, most)| own * random.random_range(2..=most)),
    );
    let count: usize = global.iter().product();
    let statements = STATEMENTS.choose_multiple(&mut random, 5).join("\n");
    let mut body = GUARDS[seed as usize % GUARDS.len()]
        .replace("BODY", &format!("{statements}\nout[at] = sum;"));
    if seed % 4 == 3 {
        body.insert_str(0, "local int shared[27]; shared[get_local_id(0)] = 1; barrier(CLK_LOCAL_MEM_FENCE); sum += shared[0];");
    }
    let grouped = if has_local { "value" } else { "0" };
    let [width, height] = [0, 1].map(|axis| global.get(axis).unwrap_or(&1));
    let source = format!(
        "#define COUNT {count}\n#define GROUPED(value) ({grouped})\n#define PLACE(axis) (get_global_id(axis) - get_global_offset(axis))
        int helper(int);
        int inner(void) {{ return get_global_id(1); }}
        kernel void k(global const int *in, global int *out, global int *counts, int limit, int radius) {{
            const int x = PLACE(0), y = PLACE(1), z = PLACE(2), at = (z * {height} + y) * {width} + x;
            int sum = in[at];
            {body}
        }}
        int helper(int radius) {{ return radius + inner(); }}"
    );
    let local = if has_local { format!("local = {local:?}") } else { String::new() };
    let offset = if random.random_bool(0.3) {
        format!("offset = {:?}", &[5, 1, 2][..dimensions])
    } else {
        String::new()
    };
    let spec = format!(
        "source = 'k.cl'\nkernel = 'k'\nrewrites = true\nglobal = {global:?}\n{local}\n{offset}\nargs = [
            {{ name = 'in', type = 'int', size = {count}, fill = 'random' }},
            {{ name = 'out', type = 'int', size = {count}, fill = 'random', output = true }},
            {{ name = 'counts', type = 'int', size = 4, fill = 0 }},
            {{ name = 'limit', type = 'int', value = {} }},
            {{ name = 'radius', type = 'int', value = 2 }},
        ]",
        width - width / 4
    );
    (source, spec)
}

/// Oclgrind compiles quickest.
fn on_oclgrind() -> Sandbox {
    let sandbox = Sandbox::without_drivers();
    sandbox.write("vendors/oclgrind.icd", "/usr/lib/oclgrind/liboclgrind-rt-icd.so");
    sandbox
}

#[test]
fn each_rewrite_keeps_the_answers_of_generated_kernels() {
    let sandbox = on_oclgrind();
    let mut turned_on = BTreeSet::new();
    for seed in 0..rounds(SEEDS) as u64 {
        let (source, spec) = generate(seed);
        sandbox.write("k.cl", &source);
        sandbox.write("k.toml", &spec);
        let output = sandbox.run(&format!(
            "submit tune k.toml --strategy random --trials 8 --seed {seed} --results all"
        ));
        let results = sandbox.read("all");
        for result in
            results.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap())
        {
            assert_eq!(result["status"], "pass", "{result}\n{source}\n{spec}");
            let on = result["parameters"].as_object().unwrap().iter().filter(|(name, value)| {
                let is_count = name.contains("ITEMS") || name.contains("GROUP_");
                value.as_i64() > Some(is_count.into())
            });
            turned_on.extend(on.map(|(name, _)| name.trim_start_matches("FARM_").to_owned()));
        }
        assert_contains(output.exits(0).stdout, "winner (answer unchanged");
    }
    let all = "CONSTANTS FIXED_GROUP GROUP_X GROUP_Y GROUP_Z ITEMS_X ITEMS_Y ITEMS_Z RESTRICT SPREAD_X SPREAD_Y SPREAD_Z SWAP TOGETHER UNROLL";
    assert_eq!(turned_on.iter().join(" "), all);
}

#[test]
fn a_first_spec_proposes_rewrites_and_its_winner_must_keep_every_bit() {
    let sandbox = Sandbox::with_faults("source miscompile fabs(=>-fabs( if=FARM_ITEMS_X_2$")
        .with_one_worker();
    let source = "kernel void k(global const float *in, global float *out, int n) {
        const int i = get_global_id(0);
        if (i < n) out[i] = i % 2 ? in[i] : 0.0f*fabs(in[i]);
    }";
    sandbox.write("k.cl", source);
    sandbox.run("new k.cl --out k.toml").exits(0);
    let tune = |flags: &str| sandbox.run(&format!("submit tune k.toml --shape N=1001 {flags}"));
    assert_contains(tune("--fixed FARM_GROUP_X=16,FARM_ITEMS_X=2").exits(1).stdout, "out[0] is -0");
    tune("--fixed FARM_GROUP_X=16,FARM_ITEMS_X=4").exits(0);
    let files = sandbox.json("export last --out tuned");
    let exported = sandbox.read(files[0].as_str().unwrap());
    assert_contains(&exported, "global size: [256] = [round_up(ceil_div(farm_size_x, 4), 16)]");
    assert_contains(&exported, "    if (i < n) out[i] = i % 2 ? in[i] : 0.0f * fabs(in[i]);\n");
    assert_contains(
        sandbox.run("export last --format header").exits(2).stderr,
        "export it with --format cl",
    );

    // Fast math needs a tolerance.
    assert_contains(
        tune("--fixed FARM_MATH=-cl-mad-enable").exits(2).stderr,
        "no parameter `FARM_MATH`",
    );
    sandbox.edit(
        "k.toml",
        "rewrites = true",
        "rewrites = ['Fast-Math', 'group']\ntolerance = { ulp = 2 }",
    );
    tune("--fixed FARM_MATH=-cl-mad-enable").exits(0);
    sandbox.edit("k.toml", "'group'", "'groups'");
    assert_contains(tune("").exits(2).stderr, "unknown rewrite `groups`");

    sandbox.edit("k.toml", "'groups'", "'group'");
    sandbox.write("k.cl", source.replace("i % 2", "i % __LINE__"));
    assert_contains(tune("").exits(0).stdout, "the kernel keeps its source: it uses `__LINE__`");
}
