//! `farm device`.

use farm_client::values::one_of;
use farm_model::{Device, DeviceAction, DeviceState};

use crate::error::{Error, Exit};
use crate::settings::Settings;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_parser = one_of::<DeviceAction>(), ignore_case = true)]
    action: DeviceAction,
    /// A device's id or a unique prefix of it, or a host's name. To forget, also a name that ends in *, for all offline hosts that start so
    device: String,
}

pub async fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let devices = settings.connect().await?.control_device(args.device, args.action).await?;
    settings.output.print(&devices, || match args.action {
        DeviceAction::Forget => {
            let ids: String = devices.iter().map(|device| format!("\n  {}", device.id)).collect();
            format!("forgot {}{ids}", farm_model::text::count(devices.len() as u64, "device"))
        }
        _ => terminal::devices::list(&devices),
    })?;
    let works = |device: &Device| {
        matches!(device.state, DeviceState::Ready | DeviceState::Busy | DeviceState::Drained)
    };
    let has_failed = args.action == DeviceAction::Probe && !devices.iter().all(works);
    Ok(if has_failed { Exit::Unsuccessful } else { Exit::Done })
}
