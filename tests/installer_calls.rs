//! The media and report endpoints, called as an installer calls them.

use kube::ResourceExt;
use machineops_crds::{HostState, MachineOperation, OperationKind, Step};
use machineops_install_protocol::{
    Caller, DiskIdentity, Event, Job, MachineIdentity, REDEEM_PATH, REPORT_PATH, Redeem, Report,
};
use machineops_lab::boot_image::read_job;
use serde::Serialize;
use serde_json::json;

use crate::support::{HOST, World};

struct Boot {
    job: Job,
    caller: Caller,
    machine: MachineIdentity,
}

impl Boot {
    /// Reads the job from the attached media, as the first server.
    async fn new(world: &World, number: &str) -> Self {
        let job = read_job(&world.bmc().media().unwrap()).await.unwrap();
        let plate = world.lab.servers()[0].hardware.nameplate();
        Self {
            caller: Caller { operation: job.operation.clone(), ticket: job.ticket.clone(), boot: number.into() },
            machine: MachineIdentity { uuid: Some(plate.uuid.to_string()), serials: vec![plate.serial] },
            job,
        }
    }

    async fn post(&self, path: &str, body: &impl Serialize) -> (u16, String) {
        let ca = reqwest::Certificate::from_pem(self.job.report_ca.as_bytes()).unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([ca]).build().unwrap();
        let reply = client.post(format!("{}{path}", self.job.report_url)).json(body).send().await.unwrap();
        (reply.status().as_u16(), reply.text().await.unwrap())
    }

    async fn redeem(&self) -> (u16, String) {
        self.post(
            REDEEM_PATH,
            &Redeem { caller: self.caller.clone(), machine: self.machine.clone(), survey: Default::default() },
        )
        .await
    }

    async fn report(&self, event: Event) -> u16 {
        self.post(REPORT_PATH, &Report { caller: self.caller.clone(), event, log: Default::default() }).await.0
    }
}

#[track_caller]
fn assert_refused((status, body): (u16, String), why: &str) {
    assert!(status == 403 && body.contains(why) && !body.contains("cloud-config"), "{status} {body}");
}

#[tokio::test]
async fn only_the_first_boot_of_the_right_machine_gets_the_job() {
    let mut world = World::start(1, &[]).await;
    world.sim().hold_installer(true);
    let allocate = world.spawn("machine allocate --class workers --name web");
    let operation = world.reaches(OperationKind::HostAllocate, Step::WriteImage).await.name_any();
    let media_url = world.bmc().media().unwrap();
    let (head, last) = media_url.trim_end_matches(".iso").split_at(media_url.len() - 5);
    assert!(read_job(&format!("{head}{}.iso", if last == "0" { 1 } else { 0 })).await.is_err());

    let mut wrong = Boot::new(&world, "one").await;
    wrong.machine.serials = vec!["ANOTHER".into()];
    assert_refused(wrong.redeem().await, "ANOTHER");
    wrong.caller.ticket = "0".repeat(32).into();
    assert_refused(wrong.redeem().await, "no operation has this name and ticket");
    assert_eq!(wrong.post(REDEEM_PATH, &"x".repeat(300_000)).await.0, 413);

    let first = Boot::new(&world, "one").await;
    let order = first.redeem().await;
    assert!(order.0 == 200 && order.1.contains("#cloud-config"), "{order:?}");

    // Another process answers from here on, so all of this must have been stored.
    world.kill_operator().await;
    world.start_operator(&[]).await;
    let task = |(_, order): (u16, String)| serde_json::from_str::<serde_json::Value>(&order).unwrap()["task"].take();
    assert_eq!(task(first.redeem().await), task(order));
    let second = Boot::new(&world, "two").await;
    assert_refused(second.redeem().await, "another boot");
    assert_eq!(second.report(Event::DiskChosen(DiskIdentity::default())).await, 403);
    assert_eq!(first.report(Event::Done).await, 403, "it has chosen no disk");

    // The server's own installer is such a second boot.
    world.sim().hold_installer(false);
    crate::support::until("it is refused", || world.sim().log().iter().any(|line| line.contains("another boot"))).await;
    world.patch::<MachineOperation>(&operation, json!({"spec": {"cancel": true}})).await;
    allocate.await.unwrap().failed_with(&["Cancelled", "its disk was not touched"]);
    assert_refused(first.redeem().await, "this job is over");
    assert_eq!((world.sim().disk_writes(), world.is_on(), world.bmc().media()), (0, false, None));
    crate::support::eventually("the media is gone", async || read_job(&media_url).await.err()).await;
}

#[tokio::test]
async fn b8_a_host_whose_erase_fails_stays_off_and_withheld_until_one_succeeds() {
    let (world, _) = World::allocated(&[]).await;
    world.sim().hold_installer(true);
    let release = world.spawn("machine release web --force");
    world.reaches(OperationKind::HostRelease, Step::EraseDisk).await;
    world.host_becomes(HOST, HostState::Erasing).await;

    let boot = Boot::new(&world, "one").await;
    let order: serde_json::Value = serde_json::from_str(&boot.redeem().await.1).unwrap();
    let disk = serde_json::from_value(order["recordedDisk"].clone()).unwrap();
    assert_eq!(boot.report(Event::DiskChosen(disk)).await, 204);
    let message = format!("\u{1b}[2Jbad sector {}", "€".repeat(15_000));
    assert_eq!(boot.report(Event::Failed { reason: "DiskWriteFailed".into(), message }).await, 204);

    let failed = release.await.unwrap();
    failed.failed_with(&["DiskWriteFailed", "bad sector", "kubectl machine release web"]);
    assert!(!failed.stderr.contains('\u{1b}'));
    world.host_becomes(HOST, HostState::Quarantined).await;
    world.kubectl("machine allocate --class workers --name next").await.failed_with(&["WaitingForCapacity"]);
    world.kubectl("machine power-on r1-01").await.failed_with(&["MachineFenced"]);
    assert!(!world.is_on() && world.has_partition_table());

    world.sim().hold_installer(false);
    world.kubectl("machine release web --force").await.succeeded();
    world.allocation_shows("next", "Allocated", "Allocated").await;
}

#[tokio::test]
async fn an_installer_that_never_calls_ends_in_a_timeout_with_the_host_off() {
    let world = World::start(1, &["--boot-timeout=1s"]).await;
    world.sim().hold_installer(true);
    world.kubectl("machine allocate --class workers").await.failed_with(&[
        "InstallerTimeout",
        "The BMC fetched",
        "--report-url",
    ]);
    assert_eq!((world.is_on(), world.bmc().media()), (false, None));
}
