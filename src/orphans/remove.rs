//! Removes an orphan. Each of these can be repeated, and what is still there is found again by the next sweep.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use kube::ResourceExt;
use machineops_crds::{Host, MachineOperation, Management, OperationPhase, keys};
use machineops_provider_sdk::{Action, Progress, SecretString, StepRequest, Target};

use super::find::check_still_unowned;
use crate::allocation;
use crate::bootstrap::token;
use crate::engine::providers::{self, Turn};
use crate::engine::{Context, api};

pub enum Removal {
    Claim(Arc<Host>),
    /// That of the operation with this UID.
    Token(String),
    /// The target is named for the allocation's ID.
    Instance {
        provider: String,
        target: Box<Target>,
    },
    Media {
        host: String,
        provider: String,
        url: SecretString,
    },
}

pub async fn remove(ctx: &Context, removal: &Removal) -> Result<()> {
    match removal {
        Removal::Token(operation_uid) => token::revoke(ctx, operation_uid).await,
        Removal::Claim(host) => {
            check_still_unowned(ctx, host.claim_id().unwrap_or_default()).await?;
            let why = "its allocation vanished, and it may still be running. Its disk was not erased".to_owned();
            api::update(&ctx.api(), &**host, &allocation::unclaim(host, Some(why))).await.map(drop)
        }
        Removal::Instance { provider, target } => {
            let turn = ctx.providers.turn(provider, *target.clone()).await?;
            check_still_unowned(ctx, &target.name).await?;
            run(ctx, &turn, StepRequest::new(Action::Release, turn.target.clone(), format!("orphan-{}", target.name)))
                .await
        }
        Removal::Media { host, provider, url } => {
            let host = ctx.api::<Host>().get(host).await?;
            let uid = host.uid().unwrap_or_default();
            // No operation can start while this is held.
            let _alone = ctx.admissions.acquire(&uid).await;
            let operations = api::labelled::<MachineOperation>(&ctx.api(), keys::HOST_UID, &uid).await?;
            let is_idle = operations.iter().all(|it| it.phase() != OperationPhase::InProgress);
            ensure!(is_idle && host.spec.management == Management::Managed, "its Host is busy, or no longer Managed");
            let turn = providers::turn(ctx, provider, &host).await?;
            let mut request = StepRequest::new(Action::DetachInstaller, turn.target.clone(), format!("orphan-{uid}"));
            request.installer_url = Some(url.clone());
            run(ctx, &turn, request).await
        }
    }
}

async fn run(ctx: &Context, turn: &Turn, request: StepRequest) -> Result<()> {
    let to_end = async {
        let mut progress = ctx.providers.in_time(&turn.name, "begin", turn.provider.begin(&request)).await?;
        while let Progress::Running { checkpoint, poll_after, .. } = progress {
            tokio::time::sleep(poll_after.unwrap_or_default().max(Duration::from_millis(500))).await;
            progress = ctx.providers.in_time(&turn.name, "poll", turn.provider.poll(&request, &checkpoint)).await?;
        }
        Ok(())
    };
    tokio::time::timeout(ctx.options.timing.step_timeout, to_end).await?
}
