//! `farm new`.

use std::path::PathBuf;

use serde_json::json;

use crate::error::{Error, Exit};
use crate::settings::Settings;

#[derive(clap::Args)]
pub struct Args {
    /// A file of OpenCL C
    source: PathBuf,
    /// Which of its kernels, if it has several
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// The spec to write [default: the source's name with .toml]
    #[arg(long, value_name = "SPEC")]
    out: Option<PathBuf>,
    /// A folder to search for the source's #includes. May be repeated
    #[arg(short = 'I', long, value_name = "DIR")]
    include: Vec<PathBuf>,
}

pub fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let spec = args.out.unwrap_or_else(|| args.source.with_extension("toml"));
    if spec.exists() {
        let spec = spec.display();
        return Err(Error::Usage(format!("{spec} exists already; name another file with --out")));
    }
    let draft =
        farm_client::write_first_spec(&args.source, args.kernel.as_deref(), &args.include, &spec)?;
    let path = spec.display().to_string();
    let summary = json!({ "spec": path, "kernel": draft.kernel, "parameters": draft.parameters, "to_do": draft.gaps });
    settings.output.print(&summary, || {
        let gaps: String = draft.gaps.iter().map(|gap| format!("To do: {gap}.\n")).collect();
        let (kernel, parameters) = (&draft.kernel, draft.parameters.join(", "));
        let wrote = format!("Wrote {path} for `{kernel}`, to tune {parameters}.");
        let quoted = shlex::try_quote(&path).unwrap_or_default();
        format!("{wrote}\n{gaps}Check its sizes and values, then run: farm submit tune {quoted}")
    })?;
    Ok(Exit::Done)
}
