//! What a diff has compared, and what it has not.

use farm_model::Omission;
use farm_report::diff::DiffReport;
use maud::{Markup, html};

use super::parts::{badge, cells, table};

pub fn of(diff: &DiffReport) -> Markup {
    let row = |Omission { name, subject, device, detail, .. }: &Omission| {
        cells! { { (subject) small { (name) } } { (device) } { (detail) } }
    };
    html! { div data-key="coverage" {
        @for part in diff.unfinished_parts() { p { (badge(&"unfinished")) " " (part) } }
        @if !diff.omissions().is_empty() {
            h3 { "Not compared" }
            (table(["What", "Device", "Why"], diff.omissions().iter().map(row).enumerate()))
        }
        @if let Some(extent) = diff.extent() { p.empty { (extent) } }
    } }
}
