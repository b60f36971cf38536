//! All of a job's trials: as T4 JSON, or as CSV.

use farm_workload::model::{ClassReport, Status, TrialResult};
use farm_workload::value::Value;
use serde_json::json;

use super::{File, Stored, pretty, shape_suffix};
use crate::error::Error;
use crate::{record, show};

/// How a configuration ended up: one that passed the search may have failed a final check.
fn last_word<'a>(stored: &'a Stored) -> impl Fn(&'a TrialResult) -> &'a TrialResult {
    let late: Vec<_> = stored.results.iter().filter(|result| result.rejects().is_some()).collect();
    move |result| {
        let overrules = |late: &&&TrialResult| {
            late.class == result.class && late.rejects() == result.trial.parameters()
        };
        late.iter().find(overrules).unwrap_or(&result)
    }
}

/// One file for each shape, since T4 describes one problem on one device.
pub fn t4(stored: &Stored, class: &ClassReport) -> Vec<File> {
    let last_word = last_word(stored);
    let entry = |result| {
        let verdict = last_word(result);
        let invalidity = match verdict.outcome.status {
            Status::Pass => "correct",
            Status::Fail | Status::Flake => "correctness",
            Status::BuildError => "compile",
            Status::LaunchError | Status::Crash => "runtime",
            Status::Timeout => "timeout",
            Status::Skip | Status::NotRun => return None,
        };
        let time = verdict.outcome.timing().map(|timing| timing.median_ms);
        let mut measurements: Vec<_> =
            time.iter().map(|ms| json!({ "name": "time", "value": ms, "unit": "ms" })).collect();
        if let detail @ [_, ..] = record::detail(verdict).as_bytes() {
            measurements.push(
                json!({ "name": "detail", "value": String::from_utf8_lossy(detail), "unit": "" }),
            );
        }
        Some(json!({
            "timestamp": show::date(result.recorded_at),
            "configuration": result.trial.parameters(),
            "objectives": ["time"],
            "times": { "runtimes": time.as_slice() },
            "invalidity": invalidity,
            "correctness": u8::from(time.is_some() && !result.unverified),
            "measurements": measurements,
        }))
    };
    let file = |(index, shape): (usize, &farm_workload::model::ShapeReport)| {
        let results: Vec<_> = stored.trials(class, index).filter_map(entry).collect();
        let metadata = json!({
            "timeunit": "milliseconds",
            "device": class.info.name,
            "driver": class.info.driver,
            "problem": shape.problem,
        });
        let t4 = json!({ "schema_version": "1.0.0", "metadata": metadata, "results": results });
        (format!("{}{}.t4.json", stored.stem(class), shape_suffix(class, index)), pretty(&t4))
    };
    class.shapes().iter().enumerate().map(file).collect()
}

pub fn csv(stored: &Stored, class: &ClassReport) -> Result<Vec<File>, Error> {
    let mut trials =
        (0..class.shapes().len()).flat_map(|shape| stored.trials(class, shape)).peekable();
    let Some(first) = trials.peek() else { return Ok(Vec::new()) };
    let fixed = [
        "trial",
        "device",
        "model",
        "driver",
        "status",
        "verified",
        "time_ms",
        "spread_ms",
        "attempts",
        "detail",
    ];
    let names = values(first).map(|(name, _)| name.as_str());
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(fixed.into_iter().chain(names)).map_err(std::io::Error::from)?;
    let last_word = last_word(stored);
    for result in trials {
        let verdict = last_word(result);
        let timing = verdict.outcome.timing();
        let cells = [
            result.number.to_string(),
            text(&result.device),
            text(&result.model),
            text(&result.driver),
            verdict.outcome.status.to_string(),
            (timing.is_some() && !result.unverified).to_string(),
            timing.map_or(String::new(), |timing| timing.median_ms.to_string()),
            timing.map_or(String::new(), |timing| timing.spread_ms.to_string()),
            result.outcome.attempts.len().to_string(),
            text(&record::detail(verdict)),
        ];
        let values = values(result).map(|(_, value)| match value {
            Value::Text(words) => text(words),
            number => number.to_string(),
        });
        table.write_record(cells.into_iter().chain(values)).map_err(std::io::Error::from)?;
    }
    Ok(vec![(stored.stem(class) + ".csv", table.into_inner().map_err(|error| error.into_error())?)])
}

/// A cell that a spreadsheet will not take for a formula.
pub fn text(cell: &str) -> String {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{cell}")
    } else {
        cell.into()
    }
}

/// The problem's values, and then the configuration's.
fn values(result: &TrialResult) -> impl Iterator<Item = (&String, &Value)> {
    let problem = result.trial.tuning().map(|trial| &trial.problem);
    problem.into_iter().chain(result.trial.parameters()).flatten()
}
