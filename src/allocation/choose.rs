//! From an allocation's spec to a claim on one Host, and then the snapshot.

use std::sync::Arc;

use kube::ResourceExt;
use machineops_crds::{Failure, Host, MachineClass, Record, Snapshot};
use sha2::{Digest, Sha256};

use super::decide::{Facts, Next};
use super::{fit, objects};
use crate::bootstrap::settings;
use crate::class::{Resolved, offering};
use crate::engine::api::edited;
use crate::host;

pub fn decide(facts: &Facts) -> Next {
    let (class, resolved) = match validate(facts) {
        Ok((class, Ok(resolved))) => (class, resolved),
        Ok((class, Err(fault))) => {
            return Next::hold(
                "ClassNotReady",
                format!("MachineClass {} is not ready: {}", class.name_any(), fault.message),
            );
        }
        Err(why) => {
            return facts.with_ledger(|ledger| ledger.refusal = Some(Failure::new("InvalidRequest", why)));
        }
    };
    if let Some(host) = facts.claimed.first() {
        let snapshot = Snapshot {
            class_uid: class.uid().unwrap_or_default(),
            class_generation: class.metadata.generation,
            provider: class.spec.provider.clone(),
            site_name: class.spec.site_ref.as_ref().map(|site| site.name.clone()),
            host_name: host.name_any(),
            offering: Some(offering::of_host(host)),
            configuration: class.spec.configuration_ref.clone(),
            template: resolved.template.clone(),
            root_disk: class.spec.root_disk.clone(),
        };
        return Next::Update(edited(&facts.allocation, |allocation| snapshot.write(allocation)).into());
    }
    // The smallest goes first. Among equals, each allocation has an order of its own, so that they seldom collide.
    let rank = |host: &&Arc<Host>| {
        let inventory = host.status.as_ref().and_then(|status| status.inventory.as_ref());
        let size = inventory.map(|inventory| (inventory.gpus, inventory.cpu_threads, inventory.memory_bytes));
        (size, Sha256::digest(format!("{}{}", facts.id(), host.name_any())))
    };
    let free: Vec<_> = resolved.hosts.iter().filter(|host| host::is_free(host)).collect();
    match fit::candidates(&facts.allocation.spec, &free).map(|hosts| hosts.into_iter().min_by_key(rank)) {
        Ok(Some(host)) => Next::update_host(host, objects::claim(host, &facts.allocation, facts.id())),
        _ if resolved.hosts.iter().any(|host| host::is_being_discovered(host)) => {
            Next::hold("DiscoveringHosts", "no Host is free yet, but some have not been read")
        }
        Err(demand) if !free.is_empty() => Next::hold(
            "WaitingForCapacity",
            format!("no free Host of MachineClass {} offers {demand}", class.name_any()),
        ),
        _ => Next::hold("WaitingForCapacity", why_none_is_free(class, &resolved.hosts)),
    }
}

fn validate(facts: &Facts) -> Result<&(MachineClass, Result<Resolved, Failure>), String> {
    let spec = &facts.allocation.spec;
    let name = &spec.class_ref.name;
    let found =
        facts.class.as_ref().ok_or(format!("MachineClass {name} does not exist: see `kubectl get machineclasses`"))?;
    if spec.class_ref.uid.is_some() && spec.class_ref.uid != found.0.metadata.uid {
        return Err(format!("MachineClass {name} has another UID than classRef.uid"));
    }
    let mut label_values = [Some(name), found.0.spec.site_ref.as_ref().map(|site| &site.name)].into_iter().flatten();
    if let Some(name) = label_values.find(|name| !settings::is_label_value(name)) {
        return Err(format!("the name {name} must fit in a label: use at most 63 characters"));
    }
    fit::check(spec)?;
    if let Some(node) = &spec.node_template {
        settings::check_labels(&node.labels)?;
        settings::check_taints(&node.taints)?;
        settings::check_taints(&node.startup_taints)?;
    }
    Ok(found)
}

fn why_none_is_free(class: &MachineClass, hosts: &[Arc<Host>]) -> String {
    const NAMED: usize = 3;
    let (claimed, others): (Vec<_>, Vec<_>) = hosts.iter().partition(|host| host.spec.claim_ref.is_some());
    let explain = |host: &&Arc<Host>| {
        let why = host.status.as_ref().and_then(|status| status.message.clone());
        format!("{}: {}", host.name_any(), why.unwrap_or_else(|| format!("{:?}", host.state())))
    };
    let mut reasons: Vec<_> = others.iter().take(NAMED).map(explain).collect();
    if others.len() > NAMED {
        reasons.push(format!("{} more are not offered", others.len() - NAMED));
    }
    if !claimed.is_empty() {
        reasons.push(format!("{} of {} claimed", claimed.len(), hosts.len()));
    }
    if hosts.is_empty() {
        reasons.push("its hostSelector matches no Host that its provider can reach".to_owned());
    }
    format!("MachineClass {} has no free Host. {}", class.name_any(), reasons.join("; "))
}
