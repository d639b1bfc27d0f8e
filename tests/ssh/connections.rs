use std::fs;

use machineops_crds::{Host, HostState};
use machineops_lab::{Mood, keygen};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use crate::support::{HOST, World, ssh_spec};

const CHECK: &str = "machine host check r1-01";
const QUICK: [&str; 1] = ["--host-poll-interval=1s"];

async fn set_ssh(world: &World, ssh: Value) {
    world.patch::<Host>(HOST, json!({"spec": {"ssh": ssh}})).await;
}

#[tokio::test]
async fn every_kind_of_key_logs_in_and_one_that_cannot_be_used_is_explained() {
    let world = World::over_ssh(1, &[]).await;
    let path = world.lab.dir().join("key");
    let only_key = |options: &str| {
        let public = keygen(&path, &options.split(' ').collect::<Vec<_>>()).unwrap();
        world.system().write("/etc/ssh/authorized_keys", &public).unwrap();
        (fs::read_to_string(&path).unwrap(), public)
    };
    for (options, passphrase) in [
        ("-t ecdsa -b 256", ""),
        ("-t ecdsa -b 521", ""),
        ("-t rsa -b 2048", ""),
        ("-t rsa -b 2048 -m PEM", ""),
        ("-t ecdsa -m PKCS8", ""),
        ("-t ed25519 -a 1 -N sesame", "sesame\n"),
    ] {
        world.set_ssh_key(HOST, &only_key(options).0, passphrase).await;
        assert!(world.kubectl(CHECK).await.success, "{options}");
    }
    world.set_ssh_key(HOST, &format!("\u{feff}{}", only_key("-t ed25519").0.replace('\n', "\r\n")), "").await;
    world.kubectl(CHECK).await.succeeded();

    let (locked, public) = only_key("-t ed25519 -a 1 -N sesame");
    for (key, passphrase, reason, words) in [
        (&*locked, "", "AuthInvalid", "is locked"),
        (&locked, "barley", "AuthInvalid", "cannot be unlocked"),
        (&public, "", "AuthInvalid", "is a public key"),
        ("hello", "", "AuthInvalid", "cannot be read"),
        (&world.system().login_key().unwrap(), "", "AuthFailed", "authorized_keys"),
    ] {
        world.set_ssh_key(HOST, key, passphrase).await;
        world.kubectl(CHECK).await.failed_with(&[reason, words]);
        world.ssh_condition_becomes(HOST, reason).await;
    }
    world.set_ssh_key(HOST, &locked, "sesame").await;
    world.host_becomes(HOST, HostState::Available).await;
}

#[tokio::test]
async fn a_host_is_joined_through_a_bastion_that_is_reached_over_ipv6_and_pinned_too() {
    let mut world = World::with_running_servers(2).await;
    world.start_operator(&QUICK).await;
    let [server, bastion] = world.lab.servers() else { unreachable!() };
    let (mut ssh, gate) = (ssh_spec(server), bastion.simulated().unwrap().system().unwrap());
    ssh["bastion"] = ssh_spec(bastion);
    ssh["bastion"]["host"] = format!("[::1]:{}", gate.address().port()).into();
    world.create("Host", HOST, json!({"ssh": ssh})).await;
    world.host_becomes(HOST, HostState::Available).await;
    world.allocate("web").await;
    assert_eq!((world.system().changes(), gate.changes()), (vec!["start kubelet"], vec![]));

    gate.new_host_keys().unwrap();
    world.restart_server(bastion).await;
    assert!(world.ssh_condition_becomes(HOST, "UntrustedBastionKey").await.contains("host trust r1-01"));
    world.kubectl("machine host trust r1-01 --force").await.succeeded();
    world.ssh_condition_becomes(HOST, "Connected").await;

    bastion.hardware.power_off().await;
    let names_it =
        |host: &Host| crate::support::message(host.conditions(), "SSHReachable").contains("reach the bastion");
    world.wait_for(HOST, "names the bastion", names_it).await;
}

