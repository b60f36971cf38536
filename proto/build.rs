//! Compiles the API with protox, so that building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo:rerun-if-changed=farm");
    let files = protox::compile(
        ["farm", "agents", "sweeps"].map(|service| format!("farm/v1/{service}.proto")),
        ["."],
    )?;
    tonic_prost_build::configure().compile_fds(files)?;
    Ok(())
}
