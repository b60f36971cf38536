//! `farm repro`: one trial as a folder that runs anywhere, with or without farm.

mod run;
mod standalone;

use std::path::PathBuf;

use farm_workload::launch::Source;
use farm_workload::model::{DeviceInfo, Digest, Stage, Status};
use farm_workload::work::{Order, Subject, Work};
use serde::{Deserialize, Serialize};

use crate::args::Repro;
use crate::client::Client;
use crate::error::{Error, Exit};
use crate::export::{File, Stored, pretty, write_all};
use crate::settings::Settings;
use crate::{results, show};

const MANIFEST: &str = "trial.json";
const FORMAT: u32 = 1;

/// What `farm repro --run` reads. The files that the work names are in `blobs`.
#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    device: DeviceInfo,
    status: Status,
    detail: String,
    work: Work,
}

pub async fn run(settings: &Settings, args: Repro) -> Result<Exit, Error> {
    match (args.run, args.job, args.trial) {
        (Some(folder), ..) => run::folder(settings, &folder, &args.on, args.debugger).await,
        (_, Some(job), Some(trial)) => {
            write(&Client::connect(settings).await?, &job, trial, args.out).await
        }
        _ => Err(Error::Usage("name a job and a trial, or a folder with --run".into())),
    }
}

async fn write(
    client: &Client<'_>,
    job: &str,
    number: u64,
    out: Option<PathBuf>,
) -> Result<Exit, Error> {
    let stored = Stored::fetch(client, job, true).await?;
    let missing = || results::no_such_trial(stored.job.id.short(), number);
    let result =
        stored.results.iter().find(|result| result.number == number).ok_or_else(missing)?;
    let class =
        stored.job.classes.iter().find(|class| class.class == result.class).ok_or_else(missing)?;
    let mut plan = stored.definition.any_plan(class)?;
    stored
        .results
        .iter()
        .filter(|r| r.class == class.class && r.trial.stage() == Stage::Setup)
        .for_each(|r| plan.record(r));
    let mut work = plan.work(&result.trial)?;

    let launches = match &mut work.order {
        Order::Measure { launch, .. } => std::slice::from_mut(&mut **launch),
        Order::Compare(launches) | Order::Verify(launches) => launches,
        _ => &mut [],
    };
    let mut blobs = std::collections::HashMap::new();
    for launch in launches {
        // The folder carries CLBlast's kernel too, so that it runs where that is not installed.
        let source = stored.source(class, &launch.call.program)?;
        launch.call.program.source = Source::Blob(Digest::of(&source));
        blobs.insert(Digest::of(&source), source.into_bytes());
    }
    for digest in work.order.blobs() {
        if !blobs.contains_key(digest) {
            blobs.insert(digest.clone(), client.download(digest).await?);
        }
    }

    if let Order::Test { subject: Subject::Case(case), .. } = &work.order {
        blobs.extend(case.inline.clone());
    }

    let (info, outcome) = (&class.info, &result.outcome);
    let mut files: Vec<File> = Vec::new();
    let mut readme = format!(
        "Device: {} ({})\nDriver: {} {}, {}\n\n{}\nWith farm:    farm repro --run . [--debugger]\n",
        info.name,
        info.vendor,
        info.platform,
        info.driver,
        info.opencl_version,
        results::history(result)
    );
    let launch = match &work.order {
        Order::Test { subject: Subject::Case(case), .. } => case.launch(),
        order => order.launches().get(outcome.culprit().unwrap_or(0) as usize),
    };
    if let Some(launch) = launch {
        files.extend(standalone::files(launch, info, &blobs));
        readme += "Without farm: cc -g -o repro repro.c -lOpenCL -lm && ./repro [PART OF A DEVICE'S NAME]\n";
    }
    let manifest = Manifest {
        format: FORMAT,
        device: info.clone(),
        status: outcome.status,
        detail: outcome.detail.clone(),
        work,
    };
    files.extend([
        (MANIFEST.into(), pretty(&manifest)),
        ("README.txt".into(), show::plain(&readme).into()),
    ]);
    files.extend(blobs.into_values().map(|bytes| (format!("blobs/{}", Digest::of(&bytes)), bytes)));

    let folder = out.unwrap_or_else(|| format!("repro-{}-{number}", stored.job.id.short()).into());
    if folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::Usage(format!(
            "{} is not empty; choose another --out",
            folder.display()
        )));
    }
    write_all(&folder, files)?;
    show::either(client.settings, &serde_json::json!({ "folder": folder }), || {
        folder.display().to_string()
    })?;
    Ok(Exit::Done)
}
