//! `host import`. Nothing is written unless every row is right.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use clap::Args;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use machineops_crds::{Host, keys};
use serde::Serialize;
use serde_json::{Value, json};

use super::add::Shared;
use super::row::{self, Row};
use super::sheet;
use crate::cli::bmc_address::{self, BmcAddress};
use crate::cli::cluster::Cluster;
use crate::cli::terminal::{complain, say, warn};
use crate::cli::{input, output};
use crate::engine::{Kind, api};

pub const COLUMNS: &str = "The columns are name and bmc, and optionally username, password, rack, mac, address, \
                           gateway, disk_serial and labels. No Host is offered by this: see `host offer`.";

#[derive(Args)]
pub struct Arguments {
    /// The file, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    shared: Shared,
}

struct Entry {
    number: usize,
    host: Host,
    secret: Option<Secret>,
}

/// By row.
#[derive(Default)]
struct Faults(BTreeMap<usize, Vec<String>>);

impl Faults {
    fn add(&mut self, number: usize, faults: impl IntoIterator<Item = String>) {
        faults.into_iter().for_each(|fault| self.0.entry(number).or_default().push(fault));
    }

    fn refuse(&self) -> Result<()> {
        for (number, faults) in &self.0 {
            faults.iter().for_each(|fault| complain(format!("row {number}: {fault}")));
        }
        match self.0.len() {
            0 => Ok(()),
            1 => bail!("1 row is wrong. Nothing was imported"),
            count => bail!("{count} rows are wrong. Nothing was imported"),
        }
    }
}

pub async fn run(cluster: &Cluster, Arguments { file, shared }: Arguments) -> Result<()> {
    let rows = sheet::read(&input::read(&file)?).with_context(|| format!("cannot import {}", file.display()))?;
    let (mut entries, mut faults) = (Vec::new(), Faults::default());
    for (number, row) in rows {
        match row.map_err(|fault| vec![fault]).and_then(|row| entry(number, row, &shared, &cluster.namespace)) {
            Ok(entry) => entries.push(entry),
            Err(found) => faults.add(number, found),
        }
    }
    find_clashes(&entries, &[], &mut faults);
    faults.refuse()?;

    if shared.dry_run.needs_no_cluster() {
        entries.iter().for_each(|entry| say(format!("host/{} is in order (dry run)", entry.host.name_any())));
    } else {
        store(cluster, &mut entries, shared).await?;
    }
    entries.iter().filter_map(|entry| row::warning(&entry.host)).for_each(warn);
    output::list(entries.iter().flat_map(|it| it.secret.iter().map(hidden).chain([json!(it.host)])).collect())
}

fn entry(number: usize, mut row: Row, shared: &Shared, namespace: &str) -> Result<Entry, Vec<String>> {
    shared.add_labels(&mut row);
    if row::given(&row.username).is_none() && row::given(&row.password).is_none() {
        (row.username, row.password) = Default::default();
    }
    let host = row.host(&shared.credentials);
    let faults = [
        (row::given(&row.bmc).is_none(), "the bmc is missing"),
        (row::given(&row.username).is_none() != row.password.is_empty(), "give both username and password, or neither"),
        (
            [&row.username, &row.password].iter().any(|it| it.contains('\n')),
            "the login has several lines: look for an open quote",
        ),
    ];
    let faults: Vec<_> = faults.into_iter().filter(|(holds, _)| *holds).map(|(_, fault)| fault.to_owned()).collect();
    let mut host = match host {
        Ok(host) if faults.is_empty() => host,
        host => return Err([host.err().unwrap_or_default(), faults].concat()),
    };
    let secret = (!row.username.is_empty()).then(|| {
        let name = format!("{}-bmc", host.name_any());
        host.spec.redfish.iter_mut().for_each(|redfish| redfish.credentials_ref.name = name.clone());
        let labels = Some([(keys::IMPORTED.to_owned(), "true".to_owned())].into());
        let login = [("username", row.username), ("password", row.password)];
        Secret {
            metadata: ObjectMeta {
                name: Some(name),
                namespace: Some(namespace.to_owned()),
                labels,
                ..ObjectMeta::default()
            },
            data: Some(login.map(|(key, value)| (key.to_owned(), ByteString(value.into_bytes()))).into()),
            ..Secret::default()
        }
    });
    Ok(Entry { number, host, secret })
}

