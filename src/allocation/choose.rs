//! From an allocation's spec to a claim on one Host or the choice of one offering, and then the snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use machineops_crds::{Failure, Host, MachineClass, Offering, Origin, Record, Snapshot, keys};
use machineops_provider_sdk::{Advice, PlanRequest, reason};
use sha2::{Digest, Sha256};

use super::facts::{Facts, Next};
use super::{adopt, fall_back, fit, objects, quota};
use crate::bootstrap::settings;
use crate::class::{self, Resolved, offering};
use crate::engine::api::edited;
use crate::engine::conditions;
use crate::names::is_label_value;
use crate::{configuration, host, tenant};

pub fn decide(facts: &Facts) -> Next {
    let (class, resolved) = match validate(facts) {
        Ok(found) => found,
        Err(why) => return refuse(facts, Failure::new("InvalidRequest", why)),
    };
    match resolved {
        Err(fault) if fault.reason == configuration::PENDING => Next::hold("ClassInputsChanged", &fault.message),
        Err(fault) if fault.reason == settings::FORMAT_UNSUPPORTED => {
            refuse(facts, Failure::new("InvalidRequest", &fault.message))
        }
        Err(fault) => not_ready(class, &fault.message),
        Ok(_) if let Some(next) = quota::obstacle(facts, class) => next,
        Ok(resolved) => match &resolved.hosts {
            Some(hosts) => choose_host(facts, class, resolved, hosts),
            None if facts.allocation.spec.adopt.is_some() => {
                refuse(facts, Failure::new("InvalidRequest", "only a class of Hosts can adopt a Node"))
            }
            None => choose_offering(facts, class, resolved),
        },
    }
}

fn refuse(facts: &Facts, failure: Failure) -> Next {
    let failure = Failure::new(failure.reason, conditions::cut(&failure.message, conditions::MESSAGE_BYTES));
    facts.with_ledger(|ledger| ledger.refusal = Some(failure))
}

fn not_ready(class: &MachineClass, why: &str) -> Next {
    Next::hold("ClassNotReady", format!("MachineClass {} is not ready: {why}", class.name_any()))
}

pub fn await_fresh_offerings(facts: &Facts) -> Next {
    let class = &facts.allocation.spec.class_ref.name;
    Next::hold("ClassNotReady", format!("the offerings of MachineClass {class} have expired: see its conditions"))
}

fn validate(facts: &Facts) -> Result<(&MachineClass, &Result<Resolved, Failure>), String> {
    let spec = &facts.allocation.spec;
    let name = &spec.class_ref.name;
    let found = facts.class.as_deref().zip(facts.resolved.as_ref());
    let (class, resolved) =
        found.ok_or(format!("MachineClass {name} does not exist: see `kubectl get machineclasses`"))?;
    if spec.class_ref.uid.is_some() && spec.class_ref.uid != class.metadata.uid {
        return Err(format!("MachineClass {name} has another UID than classRef.uid"));
    }
    if let Some(own) = class.spec.tenant.as_ref().filter(|own| spec.tenant.as_ref() != Some(own)) {
        return Err(format!(
            "MachineClass {name} belongs to the tenant {own}: name that in spec.tenant, or with --tenant"
        ));
    }
    let consumer_uid = spec.consumer_ref.as_ref().and_then(|consumer| consumer.uid.as_deref());
    let mut label_values = [Some(name.as_str()), class.site(), consumer_uid].into_iter().flatten();
    if let Some(text) = label_values.find(|text| !is_label_value(text)) {
        return Err(format!("{text:?} must fit in a label: use at most 63 letters, digits, '-', '_' and '.'"));
    }
    fit::check(spec)?;
    if let Some(node) = &spec.node_template {
        settings::check_labels(&node.labels)?;
        settings::check_taints(&node.taints)?;
        settings::check_taints(&node.startup_taints)?;
    }
    Ok((class, resolved))
}

