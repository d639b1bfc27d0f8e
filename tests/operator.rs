//! The operator as a process, and as a library with a provider of someone else's.

use std::process::Stdio;
use std::sync::{Arc, Mutex};

use kube::ResourceExt;
use machineops_crds::{Host, HostState, MachineAllocation, MachineOperation, OperationPhase, PowerState};
use machineops_lab::LabConfig;
use machineops_lab::bmc::{Change, Profile, Quirk};
use machineops_lab::faults::{Fault, Place, Point};
use machineops_lab::hardware::Boot;
use machineops_provider_redfish::Redfish;
use machineops_provider_sdk::{
    Action, Checkpoint, Depth, Description, ExposeSecret, Observation, OwnedResource, Progress, Provider,
    ProviderError, StepRequest, Target, async_trait,
};
use serde_json::json;

use crate::support::{HOST, OPERATOR, World, eventually};

const NO_PORTS: [&str; 2] = ["--metrics-bind-address=0", "--health-probe-bind-address=0"];

fn bare_operator(world: &World, flags: &[&str]) -> tokio::process::Command {
    let mut command = tokio::process::Command::from(world.lab.command(OPERATOR));
    command.env("KUBECONFIG", world.lab.dir().join("operator-kubeconfig"));
    command.arg("run").args(NO_PORTS).args(flags).stdin(Stdio::null()).kill_on_drop(true);
    command
}

#[tokio::test]
async fn without_an_installer_power_works_and_an_install_says_what_is_missing() {
    let world = World::empty(LabConfig::default()).await;
    let _operator = bare_operator(&world, &[]).spawn().unwrap();
    world.quick_start().await;
    world.kubectl("machine power-on r1-01").await.succeeded();
    world.kubectl("machine allocate --class workers").await.failed_with(&["InstallerMissing", "--installer"]);
    assert!(world.is_on());

    let not_an_iso = format!("--installer={}", world.lab.image().path.display());
    let cases = [
        (not_an_iso.as_str(), "hack/images installer"),
        ("--provider=Nope", "Redfish"),
        ("--allocation-consumer-kind=NodeClaim", "GROUP/VERSION/KIND"),
        ("--allocation-consumer-kind=karpenter.sh/v1/NodeClaim", "install its CRD"),
        ("--allocation-consumer-kind=v1/Pod", "cluster-scoped"),
        ("--class-min-requeue=999ms", "1s or more"),
        ("--credential-secret-namespace=nope", "nope"),
    ];
    for (flag, word) in cases {
        let output = bare_operator(&world, &[flag]).output().await.unwrap();
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(word), "{output:?}");
    }
}

#[tokio::test]
async fn root_certificates_that_cannot_be_read_are_named_in_the_log() {
    let world = World::empty(LabConfig::default()).await;
    let (log, roots) = (world.lab.dir().join("bare.log"), world.lab.dir().join("company-ca.pem"));
    let mut command = bare_operator(&world, &[]);
    command.env("SSL_CERT_FILE", roots).env("SSL_CERT_DIR", "/etc/ssl/certs");
    let _operator = command.stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    world.quick_start().await;
    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.contains("company-ca.pem") && !log.contains("ERROR"), "{log}");
}

#[tokio::test]
async fn a_paused_operator_only_observes() {
    let mut world = World::start(1, &[]).await;
    world.stop_operator().await;
    assert_eq!(world.bmc().open_sessions(), 0, "a clean stop logs out");
    world.create("MachineAllocation", "web", json!({"classRef": {"name": "workers"}})).await;
    world.create("MachineOperation", "off", json!({"operationKind": "HostPowerOff", "hostRef": HOST})).await;
    world.start_operator(&["--paused", "--host-poll-interval=100ms"]).await;

    world.lab.servers()[0].hardware.power_on(Boot::default()).await.unwrap();
    let host = world.wait_for(HOST, "is seen on", |host: &Host| host.power_state() == PowerState::On).await;
    assert_eq!((host.spec.claim_ref, world.bmc().changes()), (None, vec![]));
    assert!(world.get::<MachineAllocation>("web").await.unwrap().finalizers().is_empty());
    assert_eq!(world.get::<MachineOperation>("off").await.unwrap().status, None);
}

#[tokio::test]
async fn a_second_replica_acts_only_once_the_first_has_gone() {
    let mut world = World::start(1, &["--leader-elect"]).await;
    let log = world.lab.dir().join("second.log");
    let _second = bare_operator(&world, &[]).stderr(std::fs::File::create(&log).unwrap()).spawn().unwrap();
    let has_said = |words: &str| std::fs::read_to_string(&log).unwrap().contains(words);
    crate::support::until("it stands by", || has_said("waiting for the Lease")).await;
    world.kubectl("machine power-on r1-01").await.succeeded();
    assert!(!has_said("controllers started"));

    world.stop_operator().await;
    world.kubectl("machine power-off r1-01 --force").await.succeeded();
    assert!(has_said("controllers started"));
}

