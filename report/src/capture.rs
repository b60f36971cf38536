//! What a job for a capture has found on one device class: each kernel's gain, and the program's.

use farm_model::text::{count, milliseconds};
use farm_model::{
    CaptureReport, ClassReport, KernelReport, Ranked, ShapeReport, VerificationLevel,
};
use farm_spec::rewrites::Replacement;
use itertools::Itertools;

pub const COLUMNS: [&str; 8] =
    ["Test", "Share", "Tried", "Original", "Tuned", "Gain", "Any values", "Winner"];

fn shapes<'a>(
    class: &'a ClassReport,
    indices: &'a [u32],
) -> impl Iterator<Item = (usize, &'a ShapeReport)> {
    indices.iter().filter_map(|index| Some((*index as usize, class.shapes().get(*index as usize)?)))
}

/// The winners that are to replace a kernel, each with its shape, in the order in which they are tried.
pub fn winners<'a>(
    class: &'a ClassReport,
    kernel: &'a KernelReport,
) -> impl Iterator<Item = (usize, &'a ShapeReport, &'a Ranked)> {
    let all = shapes(class, &kernel.replacing)
        .filter_map(|(index, shape)| Some((index, shape, shape.winner.as_ref()?)));
    all.filter(|(_, shape, winner)| {
        class.verification(shape, &winner.parameters).level != VerificationLevel::Refuted
    })
}

/// For the launch that was recorded. Returns `None` if the original was not timed.
pub fn gain(class: &ClassReport, kernel: &KernelReport) -> Option<f64> {
    winners(class, kernel).next().map_or(Some(1.0), |(_, shape, _)| shape.gain())
}

/// How many times as fast the program's kernels are expected to be together.
pub fn program_gain(class: &ClassReport, report: &CaptureReport) -> Option<f64> {
    let saved = |kernel: &KernelReport| Some(kernel.share * (1.0 - 1.0 / gain(class, kernel)?));
    Some(1.0 / (1.0 - report.kernels.iter().map(saved).sum::<Option<f64>>()?))
}

pub fn row(class: &ClassReport, kernel: &KernelReport) -> Vec<String> {
    let best = winners(class, kernel).next();
    let timed = best
        .map(|(_, shape, _)| shape)
        .or(shapes(class, &kernel.shapes).next().map(|(_, shape)| shape));
    let time = |ranked: Option<&Ranked>| {
        ranked.map_or("-".into(), |own| milliseconds(own.timing.median_ms))
    };
    let times = |shape: Option<&ShapeReport>| {
        shape.and_then(ShapeReport::gain).map_or("-".into(), |gain| format!("{gain:.2}x"))
    };
    // The last shape assumes no constants.
    let general =
        winners(class, kernel).find(|(index, ..)| kernel.shapes.last() == Some(&(*index as u32)));
    let words = match best {
        Some((_, _, winner)) if winner.timing.is_disturbed() => {
            Replacement::in_words(&winner.parameters) + " (disturbed)"
        }
        Some((_, _, winner)) => Replacement::in_words(&winner.parameters),
        None if !kernel.replacing.is_empty() => {
            "the original: a later job has shown its winner wrong".into()
        }
        None if kernel.note.is_empty() => String::new(),
        None => format!("the original: {:.300}", kernel.note),
    };
    vec![
        kernel.test.clone(),
        format!("{:.1}%", 100.0 * kernel.share),
        shapes(class, &kernel.shapes).map(|(_, shape)| shape.tried).max().unwrap_or(0).to_string(),
        time(timed.and_then(|shape| shape.start.as_ref())),
        time(best.map(|(_, _, winner)| winner)),
        times(best.map(|(_, shape, _)| shape)),
        times(general.map(|(_, shape, _)| shape)),
        words,
    ]
}

/// Each remark once, after the tests that it is about.
pub fn notes(class: &ClassReport, report: &CaptureReport) -> Vec<String> {
    let of_kernel = |kernel: &KernelReport| {
        let records = winners(class, kernel)
            .map(|(_, shape, winner)| class.verification(shape, &winner.parameters));
        let verdicts = records.map(|record| format!("verdict: {}", record.summary()));
        Vec::from_iter(kernel.ruled_out.iter().cloned().chain(verdicts))
    };
    let all = Vec::from_iter(report.kernels.iter().map(|kernel| (&kernel.test, of_kernel(kernel))));
    let line = |note: &String| {
        let tests =
            all.iter().filter(|(_, own)| own.contains(note)).map(|(test, _)| test).join(", ");
        format!("{note} ({tests})")
    };
    all.iter().flat_map(|(_, notes)| notes).sorted().dedup().map(line).collect()
}

pub fn summary(class: &ClassReport, report: &CaptureReport) -> String {
    let replaced =
        report.kernels.iter().filter(|kernel| winners(class, kernel).next().is_some()).count();
    let counts =
        format!("winners for {replaced} of {}", count(report.kernels.len() as u64, "kernel"));
    match program_gain(class, report) {
        Some(gain) => format!("{counts}; expected gain in the program's device time: {gain:.2}x"),
        None => format!("{counts}; the originals were not timed"),
    }
}