/// The version is fixed first, so that no edit can reach what the snapshot names.
fn take_snapshot(
    facts: &Facts,
    class: &MachineClass,
    resolved: &Resolved,
    offering: Offering,
    finish: impl FnOnce(&mut Snapshot),
) -> Next {
    if !resolved.version.is_deployed() {
        return Next::Deploy(resolved.version.clone().into());
    }
    let mut snapshot = Snapshot {
        class_uid: class.uid().unwrap_or_default(),
        class_generation: class.metadata.generation,
        class_revision: resolved.revision.clone(),
        provider: class.spec.provider.clone(),
        site_name: class.site().map(str::to_owned),
        site_uid: resolved.site.clone().and_then(|site| site.uid),
        credential: resolved.credential.reference.clone(),
        provider_config: resolved.provider_config.as_ref().map(|config| config.reference.clone()),
        host_name: None,
        host_provider_id: None,
        host_image: resolved.version.spec.template.host.image.clone(),
        provider_sets_node_id: false,
        origin: resolved.joins.then_some(Origin::Joined),
        node_provider_id: None,
        offering,
        configuration: configuration::reference_to(&resolved.version),
        template: resolved.version.spec.template.clone(),
        root_disk: class.spec.root_disk.clone(),
        network: class.spec.network.clone(),
        erase: class.spec.erase,
        recipe: resolved.recipe.clone(),
    };
    finish(&mut snapshot);
    let mut wanted = edited(&facts.allocation, quota::seat);
    snapshot.write(&mut wanted);
    Next::Update(wanted.into())
}

/// The free Hosts that fit, or the demand that left none.
fn fitting<'a>(facts: &Facts, hosts: &'a [Arc<Host>]) -> Result<Vec<&'a Host>, String> {
    let free = hosts.iter().filter(|host| host::is_free(host) && !fall_back::was_tried(facts, &host.name_any()));
    let free = free.filter(|host| tenant::objection(host, facts.allocation.spec.tenant.as_deref()).is_none());
    let with_own_labels = |host: &Host| {
        edited(&offering::of_host(host), |it| {
            it.labels = host.labels().clone().into_iter().chain(it.labels.clone()).collect()
        })
    };
    fit::candidates(&facts.allocation.spec, free.map(|host| (&**host, with_own_labels(host))).collect())
}

pub fn has_free_host(facts: &Facts) -> bool {
    let hosts = facts.resolved.iter().flatten().find_map(|resolved| resolved.hosts.as_ref());
    hosts.is_some_and(|hosts| fitting(facts, hosts).is_ok_and(|fitting| !fitting.is_empty()))
}

fn is_preferred(facts: &Facts, labels: &BTreeMap<String, String>) -> bool {
    let wish = facts.allocation.annotations().get(keys::PREFER).and_then(|wish| wish.split_once('='));
    wish.is_some_and(|(key, value)| labels.get(key).is_some_and(|own| own == value))
}

fn size(host: &Host) -> Option<[Option<i64>; 3]> {
    host.status.as_ref()?.inventory.as_ref().map(|it| [it.gpus, it.cpu_threads, it.memory_bytes])
}

/// The Hosts that another allocation of the same spec could take in place of `chosen`.
pub fn equals(facts: &Facts, chosen: &Host) -> Vec<String> {
    let hosts = facts.resolved.iter().flatten().find_map(|resolved| resolved.hosts.as_ref());
    let fitting = hosts.and_then(|hosts| fitting(facts, hosts).ok()).unwrap_or_default();
    let others =
        fitting.into_iter().filter(|host| size(host) == size(chosen) && host.metadata.name != chosen.metadata.name);
    others.map(Host::name_any).collect()
}

fn choose_host(facts: &Facts, class: &MachineClass, resolved: &Resolved, hosts: &[Arc<Host>]) -> Next {
    if let Some(host) = facts.claimed.first() {
        return take_snapshot(facts, class, resolved, offering::of_host(host), |it| {
            it.host_name = Some(host.name_any());
            if facts.allocation.spec.adopt.is_some() {
                let own = facts.node.as_ref().and_then(|node| node.spec.as_ref()?.provider_id.clone());
                (it.origin, it.node_provider_id) = (Some(Origin::Adopted), own.filter(|id| !id.is_empty()));
            }
        });
    }
    if let Some(wanted) = &facts.allocation.spec.adopt {
        return match adopt::host(facts, wanted, hosts) {
            Ok(Some(host)) => Next::update_host(host, objects::claim(host, &facts.allocation)),
            Ok(None) => Next::hold(
                "HostNotUsable",
                format!(
                    "Host {} has not been read, or is not one that MachineClass {} selects and its provider reaches",
                    wanted.host_name,
                    class.name_any()
                ),
            ),
            Err(failure) => refuse(facts, failure),
        };
    }
    // The smallest goes first. Among equals, each allocation has an order of its own, so that they seldom collide.
    let rank = |host: &&Host| {
        (!is_preferred(facts, host.labels()), size(host), Sha256::digest(format!("{}{}", facts.id(), host.name_any())))
    };
    let objections = hosts.iter().filter(|host| host::is_free(host));
    let objections: Option<Vec<_>> =
        objections.map(|host| tenant::objection(host, facts.allocation.spec.tenant.as_deref())).collect();
    match fitting(facts, hosts).map(|hosts| hosts.into_iter().min_by_key(rank)) {
        Ok(Some(host)) => Next::update_host(host, objects::claim(host, &facts.allocation)),
        _ if hosts.iter().any(|host| host::is_being_discovered(host)) => {
            Next::hold("DiscoveringHosts", "no Host is free yet, but some have not been read")
        }
        _ if let Some([first, ..]) = objections.as_deref() => {
            let owner = tenant::describe(facts.allocation.spec.tenant.as_deref());
            Next::hold(
                "WaitingForCapacity",
                format!("MachineClass {} has no free Host for {owner}. {first}", class.name_any()),
            )
        }
        Err(demand) if hosts.iter().any(|host| host::is_free(host)) => Next::hold(
            "WaitingForCapacity",
            format!("no free Host of MachineClass {} offers {demand}", class.name_any()),
        ),
        _ => Next::hold("WaitingForCapacity", why_none_is_free(class, hosts)),
    }
}

