//! `farm best`.

use farm_expr::describe;
use farm_model::{Best, Verification};
use farm_report::winner::{caveats, speed};

use crate::error::{Error, Exit};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// A tuning job's name
    #[arg(default_value = "sgemm")]
    kernel: String,
    #[arg(long, value_name = "SELECTOR")]
    on: Vec<String>,
}

pub async fn run(settings: &Settings, Args { kernel, on }: Args) -> Result<Exit, Error> {
    let best = settings.connect().await?.best(&kernel, on).await?;
    if best.is_empty() {
        let why = format!(
            "no verified winner of `{kernel}` is on record for those devices; see `farm jobs`"
        );
        return Err(Error::NoResult(why));
    }
    settings.output.print(&best, || best.iter().map(entry).collect::<Vec<_>>().join("\n\n"))?;
    Ok(Exit::Done)
}

fn entry(best: &Best) -> String {
    let record = best.winner.verification.iter().flat_map(Verification::lines);
    let caveats = record.chain(caveats(&best.winner)).map(Some);
    let remarks = caveats.chain([
        best.earlier_spec.then(|| "the spec has changed since".into()),
        best.cold_caches.then(|| "timed with cold caches".into()),
    ]);
    let remarks: String = remarks.flatten().map(|text| format!("\n  {text}")).collect();
    let device = format!("{}, driver {}", best.info.label(), best.info.driver_label());
    let [problem, parameters] = [&best.problem, &best.winner.parameters].map(describe);
    let result = format!("{}, from job {}", speed(&best.winner), best.job.short());
    format!("{device}\n  problem:    {problem}\n  parameters: {parameters}\n  {result}{remarks}")
}
