//! Replies without end, and links that lead away.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use machineops_provider_sdk::Action::{MountMedia, PowerOn};
use machineops_provider_sdk::{Depth, Progress, Provider};
use serde_json::json;

use super::rig::provider;
use super::scripted::{Scripted, link, merge, tree};

async fn failure(service: &Scripted) -> String {
    provider().inventory(&service.target(None), Depth::State).await.unwrap_err().message
}

#[tokio::test]
async fn deep_nesting_is_refused() {
    let service =
        Scripted::start(tree(&["a"]), |seen, _| (seen.path == "/s").then(|| "[".repeat(100_000).into_response()));
    let message = failure(&service.await).await;
    assert!(message.contains("nested too deeply"), "{message}");
}

#[tokio::test]
async fn a_reply_that_never_ends_is_cut_off() {
    let endless =
        || axum::body::Body::from_stream(futures::stream::repeat_with(|| std::io::Result::Ok(vec![b' '; 65536])));
    let service = Scripted::start(tree(&["a"]), move |seen, _| (seen.path == "/s").then(|| endless().into_response()));
    let message = failure(&service.await).await;
    assert!(message.contains("over 4 MiB"), "{message}");
}

#[tokio::test]
async fn a_redirect_loop_ends() {
    let service =
        Scripted::start(tree(&["a"]), |seen, _| (seen.path == "/s").then(|| Redirect::temporary("/s").into_response()))
            .await;
    let message = failure(&service).await;
    assert!(message.contains("over 3 times"), "{message}");
    assert_eq!(service.seen().iter().filter(|seen| seen.path == "/s").count(), 4);
}

#[tokio::test]
async fn a_collection_of_too_many_members_is_not_read() {
    let mut tree = tree(&["a"]);
    merge(&mut tree, "/s", json!({"Members": (0..3000).map(|id| link(&format!("/s/{id}"))).collect::<Vec<_>>()}));
    let service = Scripted::plain(tree).await;
    let message = failure(&service).await;
    assert!(message.contains("2048 members"), "{message}");
    assert!(service.seen().iter().all(|seen| !seen.path.starts_with("/s/")));
}

#[tokio::test]
async fn no_action_page_task_session_or_stream_leads_to_another_origin() {
    let elsewhere = Scripted::plain(tree(&["a"])).await;
    let away = format!("{}/away", elsewhere.url);
    let mut tree = tree(&["a"]);
    merge(&mut tree, "/redfish/v1", json!({"EventService": link("/events")}));
    tree.insert("/events".into(), json!({"ServerSentEventUri": away}));
    merge(
        &mut tree,
        "/s/a",
        json!({"Actions": {"#ComputerSystem.Reset": {"target": away}}, "Storage": link("/disks")}),
    );
    tree.insert("/disks".into(), json!({"Members@odata.nextLink": away}));
    let service = Scripted::start(tree, move |seen, _| {
        let headers = [("location", away.clone()), ("x-auth-token", "token".into())];
        seen.body.is_object().then(|| (StatusCode::ACCEPTED, headers).into_response())
    })
    .await;

    let (provider, mount) = (provider(), service.request(MountMedia));
    provider.inventory(&mount.target, Depth::Full).await.unwrap();
    assert!(provider.begin(&service.request(PowerOn)).await.unwrap_err().message.contains("not followed"));
    let Ok(Progress::Running { checkpoint, .. }) = provider.begin(&mount).await else { panic!() };
    provider.poll(&mount, &checkpoint).await.unwrap();
    assert!(provider.listen(&mount.target).await.is_err());
    provider.close().await;
    // The task, the stream and the session are looked for at the BMC's own address.
    assert_eq!(service.seen().iter().filter(|seen| seen.path == "/away").count(), 3);
    assert!(elsewhere.seen().is_empty());
}