fn choose_offering(facts: &Facts, class: &MachineClass, resolved: &Resolved) -> Next {
    match conditions::find(class.conditions(), "Ready") {
        Some(ready) if ready.status != "True" => return not_ready(class, &ready.message),
        _ if !class::is_published(class, resolved) => {
            return Next::hold("ClassInputsChanged", format!("MachineClass {} is being resolved", class.name_any()));
        }
        _ => {}
    }
    let published = class.status.iter().flat_map(|status| &status.offerings);
    let on_offer = published.clone().filter(|offering| offering::is_on_offer(offering, facts.now));
    // `minValues` is about what the consumer could have had, so those that were tried still count for it.
    let fitting = fit::candidates(&facts.allocation.spec, on_offer.map(|it| (it, it.clone())).collect());
    let untried = fitting.iter().flatten().filter(|offering| !fall_back::was_tried(facts, &offering.name));
    let preferred = untried.clone().filter(|offering| is_preferred(facts, &offering.labels));
    let Some(chosen) = fit::cheapest(preferred.copied()).or(fit::cheapest(untried.copied())) else {
        if published.clone().any(|offering| offering::is_expired(offering, facts.now)) {
            return await_fresh_offerings(facts);
        }
        let demand = fitting.err().unwrap_or_else(|| "anything".to_owned());
        let none = format!("no available offering of MachineClass {} has {demand}", class.name_any());
        let last = facts.records.ledger.tried.last().map(|tried| tried.failure.clone());
        return refuse(facts, last.unwrap_or(Failure::new(reason::INSUFFICIENT_CAPACITY, none)));
    };
    match &facts.plan {
        None => {
            let mut request = PlanRequest::default();
            (request.allocation_name, request.allocation_id) = (facts.allocation.name_any(), facts.id().to_owned());
            request.host_name = objects::machine_name(&facts.allocation, None);
            request.config = resolved.provider_config.clone().map(|config| config.data).unwrap_or_default();
            (request.offering, request.image) =
                (class::for_provider(chosen), resolved.version.spec.template.host.image.clone());
            Next::Plan { provider: class.spec.provider.clone(), request: request.into() }
        }
        Some(Err(error)) if error.advice == Advice::GiveUp => {
            refuse(facts, Failure::new("InvalidRequest", &error.message))
        }
        Some(Err(error)) => Next::hold("PlanFailed", &error.message),
        Some(Ok(plan)) if plan.provider_id.is_empty() => {
            refuse(facts, Failure::new("InvalidRequest", "the provider planned an instance with no provider ID"))
        }
        Some(Ok(plan)) => take_snapshot(facts, class, resolved, chosen.clone(), |snapshot| {
            snapshot.host_provider_id = Some(plan.provider_id.clone());
            snapshot.host_image = plan.image.clone().or(snapshot.host_image.take());
            snapshot.provider_sets_node_id = plan.sets_node_provider_id;
        }),
    }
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
        reasons.push("its hostSelector matches no Host that its provider can reach, within its minimum and its tenant. Joining needs one that answers over SSH, and \
             reimaging one with spec.allowErase".to_owned());
    }
    format!("MachineClass {} has no free Host. {}", class.name_any(), reasons.join("; "))
}
