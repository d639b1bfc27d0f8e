//! A BMC's failed logins, kept in the status of its Hosts so that a restart of the operator does not lock an account.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use machineops_crds::{Host, HostStatus, RefusedLogin};
use machineops_provider_sdk::{self as sdk, LoginRecord, RedfishConnection};

use crate::engine::cache::{By, Cache};

pub fn store(status: &mut HostStatus, record: &LoginRecord) {
    if status.redfish.is_none() && *record == LoginRecord::default() {
        return;
    }
    let refused = record.refused.iter().filter_map(|refused| {
        Some(RefusedLogin { at: MicroTime(refused.at.try_into().ok()?), credentials: refused.credentials.clone() })
    });
    let redfish = status.redfish.get_or_insert_default();
    (redfish.accepted_credentials, redfish.refused_logins) = (record.accepted.clone(), refused.collect());
}

/// The failures are those of every Host at the same BMC: one that is new must not start with a fresh budget.
pub fn load(cache: &Cache, host: &Host) -> LoginRecord {
    let endpoint = |host: &Host| host.spec.redfish.as_ref().map(|bmc| RedfishConnection::endpoint_of(&bmc.url));
    let own = endpoint(host);
    let neighbours = cache.hosts.among(&[By::RefusedLogin], |other| endpoint(other) == own);
    let all = neighbours.iter().flat_map(|other| refused(other)).chain(refused(host));
    LoginRecord {
        accepted: host.status.as_ref().and_then(|status| status.redfish.as_ref()?.accepted_credentials.clone()),
        refused: all.map(|it| sdk::RefusedLogin { at: it.at.0.into(), credentials: it.credentials.clone() }).collect(),
    }
}

pub fn refused(host: &Host) -> &[RefusedLogin] {
    host.status.as_ref().and_then(|status| status.redfish.as_ref()).map_or(&[], |redfish| &redfish.refused_logins)
}
