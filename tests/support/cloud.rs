//! A cloud in memory, behind the provider interface. Its instances are simulated servers that really join.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use machineops_lab::SimHost;
use machineops_provider_sdk::*;
use serde_json::{Value, json};

use super::{InProcess, World};

pub struct Instance {
    pub id: String,
    pub account: String,
    pub allocation_id: Option<String>,
    pub server: Arc<SimHost>,
    step_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Begin,
    Poll,
    Cancel,
}

/// What the next call of one kind does in place of the usual.
pub enum Script {
    Reply(Result<Progress, ProviderError>),
    /// It takes effect, and the caller gets an error.
    LoseReply,
    /// It takes effect, and never returns.
    Hang,
}

#[derive(Default)]
pub struct State {
    pub offerings: Vec<Offering>,
    pub resolve_error: Option<ProviderError>,
    pub resolves: Vec<ClassRequest>,
    pub plan: Option<Result<Plan, ProviderError>>,
    /// A cloud controller manager is to give Nodes their provider IDs.
    pub sets_node_ids: bool,
    /// While set, no step ends but by a cancel.
    pub slow: bool,
    pub kubelets_held: bool,
    pub script: VecDeque<(Action, Verb, Script)>,
    pub calls: Vec<(Verb, StepRequest)>,
    pub instances: Vec<Instance>,
    pub launches: usize,
}

pub struct Cloud {
    state: Mutex<State>,
    dir: PathBuf,
    /// The test's own, since an instance outlives the operator.
    runtime: tokio::runtime::Handle,
}

pub fn offering(name: &str, cpu: &str, per_hour: Option<&str>) -> Offering {
    let mut offering = Offering::default();
    (offering.name, offering.instance_type, offering.zone) = (name.into(), format!("type-{name}"), Some("west".into()));
    (offering.available, offering.capacity) = (Some(true), [("cpu".into(), cpu.into())].into());
    offering.valid_until = Some(SystemTime::now() + Duration::from_secs(3600));
    offering.price = per_hour.map(|amount| {
        let mut price = Price::default();
        (price.currency, price.per_hour) = ("USD".into(), amount.into());
        price
    });
    offering
}

fn connection(target: &Target) -> &InstanceConnection {
    let Connection::Instance(connection) = &target.connection else { panic!("{target:?}") };
    connection
}

fn account(target: &Target) -> &str {
    target.credentials.values.get("account").map_or("own", ExposeSecret::expose_secret)
}

impl Instance {
    fn belongs_to(&self, target: &Target) -> bool {
        let connection = connection(target);
        let is_marked = match &connection.allocation_id {
            Some(_) => self.allocation_id == connection.allocation_id,
            None => connection.provider_id.as_ref() == Some(&self.id),
        };
        is_marked && self.account == account(target)
    }

    fn resource(&self) -> OwnedResource {
        OwnedResource { id: self.id.clone(), native_id: Some(format!("native-{}", self.id)) }
    }
}

impl Cloud {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn script(&self, action: Action, verb: Verb, script: Script) {
        self.state().script.push_back((action, verb, script));
    }

    pub fn fail(&self, action: Action, verb: Verb, error: ProviderError) {
        self.script(action, verb, Script::Reply(Err(error)));
    }

    pub fn calls(&self, action: Action, verb: Verb) -> Vec<StepRequest> {
        let state = self.state();
        state.calls.iter().filter(|call| (call.0, call.1.action) == (verb, action)).map(|call| call.1.clone()).collect()
    }

    pub fn instance_ids(&self) -> Vec<String> {
        self.state().instances.iter().map(|instance| instance.id.clone()).collect()
    }

