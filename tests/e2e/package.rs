//! The Debian package, unpacked outside the checkout.

use crate::harness::{FARM, Sandbox, assert_contains};

#[test]
fn package_holds_sound_units_its_manual_and_a_farm_that_tunes() {
    let mut sandbox = Sandbox::with_stock_pocl();
    // A debug build is large.
    sandbox.set_env("DPKG_DEB_COMPRESSOR_LEVEL", "1");
    let checkout = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let package = sandbox
        .run_program(&format!("'{checkout}/scripts/package' '{FARM}' test.deb"))
        .exits(0)
        .stdout;
    let package = package.trim();
    assert_contains(
        sandbox.run_program(&format!("dpkg-deb -f '{package}' Depends")).exits(0).stdout,
        "libc6 (>=",
    );
    sandbox.run_program(&format!("lintian --fail-on error '{package}'")).exits(0);
    sandbox.run_program(&format!("dpkg-deb -x '{package}' root")).exits(0);
    for file in [
        "man/man1/farm-submit-tune-xgemm.1.gz",
        "bash-completion/completions/farm",
        "doc/farm/CHANGELOG.md",
    ] {
        assert_eq!(sandbox.mode(&format!("root/usr/share/{file}")), 0o644);
    }
    // Only older kernels get as far as opening it, and there the agent's user may not.
    sandbox.run_program("grep -q /proc/self/auxv root/usr/bin/farm").exits(1);
    let tune = "submit tune-xgemm -m 64 -n 64 -k 64 --trials 1 --config root/etc/farm/config.toml";
    sandbox.run_program(&format!("root/usr/bin/farm {tune}")).exits(0);

    // systemd-analyze rates from 0 to 100. The agent must keep its devices, and a compiler.
    for (name, exposure) in [("farm-coordinator", 20), ("farm-agent", 30)] {
        let unit = format!("root/lib/systemd/system/{name}.service");
        sandbox.edit(
            &unit,
            "=/usr/bin/farm",
            &format!("={}", sandbox.path("root/usr/bin/farm").display()),
        );
        let verified =
            sandbox.run_program(&format!("systemd-analyze verify --man=no {unit}")).exits(0);
        assert!(!verified.stderr.contains(name), "{}", verified.stderr);
        sandbox
            .run_program(&format!(
                "systemd-analyze security --offline=yes --threshold={exposure} {unit}"
            ))
            .exits(0);
    }
}
