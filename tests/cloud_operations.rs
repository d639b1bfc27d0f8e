//! The provider contract, from the side of one operation.

use kube::ResourceExt;
use machineops_crds::{Machine, MachineOperation, MachinePhase, OperationPhase, Stage};
use machineops_provider_sdk::{Action, Connection, ExposeSecret, ProviderError, StepRequest};
use serde_json::{Value, json};

use crate::support::cloud::{CloudWorld, Script, Verb};
use crate::support::{reason, until};

/// With the Machine `pet`, which no allocation made.
async fn with_pet(flags: &[&str]) -> CloudWorld {
    let world = CloudWorld::start(flags).await;
    world.create("Machine", "pet", json!({"host": {"external": {"provider": "Cloud", "providerID": "old"}}})).await;
    world
}

async fn operate(world: &CloudWorld, name: &str, kind: &str) {
    world.create("MachineOperation", name, json!({"operationKind": kind, "machineRef": "pet"})).await;
}

async fn has_handle(world: &CloudWorld, name: &str) -> MachineOperation {
    world
        .wait_for(name, "has a handle", |it: &MachineOperation| {
            it.target().is_some_and(|it| it.provider_operation.is_some())
        })
        .await
}

fn provider_id(request: &StepRequest) -> &str {
    let Connection::Instance(instance) = &request.target.connection else { panic!() };
    instance.provider_id.as_deref().unwrap()
}

#[tokio::test]
async fn a_request_carries_the_frozen_input_and_the_new_id_is_stored_before_the_clean_up() {
    let world = with_pet(&[]).await;
    let set_reference = async |reference: Value| {
        world
            .patch::<Machine>(
                "pet",
                json!({"spec": {"host": {"image": "frozen", "external": {"machineRef": reference}}}}),
            )
            .await
    };
    let bad_references = [
        json!({"apiGroup": "a", "kind": "B", "name": "vm"}),
        json!({"apiGroup": "scheduling.k8s.io", "kind": "PriorityClass"}),
    ];
    for reference in bad_references {
        set_reference(reference).await;
        world.kubectl("machine reboot pet --force").await.failed_with(&["InvalidProviderRef"]);
    }
    world.kubectl("create priorityclass vm --value 1").await.succeeded();
    world.kubectl("machine power-on pet").await.failed_with(&["UnsupportedOperation"]);
    let machine = world.get::<Machine>("pet").await.unwrap();

    world.cloud.state().slow = true;
    let spec = json!({"operationKind": "HostReplace", "machineRef": "pet", "parameters": {"a": "b"}});
    world.create("MachineOperation", "replace", spec).await;
    has_handle(&world, "replace").await;
    world.machine_shows("pet", "Provisioning", "Provisioning").await;
    world
        .patch::<Machine>("pet", json!({"spec": {"host": {"image": "late", "external": {"providerID": "moved"}}}}))
        .await;
    world.cloud.fail(Action::CleanUp, Verb::Begin, ProviderError::retry("Busy", "later"));
    world.cloud.state().slow = false;
    let operation = world.finished("replace").await;
    assert_eq!(operation.failure(), None);
    assert_eq!(operation.status.as_ref().unwrap().observed_machine_generation, machine.metadata.generation);

    let [begin] = &world.cloud.calls(Action::Replace, Verb::Begin)[..] else { panic!() };
    let Connection::Instance(instance) = &begin.target.connection else { panic!() };
    assert_eq!(
        (Some(instance.machine_uid.clone()), instance.machine_generation),
        (machine.uid(), machine.metadata.generation)
    );
    assert_eq!(
        (begin.image.as_deref(), provider_id(begin), &*instance.object.as_ref().unwrap().name),
        (Some("frozen"), "moved", "vm")
    );
    let own = &begin.operation;
    assert_eq!(
        [&own.name, &own.uid, &own.kind, &own.parameters["a"]],
        ["replace", &operation.uid().unwrap(), "HostReplace", "b"]
    );
    assert_eq!(
        world.cloud.calls(Action::CleanUp, Verb::Begin).iter().map(provider_id).collect::<Vec<_>>(),
        ["i-1", "i-1"]
    );
    assert_eq!(world.machine_shows("pet", "Ready", "Ready").await.status.unwrap().phase, MachinePhase::Ready);
}

#[tokio::test]
async fn b36_errors_are_retried_or_final_as_the_provider_says_and_any_text_fits_the_status() {
    let world = with_pet(&[]).await;
    let long = "€".repeat(35_000);
    let cases = [
        (Verb::Begin, ProviderError::retry("Busy", &long), "none", 2),
        (Verb::Begin, ProviderError::verify("Unreachable", "lost"), "none", 2),
        (Verb::Poll, ProviderError::retry("", "hiccup"), "none", 1),
        (Verb::Begin, ProviderError::give_up("Denied", &long), "Denied", 1),
        (Verb::Begin, ProviderError::give_up("not a word", "no"), "PermanentProviderFailure", 1),
        (Verb::Poll, ProviderError::give_up("Canceled", "no"), "Canceled", 1),
        (Verb::Poll, ProviderError::give_up("", "no"), "PermanentPollFailure", 1),
    ];
    for (index, (verb, error, want, begins)) in cases.into_iter().enumerate() {
        world.cloud.state().calls.clear();
        world.cloud.fail(Action::PowerOff, verb, error);
        operate(&world, &format!("off-{index}"), "HostPowerOff").await;
        assert_eq!(world.failure_of(&format!("off-{index}")).await, want);
        assert_eq!(world.cloud.calls(Action::PowerOff, Verb::Begin).len(), begins, "{index}");
    }
    let status = world.finished("off-3").await.status.unwrap();
    assert_eq!((&status.conditions[0].message, &*status.conditions[0].status), (&"€".repeat(10_922), "False"));
    assert!(world.event("off-3", "Denied").await.starts_with('€'));
    assert_eq!(world.finished("off-0").await.target().unwrap().history[0].reason, "Busy");
}

