//! What is legal. tests/e2e/rewrites.rs runs the rewritten kernels against their originals.

use super::*;
use crate::syntax::Unreadable;

const HEAD: &str = "kernel void k(global float *x, global int *n, int r, float f)";

fn facts() -> Facts {
    let scalars =
        vec![None, None, Some(2_i32.to_le_bytes().into()), Some(0.5_f32.to_le_bytes().into())];
    Facts { dimensions: 2, local: Local::Fixed(vec![8, 8]), scalars, ..Facts::default() }
}

fn with(before: &str, body: &str, facts: &Facts) -> Result<Rewritten, Obstacle> {
    let source = format!("{before}\n{HEAD} {{ int i = get_global_id(0);\n{body}\n}}");
    rewrite(&source, "k", &Macros::default(), facts, &Rewrite::ALL)
}

fn obstacle_to(rewrite: Rewrite, done: &Rewritten) -> Option<Obstacle> {
    done.ruled_out.iter().find(|(own, _)| *own == rewrite).map(|(_, why)| why.clone())
}

#[test]
fn whatever_ties_work_items_together_keeps_the_launch_as_it_is() {
    use Obstacle::*;
    for (before, body, tie, allows_restrict) in [
        ("", "if (i > r) return; x[i] = x[get_group_id(1)];", None, true),
        ("", "atomic_add(n, i);", None, true),
        ("void f() { barrier(CLK_GLOBAL_MEM_FENCE); }", "x[i] = 1;", None, true),
        ("void g() { barrier(CLK_GLOBAL_MEM_FENCE); }", "g();", Some(Barrier), false),
        ("", "mem_fence(CLK_GLOBAL_MEM_FENCE);", Some(Barrier), false),
        ("", "local int t[8]; t[0] = i;", Some(LocalMemory), true),
        ("", "constant int t[2] = {1, 2}; n[i] = t[i & 1];", Some(ConstantMemory), true),
        ("", "n[i] = sub_group_reduce_add(i);", Some(Collectives), false),
        ("", "x[atomic_inc(n)] = i;", Some(Atomics), false),
        ("", "i = ({ atomic_inc(n); });", Some(Atomics), false),
        ("", "n[i] = (get_global_id)(0);", Some(UnknownFunction("".into())), false),
        ("", "n[i] = get_global_size(3);", Some(ComputedDimension), true),
        ("", "atomic_xchg(n, i);", Some(Atomics), false),
        ("", "while (!*(volatile global int *)n) {}", Some(Volatile), false),
        ("", "asm volatile(\"mov.u32 %0, %%tid.x;\" : \"=r\"(i));", Some(Assembly), false),
        (
            "",
            "n[i] = __nvvm_read_ptx_sreg_tid_x();",
            Some(UnknownFunction("__nvvm_read_ptx_sreg_tid_x".into())),
            false,
        ),
        ("kernel void g(global int *n) {}", "g(n);", Some(CallsKernel), true),
        ("", "n[i] = get_global_id(r);", Some(ComputedDimension), true),
    ] {
        let done = with(before, body, &facts()).unwrap();
        assert_eq!(done.takes_sizes, tie.is_none(), "{body}");
        for rewrite in [Rewrite::Group, Rewrite::Items, Rewrite::Swap] {
            assert_eq!(obstacle_to(rewrite, &done), tie, "{body}");
        }
        assert_eq!(done.source.contains("restrict"), allows_restrict, "{body}");
    }
    let overlapping = with("", "x[i] = 1;", &Facts { may_overlap: true, ..facts() }).unwrap();
    assert_eq!(obstacle_to(Rewrite::Restrict, &overlapping), Some(Overlap));
    let varying = with("", "x[get_group_id(0)] = 1;", &Facts { local: Local::Varies, ..facts() });
    assert_eq!(obstacle_to(Rewrite::Items, &varying.unwrap()), Some(GroupIds));
}

#[test]
fn a_kernel_that_a_copy_cannot_stand_in_for_keeps_its_source() {
    let deep = format!("i = {}1{};", "(".repeat(200), ")".repeat(200));
    let long = format!("i = {}1;", "- ".repeat(3_000));
    for (before, body, why) in [
        ("global int count;", "count++;", Obstacle::LastingVariable),
        ("const global int *global last;", "last = n;", Obstacle::LastingVariable),
        ("", "static global int count; count++;", Obstacle::LastingVariable),
        ("", "printf(\"%d\", i);", Obstacle::Prints),
        ("", "#ifdef __NV_CL_C_VERSION\nn[i] = 1;\n#endif", Unreadable::DriverMacros.into()),
        (
            "#ifndef M_PI_F\n#define M_PI_F 3\n#endif",
            "x[i] = M_PI_F;",
            Unreadable::DriverMacros.into(),
        ),
        (
            "#ifndef INT_MAX\n#define INT_MAX 9\n#endif",
            "i = INT_MAX;",
            Unreadable::DriverMacros.into(),
        ),
        ("#if 4u - 5 > 0\n#endif", "", Unreadable::Directive("#if 4u - 5 > 0".into()).into()),
        ("int farm_size_x();", "", Obstacle::TakenName("farm_size_x".into())),
        ("", "n[i] = __LINE__;", Unreadable::Unportable("__LINE__".into()).into()),
        ("#include <a.h>", "", Unreadable::Directive("#include < a . h >".into()).into()),
        ("", "i = = 1;", Unreadable::Syntax("; i = = 1 ; }".into()).into()),
        ("", &deep, Unreadable::TooLarge.into()),
        ("", &long, Unreadable::TooLarge.into()),
    ] {
        assert_eq!(with(before, body, &facts()).err(), Some(why), "{body:.80}");
    }
    let left_to_driver = Facts { local: Local::LeftToDriver, ..facts() };
    assert_eq!(
        with("", "n[i] = get_local_id(0);", &left_to_driver).err(),
        Some(Obstacle::UnknownGroup)
    );
    assert!(
        with(
            "constant int t[] = {1}; const sampler_t s = 0; int g(int);",
            "n[i] = g(t[s]);",
            &facts()
        )
        .is_ok()
    );
}

