//! What a job for a whole library has found on one device class: its families, and its real calls.

use farm_expr::describe;
use farm_model::text::milliseconds;
use farm_model::{CallReport, ClassReport, FamilyReport, FamilyState, LibraryReport, Timing};

pub const FAMILY_COLUMNS: [&str; 6] =
    ["Family", "Precision", "Tried", "Result", "Gain", "Parameters"];
pub const CALL_COLUMNS: [&str; 6] = ["Routine", "Call", "Shipped", "Tuned", "Gain", "GFLOPS"];

fn times(gain: Option<f64>) -> String {
    gain.map_or("-".into(), |gain| format!("{gain:.2}x"))
}

pub fn family_row(class: &ClassReport, family: &FamilyReport) -> Vec<String> {
    let shape = family.shape.and_then(|shape| class.shapes().get(shape as usize));
    let tried = shape.map_or(family.candidates.len() as u64, |shape| shape.tried);
    let last = match family.state {
        FamilyState::Tuned if family.note.is_empty() => describe(&family.parameters),
        FamilyState::Tuned => format!("{} ({})", describe(&family.parameters), family.note),
        FamilyState::Open | FamilyState::Shipped | FamilyState::Failed => family.note.clone(),
    };
    let FamilyReport { family: name, precision, state, gain, .. } = family;
    let result = state.to_string();
    vec![name.clone(), precision.to_string(), tried.to_string(), result, times(*gain), last]
}

pub fn call_row(call: &CallReport) -> Vec<String> {
    let time = |timing: &Timing| milliseconds(timing.median_ms);
    let before = call.before.as_ref().map_or("fails".into(), time);
    let (after, gain) = match &call.before {
        Some(before) if *before == call.after => ("unchanged".into(), times(None)),
        Some(before) if before.ties_with(&call.after) => {
            (time(&call.after), times(call.gain()) + ", a tie")
        }
        _ => (time(&call.after), times(call.gain())),
    };
    let gflops =
        call.flops.map_or("-".into(), |flops| format!("{:.1}", flops / call.after.median_ms / 1e6));
    let gain = gain + if call.after.is_disturbed() { ", disturbed" } else { "" };
    vec![call.routine.clone(), call.call.clone(), before, after, gain, gflops]
}

/// The geometric mean over all calls, unchanged ones too.
pub fn mean_gain(report: &LibraryReport) -> Option<f64> {
    let logs: Vec<_> = report.calls.iter().filter_map(CallReport::gain).map(f64::ln).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}

pub fn summary(report: &LibraryReport) -> String {
    let tuned = report.families.iter().filter(|family| family.state == FamilyState::Tuned).count();
    let gain = mean_gain(report)
        .map(|gain| format!("; real calls are {gain:.2}x as fast, as a geometric mean"));
    format!("new parameters for {tuned} of {}{}", report.families.len(), gain.unwrap_or_default())
}

/// Why the calls' times deserve less trust than usual, if they do.
pub fn caveat(report: &LibraryReport) -> Option<String> {
    let disturbed: Vec<_> = report.calls.iter().filter(|call| call.after.is_disturbed()).collect();
    let cause = &disturbed.first()?.after.disturbed;
    let (some, all) = (disturbed.len(), report.calls.len());
    Some(format!("the timing of {some} of the {all} calls was disturbed: {cause}"))
}
