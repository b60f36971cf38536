//! A capture's summary: where the device time went, and what the user should know.

use farm_capture::{KernelTime, Note, NoteKind, Summary};
use farm_model::text::{count, milliseconds};
use itertools::Itertools;

use super::table;

const KERNELS_SHOWN: usize = 30;
const TESTS_NAMED: usize = 5;

pub fn report(summary: &Summary) -> String {
    let Summary { folder, tests, bytes, devices, kernels, notes, .. } = summary;
    let total_ms: f64 = kernels.iter().map(|kernel| kernel.time_ms).sum();
    let row = |kernel: &KernelTime| {
        let share = format!("{:.1}%", 100.0 * kernel.time_ms / total_ms.max(f64::MIN_POSITIVE));
        let name = format!("{:.60}", kernel.name);
        vec![
            name,
            kernel.launches.to_string(),
            milliseconds(kernel.time_ms),
            share,
            kernel.tests.to_string(),
        ]
    };
    let mut lines = Vec::new();
    if !kernels.is_empty() {
        lines.push(format!("\nDevice time on {}:", devices.join(" and ")));
        let header = ["KERNEL", "LAUNCHES", "TIME", "SHARE", "TESTS"];
        lines.push(table(&header, kernels.iter().take(KERNELS_SHOWN).map(row)));
    }
    if kernels.len() > KERNELS_SHOWN {
        lines.push(format!("and {} more, which summary.json lists", kernels.len() - KERNELS_SHOWN));
    }
    for (kind, notes) in &notes.iter().chunk_by(|note| note.kind) {
        lines.push(format!("\n{}:", heading(kind)));
        let notes: Vec<_> = notes.collect();
        lines.extend(notes.iter().unique_by(|note| &note.text).map(|first| line(first, &notes)));
    }
    let path = folder.display().to_string();
    lines.push(match tests {
        0 => "\nNo launch was recorded.".into(),
        _ => format!(
            "\nWrote {1} to {path} ({2:.1} MiB). Run: farm submit conformance {0}\nTo make it faster, run: farm submit tune {0}",
            shlex::try_quote(&path).unwrap_or_default(),
            count(*tests as u64, "test"),
            *bytes as f64 / f64::from(1 << 20),
        ),
    });
    lines.join("\n")
}

fn heading(kind: NoteKind) -> &'static str {
    match kind {
        NoteKind::Unfinished => "Did not end well",
        NoteKind::LeftOut => "Left out",
        NoteKind::Unstable => "Unstable",
        NoteKind::NotReplayed => "Not fully replayed",
    }
}

/// One line for all notes that say the same.
fn line(first: &Note, all: &[&Note]) -> String {
    let tests: Vec<_> =
        all.iter().filter(|note| note.text == first.text).map(|note| &note.test).collect();
    let more = tests.len().checked_sub(TESTS_NAMED).filter(|more| *more > 0);
    let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
    let colon = if first.test.is_empty() { "" } else { ": " };
    format!("  {}{more}{colon}{}", tests.iter().take(TESTS_NAMED).join(", "), first.text)
}