fn hidden(secret: &Secret) -> Value {
    let username = secret.data.as_ref().and_then(|data| data.get("username")).map(|it| String::from_utf8_lossy(&it.0));
    let ObjectMeta { name, namespace, labels, .. } = secret.metadata.clone();
    let metadata = ObjectMeta { name, namespace, labels, ..ObjectMeta::default() };
    let login = json!({"username": username, "password": "(hidden)"});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": login})
}

fn bmc(host: &Host) -> Option<BmcAddress> {
    let redfish = host.spec.redfish.as_ref()?;
    let url = bmc_address::parse(&redfish.url).map_or(redfish.url.clone(), |address| address.url);
    Some(BmcAddress { url, system: redfish.system.clone() })
}

/// What no two Hosts can share. Sites may use the same private addresses.
fn marks(host: &Host) -> Vec<(&'static str, String)> {
    let (network, site) = (host.spec.network.clone().unwrap_or_default(), host.labels().get(keys::SITE));
    let addresses = network.addresses.into_iter().flatten();
    let addresses = addresses.map(|it| ("address", format!("{site:?} {:?}", it.split('/').next())));
    let others = [
        ("name", host.metadata.name.clone()),
        ("bmc", bmc(host).map(|bmc| format!("{site:?} {bmc:?}"))),
        ("mac", network.mac),
    ];
    others.into_iter().filter_map(|(column, value)| Some((column, value?))).chain(addresses).collect()
}

fn find_clashes(entries: &[Entry], others: &[Host], faults: &mut Faults) {
    let owned = |host| marks(host).into_iter().map(move |mark| (mark, format!("Host {}", host.name_any())));
    let mut owners: BTreeMap<_, _> = others.iter().flat_map(owned).collect();
    for Entry { number, host, .. } in entries {
        for mark in marks(host) {
            match owners.get(&mark) {
                Some(owner) => faults.add(*number, [format!("{owner} has the same {}", mark.0)]),
                None => drop(owners.insert(mark, format!("row {number}"))),
            }
        }
    }
}

/// An empty cell changes nothing, and neither does anything that a sheet has no column for.
fn merged(stored: &Host, Entry { host, secret, .. }: &Entry) -> Result<Host, String> {
    let (old, new) = (bmc(stored), bmc(host));
    let is_moved = old.zip(new).filter(|(old, new)| old.url != new.url || (new.system.is_some() && old != new));
    if let Some((old, _)) = is_moved {
        return Err(format!(
            "Host {} has another BMC, at {}. If that has moved, edit the Host",
            stored.name_any(),
            old.url
        ));
    }
    let (name, is_claimed) = (stored.name_any(), stored.spec.claim_ref.is_some());
    if is_claimed && host.labels().get(keys::SITE).is_some_and(|site| Some(site) != stored.labels().get(keys::SITE)) {
        return Err(format!("Host {name} is allocated in another Site: release it first"));
    }
    let serial = |host: &Host| host.spec.root_disk.as_ref()?.serial.clone();
    if (is_claimed || stored.spec.allow_erase) && serial(host).is_some() && serial(host) != serial(stored) {
        return Err(format!("Host {name} is offered with another disk to erase. If that is meant, edit the Host"));
    }
    let mut wanted = stored.clone();
    host.labels().iter().for_each(|(key, value)| drop(wanted.labels_mut().insert(key.clone(), value.clone())));
    match (&mut wanted.spec.redfish, &host.spec.redfish) {
        (Some(old), Some(new)) if secret.is_some() => old.credentials_ref = new.credentials_ref.clone(),
        (Some(_), _) => {}
        (None, _) if stored.spec.external.is_some() => {
            return Err(format!("Host {} is a provider's", stored.name_any()));
        }
        (absent, new) => absent.clone_from(new),
    }
    if let Some(new) = &host.spec.root_disk {
        wanted.spec.root_disk.get_or_insert_default().serial = new.serial.clone();
    }
    if let Some(new) = host.spec.network.clone() {
        let old = wanted.spec.network.get_or_insert_default();
        (old.mac, old.addresses) = (new.mac.or(old.mac.take()), new.addresses.or(old.addresses.take()));
        (old.gateway, old.gateway6) = (new.gateway.or(old.gateway.take()), new.gateway6.or(old.gateway6.take()));
        row::check_network(old).map_err(|why| format!("with what Host {} has already, {why}", stored.name_any()))?;
    }
    Ok(wanted)
}

