//! Repair: ever stronger remedies for a Node that stays NotReady. Each is an ordinary operation or release.

mod decide;
mod gather;

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use kube::runtime::controller::Action;
use kube::runtime::events::EventType;
use machineops_crds::{
    Drain, Failure, MachineClass, MachineOperation, MachineOperationSpec, OperationKind, Quarantine, ReleaseRequest,
    Remedy, Repair, keys,
};

use self::decide::Decision;
use self::gather::Case;
use crate::disruption::{self, Standing, budget};
use crate::engine::conditions::{self, Conditions};
use crate::engine::{Context, api};
use crate::machine::node;
use crate::options;

const CONDITION: &str = "RepairAllowed";
/// Long enough for a person to see what was tried.
const KEPT_SECONDS: i32 = 7 * 24 * 3600;

pub async fn reconcile(class: Arc<MachineClass>, ctx: Arc<Context>) -> Result<Action> {
    let (name, now) = (class.name_any(), Timestamp::now());
    let was_on = conditions::find(class.conditions(), CONDITION).is_some();
    if !ctx.serves(class.site(), &class.spec.provider) || (class.spec.repair.is_none() && !was_on) {
        return Ok(Action::await_change());
    }
    let cases = gather::cases(&ctx, &name);
    let patients: Vec<_> = cases.values().map(|case| case.patient.clone()).collect();
    let stopped = |stop| Decision { stop, withdraw: cases.keys().cloned().collect(), ..Decision::default() };
    let decision = match class.spec.repair.as_ref().map(|policy| (policy, check(policy))) {
        None => stopped(None),
        Some((_, Err(why))) => stopped(Some(Failure::new("InvalidSpec", format!("in spec.repair, {why}")))),
        Some((policy, Ok(()))) => {
            let room = budget::limit(Some(&class), cases.len(), 0).saturating_sub(gather::launching(&ctx, &name));
            let failures = &gather::failures(&ctx, &name, &cases);
            decide::decide(&decide::Facts { policy, patients: &patients, room, failures, now })
        }
    };
    for operation in decision.withdraw.iter().filter_map(|machine| cases.get(machine)?.waiting()) {
        api::delete_unchanged(&ctx.api(), operation).await?;
    }
    for (case, remedy) in decision.start.iter().filter_map(|(machine, remedy)| Some((cases.get(machine)?, *remedy))) {
        apply(&ctx, &class.spec.repair.clone().unwrap_or_default(), case, remedy).await?;
    }
    report(&ctx, &class, &decision, now).await?;
    let until_due = decision.next_due.and_then(|due| due.duration_since(now).try_into().ok());
    Ok(Action::requeue(until_due.into_iter().fold(ctx.options.timing.allocation_recheck, Ord::min)))
}

fn check(policy: &Repair) -> Result<(), String> {
    let drain = policy.drain.iter().flat_map(|drain| &drain.timeout);
    policy
        .after
        .iter()
        .chain(&policy.reboot_timeout)
        .chain(drain)
        .try_for_each(|text| options::duration(text).map(drop))
}

async fn apply(ctx: &Context, policy: &Repair, case: &Case, remedy: Remedy) -> Result<()> {
    let (machine, name) = (&*case.standing.machine, case.standing.machine.name_any());
    let Some(allocation) = case.standing.allocation.as_deref() else { return Ok(()) };
    let drain = policy.drain.clone().or(Some(Drain { timeout: Some("1m".to_owned()), force: true, skip: false }));
    let timeout = policy.reboot_timeout.clone().or(Some("15m".to_owned()));
    let spec = match remedy {
        Remedy::SoftReboot => {
            MachineOperationSpec { timeout, ..MachineOperationSpec::new(OperationKind::HostSoftReboot) }
        }
        Remedy::PowerCycle => {
            MachineOperationSpec { timeout, ..MachineOperationSpec::new(OperationKind::HostHardReboot) }
        }
        // A repair is no update: it puts back the version that ran.
        Remedy::Replace => MachineOperationSpec {
            drain,
            configuration_ref: crate::configuration::installed_version(machine),
            ..MachineOperationSpec::new(OperationKind::HostReplace)
        },
        Remedy::Quarantine => {
            // A release cannot be taken back.
            let present = Standing::with_live_node(ctx, case.standing.machine.clone()).await?;
            if present.is_protected() || present.node.as_deref().is_some_and(node::is_ready) {
                return Ok(());
            }
            // A pool makes its own replacement.
            let spare = api::label(allocation, keys::POOL).is_none_or(|pool| ctx.cache.pools.get(pool).is_none());
            let request =
                ReleaseRequest { drain, spare, quarantine: Some(Quarantine::default()), ..Default::default() };
            if disruption::release(ctx, allocation, request).await? {
                let note = "no remedy has brought its Node back, so its host is set aside and another takes its place";
                ctx.events.tell(machine, EventType::Warning, "Repairing", note).await;
            }
            return Ok(());
        }
    };
    let (machine_ref, tenant) = (Some(name.clone()), allocation.spec.tenant.clone());
    let spec = MachineOperationSpec { machine_ref, tenant, ttl_seconds_after_finished: Some(KEPT_SECONDS), ..spec };
    // An out-of-date cache gives the name of one that exists, so nothing is made twice.
    let mut operation = MachineOperation::new(&format!("{}-repair-{}", case.stem(), case.number + 1), spec);
    let labels = [(keys::REPAIR_OF, &name), (keys::CLASS, &allocation.spec.class_ref.name)];
    operation.labels_mut().extend(labels.map(|(key, value)| (key.to_owned(), value.clone())));
    match ctx.api().create(&PostParams::default(), &operation).await {
        Err(kube::Error::Api(status)) if status.is_already_exists() => return Ok(()),
        result => result?,
    };
    let note = format!("its Node is down, so MachineOperation {} tries {remedy:?}", operation.name_any());
    ctx.events.tell(machine, EventType::Warning, "Repairing", &note).await;
    Ok(())
}

async fn report(ctx: &Context, class: &MachineClass, decision: &Decision, now: Timestamp) -> Result<()> {
    let mut status = class.status.clone().unwrap_or_default();
    let mut conditions = Conditions::new(&mut status.conditions, class.metadata.generation, now);
    match (&decision.stop, &decision.given_up[..]) {
        _ if class.spec.repair.is_none() => status.conditions.retain(|condition| condition.type_ != CONDITION),
        (Some(stop), _) => conditions.set(CONDITION, false, &stop.reason, &stop.message),
        (None, []) => conditions.set(CONDITION, true, "Watching", ""),
        (None, machines) => {
            let message = format!("no remedy is left for {}", machines.join(", "));
            conditions.set(CONDITION, true, "RemediesExhausted", &message);
        }
    }
    ctx.store_status(class, status, MachineClass::conditions).await.map(drop)
}
