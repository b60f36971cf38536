//! `farm export`.

use std::path::PathBuf;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use farm_model::ExportFormat;
use farm_report::export;
use strum::VariantNames;

use crate::error::{Error, Exit};
use crate::flags::JOB;
use crate::settings::Settings;
use crate::{files, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[arg(help = JOB)]
    job: String,
    #[arg(long, default_value = "cl", value_parser = formats(), ignore_case = true)]
    format: ExportFormat,
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
}

fn formats() -> impl TypedValueParser<Value = ExportFormat> {
    let described = |name: &&'static str| {
        Some(PossibleValue::new(*name).help(export::description(name.parse().ok()?)))
    };
    PossibleValuesParser::new(ExportFormat::VARIANTS.iter().filter_map(described))
        .try_map(|name| name.parse::<ExportFormat>())
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let client = settings.connect().await?;
    let stored = client.stored_job(&args.job, export::needs_logs(args.format)).await?;
    let exported = export::files(&stored, args.format, |note| terminal::note(&note))?;
    let paths = files::write_all(&args.out, exported)?;
    settings.output.print(&paths, || terminal::paths(&paths))?;
    Ok(Exit::Done)
}
