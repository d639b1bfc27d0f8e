//! The checks for a provider of Hosts.

use super::Check;
use super::driver::{Driver, Manner};
use crate::Action::*;
use crate::*;

/// In an order in which each can follow the last, with the kind of operation that it is part of.
const LIFE: [(Action, &str); 14] = [
    (PowerOff, "HostPowerOff"),
    (AttachInstaller, "HostAllocate"),
    (DetachInstaller, "HostAllocate"),
    (MountMedia, "HostCheck"),
    (UnmountMedia, "HostCheck"),
    (Install, "HostAllocate"),
    (Install, "HostReplace"),
    (PowerOn, "HostPowerOn"),
    (Reboot, "HostHardReboot"),
    (Join, "HostAllocate"),
    (Exec, "HostExec"),
    (SoftReboot, "HostSoftReboot"),
    (Leave, "HostRelease"),
    (Erase, "HostRelease"),
];

pub async fn test(driver: &mut Driver<'_>) -> Option<()> {
    let fixture = driver.fixture;
    let host =
        fixture.host.clone().ok_or("this is a provider of Hosts: name one under `host` in the config".to_owned());
    let target = Target::new("provider-test", driver.results.note(Check::Actions, host)?, fixture.credentials.clone());
    let needs_media = |action| matches!(action, AttachInstaller | DetachInstaller | MountMedia | UnmountMedia);
    let can_try = |action| driver.tries(action) && (fixture.installer_url.is_some() || !needs_media(action));
    let step = |(action, kind)| StepRequest {
        installer_url: fixture.installer_url.clone().filter(|_| needs_media(action)).map(Into::into),
        // No two runs print the same.
        script: (action == Exec).then(|| "od -An -N8 -tx8 /dev/urandom".into()),
        was_joined: true,
        ..driver.step(action, kind, &target)
    };
    let steps: Vec<_> = LIFE.into_iter().filter(|(action, _)| can_try(*action)).map(step).collect();
    let untried = driver.description.actions.iter().filter(|action| steps.iter().all(|step| step.action != **action));
    let untried: Vec<_> = untried.collect();
    if !untried.is_empty() {
        let remark = format!("Not tried, since they are skipped, or need a Node or an installerURL: {untried:?}.");
        driver.results.remarks.push(remark);
    }

    let first = driver.observe(&target, Depth::Full).await?;
    driver.results.require(Check::Identity, first.inventory.is_some(), "a full observation has no inventory");
    for step in &steps {
        (driver.tell)(&format!("{:?}", step.action));
        let before = (driver.observe(&target, Depth::State).await?, driver.owned(&target).await?);
        let fault = format!("it was {}, and then {}", first.identity, before.0.identity);
        driver.results.require(Check::Identity, first.identity.is_same_machine(&before.0.identity), fault);
        driver.preflight(&target, std::slice::from_ref(step)).await?;
        let after = (driver.observe(&target, Depth::State).await?.power, driver.owned(&target).await?);
        let fault = format!("the preflight of {:?} left the host with {after:?}", step.action);
        driver.results.require(Check::Reads, after == (before.0.power, before.1), fault);

        perform(driver, step).await?;
        match step.action {
            PowerOff | PowerOn | Reboot => {
                driver.check_power(&target, step.action, first.power != PowerState::Unknown).await?;
            }
            DetachInstaller | UnmountMedia | Erase => {
                let left = driver.owned(&target).await?;
                driver.results.require(Check::RemovesAll, left.is_empty(), format!("{:?} left {left:?}", step.action));
            }
            _ => {}
        }
    }
    if let Some(model) = steps.iter().rfind(|step| matches!(step.action, Erase | Exec | PowerOff)) {
        (driver.tell)(&format!("cancelling {:?}", model.action));
        let fresh = driver.step(model.action, &model.operation.kind, &target);
        driver.check_cancel(&StepRequest { script: model.script.clone(), ..fresh }).await;
    }
    driver.use_wrong_credentials(&target).await;
    Some(())
}

/// The reply to its first begin is lost, and it is begun once more when it is over.
async fn perform(driver: &mut Driver<'_>, step: &StepRequest) -> Option<()> {
    let (action, may_repeat) = (step.action, driver.description.may_repeat(step.action));
    let begun = driver.begin(step).await;
    let mut begun = driver.expect(Check::Actions, begun)?;
    // A system on its way down cannot be asked what it owns.
    if may_repeat && action != SoftReboot {
        let once = driver.owned(&step.target).await?;
        let again = driver.begin_again(step).await;
        begun = driver.expect(Check::RepeatedBegin, again)?;
        let twice = driver.owned(&step.target).await?;
        let fault = format!("a second begin of {action:?} turned {once:?} into {twice:?}");
        driver.results.require(
            Check::RepeatedBegin,
            once.is_empty() || twice.iter().all(|it| once.contains(it)),
            fault,
        );
    }
    let ending = driver.follow(step, begun, Manner::Resumed).await;
    let ending = driver.expect(Check::Checkpoint, ending)?;
    if matches!(action, Install | Join) {
        driver.check_user_data(action);
    }
    if may_repeat {
        let late = driver.check_late_begin(step, &step.target).await?;
        driver.results.require(Check::RepeatedBegin, late == ending, format!("{action:?} ran a second time"));
    }
    Some(())
}
