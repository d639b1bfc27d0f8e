//! The AddressPool controller, the only one that gives addresses out.

mod decide;
mod space;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use machineops_crds::{
    AddressLease, AddressPool, AddressPoolStatus, Failure, FoundSetup, Host, Leases, OperationKind, Record, keys,
};

use self::decide::Holder;
use self::space::{Space, plain};
use crate::class;
use crate::engine::conditions::{self, Conditions};
use crate::engine::{Context, api};
use crate::operation::HostSetup;

/// What was read from its last system goes too, or the next install would take the address from there.
pub fn drop_lease(host: &mut Host) {
    if host.annotations_mut().remove(keys::LEASE).is_some() {
        host.annotations_mut().remove(keys::FOUND_SETUP);
    }
}

/// Whether a system may be running on its addresses although it is not claimed. With no BMC, it is never switched off.
pub fn outlives_claim(host: &Host) -> bool {
    let has = |key| host.annotations().contains_key(key);
    has(keys::QUARANTINE) || (!host.has_bmc() && has(keys::DISK_STATE))
}

pub async fn reconcile(cached: Arc<AddressPool>, ctx: Arc<Context>) -> Result<Action> {
    // One at a time, so that each sees what the others have leased.
    let _alone = ctx.admissions.acquire("addresses").await;
    let (name, pools) = (cached.name_any(), api::all::<AddressPool>(&ctx.api()).await?);
    let Some(pool) = pools.iter().find(|pool| pool.name_any() == name) else { return Ok(Action::await_change()) };
    let stored = match Leases::read(pool) {
        Ok(stored) => stored.unwrap_or_default(),
        Err(error) => return report(&ctx, pool, Some(error.into()), None, &[], &BTreeSet::new()).await,
    };
    let erases =
        ctx.cache.operations.filter(|it| it.spec.operation_kind == OperationKind::HostErase && !it.is_finished());
    let erased = erases.iter().filter_map(|it| it.spec.host_ref.clone()).collect();
    let hosts = hosts(&ctx, &name, &stored, &erased).await?;
    let holders: Vec<_> = hosts.iter().map(|host| holder(&ctx, host, &erased)).collect();
    let (space, mut taken) = (Space::parse(&pool.spec), taken(&hosts, pools.iter().filter(|it| it.name_any() != name)));
    let fault = fault(pool, &space, &pools);
    let (leases, unserved) =
        decide::ledger(&name, space.as_ref().ok().filter(|_| fault.is_none()), &stored, &holders, taken.clone());
    let wanted = api::edited(pool, |pool| {
        leases.write(pool);
        api::set_finalizer(pool, keys::LEASES_FINALIZER, !leases.0.is_empty());
    });
    let pool = api::update(&ctx.api(), pool, &wanted).await?;
    for (host, holder) in hosts.iter().zip(&holders).filter(|(_, holder)| holder.keeps_entry_in(&name)) {
        let wanted = match (leases.0.get(&holder.name), &space) {
            _ if !holder.is_in_use => api::edited(&**host, drop_lease),
            (Some(addresses), Ok(space)) => api::edited(&**host, |host| copy(&pool, space, addresses).write(host)),
            _ => continue,
        };
        if wanted != **host {
            api::update(&ctx.api(), &**host, &wanted).await?;
        }
    }
    taken.extend(leases.0.values().flatten().filter_map(|it| plain(it)));
    report(&ctx, &pool, fault, space.as_ref().ok(), &unserved, &taken).await
}

/// An entry goes only if a live read agrees, since the cache may not show its copy yet.
async fn hosts(ctx: &Context, pool: &str, stored: &Leases, erased: &BTreeSet<String>) -> Result<Vec<Arc<Host>>> {
    let mut hosts = ctx.cache.hosts.all();
    let sure: BTreeSet<_> =
        hosts.iter().map(|it| holder(ctx, it, erased)).filter(|it| it.keeps_entry_in(pool)).map(|it| it.name).collect();
    for name in stored.0.keys().filter(|name| !sure.contains(*name)) {
        hosts.retain(|host| host.metadata.name.as_ref() != Some(name));
        hosts.extend(ctx.api::<Host>().get_opt(name).await?.map(Arc::new));
    }
    hosts.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    Ok(hosts)
}

fn holder(ctx: &Context, host: &Host, erased: &BTreeSet<String>) -> Holder {
    let needs_one = host.spec.claim_ref.is_some() || erased.contains(&host.name_any());
    let copy = AddressLease::read(host).ok().flatten();
    let wants = || HostSetup::by_class(host, class::of_host(ctx, host).as_deref()).awaited_pool().map(str::to_owned);
    Holder {
        name: host.name_any(),
        is_in_use: needs_one || outlives_claim(host),
        wants: (needs_one && copy.is_none()).then(wants).flatten(),
        copy,
    }
}

