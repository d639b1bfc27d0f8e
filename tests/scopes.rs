//! An operator leaves alone what is another's.

use kube::ResourceExt;
use machineops_crds::{Host, Machine, MachineAllocation, MachineClass, MachineOperation};
use machineops_provider_sdk::{
    Action, Checkpoint, ConnectionKind, Depth, Description, Observation, OwnedResource, Progress, Provider,
    ProviderError, StepRequest, Target, async_trait, register,
};
use serde_json::json;

use crate::support::cloud::CloudWorld;

#[tokio::test]
async fn another_site_or_provider_is_left_untouched() {
    let mut world = CloudWorld::start(&[]).await;
    world.create_site().await;
    world.restart(&["--site=west", "--provider=Cloud", "--leader-elect"]).await;
    for (name, site, provider) in [("east", "east", "Cloud"), ("alien", "west", "Other"), ("west", "west", "Cloud")] {
        let metadata = json!({"name": name, "labels": {"machineops.dev/site": site}});
        let spec = json!({"host": {"external": {"provider": provider, "providerID": name}}});
        world
            .apply(
                json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "Machine", "metadata": metadata, "spec": spec}),
            )
            .await;
        let redfish = json!({"url": "https://bmc.invalid", "credentialsRef": {"name": "absent"}});
        world.apply(json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "Host", "metadata": metadata, "spec": {"redfish": redfish}})).await;
        world.create_class(name, json!({"siteRef": {"name": site}, "provider": provider})).await;
        world.create("MachineAllocation", name, json!({"classRef": {"name": name}})).await;
        world.create("MachineOperation", name, json!({"operationKind": "HostHardReboot", "machineRef": name})).await;
    }
    assert_eq!(world.failure_of("west").await, "none");
    world.allocation_shows("west", "Allocated", "Allocated").await;
    world.kubectl("get lease machineops-west-cloud -n machineops-system").await.succeeded();
    for name in ["east", "alien"] {
        let (operation, allocation) =
            (world.get::<MachineOperation>(name).await.unwrap(), world.get::<MachineAllocation>(name).await.unwrap());
        assert!(operation.status.is_none() && operation.finalizers().is_empty(), "{operation:?}");
        assert!(allocation.status.is_none() && allocation.finalizers().is_empty(), "{allocation:?}");
        assert!(world.get::<MachineClass>(name).await.unwrap().status.is_none());
        assert!(world.get::<Machine>(name).await.unwrap().status.is_none());
    }
    assert!(world.list::<Host>().await.iter().all(|host| host.status.is_none()));

    // With no scope, a provider that it lacks is still not its business.
    world.restart(&[]).await;
    assert_eq!(world.failure_of("east").await, "AuthNotFound");
    assert_eq!(world.get::<MachineOperation>("alien").await.unwrap().status, None);
}

struct Described(&'static str, &'static [Action]);

#[async_trait]
impl Provider for Described {
    fn describe(&self) -> Description {
        Description::new(self.0, ConnectionKind::Instance, self.1)
    }

    async fn inventory(&self, _: &Target, _: Depth) -> Result<Observation, ProviderError> {
        unreachable!()
    }

    async fn preflight(&self, _: &Target, _: &[StepRequest]) -> Result<(), ProviderError> {
        unreachable!()
    }

    async fn begin(&self, _: &StepRequest) -> Result<Progress, ProviderError> {
        unreachable!()
    }

    async fn poll(&self, _: &StepRequest, _: &Checkpoint) -> Result<Progress, ProviderError> {
        unreachable!()
    }

    async fn list_owned(&self, _: &Target, _: &str) -> Result<Vec<OwnedResource>, ProviderError> {
        unreachable!()
    }
}

#[test]
fn a_provider_needs_a_name_an_action_and_all_of_capacity_or_none() {
    let cases = [
        (Described("Power", &[Action::PowerOn]), ""),
        (Described("", &[Action::PowerOn]), "not valid"),
        (Described("Idle", &[]), "no action"),
        (Described("Half", &[Action::Allocate, Action::Release]), "all or none"),
    ];
    for (provider, want) in cases {
        let fault = register(&provider).err().unwrap_or_default();
        assert!(fault.contains(want) && fault.is_empty() == want.is_empty(), "{fault}");
    }
}
