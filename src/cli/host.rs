//! `host offer` and `host trust`: a person's word on a Host.

use anyhow::{Context as _, Result, bail};
use clap::Subcommand;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, Record, SshPins, keys};
use machineops_provider_sdk::reason;

use super::lookup::look_up;
use super::terminal::{confirm, say};
use super::{Subject, check};
use crate::engine::connection::relies_on_pin;
use crate::engine::{api, conditions};
use crate::host::reach::{self, SSH_REACHABLE};
use crate::host::system;

#[derive(Subcommand)]
pub enum Command {
    /// Report what this Host's BMC and SSH server can do for us, and what will not work. It changes nothing
    Check(check::Arguments),
    /// Let an allocation overwrite this Host's root disk
    Offer(Subject),
    /// Accept the certificate, SSH key or hardware that now answers at this Host's address
    Trust(Subject),
}

pub async fn run(client: &Client, command: Command) -> Result<()> {
    let (subject, offers) = match command {
        Command::Check(arguments) => return check::run(client, arguments).await,
        Command::Offer(subject) => (subject, true),
        Command::Trust(subject) => (subject, false),
    };
    let found = look_up(client, &subject.name).await?;
    let host = found.host.as_ref().with_context(|| format!("{} holds no Host", subject.name))?;
    let mut wanted = host.clone();
    let (consequence, done) = match offers {
        true => {
            offer(&mut wanted);
            (
                format!(
                    "This lets the root disk of {} be overwritten, and others erased if its erase policy says so",
                    found.describe()
                ),
                "offered",
            )
        }
        false => (trust(&mut wanted)?, "trusted"),
    };
    confirm(subject.force, &subject.name, &consequence)?;

    // Its status may move on while the person reads. What they decided on must not.
    let hosts = Api::<Host>::all(client.clone());
    let current = hosts.get(&host.name_any()).await?;
    if (current.uid(), &current.spec, current.annotations()) != (host.uid(), &host.spec, host.annotations()) {
        bail!("Host {} has just changed: run the command again", host.name_any());
    }
    let with_version =
        |host: &Host| api::edited(host, |host| host.metadata.resource_version = current.resource_version());
    api::update(&hosts, &with_version(host), &with_version(&wanted)).await?;
    say(format!("Host {} is {done}.", host.name_any()));
    Ok(())
}

fn offer(host: &mut Host) {
    host.spec.allow_erase = true;
    host.annotations_mut().remove(keys::WITHDRAWN);
    host.annotations_mut().remove(keys::QUARANTINE);
    // While it is claimed, the record is what tells its release to erase.
    if host.spec.claim_ref.is_none() {
        host.annotations_mut().remove(keys::DISK_STATE);
    }
}

/// Returns what the person is agreeing to.
fn trust(host: &mut Host) -> Result<String> {
    let (name, status) = (host.name_any(), host.status.clone().unwrap_or_default());
    let refused_key = conditions::find(&status.conditions, SSH_REACHABLE)
        .filter(|it| [reason::UNTRUSTED_HOST_KEY, reason::UNTRUSTED_BASTION_KEY].contains(&it.reason.as_str()));
    if let (Some(refusal), Some(spec), Some(key)) =
        (refused_key, &host.spec.ssh, status.ssh.and_then(|it| it.shown_key))
    {
        let mut pins = SshPins::read(host).ok().flatten().unwrap_or_default();
        let pin = system::pin_for(&mut pins, spec, &refusal.reason);
        *pin.with_context(|| format!("Host {name} names that key in spec.ssh: change it there"))? = Some(key.clone());
        pins.write(host);
        return Ok(format!("This gives join tokens and scripts for Host {name} to whoever shows the key {key}"));
    }
    let fault = reach::main_condition(host, &status.conditions);
    match (fault.map(|fault| fault.reason.as_str()), status.redfish.and_then(|redfish| redfish.cert_fingerprint)) {
        (Some(reason::UNTRUSTED), Some(fingerprint)) if host.spec.redfish.as_ref().is_some_and(relies_on_pin) => {
            host.annotations_mut().insert(keys::TLS_PIN.to_owned(), fingerprint.clone());
            Ok(format!("This sends the BMC password of Host {name} to whoever shows the certificate {fingerprint}"))
        }
        (Some(reason::UNTRUSTED), _) => {
            bail!("Host {name} names its certificate in spec.redfish.tls: change it there")
        }
        (Some("IdentityChanged"), _) => {
            host.annotations_mut().remove(keys::IDENTITY);
            host.annotations_mut().remove(keys::FOUND_SETUP);
            // While it is claimed, its release must still find the disk that was written.
            if host.spec.claim_ref.is_none() {
                host.annotations_mut().remove(keys::ROOT_DISK);
            }
            // Consent to overwrite the old machine is no consent to overwrite this one.
            host.spec.allow_erase = false;
            Ok(format!("This takes the machine that answers now for Host {name}, which must then be offered again"))
        }
        _ => bail!("Host {name} shows no new certificate, key or hardware: there is nothing to trust"),
    }
}
