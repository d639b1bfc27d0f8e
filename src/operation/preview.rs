//! What an operation would do. The decision is the one that admits real operations, and nothing is stored.

use anyhow::Result;
use indicatif::HumanBytes;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{
    ChosenDisk, EraseScope, Host, Installed, MachineOperation, OperationKind, Preview, Record, Step, TargetStatus,
    UsedDisks,
};

use super::admit::{self, Admission};
use super::subject::Subject;
use super::{drain, gather, safety};
use crate::bootstrap::settings;
use crate::engine::Context;
use crate::host::reach;
use crate::media;

pub async fn preview(ctx: &Context, operation: &MachineOperation, subject: Subject) -> Result<Preview> {
    let is_first = operation.spec.operation_kind == OperationKind::HostAllocate;
    let (host, machine) = (subject.host.clone(), subject.machine.clone().filter(|_| !is_first));
    let mut preview = Preview {
        host: host.as_ref().map(Host::name_any),
        serial: host.as_ref().and_then(|host| host.status.as_ref()?.inventory.as_ref()?.serial.clone()),
        node: machine.as_ref().map(ResourceExt::name_any),
        ..Preview::default()
    };
    let operation = admit::stamped(operation, &subject);
    let mut facts = gather::for_admission(ctx, &operation, subject).await?;
    let mut admission = admit::decide(&facts, Timestamp::now());
    if let Admission::Wait(why) = admission {
        preview.waits_for = Some(why);
        facts.queue.clear();
        admission = admit::decide(&facts, Timestamp::now());
    }
    let target = match admission {
        Admission::Start(target) => target,
        Admission::Wait(_) => return Ok(preview),
        Admission::Refuse(failure) => return Ok(Preview { refusal: Some(failure), ..preview }),
    };
    if let Some(host) = &host {
        let unreachable = reach::fault(host, host.conditions()).filter(|_| !safety::needs_no_contact(&operation));
        let unreachable =
            unreachable.filter(|_| host.has_bmc()).map(|it| machineops_crds::Failure::new(&it.reason, &it.message));
        preview.refusal = safety::check(ctx, host, &operation, &target).err().or(unreachable);
    }
    preview.steps = target.steps.iter().map(|step| step.name).collect();
    preview.instance = target.input.instance.as_ref().map(|instance| match &instance.offering {
        Some(offering) if is_first => format!("a new {} instance, {}", instance.provider, offering.name),
        _ => format!("{} instance {}", instance.provider, instance.provider_id.as_deref().unwrap_or_default()),
    });
    preview.disks = lost_disks(host.as_ref(), &target);
    preview.erase = target.input.erase.filter(|_| target.overwrites_disk());
    preview.image_after = target.input.host_image.clone();
    preview.image_before = machine.and_then(|machine| Installed::read(&machine).ok()??.image);
    if let Some(node) =
        target.input.node.as_ref().filter(|_| target.plans(Step::Drain) || target.plans(Step::FreeVolumes))
    {
        let mut pods = drain::pods_on(&ctx.target, &node.name).await?;
        pods.retain(drain::must_leave);
        (preview.pods, preview.drain) = (drain::rehearse(&ctx.target, pods).await?, operation.spec.drain.clone());
    }
    Ok(preview)
}

fn lost_disks(host: Option<&Host>, target: &TargetStatus) -> Vec<String> {
    let Some(host) = host.filter(|_| target.overwrites_disk()) else {
        let is_lost = target.plans(Step::RebuildInstance) || target.plans(Step::DeleteInstance);
        return is_lost.then(|| "the instance's own disks".to_owned()).into_iter().collect();
    };
    if !target.runs_installer() {
        return vec!["those that the provider's job chooses".to_owned()];
    }
    if target.input.erase.is_some_and(|erase| erase.disks == Some(EraseScope::All)) {
        let known = UsedDisks::read(host).ok().flatten().unwrap_or_default().0;
        return known.iter().map(describe).chain(["every other fixed, writable disk".to_owned()]).collect();
    }
    vec![root_disk(host, target)]
}

/// The installer chooses, on the host. This is as much as is known of its choice beforehand.
fn root_disk(host: &Host, target: &TargetStatus) -> String {
    if let Ok(Some(recorded)) = ChosenDisk::read(host) {
        return describe(&recorded);
    }
    let (status, given) = (host.status.clone().unwrap_or_default(), target.input.root_disk.as_ref());
    let hints = settings::disk_hints(given).unwrap_or_default();
    let surveyed = status.survey.iter().flat_map(|survey| &survey.disks).filter(|disk| {
        !disk.removable
            && !disk.read_only
            && hints.rotational.is_none_or(|wanted| wanted == disk.rotational)
            && hints.admit(&media::load_disk(disk.identity.clone()))
    });
    let listed = status.inventory.map(|inventory| inventory.disks).unwrap_or_default();
    match (&surveyed.collect::<Vec<_>>()[..], given, &listed[..]) {
        ([only], ..) => describe(&only.identity),
        (_, Some(given), _) => format!("the one disk that matches {}", serde_json::json!(given)),
        (_, None, [only]) => describe(&ChosenDisk {
            serial: only.serial.clone(),
            size_bytes: only.size_bytes.unwrap_or_default(),
            ..ChosenDisk::default()
        }),
        (_, None, listed) => format!("its only disk. It lists {}, and the installer refuses to choose", listed.len()),
    }
}

fn describe(disk: &ChosenDisk) -> String {
    let name = [("serial", &disk.serial), ("WWN", &disk.wwn), ("at", &disk.by_path)];
    let name = name.into_iter().find_map(|(kind, value)| Some(format!("{kind} {}", value.as_ref()?)));
    let size = u64::try_from(disk.size_bytes).ok().filter(|bytes| *bytes > 0).map(|it| HumanBytes(it).to_string());
    [name.or(Some("its only disk".to_owned())), disk.model.clone(), size]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(", ")
}
