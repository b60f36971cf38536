//! Telling another service of a night.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::harness::{Cluster, assert_contains, wait_for};
use crate::sweeps::{add_with, runs, sandbox};

struct Hook(TcpListener);

impl Hook {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    /// Waits for a POST, and gives its body.
    fn answer(&self, status: &str) -> Value {
        let mut stream = BufReader::new(wait_for("the webhook", || self.0.accept().ok()).0);
        let head = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let head: Vec<_> = head.collect();
        let length = head
            .iter()
            .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = vec![0; length.unwrap()];
        stream.read_exact(&mut body).unwrap();
        write!(stream.get_mut(), "HTTP/1.1 {status}\r\ncontent-length: 0\r\n\r\n").unwrap();
        serde_json::from_slice(&body).unwrap()
    }
}

#[test]
fn each_chat_service_gets_only_the_fields_that_it_takes() {
    let (hook, farm) = (Hook::new(), Cluster::new(sandbox()));
    for (format, fields, text) in [
        ("Discord", &["content", "allowed_mentions"][..], "/content"),
        ("google-chat", &["text"], "/text"),
        ("slack", &["text"], "/text"),
        ("teams", &["type", "attachments"], "/attachments/0/content/body/0/text"),
    ] {
        add_with(
            &farm,
            &format!(
                "webhook = 'http://{}'\nwebhook_format = '{format}'",
                hook.0.local_addr().unwrap()
            ),
        );
        let report = farm.run("sweep run night").exits(1).stdout;
        let (night, headline) = report[2..].lines().next().unwrap().split_once(": ").unwrap();
        let body = hook.answer("200 OK");
        assert!(body.as_object().unwrap().keys().eq(fields), "{body}");
        assert_contains(&report, "Verdict: **attention**");
        assert_contains(body.pointer(text).unwrap(), &format!("{night}: attention ({headline})"));
    }
    farm.edit("night.toml", "teams", "irc");
    assert_contains(
        farm.run("sweep add night.toml").exits(2).stderr,
        "night.toml:2:18: `irc` is no webhook format",
    );
}

#[test]
fn deadline_cancels_and_the_webhook_is_retried_across_a_restart() {
    let hook = Hook::new();
    let answer = |status| hook.answer(status);
    let mut farm = Cluster::new(sandbox());
    let _agent = farm.agent("a");
    farm.run("device drain a").exits(0);
    add_with(
        &farm,
        &format!("deadline = '2s'\nwebhook = 'http://{}/secret'", hook.0.local_addr().unwrap()),
    );
    let report = farm.run("sweep run night").exits(1).stdout;
    assert_contains(&report, "cut short by its deadline");
    assert_contains(&report, "| a/faulty/0 |");
    assert!(!report.contains("succeeded"), "{report}");

    let first = answer("503 Service Unavailable");
    assert_eq!((&first["clean"], &first["run"]["state"]), (&json!(false), &json!("timed-out")));
    assert_contains(&report, &format!("# {}\n", first["text"].as_str().unwrap()));
    assert_contains(&report, &format!("Verdict: **{}**", first["verdict"].as_str().unwrap()));
    wait_for("the failure", || (runs(&farm)[0]["webhook"]["tries"] != 0).then_some(()));
    farm.coordinator.kill();
    while hook.0.accept().is_ok() {}
    farm.restart_coordinator();
    assert_eq!(answer("200 OK"), first);
    wait_for("the delivery", || {
        (runs(&farm)[0]["webhook"]["outcome"] == "delivered").then_some(())
    });
    assert!(!farm.run("sweep list --json").stdout.contains("secret"));
}

#[test]
fn webhook_is_not_sent_to_a_server_that_no_authority_vouches_for() {
    let farm = Cluster::secured(sandbox());
    let _agent = farm.agent("a");
    add_with(&farm, &format!("webhook = '{}'", farm.dashboard));
    farm.run("sweep run night").exits(0);
    let delivery = wait_for("the first try", || {
        Some(runs(&farm)[0]["webhook"].clone()).filter(|delivery| delivery["tries"] != 0)
    });
    assert_contains(&delivery["outcome"], "invalid peer certificate");
}
