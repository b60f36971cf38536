//! What a job for a GEMM library has found on one device class: its kernels, and their speed on calls.

use farm_blas::gemm::Call;
use farm_expr::{Bindings, describe};
use farm_model::text::{count, figure, milliseconds};
use farm_model::{
    ClassReport, GemmCall, GemmRule, GemmSet, Ranked, ShapeReport, VerificationLevel,
};

pub const KERNEL_COLUMNS: [&str; 3] = ["Kernel", "Tuned at", "Configuration"];
pub const CALL_COLUMNS: [&str; 6] = ["Call", "Role", "Kernel", "Time", "GFLOPS", "Of the best"];

/// The kernel's shape and its standing there. Returns `None` if a later job has shown it wrong.
pub fn winner<'a>(
    class: &'a ClassReport,
    rule: &GemmRule,
) -> Option<(&'a ShapeReport, &'a Ranked)> {
    let shape = class.shapes().get(rule.shape as usize)?;
    let winner = shape.winner.as_ref()?;
    let level = class.verification(shape, &winner.parameters).level;
    (level != VerificationLevel::Refuted).then_some((shape, winner))
}

/// "512x64x300 NT".
fn in_words(problem: &Bindings) -> String {
    let Call { m, n, k, batch, layout, .. } = Call::of(problem);
    let batch = if batch > 1 { format!(", a batch of {batch}") } else { String::new() };
    format!("{m}x{n}x{k} {}{batch}", ["NN", "NT", "TN", "TT"][layout])
}

pub fn kernel_rows<'a>(
    class: &'a ClassReport,
    set: &'a GemmSet,
) -> impl Iterator<Item = Vec<String>> {
    (1..).zip(&set.kernels).map(|(number, rule): (usize, _)| match winner(class, rule) {
        Some((shape, own)) => {
            vec![number.to_string(), in_words(&shape.problem), describe(&own.parameters)]
        }
        None => {
            vec![number.to_string(), "-".into(), "left out: a later job has shown it wrong".into()]
        }
    })
}

fn gflops(call: &GemmCall) -> f64 {
    Call::of(&call.problem).flops() / call.time_ms / 1e6
}

fn percent_of_best(call: &GemmCall) -> f64 {
    100.0 * call.best_ms / call.time_ms
}

pub fn call_rows(set: &GemmSet) -> impl Iterator<Item = Vec<String>> {
    let own = set.own.iter().map(|call| ("yours", call));
    own.chain(set.held_out.iter().map(|call| ("held out", call))).map(|(role, call)| {
        vec![
            in_words(&call.problem),
            role.into(),
            (call.kernel + 1).to_string(),
            milliseconds(call.time_ms),
            format!("{:.1}", gflops(call)),
            format!("{:.0}%", percent_of_best(call)),
        ]
    })
}

pub fn summary(set: &GemmSet) -> String {
    let GemmSet { precision, kernels, held_out, note, .. } = set;
    if kernels.is_empty() {
        return format!(
            "{precision}: {}",
            if note.is_empty() { "no kernels chosen" } else { note }
        );
    }
    let kernels = format!("{precision}: {}", count(kernels.len() as u64, "kernel"));
    let Some(least) = held_out.iter().map(percent_of_best).reduce(f64::min) else { return kernels };
    let mean = |of: fn(&GemmCall) -> f64| {
        (held_out.iter().map(|call| of(call).ln()).sum::<f64>() / held_out.len() as f64).exp()
    };
    format!(
        "{kernels}; {} GFLOPS on {}, which is {:.0}% of the best winner's speed on each, and {least:.0}% at worst",
        figure(mean(gflops)),
        count(held_out.len() as u64, "held-out shape"),
        mean(percent_of_best),
    )
}
