use std::time::Duration;

use axum::response::{IntoResponse, Redirect};
use machineops_provider_redfish::{Options, Redfish};
use machineops_provider_sdk::{Advice, Depth, Provider, Trust, reason};
use serde_json::json;

use super::rig::{Rig, provider, target, with_password};
use super::scripted::{Scripted, Seen, link, merge, refuse, tree};

#[tokio::test]
async fn one_session_is_reused_replaced_and_closed() {
    let rig = Rig::start().await;
    let insecure = target(&format!("{}/", rig.bmc.url()), None, Trust::Insecure);
    for target in [rig.target(), rig.target(), insecure] {
        rig.observe(&target).await.unwrap();
        assert_eq!(rig.bmc.open_sessions(), 1);
    }
    rig.provider.close().await;
    assert_eq!(rig.bmc.open_sessions(), 0);
}

#[tokio::test]
async fn a_bmc_that_is_no_longer_asked_is_logged_out_of_each_time() {
    let rig = Rig::start().await;
    let provider = Redfish::new(Options { idle_time: Duration::from_secs(1), ..Options::default() }).unwrap();
    for _ in 0..2 {
        provider.inventory(&rig.target(), Depth::State).await.unwrap();
        assert_eq!(rig.bmc.open_sessions(), 1);
        let closed = async {
            while rig.bmc.open_sessions() > 0 {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), closed).await.unwrap();
    }
}

#[tokio::test]
async fn an_expired_session_is_replaced_within_the_call() {
    let rig = Rig::start().await;
    rig.observe(&rig.target()).await.unwrap();
    rig.bmc.expire_sessions();
    rig.observe(&rig.target()).await.unwrap();
    assert_eq!((rig.bmc.open_sessions(), rig.bmc.failed_logins()), (1, 0));
}

#[tokio::test]
async fn a_wrong_password_is_tried_once_and_a_changed_one_at_once() {
    let rig = Rig::start().await;
    let wrong = with_password(rig.target(), "hunter2");
    for _ in 0..10 {
        let error = rig.observe(&wrong).await.unwrap_err();
        assert_eq!((error.advice, error.reason.as_str()), (Advice::GiveUp, reason::AUTH_FAILED));
        assert!(error.message.contains("Secret lab/bmc"), "{error}");
        // Another Host's good session neither lets the wrong password in nor makes it forgotten.
        rig.observe(&rig.target()).await.unwrap();
    }
    assert_eq!((rig.bmc.failed_logins(), rig.bmc.open_sessions()), (1, 1));
}

#[tokio::test]
async fn a_full_session_table_does_not_shut_the_operator_out() {
    let rig = Rig::start().await;
    for _ in 0..16 {
        rig.bmc.open_foreign_session().unwrap();
    }
    rig.observe(&rig.target()).await.unwrap();
    assert_eq!((rig.bmc.open_sessions(), rig.bmc.failed_logins()), (16, 0));
}

#[tokio::test]
async fn a_start_closes_the_sessions_of_killed_operators_and_no_others() {
    let rig = Rig::start().await;
    rig.bmc.open_foreign_session().unwrap();
    for _ in 0..3 {
        provider().inventory(&rig.target(), Depth::State).await.unwrap();
        assert_eq!(rig.bmc.open_sessions(), 2);
    }
    // Two that both live do not go on logging each other out.
    let other = provider();
    for _ in 0..3 {
        rig.observe(&rig.target()).await.unwrap();
        other.inventory(&rig.target(), Depth::State).await.unwrap();
    }
    assert_eq!(rig.bmc.open_sessions(), 3);
}

#[tokio::test]
async fn a_session_is_marked_only_where_the_service_takes_the_mark() {
    for (version, marks) in [("1.9.0", vec![false]), ("1.17.0", vec![true, false])] {
        let mut tree = tree(&["a"]);
        merge(&mut tree, "/redfish/v1", json!({"RedfishVersion": version}));
        let refuse_mark =
            |seen: &Seen, _: &mut _| seen.body.get("Context").and_then(|_| refuse(400, "Context is unknown"));
        let service = Scripted::start(tree, refuse_mark).await;
        provider().inventory(&service.target(None), Depth::State).await.unwrap();
        let logins = service.writes("/redfish/v1/SessionService/Sessions");
        assert_eq!(logins.iter().map(|login| login.get("Context").is_some()).collect::<Vec<_>>(), marks);
    }
}

#[tokio::test]
async fn a_login_that_finds_the_bmc_busy_is_not_a_wrong_password() {
    let service =
        Scripted::start(tree(&["a"]), |seen, _| refuse(503, "No").filter(|_| seen.path.ends_with("/Sessions"))).await;
    let error = provider().inventory(&service.target(None), Depth::State).await.unwrap_err();
    assert_eq!(error.reason, reason::BUSY);
}

