//! One BMC with several Hosts and several names, and several BMCs with one provider.

use std::net::Ipv6Addr;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use futures::{FutureExt, StreamExt};
use machineops_lab::bmc::{Bmc, BmcConfig, Profile, Quirk};
use machineops_lab::hardware::Hardware;
use machineops_provider_sdk::Action::{AttachInstaller, PowerOn};
use machineops_provider_sdk::{Depth, Progress, Provider, Trust, reason};

use super::rig::{Rig, Server, provider, request, target, with_password};

#[tokio::test]
async fn hosts_at_one_bmc_share_a_session_and_take_turns_whether_by_name_or_by_address() {
    let rig = Rig::with(Profile::with(&[Quirk::OneRequestAtATime])).await;
    let servers = [rig.server.clone(), Server::new("SN2"), Server::new("SN3")];
    servers[1..].iter().for_each(|server| rig.bmc.add_host(server.clone()));
    let by_name = rig.bmc.url().replace("127.0.0.1", "localhost");
    let targets = [(rig.bmc.url(), "SN1"), (rig.bmc.url() + "/redfish/v1", "SN2"), (by_name, "SN3")]
        .map(|(url, serial)| target(&url, Some(serial), Trust::Insecure));
    // Only a first reply shows that a name leads to a BMC that is already known.
    for target in [&targets[0], &targets[2]] {
        rig.observe(target).await.unwrap();
    }
    join_all(targets.iter().enumerate().map(async |(index, target)| {
        for action in [AttachInstaller, PowerOn] {
            let request = request(action, target.clone(), &rig.image(&format!("job{index}")));
            assert_eq!(rig.provider.begin(&request).await, Ok(Progress::Done));
        }
    }))
    .await;
    for (index, server) in servers.iter().enumerate() {
        assert_eq!(server.boots(), [(Some(rig.image(&format!("job{index}"))), true)]);
    }
    assert_eq!((rig.bmc.open_sessions(), rig.bmc.most_requests_at_once()), (1, 1));
}

#[tokio::test]
async fn a_bmc_is_reached_over_ipv6() {
    let (server, config) =
        (Server::new("SN1"), BmcConfig { address: Ipv6Addr::LOCALHOST.into(), ..Default::default() });
    let bmc = Bmc::start(server.clone(), config).await.unwrap();
    assert!(bmc.url().starts_with("https://[::1]:"));
    let on = request(PowerOn, target(&bmc.url(), None, Trust::Fingerprint(bmc.fingerprint())), "");
    assert_eq!((provider().begin(&on).await, server.is_on()), (Ok(Progress::Done), true));
}

#[tokio::test]
async fn a_bmc_that_never_answers_holds_up_no_other() {
    let (rig, stalled) = (Rig::start().await, Rig::start().await);
    stalled.bmc.set_stalled(true);
    let target = stalled.target();
    let other = async {
        while stalled.bmc.requests() == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        rig.run(PowerOn).await;
    };
    assert!(matches!(select(rig.observe(&target).boxed(), other.boxed()).await, Either::Right(_)));
}

#[tokio::test]
async fn a_new_provider_that_is_given_the_record_does_not_try_a_refused_password() {
    let rig = Rig::start().await;
    let mut wrong = with_password(rig.target(), "hunter2");
    for _ in 0..6 {
        let error = provider().inventory(&wrong, Depth::State).await.unwrap_err();
        assert_eq!(error.reason, reason::AUTH_FAILED);
        wrong.logins = *error.logins.unwrap();
    }
    assert_eq!(rig.bmc.failed_logins(), 1);
}

#[tokio::test]
async fn hosts_at_one_bmc_share_one_stream_which_closes_with_the_last() {
    let plain = Rig::start().await;
    assert!(plain.provider.listen(&plain.target()).await.unwrap().is_none());

    let rig = Rig::with(Profile::with(&[Quirk::EventStream])).await;
    let listen = async || rig.provider.listen(&rig.target()).await.unwrap().unwrap();
    let listeners = [listen().await, listen().await];
    assert_eq!(rig.bmc.open_streams(), 1);
    rig.server.power_on(Default::default()).await.unwrap();
    for mut cues in listeners {
        assert_eq!(cues.next().await, Some(()));
    }
    for _ in 0..3000 {
        if rig.bmc.open_streams() == 0 {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the stream stays open");
}
