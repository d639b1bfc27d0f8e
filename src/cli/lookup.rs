//! From the name that a person typed to the objects behind it.

use anyhow::{Result, bail};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, Machine, MachineAllocation, MachineOperation, OperationPhase, keys};
use serde_json::{Value, json};

use crate::engine::{Kind, api};

/// A Host, with the allocation that holds it and that allocation's Machine. Any of them may be absent.
#[derive(Default)]
pub struct Found {
    pub host: Option<Host>,
    pub machine: Option<Machine>,
    pub allocation: Option<MachineAllocation>,
}

impl Found {
    pub fn is_instance(&self) -> bool {
        self.machine.as_ref().is_some_and(|machine| machine.instance().is_some())
    }

    pub fn objects(&self) -> Vec<Value> {
        let objects = [json!(self.host), json!(self.machine), json!(self.allocation)];
        objects.into_iter().filter(|object| !object.is_null()).collect()
    }

    pub fn tenant(&self) -> Option<String> {
        crate::tenant::of(self.allocation.as_ref(), self.host.as_ref()).map(str::to_owned)
    }

    /// For a question: `Host r1-07 (serial ABC123), Node r1-07-1a2b3c`.
    pub fn describe(&self) -> String {
        let host = self.host.as_ref().map(|host| {
            let serial = host.status.as_ref().and_then(|status| status.inventory.as_ref()?.serial.as_ref());
            format!(
                "Host {}{}",
                host.name_any(),
                serial.map(|serial| format!(" (serial {serial})")).unwrap_or_default()
            )
        });
        let node = self.machine.as_ref().map(|machine| format!("Node {}", machine.name_any()));
        let instance = self.machine.as_ref().and_then(Machine::instance);
        let instance = instance.map(|it| format!("{} instance {}", it.provider, it.provider_id.unwrap_or_default()));
        [host, instance, node].into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

pub async fn named<K: Kind>(client: &Client, name: &str) -> Result<Option<K>> {
    let valid = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-.".contains(c));
    Ok(if valid { Api::all(client.clone()).get_opt(name).await? } else { None })
}

async fn member<K: Kind>(client: &Client, known: Option<K>, id: Option<&str>) -> Result<Option<K>> {
    Ok(match (known, id) {
        (None, Some(id)) => api::labelled(&Api::all(client.clone()), keys::ALLOCATION_ID, id).await?.pop(),
        (known, _) => known,
    })
}

/// Names are lower case in the API, so they may be typed in any case. `host/NAME`, `machine/NAME` and
/// `allocation/NAME` settle a name that several kinds have.
pub async fn look_up(client: &Client, typed: &str) -> Result<Found> {
    let typed = typed.trim().to_lowercase();
    let (kind, name) = typed.split_once('/').unwrap_or(("", &typed));
    let as_kind = |kinds: &[&str]| if kind.is_empty() || kinds.contains(&without_group(kind)) { name } else { "" };
    let (host, machine, allocation) = tokio::try_join!(
        named::<Host>(client, as_kind(&["host"])),
        named::<Machine>(client, as_kind(&["machine", "node"])),
        named::<MachineAllocation>(client, as_kind(&["allocation", "machineallocation"])),
    )?;
    let ids = [
        host.as_ref().map(Host::claim_id),
        machine.as_ref().map(|machine| machine.allocation_id()),
        allocation.as_ref().map(MachineAllocation::id),
    ];
    let ids: Vec<_> = ids.into_iter().flatten().map(|id| id.filter(|id| !id.is_empty()).map(str::to_owned)).collect();
    let Some(id) = ids.first() else {
        // A get cannot tell a missing object from a missing CRD. A list can.
        Api::<Host>::all(client.clone()).list_metadata(&kube::api::ListParams::default().limit(1)).await?;
        bail!("no Machine, Host or allocation is named {typed:?}: see `kubectl machine status`");
    };
    if ids.len() > 1 && (id.is_none() || ids.iter().any(|other| other != id)) {
        bail!("several things are named {name}: write host/{name}, machine/{name} or allocation/{name}");
    }
    let id = id.as_deref();
    let (host, machine, allocation) =
        tokio::try_join!(member(client, host, id), member(client, machine, id), member(client, allocation, id))?;
    // A label that was left behind is no claim.
    let host = host.filter(|host| id.is_none() || host.claim_id() == id);
    Ok(Found { host, machine, allocation })
}

/// The operation of that name, with what it is for. Or else what has the name, with its operations, oldest first.
pub async fn operations_for(client: &Client, typed: &str) -> Result<(Found, Vec<MachineOperation>)> {
    let lower = typed.trim().to_lowercase();
    let name = match lower.split_once('/') {
        Some((kind, name)) if ["machineoperation", "operation", "mop"].contains(&without_group(kind)) => name,
        _ => &lower,
    };
    if let Some(operation) = named::<MachineOperation>(client, name).await? {
        let host = operation.target().and_then(|target| target.host_ref.as_ref()).or(operation.spec.host_ref.as_ref());
        let subject = host.map(|host| format!("host/{host}"));
        let subject = subject.or(operation.spec.machine_ref.as_ref().map(|machine| format!("machine/{machine}")));
        // An operation outlives what it was for.
        let found = look_up(client, &subject.unwrap_or_default()).await.unwrap_or_default();
        if let Ok(namesake) = look_up(client, typed).await
            && namesake.describe() != found.describe()
        {
            bail!(
                "several things are named {name}: write operation/{name}, host/{name}, machine/{name} or allocation/{name}"
            );
        }
        return Ok((found, vec![operation]));
    }
    let found = look_up(client, typed).await?;
    let label = match (&found.host, &found.allocation, &found.machine) {
        (Some(host), ..) => host.metadata.uid.as_deref().map(|uid| (keys::HOST_UID, uid)),
        (None, Some(allocation), _) => allocation.id().map(|id| (keys::ALLOCATION_ID, id)),
        (None, None, machine) => machine.as_ref().and_then(|it| Some((keys::HOST_UID, it.metadata.uid.as_deref()?))),
    };
    let mut operations = match label {
        Some((key, value)) => api::labelled::<MachineOperation>(&Api::all(client.clone()), key, value).await?,
        None => Vec::new(),
    };
    // Creation times have whole seconds.
    let start = |operation: &MachineOperation| operation.target()?.steps.first()?.started_at.clone();
    operations.sort_by_key(|it| (it.creation_timestamp(), start(it).is_none(), start(it)));
    Ok((found, operations))
}

/// The one that runs, or else the next to run, or else the last.
pub fn foremost(operations: &[MachineOperation]) -> Option<&MachineOperation> {
    let in_phase = |phase| operations.iter().find(|operation| operation.phase() == phase);
    in_phase(OperationPhase::InProgress).or(in_phase(OperationPhase::Pending)).or(operations.last())
}

/// `-o name` writes it.
pub fn without_group(kind: &str) -> &str {
    kind.trim_end_matches(".machineops.dev")
}
