use std::time::Duration;

use machineops_install_protocol::Event;
use machineops_installer::Error;

use crate::host::Host;
use crate::*;

#[test]
fn a_boot_that_is_refused_its_order_or_its_disk_writes_nothing() {
    for order in [install(&image()), erase_root()] {
        for may_redeem in [false, true] {
            let host = Host::with_disks(&["A"]);
            let status = move |event: Option<&Event>| if may_redeem && event.is_none() { 200 } else { 409 };
            let outcome = boot_with(&host, &order, status);
            assert!(matches!(outcome.result, Err(Error::Refused(why)) if why == "not this boot"));
            assert_eq!(outcome.boots.len(), 1 + usize::from(may_redeem));
            assert_eq!(*host.accesses.lock().unwrap(), []);
        }
    }
}

#[test]
fn a_disk_that_is_never_acknowledged_is_never_written() {
    let host = Host::with_disks(&["A"]);
    let outcome = boot_with(&host, &erase_root(), |event| event.map_or(200, |_| 503));
    assert!(matches!(outcome.result, Err(Error::Unreachable { .. })));
    assert_eq!(*host.accesses.lock().unwrap(), []);
}

fn on_progress(status: u16) -> impl Fn(Option<&Event>) -> u16 {
    move |event| if matches!(event, Some(Event::Progress { .. })) { status } else { 200 }
}

#[test]
fn refused_progress_ends_the_install_without_a_table() {
    let host = Host::with_disks(&["A"]);
    let outcome = boot_with(&host, &install(&image()), on_progress(410));
    assert!(matches!(outcome.result, Err(Error::Refused(_))), "{:?}", outcome.result);
    assert!(matches!(outcome.events[..], [Event::DiskChosen(_)]));
    assert!(!host.has_partition_table(0));
}

#[test]
fn lost_progress_does_not_matter() {
    boot_with(&Host::with_disks(&["A"]), &install(&image()), on_progress(503)).assert_done();
}

#[test]
fn the_outcome_outlasts_an_operator_that_is_away_for_minutes() {
    let host = Host::with_disks(&["A"]);
    let mut unanswered = 0..70;
    let status = move |event: Option<&Event>| match event {
        Some(Event::Done) if unanswered.next().is_some() => 503,
        _ => 200,
    };
    boot_with(&host, &erase_root(), status).assert_done();
    assert!(*host.paused.lock().unwrap() > Duration::from_secs(5 * 60));
}

#[test]
fn a_boot_keeps_its_number_over_retries_and_the_next_has_another() {
    let numbers = || {
        let mut statuses = [503, 200, 500].into_iter();
        let status = move |_: Option<&Event>| statuses.next().unwrap_or(200);
        let mut outcome = boot_with(&Host::with_disks(&["A"]), &erase_root(), status);
        outcome.assert_done();
        outcome.boots.dedup();
        outcome.boots
    };
    let (first, second) = (numbers(), numbers());
    assert_eq!(first.len(), 1);
    assert_ne!(first, second);
}

#[test]
fn the_ticket_goes_only_to_a_server_that_the_jobs_ca_vouches_for() {
    let (url, _) = server::https(|_| server::reply(403, b""));
    let (_, other_ca) = server::https(|_| server::reply(403, b""));
    let error = machineops_installer::run(&job(url, other_ca), &Host::with_disks(&["A"]));
    assert!(matches!(error, Err(Error::Unreachable { cause, .. }) if cause.contains("certificate")));
}

#[test]
fn with_no_bmc_an_installer_that_cannot_reach_the_operator_goes_back_to_the_old_system() {
    let (url, ca) = server::https(|_| server::reply(503, b""));
    let (host, job) = (Host::with_disks(&["A"]), Job { standby_for: Some("r1-01".into()), ..job(url, ca) });
    let ending = machineops_installer::run(&job, &host);
    assert!(matches!(ending, Err(Error::Interrupted(cause)) if cause.to_string() == "restarted"));
    assert_eq!(*host.accesses.lock().unwrap(), []);
}

#[test]
fn a_host_without_power_sends_nothing() {
    let mut host = Host::with_disks(&["A"]);
    host.power_is_cut = true;
    let outcome = boot(&host, &erase_root());
    assert!(matches!(outcome.result, Err(Error::Interrupted(_))));
    assert!(outcome.boots.is_empty());
}

#[test]
fn the_log_reaches_the_operator_from_its_first_line_to_the_failure() {
    let log = boot(&Host::with_disks(&["A", "B"]), &install(&image())).log;
    let places =
        ["operation install-1", "serial B", "02:00:00:00:00:01", "failed: several disks"].map(|it| log.find(it));
    assert!(places[0].is_some() && places.is_sorted() && !log.contains("SECRET"), "{log}");
}