async fn by_name<K: Kind>(api: &Api<K>) -> Result<BTreeMap<String, K>> {
    Ok(api::all(api).await?.into_iter().map(|object| (object.name_any(), object)).collect())
}

async fn store(cluster: &Cluster, entries: &mut [Entry], Shared { dry_run, .. }: Shared) -> Result<()> {
    let client = cluster.connect().await?;
    let (host_api, secret_api) =
        (Api::<Host>::all(client.clone()), Api::<Secret>::namespaced(client, &cluster.namespace));
    let hosts = by_name(&host_api).await?;
    let secrets =
        if entries.iter().any(|it| it.secret.is_some()) { by_name(&secret_api).await? } else { BTreeMap::new() };

    let (mut faults, mut others) = (Faults::default(), hosts.clone());
    for entry in entries.iter_mut() {
        match others.remove(&entry.host.name_any()).map(|stored| merged(&stored, entry)) {
            Some(Ok(wanted)) => entry.host = wanted,
            refusal => faults.add(entry.number, refusal.and_then(Result::err)),
        }
        if let Some(secret) = &mut entry.secret
            && let Some(stored) = secrets.get(&secret.name_any())
        {
            let fault = format!(
                "the Secret {} was not made by an import: empty the row's login, or delete it",
                stored.name_any()
            );
            faults.add(entry.number, (!stored.labels().contains_key(keys::IMPORTED)).then_some(fault));
            *secret = Secret { data: secret.data.take(), ..stored.clone() };
        }
    }
    find_clashes(entries, &others.into_values().collect::<Vec<_>>(), &mut faults);
    faults.refuse()?;

    for Entry { number, host, secret } in entries {
        let stopped = |error| {
            anyhow::anyhow!("row {number}: {}. It is safe to run this again", crate::cli::describe_error(&error))
        };
        let mut outcomes = Vec::new();
        if let Some(secret) = secret {
            outcomes.push(put(&secret_api, &secrets, secret, dry_run.is_set()).await.map_err(stopped)?);
        }
        outcomes.push(put(&host_api, &hosts, host, dry_run.is_set()).await.map_err(stopped)?);
        let outcome = outcomes.into_iter().rfind(|outcome| *outcome != UNCHANGED).unwrap_or(UNCHANGED);
        say(format!("host/{} {outcome}{}", host.name_any(), dry_run.suffix()));
    }
    Ok(())
}

const UNCHANGED: &str = "unchanged";

async fn put<K: Kind + Serialize + PartialEq>(
    api: &Api<K>,
    stored: &BTreeMap<String, K>,
    wanted: &mut K,
    dry_run: bool,
) -> Result<&'static str> {
    let Some(stored) = stored.get(&wanted.name_any()) else {
        *wanted = api.create(&PostParams { dry_run, ..PostParams::default() }, wanted).await?;
        return Ok("created");
    };
    if stored == wanted {
        return Ok(UNCHANGED);
    }
    if !dry_run {
        *wanted = api::update(api, stored, wanted).await?;
    }
    Ok("configured")
}
