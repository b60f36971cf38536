//! `farm results` and `farm logs`.

use std::io::{BufWriter, Write};

use farm_workload::model::{Stage, Status, TrialResult};
use farm_workload::value::describe;
use tokio_stream::StreamExt;

use crate::client::Client;
use crate::error::{Error, Exit};
use crate::record::{self, Record};
use crate::{args, show};

pub async fn list(client: &Client<'_>, args: args::Results) -> Result<Exit, Error> {
    let job = client.job(&args.job).await?;
    let is_wanted = |result: &TrialResult| {
        (args.all || result.trial.is_counted())
            && (args.status.is_empty() || args.status.contains(&result.outcome.status))
    };
    let mut results = client.results(&job.id, false).await?;
    let (mut out, mut rows) = (BufWriter::new(std::io::stdout()), Vec::new());
    while let Some(result) = results.try_next().await? {
        match is_wanted(&result) {
            true if client.settings.json => show::json_line(&mut out, &Record::of(&result))?,
            true => rows.push(result),
            false => {}
        }
    }
    if !client.settings.json && job.kind() == Some(farm_workload::model::JobKind::Conformance) {
        writeln!(out, "{}", crate::conformance::listing(rows))?;
    } else if !client.settings.json {
        let time = |result: &TrialResult| {
            result.outcome.timing().filter(|_| result.trial.stage() == Stage::Search)
        };
        // Each class and shape together, fastest first.
        rows.sort_by_key(|r| {
            (
                r.class.clone(),
                r.trial.tuning().map(|t| t.shape),
                time(r).map_or(u64::MAX, |t| t.median_ms.to_bits()),
            )
        });
        let has_shapes = job.classes.iter().any(|class| class.shapes().len() > 1);
        let row = |result: &TrialResult| {
            let problem = result
                .trial
                .tuning()
                .filter(|_| has_shapes)
                .map_or(String::new(), |t| describe(&t.problem) + ": ");
            vec![
                result.number.to_string(),
                result.device.to_string(),
                result.outcome.status.to_string(),
                time(result).map_or(String::new(), |timing| show::milliseconds(timing.median_ms)),
                problem + &result.subject(),
                record::detail(result),
            ]
        };
        let header = ["TRIAL", "DEVICE", "STATUS", "TIME", "CONFIGURATION", "DETAIL"];
        writeln!(out, "{}", show::table(&header, rows.iter().map(row)))?;
    }
    out.flush()?;
    Ok(Exit::Done)
}

pub async fn logs(client: &Client<'_>, job: &str, trial: Option<u64>) -> Result<Exit, Error> {
    let job = client.job(job).await?;
    let is_eventful = |result: &TrialResult| {
        let attempts = &result.outcome.attempts;
        result.outcome.status != Status::Pass
            || attempts.len() > 1
            || attempts.iter().any(|a| !a.log.is_empty())
    };
    let (mut results, mut out) =
        (client.results(&job.id, true).await?, BufWriter::new(std::io::stdout()));
    let mut shown = 0;
    while let Some(result) = results.try_next().await? {
        if !trial.map_or_else(|| is_eventful(&result), |number| number == result.number) {
            continue;
        }
        shown += 1;
        match client.settings.json {
            true => show::json_line(&mut out, &Record::with_history(&result))?,
            false => writeln!(out, "{}", show::plain(&history(&result)))?,
        }
    }
    out.flush()?;
    match (shown, trial) {
        (0, Some(number)) => return Err(no_such_trial(job.id.short(), number)),
        (0, None) => show::note("no trial failed or printed anything"),
        _ => {}
    }
    Ok(Exit::Done)
}

pub fn no_such_trial(job: &str, number: u64) -> Error {
    Error::Usage(format!("job {job} has no trial {number}; see `farm results {job} --all`"))
}

pub fn history(result: &TrialResult) -> String {
    let outcome = &result.outcome;
    let mut text = format!(
        "trial {}, {}: {} {}\n",
        result.number,
        result.subject(),
        outcome.status,
        record::detail(result)
    );
    for (number, attempt) in (1..).zip(&outcome.attempts) {
        let took = show::milliseconds(attempt.duration_ms as f64);
        text += &format!(
            "  attempt {number} on {}, {took}: {} {}\n",
            attempt.device, attempt.status, attempt.detail
        );
        text.extend(attempt.log.lines().map(|line| format!("    | {line}\n")));
    }
    text
}
