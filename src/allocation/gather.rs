//! Reads the facts that an allocation's decisions rest on.

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use machineops_crds::{
    Host, Ledger, MachineAllocation, MachineClass, Record, RecordError, ReleaseRequest, Snapshot, UidRef, keys,
};

use super::facts::{Facts, Records, abandoned_by};
use super::{objects, status};
use crate::bootstrap::recipe;
use crate::engine::consumers::Consumer;
use crate::engine::{Context, api, conditions};
use crate::feedback::Subject;
use crate::{class, tenant};

pub fn records(allocation: &MachineAllocation) -> Result<Records, RecordError> {
    fn read<R: Record>(allocation: &MachineAllocation) -> Result<Option<R>, RecordError> {
        // Letting go needs no record, so it also ends the hold that an unreadable one causes.
        R::read(allocation).or_else(|error| if abandoned_by(allocation).is_some() { Ok(None) } else { Err(error) })
    }
    Ok(Records {
        snapshot: read::<Snapshot>(allocation)?,
        ledger: read::<Ledger>(allocation)?.or_else(|| status::ledger_in(allocation)).unwrap_or_default(),
        release: read::<ReleaseRequest>(allocation)?.unwrap_or_default(),
    })
}

fn bare(ctx: &Context, allocation: MachineAllocation, records: Records, class: Option<Arc<MachineClass>>) -> Facts {
    let is_told = conditions::is_true(allocation.conditions(), "Released") && !allocation.has_unsent();
    Facts {
        owes_events: ctx.options.events_url.is_some() && !is_told,
        allocation,
        records,
        class,
        resolved: None,
        plan: None,
        consumer: Consumer::Unknown,
        claimed: Vec::new(),
        operations: Vec::new(),
        machine: None,
        node: None,
        spare: None,
        other_seats: 0,
        now: Timestamp::now(),
    }
}

/// For one that is in use, from the caches alone. They are enough to see that there is nothing to do.
pub fn cached_facts(ctx: &Context, allocation: &MachineAllocation) -> Option<Facts> {
    let is_in_use = conditions::is_true(allocation.conditions(), "Allocated") && allocation.spec.consumer_ref.is_none();
    let (id, cache) = (allocation.id().filter(|_| is_in_use)?, &ctx.cache);
    let class = cache.classes.get(&allocation.spec.class_ref.name);
    let mut facts = bare(ctx, allocation.clone(), records(allocation).ok()?, class);
    let name = facts.machine_name(facts.records.snapshot.as_ref()?);
    (facts.machine, facts.node) = (cache.machines.get(&name).map(Arc::unwrap_or_clone), cache.nodes.get(&name));
    facts.claimed = cache.hosts.labelled(keys::ALLOCATION_ID, id).into_iter().map(Arc::unwrap_or_clone).collect();
    facts.operations =
        cache.operations.labelled(keys::ALLOCATION_ID, id).into_iter().map(Arc::unwrap_or_clone).collect();
    Some(facts)
}

/// `None` if the allocation is another operator's.
pub async fn facts(ctx: &Context, allocation: MachineAllocation, records: Records) -> Result<Option<Facts>> {
    let class_name = &allocation.spec.class_ref.name;
    let class = match records.ledger.allocate {
        Some(_) => ctx.cache.classes.get(class_name),
        None => ctx.api::<MachineClass>().get_opt(class_name).await?.map(Arc::new),
    };
    let is_served = match (&records.snapshot, &class) {
        (Some(snapshot), _) => ctx.serves(snapshot.site_name.as_deref(), &snapshot.provider),
        (None, class) => class.as_ref().is_none_or(|class| ctx.serves(class.site(), &class.spec.provider)),
    };
    if !is_served {
        return Ok(None);
    }
    let mut facts = bare(ctx, allocation, records, class);
    if facts.allocation.id().is_some() {
        add_own_objects(ctx, &mut facts).await?;
    }
    if facts.retirement().is_none() {
        if let Some(consumer) = &facts.allocation.spec.consumer_ref {
            facts.consumer = ctx.consumers.find(&ctx.home, consumer).await?;
        }
        if let Some(class) = facts.class.as_ref().filter(|_| may_choose(&facts)) {
            let resolve = async {
                let mut resolved = class::resolve(ctx, class, &class.spec.configuration_ref).await?;
                recipe::add_layer(ctx, &mut resolved.recipe, facts.allocation.spec.user_data.as_ref()).await?;
                Ok(resolved)
            };
            facts.resolved = Some(api::split(resolve.await)?);
            if tenant::quota(class, facts.allocation.spec.tenant.as_deref()).is_some() {
                let seat = tenant::seat(&facts.allocation);
                let seated = api::labelled::<MachineAllocation>(&ctx.api(), keys::QUOTA_SEAT, &seat).await?;
                facts.other_seats = seated.iter().filter(|it| it.metadata.uid != facts.allocation.metadata.uid).count();
            }
        }
    }
    if facts.records.release.spare && facts.is_released() {
        facts.spare = ctx.api().get_opt(&objects::spare_name(&facts.allocation)).await?;
    }
    Ok(Some(facts))
}

/// For the first time, or again because the first operation has just failed.
fn may_choose(Facts { records, operations, .. }: &Facts) -> bool {
    match &records.ledger.allocate {
        None => records.snapshot.is_none() && records.ledger.refusal.is_none(),
        Some(entry) => {
            entry.ending.is_none()
                && operations.iter().any(|it| UidRef::to(it) == entry.operation && it.failure().is_some())
        }
    }
}

async fn add_own_objects(ctx: &Context, facts: &mut Facts) -> Result<()> {
    let id = &facts.id().to_owned();
    let (hosts, operations) = (ctx.api::<Host>(), ctx.api());
    (facts.claimed, facts.operations) = tokio::try_join!(
        ctx.cache.hosts.recent.labelled(&hosts, keys::ALLOCATION_ID, id),
        ctx.cache.operations.recent.labelled(&operations, keys::ALLOCATION_ID, id)
    )?;
    facts.claimed.retain(|host| host.claim_id() == Some(id));
    let Some(snapshot) = &facts.records.snapshot else {
        facts.node = facts.allocation.spec.adopt.as_ref().and_then(|adopt| ctx.cache.nodes.get(&adopt.node_name));
        let is_cached = !ctx.cache.machines.labelled(keys::ALLOCATION_ID, id).is_empty();
        if is_cached || !facts.records.ledger.tried.is_empty() || facts.retirement().is_some() {
            facts.machine = api::labelled(&ctx.api(), keys::ALLOCATION_ID, id).await?.pop();
        }
        return Ok(());
    };
    // The claim is in the spec. The label only helps to find it, and `kubectl replace` may have dropped that.
    // Another replica may have just noted a write to its disk, so it is read live in any case.
    if let Some(name) = &snapshot.host_name {
        facts.claimed.retain(|host| host.metadata.name.as_ref() != Some(name));
        facts.claimed.extend(hosts.get_opt(name).await?.filter(|host| host.claim_id() == Some(id)));
    }
    let name = facts.machine_name(snapshot);
    (facts.machine, facts.node) = (ctx.api().get_opt(&name).await?, ctx.cache.nodes.get(&name));
    Ok(())
}
