//! Finds the Host that a Node is, or makes one from the SSH flags.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Node;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, HostSpec, MachineClass, Management, SecretKeyRef, SshServer, SshSpec, UidRef, keys};
use machineops_provider_sdk::HardwareIdentity;
use serde_json::json;

use super::follow::Watch;
use super::terminal::say;
use super::write::patch;
use crate::engine::{api, conditions};
use crate::host::identity;
use crate::host::reach::SSH_REACHABLE;

#[derive(Args)]
#[command(next_help_heading = "For a Node that has no Host yet")]
pub struct SshArguments {
    /// The Secret in the operator's namespace that holds the key, as ssh-privatekey
    #[arg(long, value_name = "NAME")]
    ssh_key_secret: Option<String>,
    /// root, or a user with passwordless sudo
    #[arg(long, value_name = "USER", default_value = "root", requires = "ssh_key_secret")]
    ssh_user: String,
    /// Where the operator reaches it [default: the Node's InternalIP]
    #[arg(long, value_name = "HOST[:PORT]", requires = "ssh_key_secret")]
    ssh_host: Option<String>,
    /// The port at the Node's InternalIP
    #[arg(long, value_name = "PORT", requires = "ssh_key_secret", conflicts_with = "ssh_host")]
    ssh_port: Option<u16>,
    /// A server to go through, which takes the same key
    #[arg(long, value_name = "[USER@]HOST[:PORT]", requires = "ssh_key_secret")]
    ssh_bastion: Option<String>,
}

impl SshArguments {
    fn spec(&self, node: &Node) -> Result<Option<SshSpec>> {
        let Some(secret) = &self.ssh_key_secret else { return Ok(None) };
        let mut addresses = node.status.iter().flat_map(|status| status.addresses.iter().flatten());
        let own = addresses.find(|it| it.type_ == "InternalIP").and_then(|it| it.address.parse().ok());
        let own = own.map(|ip| std::net::SocketAddr::new(ip, self.ssh_port.unwrap_or(22)).to_string());
        let host = self.ssh_host.clone().or(own).context("the Node has no InternalIP: give --ssh-host")?;
        Ok(Some(ssh_spec(&host, self.ssh_bastion.as_deref(), &self.ssh_user, secret)))
    }
}

/// The two servers are `[USER@]HOST[:PORT]`.
pub fn ssh_spec(host: &str, bastion: Option<&str>, default_user: &str, key_secret: &str) -> SshSpec {
    let server = |text: &str| {
        let (user, host) = text.trim().rsplit_once('@').unwrap_or((default_user, text.trim()));
        SshServer { host: host.to_owned(), username: Some(user.to_owned()), ..SshServer::default() }
    };
    let key = SecretKeyRef { name: key_secret.trim().to_owned(), ..SecretKeyRef::default() };
    SshSpec { server: SshServer { private_key_ref: Some(key), ..server(host) }, bastion: bastion.map(server) }
}

fn same_machine<'a>(hosts: &'a [Host], wanted: &HardwareIdentity) -> Result<Option<&'a Host>> {
    ensure!(!wanted.is_unknown(), "the Node reports no system UUID, so no Host could be shown to be it");
    match hosts.iter().filter(|host| identity::host_is(host, wanted)).collect::<Vec<_>>()[..] {
        [first, second, ..] => {
            bail!("Hosts {} and {} are both this machine: delete one", first.name_any(), second.name_any())
        }
        [only] => Ok(Some(only)),
        [] => Ok(None),
    }
}

fn no_host(wanted: &HardwareIdentity) -> String {
    format!("no Host has the Node's {wanted}: register its BMC, or give --ssh-key-secret")
}

