//! Allocate and replace. Both first store the VM that they want, and then work towards it.

use std::time::SystemTime;

use machineops_provider_sdk::web::{self, ALLOCATION_TAG, Options, STEP_TAG};
use machineops_provider_sdk::{
    Action, Advice, Checkpoint, ExposeSecret, Progress, ProviderError, Report, StepRequest, reason,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::config::Config;
use crate::machine::Machine;
use crate::model::{self, is_settled, provisioning_state, set, tag, text};
use crate::state::{PAUSE, Settled, State, Work};
use crate::{Result, arm, image, remove};

const CUSTOM_DATA_BYTES: usize = 65_535;
/// The rest of a checkpoint is for an operation's address, which may be some KiB long.
const MOST_MODEL_BYTES: usize = Checkpoint::MAX_BYTES - 8192;
const IMAGE: &str = "/properties/storageProfile/imageReference";
const DISK_SIZE: &str = "/properties/storageProfile/osDisk/diskSizeGB";
/// Azure has no code for it.
const IMAGE_IS_LARGER: &str = "smaller than the size of the corresponding disk";
/// A resource of the same name is then never overwritten, whatever an earlier look said.
const ONLY_IF_NEW: Option<(&str, &str)> = Some(("if-none-match", "*"));

/// Checks all that can be checked, and changes nothing.
pub async fn prepare(machine: &Machine, request: &StepRequest) -> Result<State> {
    request.user_data.iter().try_for_each(|it| web::fit_user_data(it, CUSTOM_DATA_BYTES, "Azure").map(drop))?;
    let (found, mut state) = (machine.own_vm().await?, State::default());
    let config = Some(&request.config).filter(|config| !config.is_empty()).map(Config::read).transpose()?;
    if request.action == Action::Allocate {
        let (config, offering) = config
            .as_ref()
            .zip(request.offering.as_ref())
            .ok_or_else(|| ProviderError::invalid("the class has no providerConfigRef"))?;
        machine.require_own(machine.nic().await?)?;
        let mut nic = model::new_nic(config);
        set(&mut nic, &format!("/tags/{ALLOCATION_TAG}"), json!(machine.allocation_id));
        (state.vm, state.nic) = (model::new_vm(config, &machine.id, offering), Some(nic));
    } else if let Some(old) = found {
        (state.vm, state.old_vm) = (successor(machine, &old).await?, text(&old, "/properties/vmId"));
    } else {
        let absent = || {
            ProviderError::retry(
                "InstanceNotFound",
                format!("{} does not exist, so nothing says how to rebuild it", machine.id.vm()),
            )
        };
        let earlier: State = request.unfinished.as_ref().ok_or_else(absent)?.to_json()?;
        (state.vm, state.old_vm) = (earlier.vm, earlier.old_vm);
    }

    config.iter().filter_map(|config| config.disk_gb).for_each(|size| set(&mut state.vm, DISK_SIZE, json!(size)));
    let present = state.vm.pointer(IMAGE).and_then(image::spell);
    let wanted = request.image.clone().or(config.and_then(|config| config.image)).or(present.clone());
    let wanted = wanted.ok_or_else(|| ProviderError::invalid("name an image in the configuration's host.image"))?;
    let (reference, plan) = image::find(machine, &text(&state.vm, "/location").unwrap_or_default(), &wanted).await?;
    set(&mut state.vm, IMAGE, reference);
    if present != Some(wanted) {
        model::remove(&mut state.vm, "/plan");
        plan.into_iter().for_each(|plan| set(&mut state.vm, "/plan", plan));
    }
    finish(machine, request, &mut state.vm)?;
    Ok(state)
}

/// Gives the VM a new OS disk, and our marks.
fn finish(machine: &Machine, request: &StepRequest, vm: &mut Value) -> Result<()> {
    let disk = format!("{}-os-{:.8}", machine.id.name, request.step_id);
    for (key, value) in [("name", disk.as_str()), ("createOption", "FromImage"), ("deleteOption", "Delete")] {
        set(vm, &format!("/properties/storageProfile/osDisk/{key}"), json!(value));
    }
    set(vm, &format!("/tags/{STEP_TAG}"), json!(request.step_id));
    machine.allocation_id.iter().for_each(|id| set(vm, &format!("/tags/{ALLOCATION_TAG}"), json!(id)));
    if let Some(id) = request.target.instance()?.installation.as_ref().filter(|_| machine.allocation_id.is_some()) {
        set(vm, &format!("/tags/{}", web::INSTALLATION_TAG), json!(id));
    }
    match (vm.to_string().len(), vm["tags"].as_object().map_or(0, |tags| tags.len())) {
        (_, 51..) => Err(ProviderError::invalid("the VM has no room for our tags: Azure allows 50")),
        (..=MOST_MODEL_BYTES, _) => Ok(()),
        (size, _) => Err(ProviderError::invalid(format!(
            "the VM's model has {size} bytes, and {MOST_MODEL_BYTES} can be stored"
        ))),
    }
}

async fn successor(machine: &Machine, old: &Value) -> Result<Value> {
    let mut vm = model::successor(old)?;
    let disk = &old["properties"]["storageProfile"]["osDisk"];
    // A deallocated VM's model leaves out the size and type of its disks.
    if let Some(id) = text(disk, "/managedDisk/id").filter(|_| disk["diskSizeGB"].is_null())
        && let Some(found) = machine.arm.get(machine.arm.url(&id)).await?
    {
        set(&mut vm, DISK_SIZE, found["properties"]["diskSizeGB"].clone());
        set(&mut vm, "/properties/storageProfile/osDisk/managedDisk/storageAccountType", found["sku"]["name"].clone());
    }
    Ok(vm)
}

/// Once the old VM is going, a replace runs to its end.
pub async fn may_stop(machine: &Machine, request: &StepRequest, state: &State) -> Result<bool> {
    if state.pending.is_some() || state.is_created || state.undoing.is_some() {
        return Ok(false);
    }
    Ok(match machine.vm().await.map_err(ProviderError::waiting_out_auth)? {
        Some(vm) => is_settled(&vm) && text(&vm, "/properties/vmId") == state.old_vm,
        None => request.action == Action::Allocate,
    })
}

pub async fn advance(
    machine: &Machine,
    request: &StepRequest,
    mut state: State,
    options: &Options,
) -> Result<Progress> {
    if let Some((reason, message)) = state.undoing.clone() {
        return match remove::advance(machine, state, options).await? {
            Progress::Done => Err(ProviderError::give_up(reason, message)),
            progress => Ok(progress),
        };
    }
    let progress = match state.settle(&machine.arm).await? {
        Settled::Not(progress) => Ok(progress),
        Settled::Failed(Work::CreateNic | Work::CreateVm, error) => Err(error),
        Settled::Failed(_, error) => Ok(state.wait(error.message, Some(PAUSE))),
        Settled::Succeeded(_) | Settled::Idle => next(machine, request, state, options).await,
    };
    // The next offering is tried only if this one has left nothing behind.
    let is_sold_out = |error: &ProviderError| {
        error.advice == Advice::GiveUp
            && [reason::INSUFFICIENT_CAPACITY, reason::QUOTA_EXCEEDED].contains(&error.reason.as_str())
    };
    progress.or_else(|error| match request.action == Action::Allocate && is_sold_out(&error) {
        true => Ok(State { undoing: Some((error.reason, error.message)), ..State::default() }.noted()),
        false => Err(error),
    })
}

async fn next(machine: &Machine, request: &StepRequest, mut state: State, options: &Options) -> Result<Progress> {
    let Some(vm) = machine.own_vm().await? else {
        if !state.is_created {
            return create(machine, request, state).await;
        }
        return match options.has_lag_passed(*state.absent_since.get_or_insert(SystemTime::now())) {
            true => {
                Err(ProviderError::give_up("InstanceNotFound", format!("{} was created, but is gone", machine.id.vm())))
            }
            false => Ok(state.wait("Azure does not show the VM yet", None)),
        };
    };
    if request.action == Action::Allocate || tag(&vm, STEP_TAG) == Some(&request.step_id) {
        return match provisioning_state(&vm).as_str() {
            "succeeded" => report(machine, &vm).await,
            "failed" | "canceled" => Err(arm::failure(model::status(&vm, "ProvisioningState/"))),
            other => Ok(State { is_created: true, ..state }.wait(format!("the VM is {other}"), None)),
        };
    }
    if text(&vm, "/properties/vmId") != state.old_vm {
        return Err(ProviderError::give_up(
            reason::CONFLICT,
            format!("someone else has made {} anew", machine.id.vm()),
        ));
    }
    // A disk may have been attached since the model was stored.
    let latest = model::successor(&vm)?;
    let mut moved = ["/properties/storageProfile/dataDisks", "/properties/networkProfile"].into_iter();
    if let Some(pointer) = moved.find(|it| latest.pointer(it) != state.vm.pointer(it)).filter(|_| is_settled(&vm)) {
        set(&mut state.vm, pointer, latest.pointer(pointer).cloned().unwrap_or_default());
        return finish(machine, request, &mut state.vm).map(|()| state.noted());
    }
    remove::delete_vm(machine, &vm, state).await
}

async fn create(machine: &Machine, request: &StepRequest, mut state: State) -> Result<Progress> {
    if let Some(wanted) = &state.nic {
        match machine.require_own(machine.nic().await?)?.map(|nic| provisioning_state(&nic)).as_deref() {
            None => {
                let operation = machine.arm.change(Method::PUT, &machine.id.nic(), Some(wanted), ONLY_IF_NEW).await?;
                return Ok(state.started(Work::CreateNic, operation));
            }
            Some("succeeded") => {}
            Some("failed") => {
                return Err(ProviderError::give_up(reason::REFUSED, format!("{} has failed", machine.id.nic())));
            }
            Some(other) => return Ok(state.wait(format!("the network interface is {other}"), None)),
        }
    }
    let Some(user_data) = &request.user_data else { return Ok(Progress::NeedsUserData) };
    let (mut vm, user_data) = (state.vm.clone(), web::fit_user_data(user_data, CUSTOM_DATA_BYTES, "Azure")?);
    // Not `userData`, which every process on the VM could read back from the metadata service.
    set(&mut vm, "/properties/osProfile/customData", json!(user_data.expose_secret()));
    let operation = match machine.arm.change(Method::PUT, &machine.id.vm(), Some(&vm), ONLY_IF_NEW).await {
        // The old VM is gone by now, and not every kind of image tells its size beforehand.
        Err(error) if error.message.contains(IMAGE_IS_LARGER) && vm.pointer(DISK_SIZE).is_some() => {
            model::remove(&mut state.vm, DISK_SIZE);
            return Ok(state.noted());
        }
        reply => reply?,
    };
    state.is_created = true;
    Ok(state.started(Work::CreateVm, operation))
}

async fn report(machine: &Machine, vm: &Value) -> Result<Progress> {
    let mut report = Report::default();
    (report.native_id, report.node_provider_id) = (text(vm, "/properties/vmId"), Some(machine.id.of_node()));
    (report.instance_type, report.image) =
        (text(vm, "/properties/hardwareProfile/vmSize"), vm.pointer(IMAGE).and_then(image::spell));
    report.zone = text(vm, "/location").zip(text(vm, "/zones/0")).map(|(location, zone)| format!("{location}-{zone}"));
    report.owned = machine.owned().await?;
    Ok(Progress::Made(report.into()))
}
