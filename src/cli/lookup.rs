//! From the name that a person typed to the objects behind it.

use anyhow::{Result, bail};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{Host, Machine, MachineAllocation, keys};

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
    let as_kind = |kinds: &[&str]| if kind.is_empty() || kinds.contains(&kind) { name } else { "" };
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
