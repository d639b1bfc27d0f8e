//! A plugin for a pool of servers that boot our installer.

use machineops_crds::{Host, HostState};
use machineops_lab::bmc::BmcConfig;
use machineops_provider_redfish::Redfish;
use machineops_provider_sdk::*;
use serde_json::json;

use super::served;
use crate::support::services::{RELEASE, REPLACE};
use crate::support::{HOST, World};

type Result<T> = std::result::Result<T, ProviderError>;

/// A hosting company that alone knows the way to its BMCs. A server's ID is its BMC's URL.
struct Hoster(Redfish);

fn at_bmc(target: &Target) -> Target {
    let BmcConfig { username, password, .. } = BmcConfig::default();
    let values = [("username".into(), username.into()), ("password".into(), password.into())].into();
    let connection = RedfishConnection::new(&target.external().unwrap().id, None, Trust::Insecure);
    Target::new(&target.name, Connection::Redfish(connection), Credentials { values, ..Credentials::default() })
}

fn for_bmc(request: &StepRequest) -> StepRequest {
    let mut request = request.clone();
    request.target = at_bmc(&request.target);
    request
}

#[async_trait]
impl Provider for Hoster {
    fn describe(&self) -> Description {
        Description::new("Hoster", ConnectionKind::External, self.0.describe().actions)
    }

    async fn inventory(&self, target: &Target, depth: Depth) -> Result<Observation> {
        self.0.inventory(&at_bmc(target), depth).await
    }

    async fn preflight(&self, target: &Target, steps: &[StepRequest]) -> Result<()> {
        self.0.preflight(&at_bmc(target), steps).await
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        self.0.begin(&for_bmc(request)).await
    }

    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress> {
        self.0.poll(&for_bmc(request), checkpoint).await
    }

    async fn list_owned(&self, target: &Target, media_base: &str) -> Result<Vec<OwnedResource>> {
        self.0.list_owned(&at_bmc(target), media_base).await
    }
}

#[tokio::test]
async fn a_server_in_a_plugins_pool_is_installed_and_erased_by_our_installer() {
    let mut world = World::empty(Default::default()).await;
    let (address, _) = served(Hoster(Redfish::new(Default::default()).unwrap()), world.lab.dir()).await;
    world.start_operator(&[&format!("--plugin=Hoster={address}"), &format!("--plugin=Other={address}")]).await;
    world
        .create("Host", HOST, json!({"external": {"provider": "Hoster", "id": world.bmc().url()}, "allowErase": true}))
        .await;
    world.create("Host", "stray", json!({"external": {"provider": "Other", "id": "a"}})).await;
    assert!(world.bmc_condition_becomes("stray", "PluginUnavailable").await.contains("is Hoster, and not Other"));
    let both = json!({"spec": {"redfish": {"url": world.bmc().url(), "credentialsRef": {"name": "bmc"}}}});
    assert!(world.try_patch::<Host>(HOST, both).await.unwrap_err().to_string().contains("only one of"));

    let image = json!({"image": world.lab.image().url, "imageChecksum": world.lab.image().checksum});
    world.create("MachineConfiguration", "worker", json!({"template": {"host": image}})).await;
    world
        .create(
            "MachineClass",
            "workers",
            json!({"provider": "Hoster", "hostSelector": {}, "configurationRef": {"name": "worker"}}),
        )
        .await;
    let node = world.allocate("web").await;
    let first = world.ready_boot_id(&node).await;
    world.kubectl(REPLACE).await.succeeded();
    assert_ne!(world.ready_boot_id(&node).await, first);
    world.kubectl(RELEASE).await.succeeded();
    world.host_becomes(HOST, HostState::Available).await;
    assert_eq!((world.sim().disk_writes(), world.has_partition_table(), world.is_on()), (3, false, false));
}