/// What other pools have leased, and what Hosts are known to have.
fn taken<'a>(hosts: &[Arc<Host>], others: impl Iterator<Item = &'a AddressPool>) -> BTreeSet<IpAddr> {
    let mut all: Vec<String> =
        others.filter_map(|it| Leases::read(it).ok()?).flat_map(|it| it.0.into_values().flatten()).collect();
    for host in hosts {
        let found = FoundSetup::read(&**host).ok().flatten().and_then(|it| it.network);
        all.extend(host.spec.network.iter().chain(&found).flat_map(|it| it.addresses.clone()).flatten());
        all.extend(AddressLease::read(&**host).ok().flatten().into_iter().flat_map(|it| it.addresses));
    }
    all.iter().filter_map(|it| plain(it)).collect()
}

/// Of two that overlap, the one that was Ready as it stands goes on, and otherwise the older.
fn fault(pool: &AddressPool, space: &Result<Space, String>, all: &[AddressPool]) -> Option<Failure> {
    let rank = |it: &AddressPool| {
        let ready = conditions::find(it.conditions(), "Ready").filter(|ready| ready.status == "True");
        (
            ready.is_none_or(|ready| ready.observed_generation != it.metadata.generation),
            it.creation_timestamp(),
            it.name_any(),
        )
    };
    let space = match space {
        _ if api::is_deleting(pool) => {
            return Some(Failure::new("Leased", "its deletion waits until its Hosts have been released"));
        }
        Err(why) => return Some(Failure::new("InvalidSpec", why)),
        Ok(space) => space,
    };
    all.iter().filter(|other| rank(other) < rank(pool)).find_map(|other| {
        let shared = space.overlap(&Space::parse(&other.spec).ok()?)?;
        Some(Failure::new(
            "PoolsOverlap",
            format!("AddressPool {} has {shared} too: change the ranges, or exclude it", other.name_any()),
        ))
    })
}

fn copy(pool: &AddressPool, space: &Space, addresses: &[String]) -> AddressLease {
    let gateways = addresses.iter().filter_map(|it| Some(space.gateway(plain(it)?)?.to_string())).collect();
    AddressLease { pool: pool.name_any(), addresses: addresses.to_vec(), gateways, dns: pool.spec.dns.clone() }
}

async fn report(
    ctx: &Context,
    pool: &AddressPool,
    fault: Option<Failure>,
    space: Option<&Space>,
    unserved: &[String],
    taken: &BTreeSet<IpAddr>,
) -> Result<Action> {
    if api::is_deleting(pool) && pool.finalizers().is_empty() {
        return Ok(Action::await_change());
    }
    let mut status = AddressPoolStatus {
        observed_generation: pool.metadata.generation,
        leases: Leases::read(pool).ok().flatten().map_or(0, |it| it.0.len() as i64),
        ipv4: space.and_then(|space| space.counts(true, taken)),
        ipv6: space.and_then(|space| space.counts(false, taken)),
        conditions: pool.conditions().to_vec(),
    };
    let mut conditions = Conditions::new(&mut status.conditions, pool.metadata.generation, Timestamp::now());
    match &fault {
        Some(fault) => conditions.set("Ready", false, &fault.reason, &fault.message),
        None => conditions.set("Ready", true, "Resolved", ""),
    }
    match unserved.first().filter(|_| fault.is_none()) {
        Some(host) => {
            let message = format!(
                "Host {host} waits for an address: add a range. A pool serves {} Hosts at most",
                decide::MOST_LEASES
            );
            conditions.set("Sufficient", false, "Exhausted", &message);
        }
        None => conditions.set("Sufficient", true, "NoneWaiting", ""),
    }
    ctx.store_status(pool, status, AddressPool::conditions).await?;
    Ok(Action::requeue(ctx.options.timing.class_refresh))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::allocation::unclaim;

    #[test]
    fn an_address_is_kept_while_a_system_may_run_on_it() {
        let bmc = json!({"redfish": {"url": "https://192.0.2.7", "credentialsRef": {"name": "bmc"}}});
        for (spec, was_written, quarantine, want) in [
            (&bmc, true, None, false),
            (&bmc, true, Some("it is broken".to_owned()), true),
            (&json!({}), true, None, true),
            (&json!({}), false, None, false),
        ] {
            let mut host = Host::new("a", serde_json::from_value(spec.clone()).unwrap());
            let marks = [keys::LEASE].into_iter().chain(was_written.then_some(keys::DISK_STATE));
            host.annotations_mut().extend(marks.map(|key| (key.to_owned(), "{}".to_owned())));
            assert_eq!(unclaim(&host, quarantine).annotations().contains_key(keys::LEASE), want, "{host:?}");
        }
    }
}
