//! A tuning job's trials in the autotuning community's T4 format.

use farm_model::text::date;
use farm_model::{ClassReport, ShapeReport, Status};
use serde_json::{Value, json};

use super::names::{class_stem, shape_suffix};
use super::trials::{Tried, figures_of, tried};
use crate::file::File;
use crate::stored::StoredJob;

/// One file for each shape, since T4 describes one problem on one device.
pub fn files(stored: &StoredJob, class: &ClassReport) -> Vec<File> {
    let objective = match class.objective().unwrap_or("time").trim_start_matches("max:") {
        "energy" => "energy_j",
        name => name,
    };
    let file = |(index, shape): (usize, &ShapeReport)| {
        let trials = tried(stored, class, index).into_iter();
        let results: Vec<_> = trials.filter_map(|trial| entry(trial, objective)).collect();
        let metadata = json!({
            "timeunit": "milliseconds",
            "device": class.info.name,
            "driver": class.info.driver,
            "build": class.info.build,
            "problem": shape.problem,
            "winner": shape.winner,
        });
        let t4 = json!({ "schema_version": "1.0.0", "metadata": metadata, "results": results });
        let name = format!("{}{}.t4.json", class_stem(stored, class), shape_suffix(class, index));
        File::json(name, &t4)
    };
    class.shapes().iter().enumerate().map(file).collect()
}

fn entry(tried: Tried, objective: &str) -> Option<Value> {
    let Tried { parameters, search, deciding, detail, is_verified, .. } = tried;
    let invalidity = match deciding.outcome.status {
        Status::Pass => "correct",
        Status::Fail | Status::Flake => "correctness",
        Status::BuildError => "compile",
        Status::LaunchError | Status::Crash => "runtime",
        Status::Timeout => "timeout",
        Status::Skip | Status::NotRun => return None,
    };
    let time = deciding.outcome.timing().map(|timing| timing.median_ms);
    let mut measurements: Vec<_> =
        time.iter().map(|ms| json!({ "name": "time", "value": ms, "unit": "ms" })).collect();
    for (name, value) in deciding.outcome.timing().iter().flat_map(figures_of) {
        let is_energy = ["energy_j", "energy_uncertainty_j"].contains(&&*name);
        let unit = if is_energy { "J" } else { "" };
        measurements.push(json!({ "name": name, "value": value, "unit": unit }));
    }
    if !detail.is_empty() {
        measurements.push(json!({ "name": "detail", "value": detail, "unit": "" }));
    }
    Some(json!({
        "timestamp": date(search.recorded_at),
        "configuration": parameters,
        "objectives": [objective],
        "times": { "runtimes": time.as_slice() },
        "invalidity": invalidity,
        "correctness": u8::from(time.is_some() && is_verified),
        "measurements": measurements,
    }))
}
