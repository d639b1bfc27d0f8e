use std::fmt::Debug;

use k8s_openapi::api::core::v1::{Node, Secret};
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Resource};
use machineops_crds::{
    Host, HostState, Machine, MachineAllocation, MachineClass, MachineOperation, OperationKind, Step,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{World, eventually};

pub trait Kind: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned {}
impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned> Kind for K {}

fn condition<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

pub fn reason<'a>(conditions: &'a [Condition], type_: &str) -> &'a str {
    condition(conditions, type_).map_or("", |condition| &condition.reason)
}

pub fn message<'a>(conditions: &'a [Condition], type_: &str) -> &'a str {
    condition(conditions, type_).map_or("", |condition| &condition.message)
}

impl World {
    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::all(self.lab.client())
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Option<K> {
        self.api().get_opt(name).await.unwrap()
    }

    pub async fn list<K: Kind>(&self) -> Vec<K> {
        self.api().list(&ListParams::default()).await.unwrap().items
    }

    pub async fn try_patch<K: Kind>(&self, name: &str, patch: Value) -> kube::Result<K> {
        self.api().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await
    }

    pub async fn patch<K: Kind>(&self, name: &str, patch: Value) -> K {
        self.try_patch(name, patch).await.unwrap()
    }

    /// Applies one of our own kinds.
    pub async fn try_create(&self, kind: &str, name: &str, spec: Value) -> anyhow::Result<()> {
        let object =
            json!({"apiVersion": "machineops.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.lab.apply(&object.to_string()).await
    }

    pub async fn create(&self, kind: &str, name: &str, spec: Value) {
        self.try_create(kind, name, spec).await.unwrap();
    }

    pub async fn apply(&self, object: Value) {
        self.lab.apply(&object.to_string()).await.unwrap();
    }

    /// An immutable one, in the operator's namespace.
    pub async fn create_config_map(&self, name: &str, data: Value) {
        let metadata = json!({"name": name, "namespace": machineops_lab::OPERATOR_NAMESPACE});
        self.apply(
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "immutable": true, "data": data}),
        )
        .await;
    }

    pub async fn goes<K: Kind>(&self, name: &str) {
        eventually(&format!("{name} goes"), async || self.get::<K>(name).await.is_none().then_some(())).await;
    }

    /// The note of an Event about the object.
    pub async fn event(&self, name: &str, reason: &str) -> String {
        eventually(&format!("an Event {reason} about {name}"), async || {
            let is_it = |event: &Event| {
                (event.reason.as_deref(), event.regarding.as_ref().and_then(|it| it.name.as_deref()))
                    == (Some(reason), Some(name))
            };
            self.list().await.into_iter().find(is_it)?.note
        })
        .await
    }

    pub async fn class_shows(&self, name: &str, type_: &str, want: &str) -> MachineClass {
        self.wait_for(name, &format!("shows {want}"), |it: &MachineClass| reason(it.conditions(), type_) == want).await
    }

    pub async fn machine_shows(&self, name: &str, type_: &str, want: &str) -> Machine {
        self.wait_for(name, &format!("shows {want}"), |it: &Machine| reason(it.conditions(), type_) == want).await
    }

    pub async fn failure_of(&self, operation: &str) -> String {
        self.finished(operation).await.failure().map_or("none".into(), |failure| failure.reason)
    }

    pub async fn operation_says(&self, name: &str, words: &str) -> MachineOperation {
        let says_so = |it: &MachineOperation| it.status.iter().flat_map(|it| &it.message).any(|it| it.contains(words));
        self.wait_for(name, &format!("says {words}"), says_so).await
    }

    pub async fn wait_for<K: Kind>(&self, name: &str, what: &str, holds: impl Fn(&K) -> bool) -> K {
        eventually(&format!("{name} {what}"), async || self.get(name).await.filter(&holds)).await
    }

    pub async fn host_becomes(&self, name: &str, state: HostState) -> Host {
        self.wait_for(name, &format!("is {state:?}"), |host: &Host| host.state() == state).await
    }

    /// Returns the condition's message.
    pub async fn bmc_condition_becomes(&self, name: &str, want: &str) -> String {
        eventually(&format!("{name} shows {want}"), async || {
            let conditions = self.get::<Host>(name).await?.status?.conditions;
            condition(&conditions, "BMCReachable")
                .filter(|found| found.reason == want)
                .map(|found| found.message.clone())
        })
        .await
    }

    pub async fn allocation_shows(&self, name: &str, type_: &str, want: &str) -> MachineAllocation {
        self.wait_for(name, &format!("shows {want}"), |it: &MachineAllocation| reason(it.conditions(), type_) == want)
            .await
    }

    pub async fn finished(&self, operation: &str) -> MachineOperation {
        self.wait_for(operation, "finishes", MachineOperation::is_finished).await
    }

    pub async fn reaches(&self, kind: OperationKind, step: Step) -> MachineOperation {
        eventually(&format!("{kind:?} reaches {step:?}"), async || {
            let is_there = |operation: &MachineOperation| {
                let current = operation.target().and_then(|target| target.current());
                operation.spec.operation_kind == kind && current.is_some_and(|current| current.name == step)
            };
            self.list().await.into_iter().find(is_there)
        })
        .await
    }

    pub async fn join_tokens(&self) -> Vec<Secret> {
        let tokens = ListParams::default().fields("type=bootstrap.kubernetes.io/token");
        Api::namespaced(self.lab.client(), "kube-system").list(&tokens).await.unwrap().items
    }

    pub async fn set_password(&self, password: &str) {
        let secrets = Api::<Secret>::namespaced(self.lab.client(), machineops_lab::OPERATOR_NAMESPACE);
        let patch = Patch::Merge(json!({"stringData": {"password": password}}));
        secrets.patch("bmc", &PatchParams::default(), &patch).await.unwrap();
    }

    /// The boot ID of a Node that must be Ready.
    pub async fn ready_boot_id(&self, node: &str) -> String {
        let status = self.get::<Node>(node).await.unwrap().status.unwrap();
        let conditions = status.conditions.unwrap();
        assert!(conditions.iter().any(|it| it.type_ == "Ready" && it.status == "True"), "{conditions:#?}");
        status.node_info.unwrap().boot_id
    }

    /// Runs a command that must fail, and must leave the first server and its Node exactly as they were.
    pub async fn fails_harmlessly(&self, node: &str, command: &str, words: &[&str]) {
        let state = async || {
            let node = self.get::<Node>(node).await.unwrap();
            (node.metadata.uid, node.spec.unwrap().unschedulable, self.bmc().changes(), self.sim().disk_writes())
        };
        let before = state().await;
        self.kubectl(command).await.failed_with(words);
        assert_eq!(state().await, before);
    }
}
