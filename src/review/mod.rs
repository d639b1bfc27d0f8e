//! The MachineReview controller: answers `--dry-run`, `doctor` and `orphans`. It writes nothing but the answer.

mod doctor;
mod rights;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use kube::runtime::controller::Action;
use machineops_crds::{
    Failure, Lifecycle, MachineAllocation, MachineAllocationSpec, MachineOperation, MachineOperationSpec,
    MachineReview, MachineReviewStatus, NameRef, Preview, Record, ReleaseRequest, ReviewedOperation, UidRef,
};

use crate::allocation::{self, Rehearsal};
use crate::engine::providers::cluster_error;
use crate::engine::{Context, api};
use crate::operation::{self, Subject};

const LIFE: Duration = Duration::from_secs(3600);
const MOST_EQUAL_HOSTS: usize = 1000;

pub async fn reconcile(cached: Arc<MachineReview>, ctx: Arc<Context>) -> Result<Action> {
    let reviews = ctx.api::<MachineReview>();
    let Some(mut review) = reviews.get_opt(&cached.name_any()).await? else { return Ok(Action::await_change()) };
    if review.creation_timestamp().is_some_and(|created| created.0 + LIFE <= Timestamp::now()) {
        return api::delete(&reviews, &review).await.map(|()| Action::await_change());
    }
    let mut answer = MachineReviewStatus { done: true, ..MachineReviewStatus::default() };
    match review.spec.doctor.as_ref().or(review.spec.orphans.as_ref()) {
        _ if review.status.as_ref().is_some_and(|status| status.done) => return Ok(Action::requeue(LIFE)),
        Some(asked) if asked.site_name.is_some() && !ctx.serves_site(asked.site_name.as_deref()) => {
            return Ok(Action::requeue(LIFE));
        }
        Some(_) => {
            // Images may take minutes. Meanwhile the asker can tell a busy operator from an absent one.
            review = api::update_status(&reviews, &review, MachineReviewStatus::default()).await?;
            match review.spec.orphans {
                Some(_) => (answer.orphans, answer.findings) = crate::orphans::list(&ctx).await,
                None => answer.findings = doctor::examine(&ctx).await,
            }
        }
        None => match preview(&ctx, &review).await {
            Ok(None) => return Ok(Action::requeue(LIFE)),
            Ok(preview) => answer.preview = preview,
            Err(error) => {
                let error = cluster_error(error);
                answer.preview =
                    Some(Preview { refusal: Some(Failure::new(error.reason, error.message)), ..Preview::default() });
            }
        },
    }
    api::update_status(&reviews, &review, answer).await?;
    Ok(Action::requeue(LIFE))
}

/// `None` if it is another operator's to answer.
async fn preview(ctx: &Context, review: &MachineReview) -> Result<Option<Preview>> {
    let MachineReview { metadata: ObjectMeta { name, uid, creation_timestamp, .. }, spec, .. } = review.clone();
    let metadata = ObjectMeta { name, uid, creation_timestamp, ..ObjectMeta::default() };
    if let Some(ReviewedOperation { operation_kind, machine_ref, host_ref, parameters, drain }) = spec.operation {
        let spec = MachineOperationSpec {
            machine_ref,
            host_ref,
            parameters,
            drain,
            ..MachineOperationSpec::new(operation_kind)
        };
        let mut operation = MachineOperation { metadata, spec, status: None };
        let subject = Subject::of(ctx, &operation).await?;
        operation.spec.tenant = subject.tenant().map(str::to_owned);
        return if subject.is_served(ctx) {
            operation::preview(ctx, &operation, subject).await.map(Some)
        } else {
            Ok(None)
        };
    }
    let allocation = match (spec.release, spec.spare_for) {
        (Some(release), _) => api::edited(&existing(ctx, &release.allocation_ref).await?, |allocation| {
            allocation.spec.lifecycle = Lifecycle::Released;
            // Its spare is a question of its own.
            ReleaseRequest { spare: false, ..release.request }.write(allocation);
        }),
        (None, Some(old)) => MachineAllocation { metadata, ..allocation::spare(&existing(ctx, &old).await?) },
        (None, None) => {
            let class_ref = UidRef { name: spec.allocate.unwrap_or_default().name, uid: None };
            MachineAllocation {
                metadata,
                spec: MachineAllocationSpec { class_ref, tenant: spec.tenant, ..Default::default() },
                status: None,
            }
        }
    };
    let Some(rehearsal) = allocation::rehearse(ctx, allocation, &review.uid().unwrap_or_default()).await? else {
        return Ok(None);
    };
    Ok(Some(match rehearsal {
        Rehearsal::Starts { mut operation, subject, mut equal_hosts } => {
            operation.metadata.creation_timestamp = review.creation_timestamp();
            equal_hosts.truncate(MOST_EQUAL_HOSTS);
            Preview { equal_hosts, ..operation::preview(ctx, &operation, *subject).await? }
        }
        Rehearsal::Refused(failure) => Preview { refusal: Some(failure), ..Preview::default() },
        Rehearsal::Waits(hold) => Preview { waits_for: Some(hold.to_string()), ..Preview::default() },
        Rehearsal::Closes => Preview::default(),
    }))
}

async fn existing(ctx: &Context, NameRef { name }: &NameRef) -> Result<MachineAllocation> {
    let missing = || Failure::new("InvalidRequest", format!("MachineAllocation {name} does not exist"));
    Ok(ctx.api().get_opt(name).await?.ok_or_else(missing)?)
}
