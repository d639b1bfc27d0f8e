//! Runs an allocation's decisions in memory, as far as the operation that they would start.

use anyhow::{Result, bail};
use kube::ResourceExt;
use machineops_crds::{Failure, MachineAllocation, MachineOperation, keys};

use super::facts::{Facts, Next};
use super::{choose, decide, gather, plan};
use crate::engine::Context;
use crate::operation::Subject;

/// Several times the longest way to an operation.
const MOST_DECISIONS: usize = 50;

pub enum Rehearsal {
    Starts {
        operation: Box<MachineOperation>,
        subject: Box<Subject>,
        equal_hosts: Vec<String>,
    },
    Refused(Failure),
    Waits(Failure),
    /// It would end with no host touched.
    Closes,
}

/// What would be made gets `uid`. `None` if the allocation is another operator's.
pub async fn rehearse(ctx: &Context, allocation: MachineAllocation, uid: &str) -> Result<Option<Rehearsal>> {
    let records = gather::records(&allocation).map_err(Failure::from)?;
    let Some(mut facts) = gather::facts(ctx, allocation, records).await? else { return Ok(None) };
    let mut made = None;
    for _ in 0..MOST_DECISIONS {
        match decide::decide(&facts) {
            Next::Update(wanted) => (facts.records, facts.allocation) = (gather::records(&wanted)?, *wanted),
            Next::UpdateHost { wanted, .. } => {
                facts.claimed.retain(|host| host.metadata.name != wanted.metadata.name);
                facts.claimed.extend(Some(*wanted).filter(|host| host.spec.claim_ref.is_some()));
            }
            Next::Plan { provider, request } => facts.plan = Some(plan(ctx, &provider, &request).await),
            Next::Deploy(_) => facts.resolved.iter_mut().flatten().for_each(|resolved| {
                resolved.version.annotations_mut().insert(keys::DEPLOYED.to_owned(), String::new());
            }),
            Next::CreateMachine(mut machine) | Next::UpdateMachine { wanted: mut machine, .. } => {
                machine.metadata.uid.get_or_insert_with(|| uid.to_owned());
                facts.machine = Some(*machine);
            }
            Next::DeleteMachine(_) => facts.machine = None,
            Next::CreateOperation(mut operation) => {
                operation.metadata.uid = Some(uid.to_owned());
                facts.operations.push(*operation.clone());
                made = Some(operation);
            }
            Next::UpdateOperation { wanted, .. } => {
                facts.operations.retain(|operation| operation.metadata.name != wanted.metadata.name);
                facts.operations.push(*wanted);
            }
            Next::CreateSpare(spare) => facts.spare = Some(*spare),
            Next::Rest(hold) => return Ok(Some(outcome(facts, made, hold))),
        }
    }
    bail!("the allocation's decisions come to no end")
}

fn outcome(facts: Facts, made: Option<Box<MachineOperation>>, hold: Option<Failure>) -> Rehearsal {
    let Some(operation) = made else {
        return match (facts.records.ledger.refusal.clone().filter(|_| !facts.is_released()), hold) {
            (Some(refusal), _) => Rehearsal::Refused(refusal),
            (None, Some(hold)) => Rehearsal::Waits(hold),
            (None, None) => Rehearsal::Closes,
        };
    };
    let (host, machine) = (facts.host().cloned(), facts.own_machine().cloned());
    let equal_hosts = host.as_ref().map(|host| choose::equals(&facts, host)).unwrap_or_default();
    let subject = Subject { host, machine, allocation: Some(facts.allocation) }.into();
    Rehearsal::Starts { operation, subject, equal_hosts }
}
