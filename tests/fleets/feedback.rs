use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use machineops_crds::{MachineAllocation, OperationKind, Step};
use machineops_lab::services::Awx;
use serde_json::{Value, json};
use sha2::Sha256;
use tokio::net::TcpListener;

use crate::support::services::{QUICK, awx};
use crate::support::{HOST, World, until};

const KEY: &[u8] = b"thirty-two bytes for a test only";

/// It takes only what is signed with [`KEY`].
#[derive(Clone, Default)]
struct Receiver {
    /// By type. The default is 204, or that of `*`.
    answers: Arc<Mutex<BTreeMap<&'static str, u16>>>,
    /// With the status that each got.
    seen: Arc<Mutex<Vec<(Value, u16)>>>,
}

impl Receiver {
    async fn start(world: &World) -> (Self, String) {
        let metadata = json!({"name": "hooks", "namespace": machineops_lab::OPERATOR_NAMESPACE});
        let data = json!({"key": format!("whsec_{}\n", BASE64_STANDARD.encode(KEY))});
        world.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})).await;
        let (receiver, listener) = (Self::default(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (url, own) = (format!("http://{}/in", listener.local_addr().unwrap()), receiver.clone());
        let take = async move |headers: HeaderMap, body: String| own.take(&headers, &body);
        tokio::spawn(axum::serve(listener, axum::Router::new().route("/in", axum::routing::post(take))).into_future());
        (receiver, url)
    }

    fn take(&self, headers: &HeaderMap, body: &str) -> (StatusCode, &'static str) {
        let header = |name: &str| headers[name].to_str().unwrap();
        let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
        let tag = BASE64_STANDARD.decode(header("webhook-signature").strip_prefix("v1,").unwrap()).unwrap();
        Hmac::<Sha256>::new_from_slice(KEY).unwrap().chain_update(signed).verify_slice(&tag).unwrap();
        let (event, answers): (Value, _) = (serde_json::from_str(body).unwrap(), self.answers.lock().unwrap());
        assert!(header("content-type").starts_with("application/cloudevents+json") && event["specversion"] == "1.0");
        let status = *answers.get(short_type(&event)).or(answers.get("*")).unwrap_or(&204);
        self.seen.lock().unwrap().push((event, status));
        (StatusCode::from_u16(status).unwrap(), if status == 409 { "the port is in use" } else { "" })
    }

    fn answer(&self, type_: &'static str, status: u16) {
        self.answers.lock().unwrap().insert(type_, status);
    }

    fn got(&self, status: u16) -> Vec<Value> {
        self.seen.lock().unwrap().iter().filter(|it| it.1 == status).map(|it| it.0.clone()).collect()
    }
}

fn short_type(event: &Value) -> &str {
    event["type"].as_str().unwrap().strip_prefix("dev.machineops.").unwrap()
}

#[tokio::test]
async fn every_change_is_told_in_order_after_an_outage_and_a_kill_and_nothing_waits_for_that() {
    let mut world = World::empty(Default::default()).await;
    let (receiver, url) = Receiver::start(&world).await;
    let flags = [&format!("--events-url={url}"), "--events-secret=hooks"];
    receiver.answer("*", 503);
    world.start_operator(&flags).await;
    world.quick_start().await;
    world.allocate("web").await;
    world.kubectl("machine release web --force").await.succeeded();
    world.kubectl("delete machineallocation web --wait=false").await.succeeded();
    world.host_becomes(HOST, machineops_crds::HostState::Available).await;
    world.kill_operator().await;
    assert!(!receiver.got(503).is_empty());
    receiver.answer("*", 204);
    world.start_operator(&flags).await;

    let told = |subject: &str| {
        let mut all: Vec<_> =
            receiver.got(204).into_iter().filter(|it| it["subject"].as_str().unwrap().ends_with(subject)).collect();
        all.dedup();
        assert!((1..).zip(&all).all(|(n, it)| it["data"]["sequence"] == json!(n.to_string())), "{all:#?}");
        all.iter().map(|it| short_type(it).split('.').nth(1).unwrap().to_owned()).collect::<Vec<_>>().join(" ")
    };
    until("the Host's are told", || {
        told(HOST).contains("Available Claimed Erasing") && told(HOST).ends_with("Available")
    })
    .await;
    until("the allocation's are told", || told("web").ends_with("Ready Fenced Released")).await;
    until("the operation's are told", || told("-release").ends_with("InProgress Complete")).await;
    world.goes::<MachineAllocation>("web").await;
    assert!(told("web").contains("Launching"));
}

