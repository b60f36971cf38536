//! Jobs that are dear to plan: they end, and meanwhile nobody else waits for them.

use crate::harness::{Cluster, Sandbox};

const PRODUCT: &str = "P0 * P1 * P2 * P3 * P4 * P5 * P6 * P7 * P8 * P9 * P10 * P11";

/// 6¹² combinations, which no test could walk.
fn write_sparse(sandbox: &Sandbox, constraint: &str) {
    let parameters: String = (0..12).map(|n| format!("P{n} = [1, 2, 4, 8, 16, 32]\n")).collect();
    let spec = sandbox.read("shift.toml").replace("MARK = [0, 1, 2, 3]", &parameters);
    sandbox.write("sparse.toml", format!("constraints = ['{constraint}']\n{spec}"));
}

#[test]
fn sparse_space_is_searched_to_its_end_for_each_shape() {
    let sandbox = Sandbox::new();
    write_sparse(&sandbox, &format!("{PRODUCT} <= min(P0, 2)"));
    let job = sandbox.json("submit tune sparse.toml --shape COUNT=32 --shape COUNT=64");
    assert_eq!(job["classes"][0]["total"], 4);
    assert_eq!(job["classes"][0]["counts"], serde_json::json!({ "pass": 4 }));
}

#[test]
fn others_are_served_while_a_job_searches_without_end() {
    let farm = Cluster::new(Sandbox::new());
    let _agent = farm.agent("a");
    // No bound can tell that only the start is allowed.
    write_sparse(&farm, &format!("{PRODUCT} % 1000003 == 1"));
    let endless = farm.detach("tune sparse.toml --strategy exhaustive --priority 9");
    farm.run("submit tune shift.toml").exits(0);
    farm.wait_for_results(&endless, 1);
    let job = farm.json(&format!("cancel {endless}"));
    assert_eq!(
        (&job["state"], &job["classes"][0]["counts"]["pass"]),
        (&"cancelled".into(), &1.into())
    );
}
