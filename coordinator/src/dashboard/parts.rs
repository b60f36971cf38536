//! Pieces that several pages use.

use farm_report::job::tally;
use farm_workload::model::{ClassReport, DeviceInfo, JobId};
use farm_workload::text::date;
use maud::{Markup, html};

/// The colour's class and a sign for a state, status, verdict or kind of change.
pub fn tone(word: &str) -> (&'static str, &'static str) {
    match word.replace(' ', "-").as_str() {
        "pass" | "succeeded" | "ready" | "fixed" | "finished" | "clean" | "winner" => ("good", "✓"),
        "faster" | "improvement" => ("good", "▲"),
        "slower" => ("bad", "▼"),
        "running" | "busy" => ("info", "●"),
        "new-driver" | "new-device" | "tie" | "start" => ("info", "◆"),
        "flake" | "known-flake" => ("warn", "~"),
        "absent" | "offline" | "not-run" | "missing" | "missed" | "skipped" => ("warn", "∅"),
        "timed-out" | "unverified" | "needless-skip" | "attention" | "outdated" | "disturbed" => {
            ("warn", "!")
        }
        "skip" | "drained" | "paused" | "cancelled" | "expected-fail" => ("quiet", "–"),
        _ => ("bad", "✕"),
    }
}

/// Always a sign and a word as well as a colour.
pub fn badge(word: &impl ToString) -> Markup {
    let word = word.to_string();
    let (class, sign) = tone(&word);
    html! { span class={ "badge " (class) } { span aria-hidden="true" { (sign) } " " (word) } }
}

pub fn tile(value: impl ToString, label: &str, word: &str) -> Markup {
    html! { div class={ "tile " (if word.is_empty() { "" } else { tone(word).0 }) } { strong { (value.to_string()) } span { (label) } } }
}

pub fn table(header: &[&str], rows: Markup) -> Markup {
    html! { div.scroll { table { thead { tr { @for name in header { th scope="col" { (name) } } } } tbody { (rows) } } } }
}

pub fn when(time: u64) -> Markup {
    html! { time datetime=(date(time)) { (format!("{:.16}", date(time).replace('T', " "))) } }
}

pub fn device(info: &DeviceInfo) -> Markup {
    html! { (info.name) small { (info.platform) " " (info.driver_label()) } }
}

pub fn class_heading(class: &ClassReport) -> Markup {
    html! { @if let Some(only) = class.only_device() { code { (only) } " " } (device(&class.info)) }
}

pub fn job_path(job: &JobId) -> String {
    format!("/jobs/{job}")
}

pub fn trial_path(job: &JobId, trial: u64) -> String {
    format!("/jobs/{job}/trials/{trial}")
}

pub fn history_path(name: &str) -> String {
    format!(
        "/history?name={}",
        form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>()
    )
}

pub fn counts(class: &ClassReport) -> Markup {
    html! { @for (word, count) in tally(class) { span.count { (badge(word)) " " (count) } " " } }
}

pub fn progress(class: &ClassReport) -> Markup {
    let percent = (class.progress() * 100.0).round();
    html! { progress max="100" value=(percent) { (percent) "%" } }
}