#[tokio::test]
async fn b34_whichever_of_a_servers_keys_is_pinned_is_accepted_and_no_other() {
    let world = World::over_ssh(1, &[]).await;
    for kind in ["ecdsa", "rsa", "ed25519"] {
        let key = world.system().host_key(kind);
        set_ssh(&world, json!({"hostKey": key})).await;
        let shown = |host: &Host| host.status.as_ref()?.ssh.as_ref()?.shown_key.clone();
        world.wait_for(HOST, &format!("shows {kind}"), |host| shown(host).is_some_and(|it| key.starts_with(&it))).await;
        world.kubectl(CHECK).await.succeeded();
    }
    let other = keygen(&world.lab.dir().join("other"), &["-t", "ed25519"]).unwrap();
    set_ssh(&world, json!({"hostKey": other})).await;
    assert!(world.ssh_condition_becomes(HOST, "UntrustedHostKey").await.contains("correct hostKey"));
    world.kubectl("machine host trust r1-01 --force").await.failed_with(&["spec.ssh"]);
}

#[tokio::test]
async fn b33_a_host_key_may_change_by_our_reimage_and_otherwise_only_with_a_persons_word() {
    let world = World::over_ssh(1, &QUICK).await;
    let (system, server) = (world.system(), &world.lab.servers()[0]);
    let first_key = system.host_key("ed25519");
    set_ssh(&world, json!({"hostKey": first_key})).await;
    world.allocate("web").await;
    world.kubectl("machine replace web --force").await.succeeded();
    assert_ne!(system.host_key("ed25519"), first_key);
    world.kubectl(CHECK).await.succeeded();

    system.new_host_keys().unwrap();
    world.restart_server(server).await;
    assert!(world.ssh_condition_becomes(HOST, "UntrustedHostKey").await.contains("not the one that is pinned"));
    let logins = || fs::read_to_string(world.lab.dir().join("r1-01/sshd.log")).unwrap().matches("Accepted").count();
    let before = (logins(), system.changes());
    world.kubectl("machine soft-reboot web --force").await.failed_with(&["UntrustedHostKey"]);
    assert_eq!((logins(), system.changes()), before);

    world.kubectl("machine host trust r1-01 --force").await.succeeded();
    world.kubectl("machine soft-reboot web --force").await.succeeded();
    assert!(logins() > before.0);
}

#[tokio::test]
async fn a_sudo_that_wants_a_password_a_full_disk_and_a_silent_host_are_each_named() {
    let world = World::over_ssh(1, &QUICK).await;
    let system = world.system();
    system.set_mood(Mood::SudoWantsPassword);
    assert!(world.ssh_condition_becomes(HOST, "SudoRefused").await.contains("passwordless sudo"));

    system.set_mood(Mood::DiskIsFull);
    world.restart_server(&world.lab.servers()[0]).await;
    world.host_becomes(HOST, HostState::Available).await;
    world.kubectl("machine allocate --class workers").await.failed_with(&["DiskFull", "make room"]);
    assert_eq!(system.changes(), [""; 0]);

    // A pulled cable: the connections stay open, and nothing comes through.
    let (relay, pulled) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), CancellationToken::new());
    set_ssh(&world, json!({"host": relay.local_addr().unwrap().to_string()})).await;
    let (address, cable) = (system.address(), pulled.clone());
    tokio::spawn(async move {
        while let Ok((mut near, _)) = relay.accept().await {
            let (mut far, cable) = (TcpStream::connect(address).await.unwrap(), cable.clone());
            tokio::spawn(async move {
                cable.run_until_cancelled(tokio::io::copy_bidirectional(&mut near, &mut far)).await;
                std::future::pending::<()>().await;
            });
        }
    });
    world.kubectl(CHECK).await.succeeded();
    pulled.cancel();
    assert!(world.ssh_condition_becomes(HOST, "Unreachable").await.contains("within"));
}
