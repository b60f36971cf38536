//! Which build of `farm` a test starts. `scripts/test-release` names an earlier one, to show that
//! it still works with the coordinator under test.

const UNDER_TEST: &str = env!("CARGO_BIN_EXE_farm");

/// The binary for `farm ARGUMENTS`.
pub fn binary_for(arguments: &str) -> String {
    let other = match subcommand(arguments) {
        // These open a coordinator's store.
        "coordinator" | "init" | "restore" | "store" => None,
        "agent" => std::env::var("FARM_TEST_AGENT").ok(),
        _ => other_command(),
    };
    other.unwrap_or(UNDER_TEST.into())
}

/// With no coordinator named, another build's command would start an embedded farm of its own
/// build. This is the command line that starts the one under test first, and keeps it running.
pub fn embedded_farm_for(arguments: &str) -> Option<String> {
    let needs_none = ["coordinator", "init", "restore", "agent", "join", "doctor"];
    let is_needed = other_command().is_some() && !needs_none.contains(&subcommand(arguments));
    is_needed.then(|| format!("'{UNDER_TEST}' dashboard"))
}

fn other_command() -> Option<String> {
    std::env::var("FARM_TEST_COMMAND").ok()
}

fn subcommand(arguments: &str) -> &str {
    arguments.split(' ').next().unwrap()
}
