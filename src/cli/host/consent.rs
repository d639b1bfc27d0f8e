//! `host offer` and `host trust`: a person's word on a Host.

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, Record, SshPins, keys};
use machineops_provider_sdk::reason;
use serde_json::json;

use super::Choice;
use crate::cli::flags::Care;
use crate::cli::terminal::{confirm, say, say_wrapped, warn};
use crate::engine::connection::relies_on_pin;
use crate::engine::{api, conditions};
use crate::host::reach::{self, SSH_REACHABLE};
use crate::host::system;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    care: Care,
}

pub async fn offer(client: &Client, arguments: Arguments) -> Result<()> {
    let is_by_name = arguments.choice.name.is_some();
    let edit = |host: &mut Host, described: &str| {
        // Its disk may hold what someone still needs.
        let is_set_aside = [keys::WITHDRAWN, keys::QUARANTINE].iter().any(|key| host.annotations().contains_key(*key));
        ensure!(is_by_name || !is_set_aside, "Host {} was set aside: offer it by its name", host.name_any());
        allow_erase(host);
        Ok(format!(
            "This lets the root disk of {described} be overwritten, and others erased if its erase policy says so"
        ))
    };
    decide(client, arguments, "offered", edit).await
}

pub async fn trust(client: &Client, arguments: Arguments) -> Result<()> {
    decide(client, arguments, "trusted", |host, _| accept_what_answers(host)).await
}

/// `edit` returns what the person is agreeing to. A selector passes over the Hosts for which it fails.
async fn decide(
    client: &Client,
    Arguments { choice, care }: Arguments,
    done: &str,
    edit: impl Fn(&mut Host, &str) -> Result<String>,
) -> Result<()> {
    let (mut changes, mut consequences) = (Vec::new(), Vec::new());
    for (host, described) in choice.hosts(client).await? {
        let mut wanted = host.clone();
        match edit(&mut wanted, &described) {
            Ok(consequence) => {
                consequences.push(consequence);
                changes.push((host, wanted));
            }
            Err(error) if choice.name.is_some() => return Err(error),
            Err(error) => warn(error.to_string()),
        }
    }
    ensure!(!changes.is_empty(), "none of those Hosts can be {done}");
    if care.dry_run.is_set() || choice.name.is_none() {
        consequences.iter().for_each(|consequence| say_wrapped(format!("{consequence}.")));
    }
    let (force, count) = (care.force || care.dry_run.is_set(), changes.len().to_string());
    match &choice.name {
        Some(name) => confirm(force, name, &consequences[0])?,
        None => confirm(force, &count, &format!("The number of Hosts to be {done} is {count}"))?,
    }
    let mut stored = Vec::new();
    for (host, wanted) in changes {
        stored.push(json!(if care.dry_run.is_set() { wanted } else { store(client, &host, &wanted).await? }));
        say(format!("Host {} is {done}{}.", host.name_any(), care.dry_run.suffix()));
    }
    choice.print(stored)
}

async fn store(client: &Client, shown: &Host, wanted: &Host) -> Result<Host> {
    // Its status may move on while the person reads. What they decided on must not.
    let hosts = Api::<Host>::all(client.clone());
    let current = hosts.get(&shown.name_any()).await?;
    if (current.uid(), &current.spec, current.annotations()) != (shown.uid(), &shown.spec, shown.annotations()) {
        bail!("Host {} has just changed: run the command again", shown.name_any());
    }
    let with_version =
        |host: &Host| api::edited(host, |host| host.metadata.resource_version = current.resource_version());
    api::update(&hosts, &with_version(shown), &with_version(wanted)).await
}

fn allow_erase(host: &mut Host) {
    host.spec.allow_erase = true;
    host.annotations_mut().remove(keys::WITHDRAWN);
    host.annotations_mut().remove(keys::QUARANTINE);
    // While it is claimed, the record is what tells its release to erase.
    if host.spec.claim_ref.is_none() {
        host.annotations_mut().remove(keys::DISK_STATE);
    }
}

fn accept_what_answers(host: &mut Host) -> Result<String> {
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
