use k8s_openapi::api::core::v1::Node;
use machineops_crds::{FailureReason, MachineAllocation, MachineClass};
use machineops_lab::services::{Ec2, Service};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{lives, switch};
use crate::support::services::{ALLOCATE, QUICK, RELEASE, REPLACE, ec2};
use crate::support::{World, message};

#[tokio::test]
async fn an_ec2_instance_is_allocated_replaced_and_released_also_across_kills() {
    let changes = ["install", "off", "install", "delete", "delete"];
    lives(ec2, ["RunInstances", "RunInstances", "TerminateInstances"], &changes).await;
}

#[tokio::test]
async fn ec2s_errors_choose_between_waiting_the_next_offering_and_failing() {
    let (world, ec2, _) = World::with_service(ec2, &QUICK).await;
    let gate = &ec2.front().gate;
    for (status, code) in
        [(503, "RequestLimitExceeded"), (500, "InsufficientInstanceCapacity"), (400, "VcpuLimitExceeded")]
    {
        gate.script("RunInstances", Ec2::error(status, code));
    }
    world.allocate("web").await;
    let instances = ec2.as_owner(&[("Action", "DescribeInstances")]).await.unwrap();
    // Both zones of the first type were tried.
    assert!(instances.contains("<instanceType>m5.xlarge<") && ec2.front().fleet.verbs() == ["install"], "{instances}");
    switch(&world, &ec2, "web").await;

    // A volume that bears our tag, as a backup's copy does, is not ours.
    let id = world.get::<MachineAllocation>("web").await.unwrap().id().unwrap().to_owned();
    let mut copy = vec![("Action", "CreateVolume"), ("Size", "1"), ("AvailabilityZone", "eu-west-1a")];
    copy.extend([
        ("TagSpecification.1.ResourceType", "volume"),
        ("TagSpecification.1.Tag.1.Key", "machineops-allocation-id"),
    ]);
    copy.push(("TagSpecification.1.Tag.1.Value", &id));
    let copy = ec2.as_owner(&copy).await.unwrap();
    world.kubectl(RELEASE).await.succeeded();
    assert!(matches!(&ec2.resources().await.unwrap()[..], [left] if copy.contains(left)));
    world.forget_web().await;

    for (name, status, code, reason) in [
        ("denied", 403, "UnauthorizedOperation", FailureReason::AuthFailed),
        ("lost", 400, "InvalidAMIID.NotFound", FailureReason::InvalidRequest),
    ] {
        gate.script("RunInstances", Ec2::error(status, code));
        world.kubectl(&ALLOCATE.replace("web", name)).await.failed_with(&[code]);
        let status = world.get::<MachineAllocation>(name).await.unwrap().status.unwrap();
        assert_eq!(status.failure_reason, Some(reason), "{status:?}");
    }
    let mut wrong = ec2.front().secret.clone();
    wrong.insert("AWS_SECRET_ACCESS_KEY".into(), "another".into());
    world.set_service_secret(json!(wrong)).await;
    world.kubectl(ALLOCATE).await.failed_with(&["AuthFail"]);
}

#[tokio::test]
async fn a_spot_instance_is_chosen_by_its_price_and_replaced_though_it_cannot_be_stopped() {
    let (world, ec2, _) = World::with_service(ec2, &QUICK).await;
    let mut config = ec2.front().config.clone();
    config.insert("CapacityTypes".into(), "Spot; On-Demand".into());
    world.create_config_map("spot", json!(config)).await;
    world.patch::<MachineClass>("workers", json!({"spec": {"providerConfigRef": {"name": "spot"}}})).await;
    world
        .wait_for("workers", "has spot offerings", |it: &MachineClass| {
            it.status.iter().any(|it| it.offerings.len() == 8)
        })
        .await;
    world.allocate("web").await;
    world.kubectl("machine power-off web --force").await.failed_with(&["spot instance"]);
    world.kubectl(REPLACE).await.succeeded();
    assert_eq!(ec2.front().fleet.verbs(), ["install", "delete", "install"]);

    config.insert("instanceTypes".into(), "m5.lareg".into());
    world.create_config_map("misspelt", json!(config)).await;
    world.patch::<MachineClass>("workers", json!({"spec": {"providerConfigRef": {"name": "misspelt"}}})).await;
    let class = world.class_shows("workers", "Ready", "ProviderConfigRejected").await;
    assert!(message(class.conditions(), "Ready").contains("no instance type \"m5.lareg\""));
}

#[tokio::test]
async fn b18_user_data_is_compressed_to_fit_or_else_refused_before_the_old_instance_is_touched() {
    let (world, ec2, _) = World::with_service(ec2, &QUICK).await;
    let use_file = async |name: &str, content: &str| {
        let layer = json!({"write_files": [{"path": "/etc/large", "content": content}]});
        world.create_config_map(name, json!({"files": layer.to_string()})).await;
        let edited = world
            .patch::<MachineClass>("workers", json!({"spec": {"userData": {"configMapRef": {"name": name}}}}))
            .await;
        let is_seen =
            |it: &MachineClass| it.conditions().iter().all(|it| it.observed_generation == edited.metadata.generation);
        world.wait_for("workers", "is resolved", is_seen).await;
    };
    let text = "0123456789".repeat(2000);
    use_file("text", &text).await;
    let (node, fleet) = (world.allocate("web").await, &ec2.front().fleet);
    assert!(fleet.user_data(&fleet.running()[0]).unwrap().contains(&text));

    use_file("noise", &(0..625_u32).map(|seed| hex::encode(Sha256::digest(seed.to_le_bytes()))).collect::<String>())
        .await;
    let refused = world.kubectl(REPLACE).await;
    refused.failed_with(&["compressed, but EC2 takes 16384"]);
    let sizes: Vec<usize> = refused.stderr.split(' ').filter_map(|word| word.parse().ok()).collect();
    assert!(matches!(sizes[..], [plain @ (40_000..), packed @ (20_000..), ..] if packed < plain), "{refused:#?}");
    assert_eq!(
        (fleet.verbs(), world.get::<Node>(&node).await.unwrap().spec.unwrap().unschedulable),
        (vec!["install"], None)
    );
}

#[tokio::test]
async fn an_instance_that_has_lost_its_tags_is_neither_terminated_nor_called_released() {
    let (world, ec2, _) = World::with_service(ec2, &QUICK).await;
    world.allocate("web").await;
    let instance = ec2.front().fleet.running().remove(0);
    let untag = [("Action", "DeleteTags"), ("ResourceId.1", &instance), ("Tag.1.Key", "machineops-allocation-id")];
    ec2.as_owner(&untag).await.unwrap();
    world.kubectl(RELEASE).await.failed_with(&["ProviderConflict", "has lost our tags"]);
    assert_eq!(ec2.front().fleet.verbs(), ["install"]);
    ec2.as_owner(&[("Action", "TerminateInstances"), ("InstanceId.1", &instance)]).await.unwrap();
    world.kubectl("machine resolve web --retry --force").await.succeeded();
    world.allocation_shows("web", "Released", "Released").await;
}
