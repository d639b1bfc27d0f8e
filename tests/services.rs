//! EC2, Azure and AWX, from end to end.

mod awx;
mod azure;
mod ec2;
mod field;

use std::path::Path;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use machineops_lab::faults::Fault;
use machineops_lab::services::Service;

use crate::support::World;
use crate::support::services::{ALLOCATE, QUICK, RELEASE, REPLACE};

/// Two lives. In the second, the operator is killed after each of `requests` has taken effect, before it hears of that.
async fn lives<S: Service>(start: impl AsyncFnOnce(&Path) -> S, requests: [&str; 3], changes: &[&str]) -> (World, S) {
    let (mut world, service, faults) = World::with_service(start, &QUICK).await;
    let (fleet, mut secrets) = (&service.front().fleet, Vec::new());
    for is_killed in [false, true] {
        let (before, mut boot_ids) = (fleet.verbs().len(), Vec::new());
        for (command, request) in [ALLOCATE, REPLACE, RELEASE].into_iter().zip(requests) {
            if is_killed {
                faults.aim(request, Fault::CrashAfter);
            }
            let mut running = world.spawn(command);
            if is_killed {
                tokio::select! { () = faults.request_hangs() => {}, ended = &mut running => panic!("{ended:#?}") }
                world.kill_operator().await;
                world.start_operator(&QUICK).await;
            }
            running.await.unwrap().succeeded();
            if command != RELEASE {
                boot_ids.push(world.ready_boot_id(&world.web_machine().await.name_any()).await);
                let [server] = &fleet.running()[..] else { panic!("{:?}", fleet.changes()) };
                secrets.push(join_token(&fleet.user_data(server).unwrap()));
            }
        }
        assert_ne!(boot_ids[0], boot_ids[1]);
        assert_eq!(fleet.verbs()[before..], *changes);
        assert_eq!(service.resources().await.unwrap(), [""; 0]);
        assert!(world.list::<Node>().await.is_empty() && world.join_tokens().await.is_empty());
        let said = world.all_that_was_said().await;
        let passwords = service.front().secret.iter().filter(|(key, _)| key.contains("SECRET") || *key == "token");
        assert!(passwords.map(|(_, value)| value).chain(&secrets).all(|secret| !said.contains(secret)));
        world.forget_web().await;
    }
    (world, service)
}

fn join_token(user_data: &str) -> String {
    let mut words = user_data.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    words
        .find(|word| word.split_once('.').is_some_and(|(id, secret)| (id.len(), secret.len()) == (6, 16)))
        .unwrap()
        .to_owned()
}

/// Each command, with what it does to the one server.
async fn switch(world: &World, service: &dyn Service, name: &str) {
    for (command, change) in [("reboot", "restart"), ("power-off", "off"), ("power-on", "on")] {
        let before = service.front().fleet.verbs().len();
        let force = if command == "power-on" { "" } else { " --force" };
        world.kubectl(&format!("machine {command} {name}{force}")).await.succeeded();
        assert_eq!(service.front().fleet.verbs()[before..], [change]);
    }
}
