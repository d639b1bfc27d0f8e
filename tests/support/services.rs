//! A lab whose class `workers` is served by a cloud, AWX or a plugin.

use std::path::Path;
use std::sync::Arc;

use machineops_crds::{HostState, Machine, MachineAllocation};
use machineops_lab::faults::Faults;
use machineops_lab::services::{Awx, Azure, Ec2, Service};
use machineops_lab::{LabConfig, OPERATOR_NAMESPACE, Servers};
use serde_json::{Value, json};

use super::World;

pub const ALLOCATE: &str = "machine allocate --class workers --name web";
pub const REPLACE: &str = "machine replace web --force";
pub const RELEASE: &str = "machine release web --force";
pub const QUICK: [&str; 2] = ["--service-lag=1s", "--class-min-requeue=1s"];

/// The services allow what the manual lists, and nothing else.
fn documented_actions(page: &str, prefix: &str) -> Vec<String> {
    page.split('"').filter(|quoted| quoted.starts_with(prefix)).map(str::to_owned).collect()
}

pub async fn ec2(dir: &Path) -> Ec2 {
    Ec2::start(dir, &documented_actions(include_str!("../../docs/ec2.md"), "ec2:")).await.unwrap()
}

pub async fn azure(dir: &Path) -> Azure {
    Azure::start(dir, &documented_actions(include_str!("../../docs/azure.md"), "Microsoft.")).await.unwrap()
}

pub async fn awx(dir: &Path) -> Awx {
    Awx::start(dir, "/api/v2").await.unwrap()
}

impl World {
    /// No operator and no objects yet.
    pub async fn without_servers() -> Self {
        Self::empty(LabConfig { servers: Servers::Simulated(0), ..LabConfig::default() }).await
    }

    /// With the class ready, and no fault yet.
    pub async fn with_service<S: Service>(
        start: impl AsyncFnOnce(&Path) -> S,
        flags: &[&str],
    ) -> (Self, S, Arc<Faults>) {
        let mut world = Self::without_servers().await;
        let (service, faults) = (start(world.lab.dir()).await, world.lab.inject_faults().await.unwrap());
        service.front().gate.inject_faults(faults.clone());
        world.start_operator(flags).await;
        world.describe_service(&service).await;
        if service.front().provider == "AWX" {
            for name in Awx::HOSTS {
                world.create_external_host(name, "AWX", name).await;
                world.host_becomes(name, HostState::Available).await;
            }
        }
        world.class_shows("workers", "Ready", "Resolved").await;
        (world, service, faults)
    }

    /// The Site `west`, its credential with the Secret `service`, the configuration `worker`, and the class.
    pub async fn describe_service(&self, service: &dyn Service) {
        let front = service.front();
        self.create("Site", "west", json!({})).await;
        self.set_service_secret(json!(front.secret)).await;
        let auth = json!({"mode": "ExternalPlugin", "secretRef": {"name": "service", "namespace": OPERATOR_NAMESPACE}});
        self.create(
            "MachineOperationCredential",
            "west",
            json!({"siteName": "west", "provider": front.provider, "auth": auth}),
        )
        .await;
        self.create("MachineConfiguration", "worker", json!({"template": {"host": {"image": front.image}}})).await;
        let mut class =
            json!({"provider": front.provider, "siteRef": {"name": "west"}, "configurationRef": {"name": "worker"}});
        if front.provider == "AWX" {
            class["hostSelector"] = json!({});
        } else if !front.config.is_empty() {
            self.create_config_map("service", json!(front.config)).await;
            class["providerConfigRef"] = json!({"name": "service"});
        }
        self.create("MachineClass", "workers", class).await;
    }

    pub async fn set_service_secret(&self, data: Value) {
        let metadata = json!({"name": "service", "namespace": OPERATOR_NAMESPACE});
        self.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await;
    }

    pub async fn create_external_host(&self, name: &str, provider: &str, id: &str) {
        let metadata = json!({"name": name, "labels": {"machineops.dev/site": "west"}});
        let spec = json!({"external": {"provider": provider, "id": id}, "allowErase": true});
        self.apply(
            json!({"apiVersion": "machineops.dev/v1alpha1", "kind": "Host", "metadata": metadata, "spec": spec}),
        )
        .await;
    }

    /// That of the allocation `web`, whose Node has the same name.
    pub async fn web_machine(&self) -> Machine {
        let allocation = self.get::<MachineAllocation>("web").await.unwrap();
        self.get(&allocation.status.unwrap().machine_ref.unwrap().name).await.unwrap()
    }

    pub async fn forget_web(&self) {
        self.kubectl("delete machineallocation web").await.succeeded();
    }

    /// All that the operator has logged, and stored outside Secrets.
    pub async fn all_that_was_said(&self) -> String {
        let stored = self.kubectl("get machineops,events --all-namespaces --output json").await.succeeded();
        stored + &std::fs::read_to_string(self.lab.operator_log()).unwrap()
    }
}
