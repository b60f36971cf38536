//! A job's trials as CSV.

use farm_expr::{Bindings, Value};
use farm_model::{ClassReport, TrialResult};

use super::names::class_stem;
use super::trials::{Tried, figures_of, tried};
use crate::error::Error;
use crate::file::File;
use crate::result::verdict;
use crate::stored::StoredJob;

/// The problem's values, the configuration's, its energy and its metrics follow these.
const CONFIGURATION_COLUMNS: &str =
    "trial,device,model,driver,status,verified,time_ms,spread_ms,attempts,detail";
const TEST_COLUMNS: &str =
    "name,class,model,driver,device,status,verdict,attempts,duration_ms,detail,build";

/// No file if the class tried nothing.
pub fn configurations_csv(stored: &StoredJob, class: &ClassReport) -> Result<Vec<File>, Error> {
    let trials: Vec<_> =
        (0..class.shapes().len()).flat_map(|shape| tried(stored, class, shape)).collect();
    if trials.is_empty() {
        return Ok(Vec::new());
    }
    // Where the shapes are different kernels, each has names of its own.
    let problems: Bindings = trials.iter().flat_map(|tried| tried.problem.clone()).collect();
    let tuned: Bindings = trials.iter().flat_map(|tried| tried.parameters.clone()).collect();
    let figures = |tried: &Tried| {
        tried.deciding.outcome.timing().map(|timing| figures_of(&timing)).unwrap_or_default()
    };
    let measured: Bindings = trials.iter().flat_map(figures).collect();
    let names = [&problems, &tuned, &measured].map(Bindings::keys);
    let names = names.into_iter().flatten().map(String::as_str);
    let row = |tried @ Tried { problem, parameters, search, deciding, detail, .. }: &Tried| {
        let timing = deciding.outcome.timing();
        let timing = timing.as_ref();
        let mut cells = vec![
            search.number.to_string(),
            text(&search.device),
            text(&search.model),
            text(&search.driver),
            deciding.outcome.status.to_string(),
            (timing.is_some() && tried.is_verified).to_string(),
            timing.map_or(String::new(), |timing| timing.median_ms.to_string()),
            timing.map_or(String::new(), |timing| timing.spread_ms.to_string()),
            search.outcome.attempts.len().to_string(),
            text(detail),
        ];
        let own = figures(tried);
        let columns = [(&problems, *problem), (&tuned, parameters), (&measured, &own)];
        let values =
            columns.into_iter().flat_map(|(all, own)| all.keys().map(|name| own.get(name)));
        cells.extend(values.map(|value| match value {
            Some(Value::Text(words)) => text(words),
            number => number.map(Value::to_string).unwrap_or_default(),
        }));
        cells
    };
    let table = table(CONFIGURATION_COLUMNS.split(',').chain(names), trials.iter().map(row))?;
    Ok(vec![File::new(class_stem(stored, class) + ".csv", table)])
}

/// One row for each test on each class.
pub fn tests_csv(stored: &StoredJob) -> Result<Vec<u8>, Error> {
    let row = |result: &TrialResult| {
        let outcome = &result.outcome;
        vec![
            text(&result.trial.key),
            result.class.to_string(),
            text(&result.model),
            text(&result.driver),
            text(&result.device),
            outcome.status.to_string(),
            verdict(outcome).to_string(),
            outcome.attempts.len().to_string(),
            outcome.duration_ms().to_string(),
            text(&outcome.detail.to_string()),
            text(&result.build),
        ]
    };
    let tests = stored.job.classes.iter().flat_map(|class| stored.tests(class));
    Ok(table(TEST_COLUMNS.split(','), tests.map(row))?)
}

fn table<'a>(
    header: impl Iterator<Item = &'a str>,
    mut rows: impl Iterator<Item = Vec<String>>,
) -> csv::Result<Vec<u8>> {
    let mut table = csv::Writer::from_writer(Vec::new());
    table.write_record(header)?;
    rows.try_for_each(|row| table.write_record(row))?;
    Ok(table.into_inner().map_err(|error| error.into_error())?)
}

/// A cell that a spreadsheet will not take for a formula.
fn text(cell: &str) -> String {
    let is_like_formula = cell.starts_with(['=', '+', '-', '@', '\t', '\r']);
    if is_like_formula { format!("'{cell}") } else { cell.into() }
}
