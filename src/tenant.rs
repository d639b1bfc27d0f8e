//! Which tenant may have which Host, and how many.

use kube::ResourceExt;
use machineops_crds::{Erase, Host, LastTenant, MachineAllocation, MachineClass, Record};
use sha2::{Digest, Sha256};

/// The key of `quotas` for any tenant that has none of its own.
const OTHERS: &str = "*";

pub fn describe(tenant: Option<&str>) -> String {
    tenant.map_or("no tenant".to_owned(), |tenant| format!("the tenant {tenant}"))
}

/// That of the allocation, or of the Host if that is free.
pub fn of<'a>(allocation: Option<&'a MachineAllocation>, host: Option<&'a Host>) -> Option<&'a str> {
    allocation.map_or_else(|| host?.spec.tenant.as_deref(), |allocation| allocation.spec.tenant.as_deref())
}

/// Why this tenant may not claim the Host.
pub fn objection(host: &Host, tenant: Option<&str>) -> Option<String> {
    let name = host.name_any();
    if !host.spec.shared && host.spec.tenant.as_deref() != tenant {
        return Some(format!("Host {name} belongs to {}", describe(host.spec.tenant.as_deref())));
    }
    match LastTenant::read(host) {
        Ok(last) if last.as_ref().is_none_or(|last| last.tenant.as_deref() == tenant) => None,
        _ => Some(format!("Host {name} may hold another tenant's data: run `kubectl machine host erase {name}`")),
    }
}

/// In the write that claims it.
pub fn note_claim(host: &mut Host, allocation: &MachineAllocation) {
    if !host.annotations().contains_key(LastTenant::KEY) {
        let since = allocation.id().unwrap_or_default().to_owned();
        LastTenant { tenant: allocation.spec.tenant.clone(), since }.write(host);
    }
}

/// For a claim that is given up before anything ran on the host.
pub fn note_unused(host: &mut Host) {
    if LastTenant::read(host).ok().flatten().is_some_and(|last| Some(&*last.since) == host.claim_id()) {
        host.annotations_mut().remove(LastTenant::KEY);
    }
}

/// For an erase that has completed.
pub fn note_erase(host: &mut Host, erase: Option<Erase>) {
    if erase.is_some_and(|erase| erase == erase.thorough()) {
        host.annotations_mut().remove(LastTenant::KEY);
    }
}

pub fn quota(class: &MachineClass, tenant: Option<&str>) -> Option<usize> {
    let own = tenant.and_then(|tenant| class.spec.quotas.get(tenant));
    own.or(class.spec.quotas.get(OTHERS)).map(|most| usize::try_from(*most).unwrap_or(0))
}

/// The label value of all that count against the same quota.
pub fn seat(allocation: &MachineAllocation) -> String {
    let tenant = allocation.spec.tenant.as_deref().unwrap_or_default();
    hex::encode(&Sha256::digest(format!("{}/{tenant}", allocation.spec.class_ref.name))[..16])
}