#[tokio::test]
async fn a_leader_that_was_frozen_in_mid_call_sends_nothing_when_it_wakes() {
    const REBOOT: &str = "machine reboot r1-01 --force --operation-name";
    let flags = ["--leader-elect", "--leader-elect-lease-duration=6s", "--takeover-wait=2s", "--host-poll-interval=1h"];
    let (world, faults) = World::with_faults(1, &flags).await;
    // So that the call which sends the reset has a read of its own to be frozen in.
    world.bmc().set_profile(Profile::with(&[Quirk::ResetTypesInActionInfo]));
    world.kubectl("machine power-on r1-01").await.succeeded();
    faults.begin(None);
    world.kubectl(&format!("{REBOOT} rehearsal")).await.succeeded();

    // The reply after which the leader would cut its power.
    let index = faults.trace().bmc_requests.iter().position(|request| request.starts_with("POST")).unwrap() - 1;
    faults.begin(Some(Point { place: Place::Bmc, index, fault: Fault::HeldReply }));
    let before = world.bmc().changes().len();
    let reboot = world.spawn(&format!("{REBOOT} reboot"));
    faults.request_hangs().await;
    world.operator().set_frozen(true).unwrap();
    faults.let_reply_go();

    let _successor = bare_operator(&world, &flags).stderr(Stdio::null()).spawn().unwrap();
    assert!(reboot.await.unwrap().succeeded().contains("waiting out a request that the last leader may have sent"));
    world.operator().set_frozen(false).unwrap();
    let ending = world.operator().crashed().await.to_string();
    assert!(ending.contains("was not renewed in time"), "{ending}");
    assert_eq!(world.bmc().changes()[before..], [Change::PowerOff, Change::PowerOn]);
    assert!(world.is_on());
}

/// Redfish under another name. It asks for user data when it first powers a host on, and notes what the API server
/// held at each `begin`.
struct Curious {
    inner: Redfish,
    client: kube::Client,
    user_data: Mutex<Option<String>>,
    unrecorded: Mutex<Vec<String>>,
}

#[async_trait]
impl Provider for Curious {
    fn describe(&self) -> Description {
        let inner = self.inner.describe();
        Description::new("Curious", inner.connection, inner.actions)
    }

    async fn inventory(&self, target: &Target, depth: Depth) -> Result<Observation, ProviderError> {
        self.inner.inventory(target, depth).await
    }

    async fn preflight(&self, target: &Target, steps: &[StepRequest]) -> Result<(), ProviderError> {
        self.inner.preflight(target, steps).await
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress, ProviderError> {
        let stored = kube::Api::<MachineOperation>::all(self.client.clone()).list(&Default::default()).await.unwrap();
        let is_recorded = stored.iter().any(|operation| {
            let target = operation.target().filter(|target| target.attempts > 0);
            target
                .and_then(|target| target.position())
                .is_some_and(|step| request.step_id == format!("{}-{step}", operation.uid().unwrap()))
        });
        if !is_recorded {
            self.unrecorded.lock().unwrap().push(request.step_id.clone());
        }
        if request.action == Action::PowerOn && self.user_data.lock().unwrap().is_none() {
            let Some(user_data) = &request.user_data else { return Ok(Progress::NeedsUserData) };
            *self.user_data.lock().unwrap() = Some(user_data.expose_secret().to_owned());
        }
        self.inner.begin(request).await
    }

    async fn poll(&self, request: &StepRequest, checkpoint: &Checkpoint) -> Result<Progress, ProviderError> {
        self.inner.poll(request, checkpoint).await
    }

    async fn list_owned(&self, target: &Target, media_base: &str) -> Result<Vec<OwnedResource>, ProviderError> {
        self.inner.list_owned(target, media_base).await
    }
}

#[tokio::test]
async fn any_provider_is_called_only_after_the_record_and_gets_user_data_when_it_asks() {
    let world = World::empty(LabConfig::default()).await;
    let inner = Redfish::new(Default::default()).unwrap();
    let provider = Arc::new(Curious {
        inner,
        client: world.lab.client(),
        user_data: Mutex::default(),
        unrecorded: Mutex::default(),
    });
    let _operator = world.run_in_process(vec![provider.clone()], &[]).await;
    world.lab.apply(&world.lab.manifests().replace("provider: Redfish", "provider: Curious")).await.unwrap();
    world.host_becomes(HOST, HostState::Available).await;
    world.sim().hold_installer(true);
    let allocate = world.spawn("machine allocate --class workers");
    eventually("the request mints a token", async || world.join_tokens().await.pop()).await;
    world.sim().hold_installer(false);
    allocate.await.unwrap().succeeded();
    assert_eq!(*provider.user_data.lock().unwrap(), world.sim().user_data());
    assert_eq!(*provider.unrecorded.lock().unwrap(), [""; 0]);
    assert_eq!(world.list::<MachineOperation>().await[0].phase(), OperationPhase::Complete);
    assert!(world.join_tokens().await.is_empty());
}
