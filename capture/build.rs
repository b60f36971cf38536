//! Builds the crate `intercept` as a driver, which the command carries inside itself. Stable cargo
//! cannot depend on another crate's shared library, so this calls the compiler directly.

use std::env::var;
use std::process::Command;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../intercept/src");
    let mut rustc = Command::new(var("RUSTC")?);
    rustc.args(["../intercept/src/lib.rs", "--edition=2024", "--crate-type=cdylib"]);
    rustc.args(["--crate-name=farm_intercept", "--cfg=as_driver", "-Cstrip=symbols"]);
    // The real driver's table points into it, so it must never be unloaded.
    rustc.arg("-Clink-arg=-Wl,-z,nodelete");
    rustc.arg(format!("-Copt-level={}", var("OPT_LEVEL")?));
    rustc.args(["--target", &var("TARGET")?, "--out-dir", &var("OUT_DIR")?]);
    rustc.args(var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    Ok(rustc.status()?.success().then_some(()).ok_or("the driver does not build")?)
}