    async fn call(&self, verb: Verb, request: &StepRequest) -> Result<Progress, ProviderError> {
        let launches = matches!(request.action, Action::Allocate | Action::Replace);
        if verb == Verb::Begin && launches && request.user_data.is_none() {
            return Ok(Progress::NeedsUserData);
        }
        let script = {
            let mut state = self.state();
            state.calls.push((verb, request.clone()));
            let position = state.script.iter().position(|(action, on, _)| (*action, *on) == (request.action, verb));
            position.and_then(|position| state.script.remove(position)).map(|(_, _, script)| script)
        };
        if let Some(Script::Reply(reply)) = script {
            return reply;
        }
        let progress = if verb == Verb::Begin { self.start(request) } else { self.look(verb, request) };
        match script {
            Some(Script::Hang) => std::future::pending().await,
            Some(_) => Err(ProviderError::verify("Unreachable", "the reply was lost")),
            None => Ok(progress),
        }
    }

    fn start(&self, request: &StepRequest) -> Progress {
        let (mut state, connection) = (self.state(), connection(&request.target));
        match (request.action, &request.user_data) {
            (_, Some(user_data)) if !state.instances.iter().any(|it| it.step_id == request.step_id) => {
                state.launches += 1;
                let id = format!("i-{}", state.launches);
                let server = SimHost::create(&self.dir.join(&id), &id).unwrap();
                server.hold_kubelet(state.kubelets_held);
                let _in_test = self.runtime.enter();
                server.boot_with(user_data.clone());
                let (account, step_id) = (account(&request.target).into(), request.step_id.clone());
                state.instances.push(Instance {
                    id,
                    account,
                    allocation_id: connection.allocation_id.clone(),
                    server,
                    step_id,
                });
            }
            (Action::PowerOff, _) => {
                let named = state.instances.iter().filter(|it| connection.provider_id.as_ref() == Some(&it.id));
                named.for_each(|instance| instance.server.unplug());
            }
            (Action::CleanUp, _) => state.instances.retain(|it| connection.first_provider_id.as_ref() != Some(&it.id)),
            (Action::Reboot, _) => return Progress::Done,
            _ => {}
        }
        Progress::running("under way")
    }

    fn look(&self, verb: Verb, request: &StepRequest) -> Progress {
        let mut state = self.state();
        if state.slow {
            return if verb == Verb::Cancel { Progress::Done } else { Progress::running("under way") };
        }
        if request.action == Action::Release {
            state.instances.retain(|instance| !instance.belongs_to(&request.target));
        }
        let Some(made) = state.instances.iter().find(|it| it.step_id == request.step_id) else { return Progress::Done };
        let mut report = Report::default();
        (report.provider_id, report.native_id) = (Some(made.id.clone()), made.resource().native_id);
        report.node_provider_id = state.sets_node_ids.then(|| format!("cloud:///{}", made.id));
        (report.image, report.owned) = (request.image.clone(), vec![made.resource()]);
        Progress::Made(report.into())
    }
}

#[async_trait]
impl Provider for Cloud {
    fn describe(&self) -> Description {
        use Action::*;
        let actions = [Allocate, Replace, CleanUp, Release, PowerOff, Reboot];
        let mut description = Description::new("Cloud", ConnectionKind::Instance, actions);
        description.machine_kind = Some(("scheduling.k8s.io".into(), "PriorityClass".into()));
        description
    }

    fn capacity(&self) -> Option<&dyn Capacity> {
        Some(self)
    }

    async fn inventory(&self, _: &Target, _: Depth) -> Result<Observation, ProviderError> {
        Ok(Observation::default())
    }