#[test]
fn the_deepest_code_that_is_read_fits_the_stack() {
    let nested = format!("i = {}1{};", "abs((int)(".repeat(48), "))".repeat(48));
    for (step, count) in
        [("- ", 1_900), ("i = ", 900), ("r ? 1 : ", 450), ("if (r) i++; else ", 1_000)]
    {
        assert!(with("", &(step.repeat(count) + "i;"), &facts()).is_ok(), "{step}");
    }
    assert!(with("", &nested, &facts()).is_ok());
}

#[test]
fn a_scalar_is_a_constant_only_where_no_real_depends_on_it() {
    for (before, body, count) in [
        ("", "x[i * r] = *(x + r) * f; n[i] = i / r;", 3),
        ("", "x[i] = x[i + r] / r;", 1),
        ("", "int w = 2 * r + 1; x[i] /= w;", 0),
        ("", "int t[1] = {r}; x[i] = sqrt((float)t[0]);", 0),
        ("float g(int a) { return 1.0f / a; }", "x[i] = g(r);", 0),
        ("int g(int a) { return a; }", "x[i] = x[i] * g(r);", 0),
        ("typedef float4 real;", "real v = r; x[i] = v.x;", 0),
        ("", "float s = 0; for (int d = -r; d <= r; d++) s += x[i + d]; x[i] = s;", 2),
        ("", "float s = 0; for (int d = 0; d <= r; d++) s += exp((float)d); x[i] = s;", 0),
        ("constant float t[] = {1.1f, 1.2f, 1.3f};", "x[i + r] += t[r] * t[r - 1];", 1),
        ("", "float e = x[0]; if (r == 2) e = 1.7f; x[i] += e * e;", 0),
        ("", "float e = r == 2 ? 1.7f : x[0]; x[i] += e * e;", 0),
        (
            "float g(int a) { switch (a) { case 2: return 1.7f; } return 0; }",
            "x[i] += g(r) * 1.3f;",
            0,
        ),
        ("", "if (i < r) { float e = x[i]; x[i] = e * f; }", 1),
        ("", "r++; n[i] = r;", 0),
        ("", "n[i] = r; { int r = 1; n[0] = r; }", 0),
        ("", "int *p = &r; *p = 1; n[i] = r;", 0),
    ] {
        let done = with(before, body, &facts()).unwrap();
        let code =
            done.source.split("void k_item").nth(1).unwrap().split("always_inline").next().unwrap();
        assert_eq!(code.matches("FARM_VALUE_OF_").count(), count, "{body}");
    }
    let with_tolerance =
        with("", "x[i] = x[i] * f / r;", &Facts { may_round: true, ..facts() }).unwrap();
    assert_eq!(with_tolerance.constants, [(2, 1), (3, 1)]);
    assert_eq!(with_tolerance.parameters.last().unwrap().name, names::MATH);
}

#[test]
fn only_inner_loops_without_a_hint_a_barrier_or_a_real_counter_are_unrolled() {
    for (body, count) in [
        ("for (int a = 0; a < r; a++) for (int b = 0; b < r; b++) x[i] += x[a + b];", 1),
        ("#pragma unroll 2\nfor (int a = 0; a < r; a++) n[i] += a;", 0),
        ("__attribute__((opencl_unroll_hint(2))) for (int a = 0; a < r; a++) n[i] += a;", 0),
        ("for (int a = 0; a < r; a++) barrier(0);", 0),
        ("for (int a = 0; a < r; a++) x[i] += a;", 0),
    ] {
        let source = with("", body, &facts()).unwrap().source;
        assert_eq!(source.matches("#pragma unroll FARM_UNROLL").count(), count, "{body}");
    }
}

#[test]
fn the_driver_confirms_each_branch_that_rests_on_a_guess() {
    let before =
        "#define OWN 010\n#if OWN == 8 && !defined(min)\n#define V 1\n#endif\n#ifdef OWN\n#endif
        #ifndef M_LN2\n#define M_LN2 1\n#endif\n#ifdef __NV\n#endif\n#if __OPENCL_VERSION__ == 200\n#undef V\n#endif";
    let source = with(before, "n[i] = V;", &facts()).unwrap().source;
    let guard =
        "#if (!(010 == 8 && ! defined(min))) \\\n    || (__OPENCL_VERSION__ == 200)\n#error";
    assert!(source.starts_with(guard) && source.contains("n[i] = 1;"), "{source}");
}

#[test]
fn a_call_in_brackets_of_its_own_is_replaced_within_them() {
    let before = "int g(int a) { return (get_global_id(1)); }";
    let source = with(before, "n[i] = (g(2));", &facts()).unwrap().source;
    assert!(
        source.contains("return (farm_place_y);") && source.contains("(g(2, farm_place_x,"),
        "{source}"
    );
}
