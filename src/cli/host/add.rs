//! `host add`.

use anyhow::{Result, anyhow, ensure};
use clap::Args;
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use machineops_crds::keys;

use super::row::{self, Row};
use crate::cli::cluster::Cluster;
use crate::cli::flags::{DryRun, Waiting};
use crate::cli::follow::until_interrupted;
use crate::cli::lookup::Found;
use crate::cli::terminal::{say, say_field, warn};
use crate::cli::{output, register};
use crate::host::reach::{BMC_REACHABLE, SSH_REACHABLE};
use crate::names::{is_label_value, is_object_name};

#[derive(Args)]
pub struct Arguments {
    #[arg(value_name = "NAME")]
    new_name: String,
    /// Its BMC, such as 192.0.2.7
    #[arg(long, value_name = "ADDRESS", required_unless_present = "ssh")]
    bmc: Option<String>,
    /// Its running system. The user is root unless you give one
    #[arg(long, value_name = "[USER@]HOST[:PORT]", requires = "ssh_key_secret")]
    ssh: Option<String>,
    /// The Secret in the operator's namespace that holds the key, as ssh-privatekey
    #[arg(long, value_name = "NAME", requires = "ssh")]
    ssh_key_secret: Option<String>,
    /// A server to go through, which takes the same key
    #[arg(long, value_name = "[USER@]HOST[:PORT]", requires = "ssh")]
    ssh_bastion: Option<String>,
    /// The rack that it is in
    #[arg(long)]
    rack: Option<String>,
    /// The network card to use
    #[arg(long)]
    mac: Option<String>,
    /// Its own address, such as 198.51.100.7/24 [default: DHCP]
    #[arg(long, requires = "mac")]
    address: Option<String>,
    /// The gateway for that address
    #[arg(long, requires = "address")]
    gateway: Option<String>,
    /// The disk to install on, if it has several
    #[arg(long, value_name = "SERIAL")]
    disk_serial: Option<String>,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    waiting: Waiting,
}

/// With `host import`.
#[derive(Args)]
pub struct Shared {
    /// The Secret in the operator's namespace that holds the BMC's username and password
    #[arg(long, value_name = "NAME", default_value = "bmc", value_parser = secret_name)]
    pub credentials: String,
    /// Labels to give, by which a class selects
    #[arg(short, long, value_name = "KEY=VALUE,...")]
    labels: Vec<String>,
    /// The Site
    #[arg(long, value_parser = site_name)]
    site: Option<String>,
    #[command(flatten)]
    pub dry_run: DryRun,
}

impl Shared {
    pub fn add_labels(&self, row: &mut Row) {
        let site = self.site.iter().map(|site| format!("{}={site}", keys::SITE));
        let own = row::given(&row.labels).map(str::to_owned);
        row.labels = own.into_iter().chain(self.labels.clone()).chain(site).collect::<Vec<_>>().join(",");
    }
}

fn secret_name(text: &str) -> Result<String, &'static str> {
    is_object_name(text).then(|| text.to_owned()).ok_or("a Secret's name has lower-case letters, digits, '-' and '.'")
}

fn site_name(text: &str) -> Result<String, &'static str> {
    (is_object_name(text) && is_label_value(text)).then(|| text.to_owned()).ok_or("that cannot be a Site's name")
}

pub async fn run(cluster: &Cluster, given: Arguments) -> Result<()> {
    let [bmc, rack, mac, address, gateway, disk_serial] =
        [given.bmc, given.rack, given.mac, given.address, given.gateway, given.disk_serial]
            .map(Option::unwrap_or_default);
    let mut row = Row { name: given.new_name, bmc, rack, mac, address, gateway, disk_serial, ..Row::default() };
    given.shared.add_labels(&mut row);
    let mut host = row.host(&given.shared.credentials).map_err(|faults| anyhow!(faults.join("; ")))?;
    let ssh = given.ssh.zip(given.ssh_key_secret);
    host.spec.ssh = ssh.map(|(server, key)| register::ssh_spec(&server, given.ssh_bastion.as_deref(), "root", &key));
    ensure!(host.has_bmc() || host.spec.ssh.is_some(), "--bmc is empty: give the BMC's address");
    row::warning(&host).into_iter().for_each(warn);

    let (name, dry_run) = (host.name_any(), given.shared.dry_run);
    let created = || say(format!("host/{name} created{}", dry_run.suffix()));
    if dry_run.needs_no_cluster() {
        created();
        return output::object(&host);
    }
    let client = cluster.connect().await?;
    let params = PostParams { dry_run: dry_run.is_set(), ..PostParams::default() };
    host = Api::all(client.clone()).create(&params, &host).await?;
    created();
    if given.waiting.wait && !dry_run.is_set() {
        let hint = format!("See `kubectl machine describe host/{name}`");
        let contact =
            register::first_contact(&client, &host, if host.has_bmc() { BMC_REACHABLE } else { SSH_REACHABLE });
        let contact = async { contact.await.map_err(|error| anyhow!("{error:#}. The Host stays. {hint}")) };
        host = until_interrupted(&hint, contact).await?;
        say(format!("{} answers.", Found { host: Some(host.clone()), ..Found::default() }.describe()));
        say_field("Next", ["check", "offer"].map(|command| format!("kubectl machine host {command} {name}")));
    }
    output::object(&host)
}