    async fn preflight(&self, _: &Target, _: &[StepRequest]) -> Result<(), ProviderError> {
        Ok(())
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress, ProviderError> {
        self.call(Verb::Begin, request).await
    }

    async fn poll(&self, request: &StepRequest, _: &Checkpoint) -> Result<Progress, ProviderError> {
        self.call(Verb::Poll, request).await
    }

    async fn cancel(&self, request: &StepRequest, _: &Checkpoint) -> Result<Progress, ProviderError> {
        self.call(Verb::Cancel, request).await
    }

    async fn list_owned(&self, target: &Target, _: &str) -> Result<Vec<OwnedResource>, ProviderError> {
        Ok(self.state().instances.iter().filter(|it| it.belongs_to(target)).map(Instance::resource).collect())
    }
}

#[async_trait]
impl Capacity for Cloud {
    async fn resolve_class(&self, request: &ClassRequest) -> Result<Vec<Offering>, ProviderError> {
        let mut state = self.state();
        state.resolves.push(request.clone());
        state.resolve_error.clone().map_or(Ok(state.offerings.clone()), Err)
    }

    async fn plan(&self, request: &PlanRequest) -> Result<Plan, ProviderError> {
        let (state, mut plan) = (self.state(), Plan::default());
        plan.provider_id = format!("planned-{}-{}", request.host_name, request.offering.name);
        (plan.image, plan.sets_node_provider_id) = (Some("planned-image".into()), state.sets_node_ids);
        state.plan.clone().unwrap_or(Ok(plan))
    }
}

/// A lab with no servers, a cloud, and an operator for it.
pub struct CloudWorld {
    operator: Option<InProcess>,
    pub cloud: Arc<Cloud>,
    world: World,
}

impl std::ops::Deref for CloudWorld {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl CloudWorld {
    /// With the configuration `vm`, and the class `vms` that offers `small`.
    pub async fn start(flags: &[&str]) -> Self {
        let machine_kind =
            json!({"apiGroups": ["scheduling.k8s.io"], "resources": ["priorityclasses"], "verbs": ["get"]});
        Self::with_chart_values(json!({"extraRules": [machine_kind]}), flags).await
    }

    pub async fn with_chart_values(chart_values: Value, flags: &[&str]) -> Self {
        let world = World::bare(chart_values).await;
        let state = State { offerings: vec![offering("small", "2", Some("0.1"))], ..State::default() };
        let (dir, runtime) = (world.lab.dir().to_owned(), tokio::runtime::Handle::current());
        let mut world = Self { operator: None, cloud: Arc::new(Cloud { state: state.into(), dir, runtime }), world };
        world.restart(flags).await;
        world.create("MachineConfiguration", "vm", json!({"template": {"host": {"image": "image-1"}}})).await;
        world.create_class("vms", json!({})).await;
        world.class_shows("vms", "Ready", "Resolved").await;
        world
    }

    pub async fn create_class(&self, name: &str, more: Value) {
        let mut spec: BTreeMap<String, Value> = serde_json::from_value(more).unwrap();
        spec.entry("provider".into()).or_insert("Cloud".into());
        spec.entry("configurationRef".into()).or_insert(json!({"name": "vm"}));
        self.create("MachineClass", name, json!(spec)).await;
    }

    /// The Site `west`, with the credential `west` and its Secret for the account `first`.
    pub async fn create_site(&self) {
        self.create("Site", "west", json!({})).await;
        self.create_credential("first").await;
    }

    pub async fn create_credential(&self, account: &str) {
        let metadata = json!({"name": account, "namespace": machineops_lab::OPERATOR_NAMESPACE});
        self.apply(
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"account": account}}),
        )
        .await;
        let spec =
            json!({"siteName": "west", "provider": "Cloud", "auth": {"mode": "ExternalPlugin", "secretRef": metadata}});
        self.create("MachineOperationCredential", "west", spec).await;
    }

    pub fn crash(&mut self) {
        self.operator = None;
    }

    pub async fn restart(&mut self, flags: &[&str]) {
        self.crash();
        let flags = [&["--poll-interval=300ms", "--class-min-requeue=1s"], flags].concat();
        self.operator = Some(self.world.run_in_process(vec![self.cloud.clone()], &flags).await);
    }

    /// Returns the Machine's name.
    pub async fn launch(&self, name: &str) -> String {
        self.allocate_from("vms", name).await
    }
}
