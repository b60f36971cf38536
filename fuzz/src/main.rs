//! Fuzzes the target that `FUZZ_TARGET` names. Without it, writes each target's seeds to its
//! folder in `corpus`.

#![no_main]

#[path = "../../plan/tests/fuzz/seeds.rs"]
mod seeds;
#[path = "../../plan/tests/fuzz/targets.rs"]
mod targets;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

use targets::{TARGETS, Target};

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let Ok(name) = env::var("FUZZ_TARGET") else {
        TARGETS.iter().for_each(write_seeds);
        process::exit(0);
    };
    TARGETS.iter().find(|target| target.name == name).expect("FUZZ_TARGET names a target")
});

fn write_seeds(target: &Target) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target.name);
    fs::create_dir_all(&folder).expect("the corpus is writable");
    for (index, seed) in (target.seeds)().iter().enumerate() {
        fs::write(folder.join(format!("seed-{index}")), seed).expect("the corpus is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&CHOSEN); }, |input: &[u8]| {
    (CHOSEN.accepts)(input);
});
