//! Metrics, objectives other than the time, and energy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::harness::{Sandbox, assert_contains};

const WATTS: f64 = 40.0;

/// Its host's meters are in the folder `sys`.
fn sandbox(metrics: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("config.toml", format!("agent.sysfs = {:?}", sandbox.path("sys")));
    sandbox.write("shift.toml", sandbox.read("shift.toml") + "\n[metrics]\n" + metrics);
    sandbox
}

fn shape(job: &Value) -> &Value {
    &job["classes"][0]["shapes"][0]
}

#[test]
fn winner_ties_gain_and_exports_follow_the_objective() {
    let sandbox = sandbox(
        "size = 'MARK == 0 ? 5 : MARK == 3 ? 10 : 2'\nrate = 'COUNT * size / time_ms'\nrest = '2 - MARK'",
    );
    let least = sandbox.json("submit tune shift.toml --objective size");
    let winner = &shape(&least)["winner"];
    assert_eq!(
        (&winner["parameters"], &winner["tie"], &shape(&least)["gain"]),
        (&json!({ "MARK": 1 }), &json!(true), &json!(2.5))
    );
    assert_eq!(winner["metrics"]["rate"], 4096.0 / winner["time_ms"].as_f64().unwrap());

    let most = sandbox.run("submit tune shift.toml --objective max:size").exits(0).stdout;
    assert_contains(&most, "winner by highest size (verified; races not checked)");
    assert_contains(&most, "2.00x as good as the start");
    let exported = |format: &str| {
        sandbox.read(sandbox.json(&format!("export last --format {format}"))[0].as_str().unwrap())
    };
    assert_contains(exported("cl"), "#define MARK 3");
    assert_contains(exported("csv"), "COUNT,MARK,size,rate,rest\n");
    assert_eq!(
        serde_json::from_str::<Value>(&exported("t4")).unwrap()["results"][0]["objectives"],
        json!(["size"])
    );
    assert_ne!(sandbox.run("best shift").code, Some(0), "neither job looked for the fastest");

    let rest = sandbox.run("submit tune shift.toml --objective rest").exits(0).stdout;
    assert_contains(rest, "2 launch-error, first at MARK=");
    assert_contains(
        sandbox.run("submit tune shift.toml --objective speed").exits(2).stderr,
        "time, energy, size, rate, rest",
    );
}

#[test]
fn device_without_a_meter_says_so_and_gets_no_figure() {
    let sandbox = sandbox("edp = 'energy_j * time_ms'");
    let timed = sandbox.json("submit tune shift.toml --trials 1");
    assert_eq!(
        (&shape(&timed)["winner"]["energy_j"], &shape(&timed)["winner"]["metrics"]),
        (&Value::Null, &Value::Null)
    );
    assert_contains(
        timed["classes"][0]["remarks"].to_string(),
        "no energy meter: its host has no RAPL counters",
    );
    let skipped = sandbox.run("submit tune shift.toml --objective edp").exits(1).stdout;
    assert_contains(skipped, "skipped: the device has no energy meter");
}

#[test]
fn energy_is_a_coarse_wrapping_counters_power_times_the_time() {
    let sandbox = sandbox("");
    // A run then takes far longer than restoring its inputs.
    sandbox.edit(
        "shift.cl",
        "    to[get_global_id(0)] +=",
        "    for (volatile int i = 0; i < 8000; i++) {}\n    to[get_global_id(0)] +=",
    );
    let zone = "sys/class/powercap/intel-rapl:0";
    for (name, text) in
        [("name", "package-0"), ("max_energy_range_uj", "50000000"), ("energy_uj", "0")]
    {
        sandbox.write(&format!("{zone}/{name}"), text);
    }
    let (is_done, began) = (AtomicBool::new(false), Instant::now());
    let job = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) && began.elapsed().as_secs() < 200 {
                std::thread::sleep(Duration::from_millis(100));
                let microjoules = (WATTS * began.elapsed().as_micros() as f64) as u64 % 50_000_000;
                let new = sandbox.write(&format!("{zone}/new"), microjoules.to_string());
                std::fs::rename(new, sandbox.path(&format!("{zone}/energy_uj"))).unwrap();
            }
        });
        let job = sandbox.json("submit tune shift.toml --objective energy --trials 1");
        is_done.store(true, Ordering::Relaxed);
        job
    });
    let winner = &shape(&job)["winner"];
    let watts = winner["energy_j"].as_f64().unwrap() / winner["time_ms"].as_f64().unwrap() * 1e3;
    // On a busy host the time leaves out waits for a core, which this meter counts.
    assert!((WATTS / 3.0..WATTS * 30.0).contains(&watts), "{winner}");
    assert_eq!(
        (&winner["score"]["value"], &winner["energy_meter"]),
        (&winner["energy_j"], &json!("RAPL"))
    );
    assert!(winner["energy_uncertainty_j"].as_f64().unwrap() > 0.0);
    assert_contains(
        sandbox.run("status last").exits(0).stdout,
        "none beat these in both time and energy",
    );
}
