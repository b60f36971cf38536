//! The dashboard, in a real browser.

use std::io::{Read, Write};

use crate::harness::{Sandbox, assert_contains};
use crate::sweeps::{WORSE, sandbox};

const HOSTILE: &str = "<img src=x onerror=document.title='run'>";

/// The page as Chromium has it once it is loaded.
fn browse(sandbox: &Sandbox, url: &str) -> String {
    let as_root = if rustix::process::geteuid().is_root() { "--no-sandbox" } else { "" };
    let quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    sandbox
        .run_program(&format!(
            "chromium --headless {as_root} {quiet} --user-data-dir=browser --dump-dom '{url}'"
        ))
        .exits(0)
        .stdout
}

/// The target of the first link whose text holds `text`.
fn link(page: &str, text: &str) -> String {
    let mut links = page.split("<a ").skip(1).map(|link| link.split("</a>").next().unwrap());
    let found = links
        .find(|link| link.split_once('>').unwrap().1.contains(text))
        .unwrap_or_else(|| panic!("no link to {text}:\n{page}"));
    found.split("href=\"").nth(1).unwrap().split('"').next().unwrap().replace("&amp;", "&")
}

#[test]
fn links_lead_from_the_overview_to_each_attempts_log_and_text_stays_text() {
    let farm = sandbox();
    farm.edit("checks.toml", "\"five\"", &format!("\"z{HOSTILE}\""));
    let mut dashboard = farm.start("dashboard");
    let url = dashboard.wait_for_output("dashboard at ");
    let open = |path: &str| {
        let page = browse(&farm, &format!("{url}{}", path.trim_start_matches('/')));
        // The name may stand in an attribute or the title, but never as an element.
        assert!(
            !page.contains("<img src=\"x\"") && !page.contains("<script") && !page.contains('\x1b'),
            "{page}"
        );
        assert!(!page.contains("http://") && !page.contains("https://"), "{page}");
        page
    };
    farm.run("sweep add night.toml").exits(0);
    farm.run("sweep run night").exits(0);
    farm.set_faults(&format!("{WORSE}\nbuild junk\nlaunch error -5 if=GROUP_32$"));
    farm.add_faulty_driver();
    crate::harness::wait_for("the new driver", || {
        (farm.json("devices")[0]["driver"] == "2.0").then_some(())
    });
    farm.run("sweep run night").exits(1);
    let tuned = farm.json("submit tune spin.toml");

    let overview = open("/");
    assert_contains(&overview, "1 new failure, 1 slower");
    assert_contains(&overview, "driver 1.0 → 2.0");
    assert_contains(&overview, "/faulty/0");
    let night = open(&link(&overview, "night/2"));
    let matrix = open(&link(&night, "checks"));
    assert!(
        matrix.find("z&lt;img").unwrap() < matrix.find(">three<").unwrap(),
        "changes come first"
    );
    let trial = open(&link(&matrix, "new failure"));
    assert_contains(&trial, "Attempt 2");
    assert_contains(&trial, "\u{fffd}[2J");
    assert_contains(&trial, "farm repro ");
    assert_contains(open(&link(&trial, "Its history")), "failing since night/2");

    let trends = open(&link(&night, "night"));
    assert_contains(&trends, ">driver 2.0</text>");
    assert_contains(&trends, "20% slower since night/2");
    let tuning = open(&link(&open("/jobs"), "spin"));
    for part in [
        &tuned["id"].as_str().unwrap()[..8],
        "Best so far",
        "<h4>GROUP</h4>",
        "CL_OUT_OF_RESOURCES",
    ] {
        assert_contains(&tuning, part);
    }

    let get = |path: &str, host: &str| {
        let mut stream =
            std::net::TcpStream::connect(url.trim_start_matches("http://").trim_end_matches('/'))
                .unwrap();
        write!(stream, "GET {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).map(|_| answer).unwrap()
    };
    assert_contains(get("/fleet", "localhost:1"), "devices ready");
    assert_contains(get("/sweeps", "localhost"), "content-security-policy: default-src 'none'");
    assert_contains(get("/jobs/nothing", "localhost"), "404 Not Found");
    assert_contains(get("/", "rebound.invalid"), "421 Misdirected Request");
}