/// The Host that [`host_of`] would start from.
pub async fn foresee(client: &Client, node: &Node, flags: &SshArguments) -> Result<String> {
    let wanted = identity::of_node(node);
    match same_machine(&api::all(&Api::all(client.clone())).await?, &wanted)? {
        Some(host) => Ok(format!("Host {}", host.name_any())),
        None => Ok(format!("a new Host at {}", flags.spec(node)?.with_context(|| no_host(&wanted))?.server.host)),
    }
}

pub async fn host_of(client: &Client, node: &Node, class: &MachineClass, flags: &SshArguments) -> Result<Host> {
    let (hosts, wanted, ssh) = (Api::<Host>::all(client.clone()), identity::of_node(node), flags.spec(node)?);
    let registered = api::all(&hosts).await?;
    if let Some(host) = same_machine(&registered, &wanted)? {
        return add_ssh(client, host, ssh).await;
    }
    // Until it is seen to be the Node, no allocation may take it.
    let spec = HostSpec { ssh, management: Management::Manual, ..HostSpec::default() };
    ensure!(spec.ssh.is_some(), no_host(&wanted));
    let mut host = Host::new(&node.name_any(), spec);
    host.metadata.labels = class.spec.host_selector.as_ref().and_then(|selector| selector.match_labels.clone());
    host.labels_mut().extend(class.site().map(|site| (keys::SITE.to_owned(), site.to_owned())));
    let made = hosts.create(&PostParams::default(), &host).await?;
    say(format!("host/{} created", made.name_any()));
    let seen = first_contact(client, &made, SSH_REACHABLE).await.and_then(|host| {
        match identity::pinned(&host).unwrap_or_default() {
            seen if seen.is_same_machine(&wanted) => Ok((host, seen)),
            seen => Err(anyhow!("the machine at that address ({seen}) is not the Node ({wanted}): correct --ssh-host")),
        }
    });
    let (host, seen) = match seen {
        Ok(seen) => seen,
        Err(error) => return api::delete(&hosts, &made).await.and(Err(error)),
    };
    // A BMC that gives no UUID is known by its serial, which a Node does not tell.
    let Some(by_serial) = same_machine(&registered, &seen)? else {
        return patch(client, &host, json!({"spec": {"management": Management::Managed}})).await;
    };
    api::delete(&hosts, &made).await?;
    say(format!("host/{} deleted: Host {} has its serial", made.name_any(), by_serial.name_any()));
    add_ssh(client, by_serial, host.spec.ssh).await
}

async fn add_ssh(client: &Client, host: &Host, ssh: Option<SshSpec>) -> Result<Host> {
    if host.spec.ssh.is_some() || ssh.is_none() {
        if ssh.is_some() && ssh != host.spec.ssh {
            say(format!("host/{} keeps its own spec.ssh, and the SSH flags are not used", host.name_any()));
        }
        return Ok(host.clone());
    }
    let wanted = api::edited(host, |host| host.spec.ssh = ssh);
    let stored = api::update(&Api::all(client.clone()), host, &wanted).await?;
    say(format!("host/{} now has spec.ssh", stored.name_any()));
    let reached = first_contact(client, &stored, SSH_REACHABLE).await;
    if reached.is_err() {
        // What was pinned and found may be a stranger's.
        let annotations = json!({keys::SSH_PINS: null, keys::FOUND_SETUP: null});
        patch(client, &stored, json!({"metadata": {"annotations": annotations}, "spec": {"ssh": null}})).await?;
    }
    reached
}

/// Waits for the operator's first word on this spec, in that condition.
pub async fn first_contact(client: &Client, host: &Host, condition: &str) -> Result<Host> {
    let answered = |now: &Host| {
        let found = conditions::find(now.conditions(), condition);
        Some((found.filter(|it| it.observed_generation >= host.metadata.generation)?.clone(), now.clone()))
    };
    let found = Watch::new(client, UidRef::to(host)).until(answered).await?;
    let (reachable, host) = found.context("the Host was deleted")?;
    ensure!(reachable.status == "True", "{}: {}", reachable.reason, reachable.message);
    Ok(host)
}
