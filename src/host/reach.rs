//! What a Host's conditions say of the ways to reach it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use machineops_crds::Host;
use machineops_provider_sdk::ConnectionKind;

use crate::engine::{conditions, connection};

pub const BMC_REACHABLE: &str = "BMCReachable";
pub const SSH_REACHABLE: &str = "SSHReachable";
/// A reason of [`SSH_REACHABLE`].
pub const INSTALLER_WAITING: &str = "InstallerWaiting";

/// That of its BMC, if it has one. `list` may be newer than the Host's own.
pub fn main_condition<'a>(host: &Host, list: &'a [Condition]) -> Option<&'a Condition> {
    conditions::find(
        list,
        if connection::main_kind(host) == ConnectionKind::Ssh { SSH_REACHABLE } else { BMC_REACHABLE },
    )
}

/// Why no operation could start on it.
pub fn fault<'a>(host: &Host, list: &'a [Condition]) -> Option<&'a Condition> {
    main_condition(host, list).filter(|it| it.status != "True" && it.reason != INSTALLER_WAITING)
}

pub fn has_running_system(host: &Host, list: &[Condition]) -> bool {
    host.spec.ssh.is_some() && conditions::is_true(list, SSH_REACHABLE)
}

pub fn has_waiting_installer(host: &Host) -> bool {
    conditions::find(host.conditions(), SSH_REACHABLE).is_some_and(|it| it.reason == INSTALLER_WAITING)
}
