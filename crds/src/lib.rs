//! The `machineops.dev/v1alpha1` API. `machineops crds` prints the definitions generated from these types.

#![expect(clippy::duplicated_attributes, reason = "printer columns of the same type look alike to clippy")]

mod address_pool;
mod allocation;
mod allocation_records;
mod bootstrap;
mod class;
mod closed;
mod common;
mod configuration;
mod credential;
mod disruption;
mod feedback;
mod gates;
mod host;
mod host_install;
mod host_records;
pub mod keys;
mod machine;
mod operation;
mod operation_input;
mod operation_status;
mod pool;
mod review;
mod rollout;
mod site;

pub use address_pool::*;
pub use allocation::*;
pub use allocation_records::*;
pub use bootstrap::*;
pub use class::*;
pub use common::*;
pub use configuration::*;
pub use credential::*;
pub use disruption::*;
pub use feedback::*;
pub use gates::*;
pub use host::*;
pub use host_install::*;
pub use host_records::*;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
pub use machine::*;
pub use operation::*;
pub use operation_input::*;
pub use operation_status::*;
pub use pool::*;
pub use review::*;
pub use rollout::*;
pub use site::*;

pub fn all() -> Vec<CustomResourceDefinition> {
    vec![
        AddressPool::crd(),
        closed::close_install_settings(Host::crd()),
        Machine::crd(),
        MachineAllocation::crd(),
        closed::close_install_settings(MachineClass::crd()),
        MachineConfiguration::crd(),
        MachineConfigurationVersion::crd(),
        MachineOperation::crd(),
        MachineOperationCredential::crd(),
        MachinePool::crd(),
        MachineReview::crd(),
        Site::crd(),
    ]
}
