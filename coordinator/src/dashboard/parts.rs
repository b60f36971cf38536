//! Pieces that several pages use.

use farm_model::text::date;
use farm_model::{ClassReport, DeviceId, DeviceInfo, Job, JobId, JobState};
use farm_report::job::{current_note, failure, tally};
use maud::{Markup, html};

/// The colour's class and a sign for a state, status, verdict or kind of change.
pub fn tone(word: &str) -> (&'static str, &'static str) {
    match word.replace(' ', "-").as_str() {
        "pass" | "succeeded" | "ready" | "fixed" | "finished" | "clean" | "winner" | "tuned" => {
            ("good", "✓")
        }
        "faster" | "improvement" => ("good", "▲"),
        "slower" => ("bad", "▼"),
        "running" | "busy" | "connecting" | "open" => ("info", "●"),
        "new-driver" | "new-device" | "unchanged" | "tie" | "start" | "reference" => ("info", "◆"),
        "flake" | "known-flake" => ("warn", "~"),
        "absent" | "offline" | "not-run" | "missing" | "missed" | "skipped" | "unfinished" => {
            ("warn", "∅")
        }
        "timed-out" | "unverified" | "overruled" | "needless-skip" | "attention" | "outdated"
        | "disturbed" => ("warn", "!"),
        "skip" | "reused" | "removed" | "shipped" | "drained" | "paused" | "cancelled"
        | "expected-fail" => ("quiet", "–"),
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

/// Each row has a key, by which the script knows it again. On a phone a row becomes a card, with
/// each cell under its column's name.
pub fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = (impl ToString, [Markup; N])>,
) -> Markup {
    cards(&header, rows)
}

fn cards(
    header: &[&str],
    rows: impl IntoIterator<Item = (impl ToString, impl IntoIterator<Item = Markup>)>,
) -> Markup {
    html! { div.scroll { table.cards {
        thead { tr { @for name in header { th scope="col" { (name) } } } }
        tbody { @for (key, cells) in rows { tr data-key=(key.to_string()) {
            @for (name, cell) in header.iter().zip(cells) { td data-label=(name) { @if !cell.0.is_empty() { div { (cell) } } } }
        } } }
    } } }
}

pub fn text_table<'a>(
    header: impl AsRef<[&'a str]>,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> Markup {
    let cells = |row: Vec<String>| row.into_iter().map(|cell| html! { (cell) });
    cards(header.as_ref(), rows.into_iter().map(cells).enumerate())
}

/// Turns each of a list of templates into a cell.
macro_rules! cells {
    ($({ $($cell:tt)* })*) => { [$(maud::html! { $($cell)* }),*] };
}
pub(super) use cells;

pub fn when(time: u64) -> Markup {
    html! { time datetime=(date(time)) { (format!("{:.16}", date(time).replace('T', " "))) } }
}

pub fn device(info: &DeviceInfo) -> Markup {
    html! { (info.name) small { (info.platform) " " (info.driver_label()) } }
}

pub fn class_heading(class: &ClassReport) -> Markup {
    html! {
        @if class.is_reference() { (badge(&"reference")) " " }
        @if let Some(driver) = class.driver_name() { (driver) ": " }
        @if let Some(only) = class.only_device() { code { (only) } " " }
        (device(&class.info))
    }
}

pub fn job_path(job: &JobId) -> String {
    format!("/jobs/{job}")
}

pub fn trial_path(job: &JobId, trial: u64) -> String {
    format!("/jobs/{job}/trials/{trial}")
}

pub fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

pub fn history_path(name: &str) -> String {
    format!("/history?name={}", encoded(name))
}

pub fn device_path(device: &DeviceId) -> String {
    format!("/devices/{}", encoded(device).replace("%2F", "/"))
}

pub fn device_link(device: &DeviceId) -> Markup {
    html! { @if !device.is_empty() { a href=(device_path(device)) { code { (device) } } } }
}

/// A class of a paused job has not been told.
pub fn state_of(job: &Job, class: &ClassReport) -> String {
    match class.state {
        _ if class.skipped => "skipped".into(),
        JobState::Running => job.state.to_string(),
        own => own.to_string(),
    }
}

/// How far a class has come, and what it is doing, waiting for, or has failed of.
pub fn class_progress(job: &Job, class: &ClassReport) -> Markup {
    html! {
        @if job.state == JobState::Running && class.state == JobState::Running { (progress(class)) " " }
        (counts(class))
        @if let Some(note) = failure(class).or(current_note(job, class)) { span.note { @if !tally(class).is_empty() { "· " } (note) } }
    }
}

pub fn counts(class: &ClassReport) -> Markup {
    html! { @for (word, count) in tally(class) { span.count { (badge(word)) " " (count) } " " } }
}

fn progress(class: &ClassReport) -> Markup {
    let percent = (class.progress() * 100.0).round();
    html! { progress max="100" value=(percent) { (percent) "%" } }
}
