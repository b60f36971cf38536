//! Reads what Oclgrind prints.

use farm_model::{Reason, ReasonKind};

use crate::protocol::UNDEFINED_PREFIX;

/// How its reports of a kernel's faults begin.
const FAULTS: [(&str, FaultKind); 11] = [
    ("Read-write data race", FaultKind::Race),
    ("Write-write data race", FaultKind::Race),
    ("Invalid read", FaultKind::StrayAccess),
    ("Invalid write", FaultKind::StrayAccess),
    ("Invalid ", FaultKind::Other),
    ("Uninitialized", FaultKind::Other),
    ("Controlflow depends on uninitialized", FaultKind::Other),
    ("Instruction depends on an uninitialized", FaultKind::Other),
    ("Work-", FaultKind::Other),
    ("Index (", FaultKind::Other),
    ("Unaligned address", FaultKind::Other),
];
/// Oclgrind goes on after this message, with the kernel half run.
const GAVE_UP: &str = "OCLGRIND FATAL ERROR";

#[derive(Clone, Copy, PartialEq)]
pub enum FaultKind {
    Race,
    StrayAccess,
    Other,
}

pub struct Finding {
    pub kind: FaultKind,
    /// It is a race between a read and a write of local memory, as a missing barrier makes.
    pub lacks_barrier: bool,
    pub kernel: String,
    pub reason: Reason,
}

/// In the order in which they were reported.
pub fn findings(log: &str) -> Vec<Finding> {
    let lines: Vec<_> = log.lines().collect();
    lines.chunk_by(|_, next| next.starts_with('\t')).filter_map(finding).collect()
}

pub fn why_it_gave_up(log: &str) -> Option<Reason> {
    Some(log.split_once(GAVE_UP)?.1.lines().nth(1).unwrap_or_default().trim().into())
}

fn finding(report: &[&str]) -> Option<Finding> {
    let (heading, details) = report.split_first()?;
    let (_, kind) = FAULTS.iter().find(|(start, _)| heading.starts_with(start))?;
    let after = |start| details.iter().find_map(|line| line.trim().strip_prefix(start));
    // A kernel's own printing may begin like a report.
    let kernel = after("Kernel:")?.trim().to_owned();
    let undefined = after(UNDEFINED_PREFIX).and_then(|name| name.split('.').next());
    let what = match undefined {
        Some(fault) => format!("Undefined {}", fault.replace('_', " ")),
        None => heading.split(" address 0x").next()?.to_owned(),
    };
    let mut reason = Reason::quoting(ReasonKind::Sanitizer, what);
    reason.place_mut().kernel = Some(kernel.clone());
    reason.place_mut().line =
        after("At line ").and_then(|rest| rest.split(' ').next()?.parse().ok());
    let lacks_barrier = heading.starts_with("Read-write data race at local");
    Some(Finding { kind: *kind, lacks_barrier, kernel, reason })
}
