//! What a reading over SSH adds to a Host's pins, records and status.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{Bond, FoundSetup, Host, HostStatus, Network, PowerState, Record, RootDisk, SshPins, SshSpec};
use machineops_provider_sdk::{Observation, ProviderError, RunningSystem, SystemDisk, Uplink, reason};

use super::decide::{Facts, check_identity, conditions_of};
use super::reach::{INSTALLER_WAITING, SSH_REACHABLE};
use super::{Reading, inventory};
use crate::engine::conditions::{self, Conditions};

/// An installer that waits is noted this often, and counts as gone after three times that.
const STANDBY_NOTE_INTERVAL: Duration = Duration::from_secs(60);
const WAITING: &str = "an installer runs there, and takes the next replace, allocation or erase";

pub fn apply(facts: &Facts, host: &mut Host, status: &mut HostStatus, reading: &Reading) {
    let fault = match reading {
        Ok(seen) => reached(host, status, seen).err(),
        Err(error) => match not_reached(facts, host, status, error) {
            None => return,
            fault => fault,
        },
    };
    if !host.has_bmc() {
        status.power_state = if fault.is_none() { PowerState::On } else { PowerState::Unknown };
    }
    match fault {
        Some((reason, message)) => conditions_of(facts, status).set(SSH_REACHABLE, false, &reason, &message),
        None => conditions_of(facts, status).set(SSH_REACHABLE, true, "Connected", ""),
    }
}

/// The status after a waiting installer has called, unless that is no news.
pub fn with_waiting_installer(host: &Host, now: Timestamp) -> Option<HostStatus> {
    let mut status = host.status.clone().unwrap_or_default();
    if seen_within(&status, STANDBY_NOTE_INTERVAL, now) && super::reach::has_waiting_installer(host) {
        return None;
    }
    status.ssh.get_or_insert_default().installer_seen_at = Some(conditions::seconds(now));
    let mut conditions = Conditions::new(&mut status.conditions, host.metadata.generation, now);
    conditions.set(SSH_REACHABLE, false, INSTALLER_WAITING, WAITING);
    Some(status)
}

fn seen_within(status: &HostStatus, time: Duration, now: Timestamp) -> bool {
    status.ssh.iter().flat_map(|ssh| &ssh.installer_seen_at).any(|seen| now < seen.0 + time)
}

fn reached(host: &mut Host, status: &mut HostStatus, seen: &Observation) -> Result<(), (String, String)> {
    let ssh = status.ssh.get_or_insert_default();
    (ssh.shown_key, ssh.installer_seen_at) = (seen.peer_fingerprint.clone(), None);
    check_identity(host, seen).map_err(|fault| (fault.reason, fault.message))?;
    if let Some(found) = seen.inventory.as_ref().filter(|_| !host.has_bmc()) {
        status.inventory = Some(inventory::updated(status.inventory.take(), found, seen));
    }
    if let Some(system) = &seen.system {
        setup(system).write(host);
    }
    Ok(())
}

/// `None` if a key was pinned, which calls for another reading.
fn not_reached(
    facts: &Facts,
    host: &mut Host,
    status: &mut HostStatus,
    error: &ProviderError,
) -> Option<(String, String)> {
    let Some((key, spec)) = error.presented_fingerprint.as_ref().zip(host.spec.ssh.clone()) else {
        return Some(match seen_within(status, STANDBY_NOTE_INTERVAL * 3, facts.now) {
            true => (INSTALLER_WAITING.into(), WAITING.into()),
            false => (error.reason.clone(), error.message.clone()),
        });
    };
    status.ssh.get_or_insert_default().shown_key = Some(key.clone());
    let mut pins = SshPins::read(host).ok().flatten().unwrap_or_default();
    let fix = match pin_for(&mut pins, &spec, &error.reason) {
        Some(pin @ None) if facts.may_pin => {
            *pin = Some(key.clone());
            pins.write(host);
            return None;
        }
        Some(_) => format!("run `kubectl machine host trust {}`", host.name_any()),
        None => "correct hostKey in spec.ssh".to_owned(),
    };
    Some((error.reason.clone(), format!("{}. If that is its own key, {fix}", error.message)))
}

/// The pin of the server that was refused for this reason, unless the spec names its key.
pub fn pin_for<'a>(pins: &'a mut SshPins, spec: &SshSpec, refusal: &str) -> Option<&'a mut Option<String>> {
    match refusal {
        reason::UNTRUSTED_BASTION_KEY => spec.bastion.as_ref()?.host_key.is_none().then_some(&mut pins.bastion),
        _ => pins.named_by(spec).is_none().then_some(&mut pins.host),
    }
}

fn setup(system: &RunningSystem) -> FoundSetup {
    let roots: Vec<_> = system.disks.iter().filter(|disk| disk.holds_root).collect();
    FoundSetup {
        network: system.uplink.clone().and_then(Result::ok).map(network),
        network_problem: system.uplink.clone().and_then(Result::err).map(|why| conditions::cut(&why, 512).into()),
        // Of a mirror's disks, the other would keep the old system.
        root_disk: if let [only] = roots[..] { hints(only) } else { None },
    }
}

fn network(Uplink { macs, bond_mode, vlan, mtu, addresses, gateways, dns, .. }: Uplink) -> Network {
    let some = |list: Vec<String>| Some(list).filter(|list| !list.is_empty());
    Network {
        mac: macs.first().cloned().filter(|_| bond_mode.is_none()),
        bond: bond_mode.map(|mode| Bond { mode: Some(mode), macs }),
        addresses: some(addresses),
        gateway: gateways.first().cloned(),
        gateway6: gateways.get(1).cloned(),
        dns: some(dns),
        vlan: Some(vlan.unwrap_or(0).into()),
        mtu: mtu.map(Into::into),
        address_pool_ref: None,
    }
}

/// One hint, since each more could be spelt otherwise by the installer's kernel.
fn hints(disk: &SystemDisk) -> Option<RootDisk> {
    let by_wwn = disk.wwn.clone().map(|wwn| RootDisk { wwn: Some(wwn), ..RootDisk::default() });
    let by_serial = || disk.serial.clone().map(|serial| RootDisk { serial: Some(serial), ..RootDisk::default() });
    let by_path = || disk.by_path.clone().map(|path| RootDisk { by_path: Some(path), ..RootDisk::default() });
    by_wwn.or_else(by_serial).or_else(by_path)
}