#[tokio::test]
async fn a_service_that_refuses_every_token_gets_one_login_a_call() {
    let refuse_tokens = |seen: &Seen, _: &mut _| seen.headers.get("x-auth-token").and_then(|_| refuse(401, "No"));
    let service = Scripted::start(tree(&["a"]), refuse_tokens).await;
    let provider = provider();
    for calls in 1..=2 {
        provider.inventory(&service.target(None), Depth::State).await.unwrap_err();
        assert_eq!(service.writes("/redfish/v1/SessionService/Sessions").len(), calls);
    }
}

#[tokio::test]
async fn a_service_without_sessions_gets_basic_authentication_with_the_same_care() {
    let service = Scripted::start(tree(&["a"]), |seen, _| {
        let right = "Basic YWRtaW46cmlnaHQ=";
        match seen.headers.get("authorization") {
            _ if seen.path.ends_with("/Sessions") => refuse(404, "No"),
            Some(given) if given != right => refuse(401, "hunter2 is wrong"),
            None if seen.path != "/redfish/v1" => refuse(401, "No"),
            _ => None,
        }
    })
    .await;
    let (provider, wrong) = (provider(), with_password(service.target(None), "hunter2"));
    for _ in 0..3 {
        let error = provider.inventory(&wrong, Depth::State).await.unwrap_err();
        assert!(error.reason == reason::AUTH_FAILED && !error.message.contains("hunter2"));
    }
    let seen = service.seen();
    assert_eq!(seen.iter().filter(|seen| seen.headers.contains_key("authorization")).count(), 1);
    provider.inventory(&with_password(wrong, "right"), Depth::State).await.unwrap();
}

#[tokio::test]
async fn no_link_or_redirect_leads_to_another_origin() {
    let elsewhere = Scripted::plain(tree(&["a"])).await;
    let url = format!("{}/s", elsewhere.url);
    let mut services = Vec::new();
    for root in [json!({"Systems": link(&url)}), json!({"Links": {"Sessions": link(&url)}})] {
        let mut tree = tree(&["a"]);
        merge(&mut tree, "/redfish/v1", root);
        services.push(Scripted::plain(tree).await);
    }
    for moved in ["/Sessions", "/s/a"] {
        let url = url.clone();
        let redirect =
            move |seen: &Seen, _: &mut _| seen.path.ends_with(moved).then(|| Redirect::temporary(&url).into_response());
        services.push(Scripted::start(tree(&["a"]), redirect).await);
    }
    for service in services {
        let error = provider().inventory(&service.target(None), Depth::State).await.unwrap_err();
        assert!(error.message.contains("not followed"), "{error}");
    }
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn a_login_follows_a_redirect_within_the_origin() {
    let service = Scripted::start(tree(&["a"]), |seen, _| {
        let moved = seen.path.starts_with("/redfish/v1/SessionService");
        moved.then(|| Redirect::permanent("/Sessions").into_response())
    })
    .await;
    provider().inventory(&service.target(None), Depth::State).await.unwrap();
    assert_eq!(service.writes("/Sessions")[0]["UserName"], "admin");
}

#[tokio::test]
async fn a_configured_proxy_carries_the_traffic() {
    let (bmc, proxy) = (Scripted::plain(tree(&["a"])).await, Scripted::plain(tree(&["b"])).await);
    let provider = Redfish::new(Options { proxy: Some(proxy.url.clone()), ..Options::default() }).unwrap();
    let observed = provider.inventory(&bmc.target(None), Depth::State).await.unwrap();
    assert_eq!(observed.native_id.as_deref(), Some("/s/b"));
    assert!(bmc.seen().is_empty());
    assert!(Redfish::new(Options { proxy: Some("not a URL".into()), ..Options::default() }).is_err());
}

#[tokio::test]
async fn a_password_that_never_worked_is_spared_whatever_the_answer() {
    for (has_sessions, status, most) in [(false, 400, 1), (false, 403, 1), (false, 500, 2), (true, 500, 2)] {
        let has_password = move |seen: &Seen| match has_sessions {
            true => seen.body.get("Password").is_some(),
            false => seen.headers.contains_key("authorization"),
        };
        let service = Scripted::start(tree(&["a"]), move |seen, _| match has_password(seen) {
            true => refuse(status, "No"),
            false => refuse(404, "No").filter(|_| seen.path.ends_with("/Sessions")),
        })
        .await;
        let provider = provider();
        for _ in 0..6 {
            provider.inventory(&service.target(None), Depth::State).await.unwrap_err();
        }
        assert_eq!(service.seen().iter().filter(|seen| has_password(seen)).count(), most, "{has_sessions} {status}");
    }
}