#[tokio::test]
async fn a_webhook_may_hold_or_refuse_an_operation_before_anything_is_touched() {
    let (world, node) = World::allocated(&["--poll-interval=200ms"]).await;
    let (receiver, url) = Receiver::start(&world).await;
    let webhook = json!({"url": url, "secretRef": {"name": "hooks"}});
    let hooks = json!([
        {"name": "tell", "when": "After", "webhook": webhook, "failurePolicy": "Ignore", "timeout": "300ms"},
        {"name": "vlan", "when": "Before", "webhook": webhook},
    ]);
    world.set_class(json!({"hooks": hooks})).await;
    receiver.answer("hook.Before", 409);
    world.fails_harmlessly(&node, "machine replace web --force", &["HookFailed", "vlan", "the port is in use"]).await;

    receiver.answer("hook.Before", 202);
    receiver.answer("hook.After", 500);
    let (changes, replacing) = (world.all_changes(), world.spawn("machine replace web --force"));
    until("it asks again", || receiver.got(202).len() >= 2).await;
    let asked = receiver.got(202);
    assert_eq!((&asked[0], &asked[0]["data"]["host"], world.all_changes()), (&asked[1], &json!(HOST), changes));
    receiver.answer("hook.Before", 200);
    replacing.await.unwrap().succeeded();
    assert!(!receiver.got(500).is_empty() && world.writes() == [2]);
}

#[tokio::test]
async fn a_release_calls_its_hooks_without_erasing_twice_or_erasing_what_was_never_written() {
    let (world, _) = World::allocated(&[]).await;
    let (receiver, url) = Receiver::start(&world).await;
    let webhook = json!({"url": url, "secretRef": {"name": "hooks"}});
    let hooks = json!([
        {"name": "move", "when": "Before", "webhook": webhook, "operations": ["HostAllocate", "HostRelease"]},
        {"name": "park", "when": "After", "webhook": webhook, "operations": ["HostRelease"]},
    ]);
    world.set_class(json!({"hooks": hooks})).await;
    receiver.answer("*", 409);
    world.kubectl("machine release web --force").await.failed_with(&["HookFailed"]);
    assert!(world.lab.servers()[0].has_partition_table().unwrap());
    receiver.answer("hook.Before", 204);
    world.kubectl("machine resolve web --retry --force").await.failed_with(&["HookFailed", "park"]);
    assert!(!world.lab.servers()[0].has_partition_table().unwrap());
    let changes = world.all_changes();
    receiver.answer("hook.After", 200);
    world.kubectl("machine resolve web --retry --force").await.succeeded();
    let host = world.host_becomes(HOST, machineops_crds::HostState::Available).await;
    assert!(json!(host.metadata.annotations).to_string().contains("Erased"));

    receiver.answer("hook.Before", 409);
    world.kubectl("machine allocate --class workers --name next").await.failed_with(&["HookFailed"]);
    receiver.answer("hook.Before", 204);
    world.kubectl("machine release next --force").await.succeeded();
    assert_eq!((receiver.got(200).len(), world.all_changes()), (2, changes));
}

#[tokio::test]
async fn a_hooks_job_runs_once_across_a_kill_and_its_failure_stops_the_operation() {
    let (mut world, awx, _) = World::with_service(awx, &QUICK).await;
    world.allocate("web").await;
    awx.edit_template("on", &json!({"plays": "report"}));
    let job = json!({"provider": "AWX", "template": "on", "limit": Awx::HOSTS[2]});
    world
        .set_class(json!({"hooks": [{"name": "vlan", "when": "Before", "operations": ["HostPowerOff"], "job": job}]}))
        .await;
    awx.hold_jobs(true);
    let switching = world.spawn("machine power-off web --force");
    world.reaches(OperationKind::HostPowerOff, Step::RunJob).await;
    until("the job is launched", || awx.launched().len() == 2).await;
    world.kill_operator().await;
    world.start_operator(&QUICK).await;
    awx.hold_jobs(false);
    switching.await.unwrap().succeeded();
    let [_, hook, _] = awx.launched().try_into().unwrap();
    assert!(hook["limit"] == Awx::HOSTS[2] && hook.to_string().contains("machineops_hook"), "{hook}");

    awx.edit_template("on", &json!({"plays": "fail"}));
    world.kubectl("machine power-off web --force").await.failed_with(&["HookFailed", "not touched"]);
    assert_eq!(awx.launched().len(), 4);
}
