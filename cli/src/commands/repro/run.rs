//! Runs a repro folder on this host.

use std::collections::HashMap;
use std::path::Path;

use farm_agent::Local;
use farm_client::disk::read_text;
use farm_model::selector::Selector;
use farm_model::{Device, DeviceInfo, DeviceState, Status};
use farm_report::repro::{BLOBS, FORMAT, MANIFEST, Manifest};
use farm_spec::SpecError;

use crate::error::{Error, Exit, at};
use crate::settings::Settings;
use crate::terminal;

pub async fn folder(
    settings: &Settings,
    folder: &Path,
    on: &[String],
    debugger: Option<String>,
) -> Result<Exit, Error> {
    let (path, selector) = (folder.join(MANIFEST), Selector::parse(on)?);
    let mut manifest: Manifest = serde_json::from_str(&read_text(&path)?)
        .map_err(|error| SpecError::new(path.display(), error))?;
    if !(1..=FORMAT).contains(&manifest.format) {
        return Err(SpecError::new(path.display(), "it was written by a newer farm").into());
    }
    let mut blobs = HashMap::new();
    for digest in manifest.work.order.blobs().into_iter().filter(|d| d.is_well_formed()) {
        let path = folder.join(BLOBS).join(&**digest);
        blobs.insert(digest.clone(), std::fs::read(&path).map_err(at(&path))?);
    }

    let read = |name: &str| {
        std::fs::read(folder.join(name))
            .map_err(|error| SpecError::new(folder.join(name).display(), error))
    };
    let edited = manifest.take_edits(&mut blobs, read)?;
    if !edited.is_empty() {
        terminal::note(&format!("running with your changes to {}", edited.join(", ")));
    }

    let local = Local::survey(settings.agent.clone()).await?;
    blobs.into_iter().for_each(|(digest, bytes)| local.give(digest, bytes));
    let host = local.host();
    let original = &manifest.device;
    let is_usable =
        |device: &&Device| device.state == DeviceState::Ready && selector.matches(device);
    let is_other_class = |device: &Device| !device.class.may_serve(&original.class());
    let most_alike = host.devices.iter().filter(is_usable).min_by_key(|device| {
        let info = &device.info;
        (is_other_class(device), info.platform != original.platform, info.name != original.name)
    });
    let device = most_alike
        .ok_or_else(|| Error::Usage("no working device here matches; see `farm doctor`".into()))?;
    let in_words = |info: &DeviceInfo| format!("{}, driver {}", info.name, info.driver_label());
    if is_other_class(device) {
        terminal::note(&format!("the trial first ran on {}", in_words(original)));
    }
    terminal::note(&format!("running on {}: {}", device.id, in_words(&device.info)));

    if let Some(debugger) = debugger {
        let words = shlex::split(&debugger).unwrap_or_default();
        let no_command = || Error::Usage("--debugger names no command".into());
        let (program, arguments) = words.split_first().ok_or_else(no_command)?;
        let mut command = std::process::Command::new(program);
        local.debug(&device.id, &manifest.work, command.args(arguments)).await?;
        // Ctrl-C is for the debugger, which needs this process's files to stay.
        let _interrupts =
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
        let status = command.status().map_err(at(Path::new(program)))?;
        return Ok(if status.success() { Exit::Done } else { Exit::Unsuccessful });
    }

    let outcome = local.run(&device.id, &manifest.work).await;
    let outcome = outcome.map_err(|why| Error::NoResult(why.into()))?;
    let has_same_cause = outcome.detail.cause() == manifest.reason().cause();
    let json = serde_json::json!({
        "device": device.id,
        "status": outcome.status,
        "detail": outcome.detail.to_string(),
        "reproduced": outcome.status == manifest.status && (edited.is_empty() || has_same_cause),
        "edited": edited,
        "history": outcome.attempts,
    });
    settings.output.print(&json, || {
        let log = outcome.attempts.last().map_or("", |attempt| &attempt.log);
        let now = format!("{} {}", outcome.status, outcome.detail);
        format!("{log}now:      {now}\nrecorded: {} {}", manifest.status, manifest.detail)
    })?;
    Ok(if outcome.status == Status::Pass { Exit::Done } else { Exit::Unsuccessful })
}