#[tokio::test]
async fn a_request_that_cannot_be_taken_twice_is_never_sent_twice() {
    let mut world = with_pet(&[]).await;
    let reboots = |world: &CloudWorld| world.cloud.calls(Action::Reboot, Verb::Begin).len();
    world.cloud.fail(Action::Reboot, Verb::Begin, ProviderError::retry("Busy", "nothing happened"));
    world.kubectl("machine reboot pet --force").await.succeeded();
    assert_eq!(reboots(&world), 2);

    world.cloud.script(Action::Reboot, Verb::Begin, Script::LoseReply);
    world.kubectl("machine reboot pet --force").await.failed_with(&["BeginOutcomeUnknown"]);
    world.cloud.script(Action::Reboot, Verb::Begin, Script::Hang);
    operate(&world, "crash", "HostHardReboot").await;
    until("it is sent", || reboots(&world) == 4).await;
    assert_eq!(world.get::<MachineOperation>("crash").await.unwrap().phase(), OperationPhase::InProgress);
    world.restart(&[]).await;
    assert_eq!((&*world.failure_of("crash").await, reboots(&world)), ("BeginOutcomeUnknown", 4));
}

#[tokio::test]
async fn a_stall_slows_the_polls_and_fails_nothing_but_a_cancel_ends_it_at_once() {
    let world = with_pet(&["--stall-threshold=2s", "--stalled-poll-interval=1h", "--step-timeout=1s"]).await;
    world.cloud.state().slow = true;
    operate(&world, "off", "HostPowerOff").await;
    let target = has_handle(&world, "off").await.target().unwrap().clone();
    assert_eq!((target.stage, &*target.provider_operation.unwrap().provider), (Some(Stage::WaitingOff), "Cloud"));
    world.event("off", "ProviderOperationStalled").await;
    operate(&world, "reboot", "HostHardReboot").await;
    world.operation_says("reboot", "waiting for MachineOperation off").await;

    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    let polls = world.cloud.calls(Action::PowerOff, Verb::Poll).len();
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    assert!(world.cloud.calls(Action::PowerOff, Verb::Poll).len() <= polls + 1);
    assert_eq!(world.get::<MachineOperation>("off").await.unwrap().phase(), OperationPhase::InProgress);

    world.patch::<MachineOperation>("off", json!({"spec": {"cancel": true}})).await;
    assert_eq!(world.failure_of("off").await, "Cancelled");
    assert_eq!(world.cloud.calls(Action::PowerOff, Verb::Cancel).len(), 1);
    let reboot = world.finished("reboot").await;
    assert_eq!(reason(&reboot.target().unwrap().conditions, "ProviderOperationStalled"), "WithinExpectedDuration");
}

#[tokio::test]
async fn with_a_handle_a_lost_credential_is_waited_for_and_another_provider_is_refused() {
    let world = with_pet(&[]).await;
    world.create_site().await;
    world.kubectl("label machine pet machineops.dev/site=west").await.succeeded();
    world.cloud.state().slow = true;
    operate(&world, "off", "HostPowerOff").await;
    has_handle(&world, "off").await;
    world.kubectl("delete secret first -n machineops-system").await.succeeded();
    let waiting = world.operation_says("off", "Secret machineops-system/first does not exist").await;
    assert_eq!(waiting.target().unwrap().history[0].reason, "ProviderAuthUnavailable");
    world.cloud.state().slow = false;
    world.create_credential("first").await;
    assert_eq!(world.failure_of("off").await, "none");

    world.cloud.state().slow = true;
    operate(&world, "moved", "HostPowerOff").await;
    has_handle(&world, "moved").await;
    world.patch::<Machine>("pet", json!({"spec": {"host": {"external": {"provider": "Other"}}}})).await;
    assert_eq!(world.failure_of("moved").await, "ProviderOperationMismatch");
}

#[tokio::test]
async fn container_isolation_needs_its_flag() {
    let mut world = with_pet(&[]).await;
    world
        .create(
            "MachineConfiguration",
            "agent",
            json!({"template": {"userData": {"flavor": "Agent"}, "agent": {"image": "oci"}}}),
        )
        .await;
    world
        .patch::<Machine>("pet", json!({"spec": {"isolation": "container", "configurationRef": {"name": "agent"}}}))
        .await;
    world
        .kubectl("machine replace pet --force")
        .await
        .failed_with(&["ContainerIsolationDisabled", "--experimental-container"]);
    assert!(world.cloud.state().calls.is_empty());

    world.restart(&["--experimental-container-isolation"]).await;
    operate(&world, "replace", "HostReplace").await;
    until("it is begun", || !world.cloud.calls(Action::Replace, Verb::Begin).is_empty()).await;
    let user_data = world.cloud.calls(Action::Replace, Verb::Begin).remove(0).user_data.unwrap();
    for words in [r#"{\"ContainerIsolation\":true}"#, r#"\"Isolation\":\"container\""#, r#"\"OCIImage\":\"oci\""#] {
        assert!(user_data.expose_secret().contains(words), "{words}");
    }
}
