//! The MachineAllocation controller: claims a Host, makes its Machine, and gives both back. It changes no host itself.

mod choose;
mod decide;
mod fit;
mod objects;
mod release;
mod status;

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use kube::runtime::controller::Action;
use kube::runtime::events::EventType;
use machineops_crds::{Ledger, MachineAllocation, MachineClass, Record, RecordError, ReleaseRequest, Snapshot, keys};

use self::decide::{Facts, Next, Records};
pub use self::objects::{allocate_name, release_name};
use crate::class;
use crate::engine::{Context, api, conditions};

pub async fn reconcile(cached: Arc<MachineAllocation>, ctx: Arc<Context>) -> Result<Action> {
    let allocations = ctx.api::<MachineAllocation>();
    loop {
        // Read live: an out-of-date copy would claim a second Host, or make an operation again.
        let Some(allocation) = allocations.get_opt(&cached.name_any()).await? else {
            return Ok(Action::await_change());
        };
        let records = match records(&allocation) {
            Ok(records) => records,
            Err(error) => {
                api::update_status(
                    &allocations,
                    &allocation,
                    status::unreadable(&allocation, &error, Timestamp::now()),
                )
                .await?;
                return Ok(Action::await_change());
            }
        };
        let Some(facts) = gather(&ctx, allocation, records).await? else {
            return Ok(Action::await_change());
        };
        let post = PostParams::default();
        match decide::decide(&facts) {
            Next::Update(wanted) => drop(api::update(&allocations, &facts.allocation, &wanted).await?),
            Next::UpdateHost { current, wanted } => drop(api::update(&ctx.api(), &*current, &wanted).await?),
            Next::CreateMachine(machine) => drop(ctx.api().create(&post, &*machine).await?),
            Next::UpdateMachine { current, wanted } => drop(api::update(&ctx.api(), &*current, &wanted).await?),
            Next::DeleteMachine(machine) => api::delete(&ctx.api(), &*machine).await?,
            Next::CreateOperation(operation) => match ctx.api().create(&post, &*operation).await {
                // It lacks this allocation's label, or it would have been among the facts.
                Err(kube::Error::Api(status)) if status.is_already_exists() => {
                    return rest(&ctx, &facts, Some(decide::name_taken(&operation.name_any()))).await;
                }
                result => drop(result?),
            },
            Next::UpdateOperation { current, wanted } => drop(api::update(&ctx.api(), &*current, &wanted).await?),
            Next::Rest(hold) => return rest(&ctx, &facts, hold).await,
        }
    }
}

async fn rest(ctx: &Context, facts: &Facts, hold: Option<machineops_crds::Failure>) -> Result<Action> {
    let status = status::status(facts, hold.as_ref(), Timestamp::now());
    let stored = api::update_status(&ctx.api(), &facts.allocation, status).await?;
    for condition in stored.conditions() {
        let before = conditions::find(facts.allocation.conditions(), &condition.type_);
        if before.is_none_or(|before| before.reason != condition.reason) && !condition.message.is_empty() {
            ctx.event(&stored, EventType::Normal, &condition.reason, &condition.message).await;
        }
    }
    Ok(if hold.is_some() { Action::requeue(ctx.options.timing.allocation_recheck) } else { Action::await_change() })
}

fn records(allocation: &MachineAllocation) -> Result<Records, RecordError> {
    Ok(Records {
        snapshot: Snapshot::read(allocation)?,
        ledger: Ledger::read(allocation)?.unwrap_or_default(),
        release: ReleaseRequest::read(allocation)?.unwrap_or_default(),
    })
}

/// `None` if the allocation is another operator's.
async fn gather(ctx: &Context, allocation: MachineAllocation, records: Records) -> Result<Option<Facts>> {
    let mut facts = Facts::new(allocation, records);
    match &facts.records.snapshot {
        Some(snapshot) => {
            if !ctx.serves_provider(&snapshot.provider) || !ctx.serves_site(snapshot.site_name.as_deref()) {
                return Ok(None);
            }
            let machine = objects::machine_name(snapshot, facts.id());
            facts.machine = ctx.api().get_opt(&machine).await?;
            facts.node = ctx.cache.nodes.get(&machine);
        }
        None => {
            if let Some(class) = ctx.api::<MachineClass>().get_opt(&facts.allocation.spec.class_ref.name).await? {
                if !class::is_served(ctx, &class) {
                    return Ok(None);
                }
                let resolved = class::resolve(ctx, &class).await?;
                facts.class = Some((class, resolved));
            }
        }
    }
    if let Some(id) = facts.allocation.id() {
        let (hosts, operations) = (ctx.api(), ctx.api());
        (facts.claimed, facts.operations) = tokio::try_join!(
            api::labelled(&hosts, keys::ALLOCATION_ID, id),
            api::labelled(&operations, keys::ALLOCATION_ID, id)
        )?;
        facts.claimed.retain(|host| host.claim_id() == Some(id));
    }
    // The claim is in the spec. The label only helps to find it, and `kubectl replace` may have dropped that.
    if let Some(snapshot) = facts.records.snapshot.as_ref().filter(|_| facts.host().is_none()) {
        let host = ctx.api::<machineops_crds::Host>().get_opt(&snapshot.host_name).await?;
        facts.claimed.extend(host.filter(|host| host.claim_id().is_some() && host.claim_id() == facts.allocation.id()));
    }
    Ok(Some(facts))
}
