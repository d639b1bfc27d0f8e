use machineops_crds::{Host, HostState, MachineOperation};
use machineops_lab::faults::Fault;
use machineops_lab::services::{Answer, Awx, Service};
use serde_json::json;

use super::{join_token, lives, switch};
use crate::support::services::{QUICK, RELEASE, REPLACE, awx};
use crate::support::{World, until};

const LAUNCH: &str = "POST launch";
const REBOOT: &str = "machine reboot web --force";

async fn allocated() -> (World, Awx, std::sync::Arc<machineops_lab::faults::Faults>) {
    let (world, awx, faults) = World::with_service(awx, &QUICK).await;
    world.allocate("web").await;
    (world, awx, faults)
}

#[tokio::test]
async fn an_awx_host_is_allocated_replaced_and_released_behind_a_gateway_also_across_kills() {
    let start = async |dir: &std::path::Path| Awx::start(dir, "/api/controller/v2").await.unwrap();
    let (world, awx) = lives(start, [LAUNCH; 3], &["install", "install", "delete"]).await;
    let jobs = awx.launched();
    assert_eq!(
        jobs.iter().map(|job| job["type"].as_str().unwrap()).collect::<Vec<_>>(),
        ["job", "workflow_job", "job"].repeat(2)
    );
    assert!(jobs.iter().all(|job| Awx::HOSTS.contains(&job["limit"].as_str().unwrap())));
    assert!(world.list::<Host>().await.iter().all(|host| host.spec.claim_ref.is_none()));
}

#[tokio::test]
async fn a_template_that_could_reach_another_host_or_drop_a_variable_is_never_launched() {
    let (world, awx, _) = allocated().await;
    for (template, change, words) in [
        ("rebuild", json!({"ask_limit_on_launch": false}), "would run on every host"),
        ("install", json!({"ask_limit_on_launch": false}), "\"install\" (10) would run on every host"),
        ("rebuild", json!({"ask_variables_on_launch": false}), "would drop our variables"),
        ("install", json!({"inventory": 2}), "another inventory"),
        ("install", json!({"job_type": "check"}), "only checks"),
        ("rebuild", json!({"survey_enabled": false}), "would show the join token"),
        ("rebuild", json!({"requires": "ticket"}), "must be given ticket"),
        ("rebuild", json!({"summary_fields": {"user_capabilities": {"start": false}}}), "the role Execute"),
    ] {
        let old = awx.edit_template(template, &change);
        world.kubectl(REPLACE).await.failed_with(&[words]);
        awx.edit_template(template, &old);
    }
    awx.set_groups(&Awx::HOSTS);
    world.kubectl(REPLACE).await.failed_with(&["has a group"]);
    awx.set_groups(&[]);
    awx.edit_template("on", &json!({"name": "rebuild"}));
    world.kubectl(REPLACE).await.failed_with(&[
        "could be the job template",
        "and the workflow job template",
        "give its ID",
    ]);
    let host = &awx.front().fleet.running()[0];
    let checked = world.kubectl(&format!("machine host check {host}")).await;
    assert!(!checked.success && checked.stdout.contains("it runs the job template \"delete\""), "{checked:#?}");
    assert_eq!(awx.launched().len(), 1);

    world.create_external_host("pattern", "AWX", "metal-*").await;
    assert!(world.bmc_condition_becomes("pattern", "InvalidSpec").await.contains("could match other hosts"));

    // It is changed between the check and the launch.
    awx.hold_jobs(true);
    awx.edit_at_launch(json!({"ask_limit_on_launch": false}));
    world.kubectl(REBOOT).await.failed_with(&["FieldsIgnored", "limit"]);
    assert_eq!((&awx.launched()[1]["status"], awx.front().fleet.verbs()), (&json!("canceled"), vec!["install"]));
}

#[tokio::test]
async fn a_job_is_launched_once_followed_with_its_log_and_cancelled() {
    let (world, awx, faults) = allocated().await;
    let fleet = &awx.front().fleet;
    switch(&world, &awx, "web").await;
    faults.aim(LAUNCH, Fault::LostReply);
    world.kubectl(REBOOT).await.succeeded();
    assert!(faults.trace().struck.is_some() && awx.launched().len() == 5);
    // This launch never reached AWX, which is known only after a while.
    awx.front().gate.script(LAUNCH, Answer::new(504, "the gateway timed out"));
    world.kubectl(REPLACE).await.succeeded();
    assert_eq!(awx.launched().len(), 6);

    awx.hold_jobs(true);
    let changes = fleet.changes();
    let replacing = world.spawn(&format!("{REPLACE} --operation-name held"));
    world.operation_says("held", "is running: TASK [Talk to the BMC]").await;
    world.patch::<MachineOperation>("held", json!({"spec": {"cancel": true}})).await;
    replacing.await.unwrap().failed_with(&["Cancelled"]);
    assert_eq!(awx.launched()[6]["status"], "canceled");

    let replacing = world.spawn(REPLACE);
    until("the launch", || awx.launched().len() == 8).await;
    awx.purge_jobs();
    replacing.await.unwrap().failed_with(&["OutcomeUnknown", "not run again"]);
    assert_eq!((awx.launched().len(), fleet.changes()), (8, changes));
}

#[tokio::test]
async fn a_job_that_fails_or_reaches_no_host_is_no_success_and_its_log_shows_no_secret() {
    let (world, awx, _) = allocated().await;
    let (fleet, host) = (&awx.front().fleet, awx.front().fleet.running().remove(0));
    awx.edit_template("install", &json!({"plays": "fail"}));
    world.kubectl(REPLACE).await.failed_with(&["JobFailed", "no boot disk, with [hidden]"]);
    awx.edit_template("rebuild", &json!({"plays": "forgive"}));
    world.kubectl(REPLACE).await.failed_with(&["JobFailed", "has succeeded, but its AWX job"]);
    assert!(!world.all_that_was_said().await.contains(&join_token(&fleet.user_data(&host).unwrap())));

    awx.edit_template("delete", &json!({"plays": "nothing"}));
    world.kubectl(RELEASE).await.failed_with(&["HostNotReached"]);
    assert_ne!(world.get::<Host>(&host).await.unwrap().state(), HostState::Available);
    awx.edit_template("delete", &json!({"plays": "delete"}));
    world.kubectl("machine resolve web --retry --force").await.succeeded();
    world.host_becomes(&host, HostState::Available).await;
    assert_eq!(fleet.changes(), [("install", host.clone()), ("delete", host)]);
}
