//! `farm init`: secures a coordinator's data directory. It is safe to run again.

use std::path::PathBuf;

use farm_client::disk::read_text;
use farm_client::pin;
use farm_client::target::{DEFAULT_PORT, address_in};
use farm_client::tokens::{self, Holder};
use farm_coordinator::{Identity, Setup, Store};
use farm_model::{Credential, Role};

use crate::error::{Error, Exit};
use crate::package::{COORDINATOR, DataDir};
use crate::settings::Settings;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// Where other hosts reach this one. Tokens carry it [default: as before, else HOSTNAME:7411]
    #[arg(long, value_name = "HOST[:PORT]")]
    address: Option<String>,
    /// Your own certificate as PEM, followed by its issuers'. Tokens pin the last one's key
    #[arg(long, value_name = "FILE", requires = "key")]
    cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// Take the certificate even if today's tokens pin another
    #[arg(long, requires = "cert")]
    force: bool,
    /// [default: that of `farm coordinator`]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

fn identity(settings: &Settings, args: &Args, old: Option<Identity>) -> Result<Identity, Error> {
    let listen = settings.server.listen.as_ref();
    let port = listen.and_then(|address| address.rsplit_once(':')?.1.parse().ok());
    let node = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let url = args.address.as_ref().or(old.as_ref().map(|old| &old.address)).unwrap_or(&node);
    let address = address_in(url, port.unwrap_or(DEFAULT_PORT))?;
    let new = match (args.cert.as_ref().zip(args.key.as_ref()), old) {
        (Some((cert, key)), _) => Identity::new(address, read_text(cert)?, read_text(key)?),
        (None, Some(old)) => old.moved(address),
        (None, None) => Identity::generate(address),
    }?;
    let host = new.host();
    pin::check(host, &new.chain, &new.pin).map_err(|error| {
        Error::Usage(format!("the certificate would be refused for {host}: {error}; see --address"))
    })?;
    Ok(new)
}

pub fn run(settings: &Settings, args: Args) -> Result<Exit, Error> {
    let folder = DataDir::of(settings, args.data_dir.clone())?;
    let old = Identity::load(&folder.path)?;
    let old_pin = old.as_ref().map(|old| old.pin.clone());
    let identity = identity(settings, &args, old)?;
    let has_new_pin = old_pin.as_ref() != Some(&identity.pin);
    if has_new_pin && old_pin.is_some() && !args.force {
        return Err(Error::Usage(
            "today's tokens pin another key, and all would have to be replaced; add --force for that".into(),
        ));
    }
    let address = identity.address.clone();
    let pin = identity.pin.clone();
    folder.stop_service()?;
    let setup = Setup::new(Store::open(&folder.path)?, identity)?;
    settings.hide_from_workers(&folder.path);

    let file = tokens::file_for(&settings.location, Holder::User);
    let own = tokens::read(&file).ok().filter(|own| setup.role_of(own) == Some(Role::Admin));
    let admin = own.map_or_else(|| setup.issue(Role::Admin), Ok)?;
    let admin = Credential { address: address.clone(), pin, ..admin };
    tokens::write(&file, &admin, &terminal::notice)?;
    let needs_agent = has_new_pin || setup.follows_unfinished || !setup.has_token(Role::Agent);
    let agent =
        needs_agent.then(|| setup.issue(Role::Agent)).transpose()?.map(|token| token.reveal());
    let certificate = setup.certificate.clone();
    drop(setup);

    // The token is told once, so it is told even if the service fails to start.
    let started = folder.start_service();
    let is_started = matches!(started, Ok(true));
    let json = serde_json::json!({
        "address": address, "certificate": certificate, "admin_token_file": file,
        "agent_token": agent, "started": is_started,
    });
    settings.output.print(&json, || {
        let start = match is_started {
            true => format!("{COORDINATOR} is running."),
            false => format!("Start it:\n  farm coordinator{}", folder.flag()),
        };
        // As an argument, the token would go into the shell's history and sudo's log.
        let sudo = if folder.is_packaged { "sudo " } else { "" };
        let join = agent.as_ref().map_or(String::new(), |token| {
            format!(
                "\n\nOn each host with devices, run `{sudo}farm join` and paste this token. \
                 It is shown only now.\n  {token}"
            )
        });
        format!(
            "The coordinator at {address} is secured, and your admin token is in {}.\n{start}{join}\n\n\
             For each user:\n  {sudo}farm token create NAME --role submitter",
            file.display()
        )
    })?;
    Setup::finish(&folder.path)?;
    started.map(|_| Exit::Done)
}
