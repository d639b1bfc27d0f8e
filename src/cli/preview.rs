//! `--dry-run`: asks the operator what it would do, and shows the answer.

use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use machineops_crds::{
    LeavingPod, MachineAllocation, MachineOperationSpec, MachineReview, MachineReviewSpec, NameRef, Preview,
    ReleaseRequest, ReviewedOperation, ReviewedRelease, UidRef,
};
use serde_json::json;

use super::follow::Watch;
use super::output;
use super::terminal::{say, say_field, some_of};
use crate::engine::api;
use crate::operation::title;

const PREVIEW_TIME: Duration = Duration::from_secs(90);

pub fn of_operation(spec: &MachineOperationSpec) -> MachineReviewSpec {
    let MachineOperationSpec { operation_kind, machine_ref, host_ref, parameters, drain, .. } = spec.clone();
    let operation = ReviewedOperation { operation_kind, machine_ref, host_ref, parameters, drain };
    MachineReviewSpec { operation: Some(operation), ..MachineReviewSpec::default() }
}

/// With that of its spare, if it asks for one.
pub fn of_release(allocation: &MachineAllocation, request: ReleaseRequest) -> Vec<MachineReviewSpec> {
    let allocation_ref = NameRef { name: allocation.name_any() };
    let spare = MachineReviewSpec { spare_for: Some(allocation_ref.clone()), ..MachineReviewSpec::default() };
    let spare = request.spare.then_some(spare);
    let release = Some(ReviewedRelease { allocation_ref, request });
    [MachineReviewSpec { release, ..MachineReviewSpec::default() }].into_iter().chain(spare).collect()
}

/// `None` if no operator takes the question up within `patience`.
pub async fn ask(client: &Client, spec: MachineReviewSpec, patience: Duration) -> Result<Option<MachineReview>> {
    let reviews = Api::all(client.clone());
    let metadata = ObjectMeta { generate_name: Some("review-".to_owned()), ..ObjectMeta::default() };
    let review = reviews.create(&PostParams::default(), &MachineReview { metadata, spec, status: None }).await?;
    let mut watch = Watch::<MachineReview>::new(client, UidRef::to(&review));
    let answer = async {
        let deadline = tokio::time::Instant::now() + patience;
        let mut is_taken_up = false;
        loop {
            let state = tokio::select! {
                state = watch.next() => state?.context("the MachineReview was deleted")?,
                () = tokio::time::sleep_until(deadline), if !is_taken_up => return Ok(None),
            };
            match &state.status {
                Some(status) if status.done => return Ok(Some(state)),
                status => is_taken_up = status.is_some(),
            }
        }
    };
    let answer = answer.await;
    api::delete(&reviews, &review).await.and(answer)
}

/// Fails if any of them would be refused.
pub async fn run(client: &Client, questions: Vec<MachineReviewSpec>) -> Result<()> {
    let (mut answers, mut refusals) = (Vec::new(), Vec::new());
    for question in questions {
        let answer = ask(client, question, PREVIEW_TIME).await?;
        let answer = answer.context("no operator has answered: run `kubectl machine doctor`")?;
        let preview = answer.status.clone().and_then(|status| status.preview).unwrap_or_default();
        if !answers.is_empty() {
            say("");
        }
        show(&preview);
        refusals.extend(preview.refusal.map(|refusal| refusal.to_string()));
        answers.push(json!(answer));
    }
    match &answers[..] {
        [only] => output::object(only)?,
        _ => output::list(answers)?,
    }
    if !refusals.is_empty() {
        bail!("this would be refused. {}", refusals.join(". "));
    }
    say("");
    say("This was a dry run. Nothing was changed.");
    Ok(())
}

fn show(preview: &Preview) {
    let serial = preview.serial.as_ref().map(|serial| format!(", serial {serial}")).unwrap_or_default();
    let others = Some(&preview.equal_hosts).filter(|others| !others.is_empty());
    let host = preview.host.iter().map(|host| format!("{host}{serial}"));
    say_field("Host", host.chain(others.map(|others| format!("or, as likely, {}", some_of(others)))));
    say_field("Instance", &preview.instance);
    say_field("Node", &preview.node);
    say_field("Waits for", &preview.waits_for);
    if preview.steps.is_empty() {
        return say_field("Steps", (preview.refusal.is_none() && preview.waits_for.is_none()).then_some("none"));
    }
    let policy = preview.erase.and_then(|erase| erase.policy).filter(|_| preview.image_after.is_none());
    let disks = preview.disks.iter().map(|disk| match policy {
        Some(policy) => format!("{disk} (erase policy {policy:?})"),
        None => disk.clone(),
    });
    say_field("Erases", disks.chain(preview.disks.is_empty().then(|| "nothing".to_owned())));
    say_field("Image now", preview.image_before.as_ref());
    say_field("Image after", preview.image_after.as_ref());
    let drain = preview.drain.clone().unwrap_or_default();
    say_field(if drain.skip { "Cuts off" } else { "Evicts" }, preview.pods.iter().map(pod));
    let blocks = preview.pods.iter().filter_map(|pod| Some(format!("{}: {}", pod.name, pod.blocked_by.as_ref()?)));
    let mut blocks: Vec<_> = blocks.filter(|_| !drain.skip).collect();
    if !blocks.is_empty() {
        let then = if drain.force { "goes on all the same" } else { "fails, with the host untouched" };
        blocks.push(format!("If that lasts {}, the drain {then}.", drain.timeout.as_deref().unwrap_or("10m")));
    }
    say_field("Blocked", blocks);
    say_field("Steps", [preview.steps.iter().map(|step| title(*step)).collect::<Vec<_>>().join(", ")]);
}

fn pod(LeavingPod { name, unowned, .. }: &LeavingPod) -> String {
    if *unowned { format!("{name}, which nothing would start again") } else { name.clone() }
}
