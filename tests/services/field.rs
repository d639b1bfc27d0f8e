//! How clouds have lost, doubled and leaked instances in the field.

use std::path::Path;
use std::time::Duration;

use kube::ResourceExt;
use machineops_crds::MachineAllocation;
use machineops_lab::faults::Fault;
use machineops_lab::services::{Answer, Azure, Ec2, Service};

use crate::support::services::{ALLOCATE, QUICK, azure, ec2};
use crate::support::{World, eventually, until};

const EC2_LAUNCH: &str = "RunInstances";
const AZURE_LAUNCH: &str = "PUT Microsoft.Compute/virtualMachines";

/// The cloud shows nothing meanwhile, so only the launch itself can tell that it has been made.
async fn killed_five_times<S: Service>(start: impl AsyncFnOnce(&Path) -> S, launch: &str) {
    let (mut world, service, faults) = World::with_service(start, &[]).await;
    let front = service.front();
    front.gate.set_behind(true);
    faults.aim(launch, Fault::CrashAfter);
    let allocating = world.spawn(ALLOCATE);
    for kill in 1..=5 {
        faults.request_hangs().await;
        world.kill_operator().await;
        match kill {
            5 => front.gate.set_behind(false),
            _ => faults.aim(launch, Fault::CrashAfter),
        }
        world.start_operator(&[]).await;
    }
    allocating.await.unwrap().succeeded();
    assert!(front.gate.requests(launch).len() >= 5);
    assert_eq!(front.fleet.verbs(), ["install"]);
}

#[tokio::test]
async fn b14_five_kills_after_the_launch_leave_one_ec2_instance() {
    killed_five_times(ec2, EC2_LAUNCH).await;
}

#[tokio::test]
async fn b14_five_kills_after_the_launch_leave_one_azure_vm() {
    killed_five_times(azure, AZURE_LAUNCH).await;
}

async fn not_found_for_half_a_minute<S: Service>(start: impl AsyncFnOnce(&Path) -> S, launch: &str) {
    let (world, service, _) = World::with_service(start, &["--poll-interval=2s"]).await;
    let front = service.front();
    front.gate.set_behind(true);
    let allocating = world.spawn(ALLOCATE);
    until("the launch", || !front.fleet.running().is_empty()).await;
    tokio::time::sleep(Duration::from_secs(30)).await;
    assert!(!allocating.is_finished());
    front.gate.set_behind(false);
    allocating.await.unwrap().succeeded();
    assert_eq!((front.gate.requests(launch).len(), front.fleet.verbs()), (1, vec!["install"]));
}

#[tokio::test]
async fn b15_an_instance_that_is_not_found_after_its_launch_is_not_launched_again() {
    tokio::join!(not_found_for_half_a_minute(ec2, EC2_LAUNCH), not_found_for_half_a_minute(azure, AZURE_LAUNCH));
}

async fn release_and_delete(world: &World) {
    world
        .kubectl(r#"patch machineallocation web --type=merge --patch={"spec":{"lifecycle":"Released"}}"#)
        .await
        .succeeded();
    world.kubectl("delete machineallocation web --wait=false").await.succeeded();
}

async fn deleted_with_no_id<S: Service>(start: impl AsyncFnOnce(&Path) -> S, launch: &str) {
    let (mut world, service, faults) = World::with_service(start, &QUICK).await;
    faults.aim(launch, Fault::CrashAfter);
    world.create("MachineAllocation", "web", serde_json::json!({"classRef": {"name": "workers"}})).await;
    faults.request_hangs().await;
    world.kill_operator().await;
    assert!(!service.resources().await.unwrap().is_empty());
    release_and_delete(&world).await;
    world.start_operator(&QUICK).await;
    world.goes::<MachineAllocation>("web").await;
    assert_eq!(
        (service.resources().await.unwrap(), service.front().fleet.verbs()),
        (vec![], vec!["install", "delete"])
    );
}

#[tokio::test]
async fn b16_an_ec2_instance_whose_id_was_never_heard_is_found_by_its_tag_and_removed() {
    deleted_with_no_id(ec2, EC2_LAUNCH).await;
}

#[tokio::test]
async fn b16_an_azure_vm_whose_creation_was_never_heard_of_is_found_by_its_tag_and_removed() {
    deleted_with_no_id(azure, AZURE_LAUNCH).await;
}

/// The delete is refused, then it finds nothing, and then a read finds nothing.
async fn falsely_gone<S: Service>(start: impl AsyncFnOnce(&Path) -> S, delete: &str, read: &str, answers: [Answer; 3]) {
    let (world, service, _) = World::with_service(start, &[]).await;
    let front = service.front();
    world.allocate("web").await;
    [delete, delete, read].into_iter().zip(answers).for_each(|(words, answer)| front.gate.script(words, answer));
    release_and_delete(&world).await;
    eventually("the allocation goes", async || {
        let is_held = world.get::<MachineAllocation>("web").await.is_some_and(|it| !it.finalizers().is_empty());
        assert!(is_held || front.fleet.running().is_empty(), "the finalizer went before the instance");
        (!is_held).then_some(())
    })
    .await;
    assert_eq!((front.gate.unused_answers(), service.resources().await.unwrap()), (0, vec![]));
    let tries = front.gate.requests(delete);
    assert!(
        tries.len() == 3 && tries.windows(2).all(|pair| pair[1] - pair[0] >= Duration::from_millis(700)),
        "{tries:?}"
    );
}

#[tokio::test]
async fn b17_a_refusal_and_a_false_not_found_free_no_ec2_instance() {
    let none = Answer::new(200, "<DescribeInstancesResponse><reservationSet/></DescribeInstancesResponse>");
    let answers = [Ec2::error(403, "UnauthorizedOperation"), Ec2::error(400, "InvalidInstanceID.NotFound"), none];
    falsely_gone(ec2, "TerminateInstances", "DescribeInstances", answers).await;
}

#[tokio::test]
async fn b17_a_refusal_and_a_false_not_found_free_no_azure_vm() {
    let absent = Azure::error(404, "ResourceNotFound", "");
    let answers = [Azure::error(403, "AuthorizationFailed", ""), absent.clone(), absent];
    falsely_gone(azure, "DELETE Microsoft.Compute/virtualMachines", "GET Microsoft.Compute/virtualMachines", answers)
        .await;
}
