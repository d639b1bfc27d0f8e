//! The endpoint that installers call. It keeps nothing: each call is checked against the live operation, and stored
//! there by compare-and-swap.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use axum::extract::rejection::JsonRejection;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{DiskRecord, DiskState, Host, HostStatus, MachineOperation, Record, TargetStatus, UsedDisks};
use machineops_install_protocol::{
    Caller, Event, NEXT_JOB_PATH, NextJob, REDEEM_PATH, REPORT_PATH, Redeem, Refusal, Report,
};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};

use super::{installer_calls, order, standby};
use crate::bootstrap::access;
use crate::engine::key::Purpose;
use crate::engine::{Context, api, conditions};
use crate::operation::{may_start_by_kexec, safety};

/// Room for the survey of a host with several hundred disks.
const MAX_BODY_BYTES: usize = 256 * 1024;
const CONFLICT_TRIES: usize = 5;
/// Well within the installer's patience for one request.
const LONGEST_HOLD: Duration = Duration::from_secs(10);

pub fn routes() -> Router<Arc<Context>> {
    Router::new()
        .route(
            REDEEM_PATH,
            post(|State(ctx): State<Arc<Context>>, body| async move { answer(body, |call| redeem(&ctx, call)).await }),
        )
        .route(
            REPORT_PATH,
            post(|State(ctx): State<Arc<Context>>, body| async move { answer(body, |call| report(&ctx, call)).await }),
        )
        .route(
            NEXT_JOB_PATH,
            post(
                |State(ctx): State<Arc<Context>>, body| async move { answer(body, |call| next_job(&ctx, call)).await },
            ),
        )
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
}

enum Denial {
    /// The installer must stop.
    Refused(String),
    /// It should call again.
    Unavailable(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Denial {
    fn from(error: E) -> Self {
        Self::Unavailable(error.into())
    }
}

async fn answer<T: Clone, F>(body: Result<Json<T>, JsonRejection>, handle: impl Fn(T) -> F) -> Response
where
    F: Future<Output = Result<Response, Denial>>,
{
    let refusal = |status: StatusCode, message| (status, Json(Refusal { message })).into_response();
    let call = match body {
        Ok(Json(call)) => call,
        Err(rejection) => return refusal(rejection.status(), rejection.body_text()),
    };
    for _ in 0..CONFLICT_TRIES {
        match handle(call.clone()).await {
            Ok(response) => return response,
            Err(Denial::Refused(message)) => return refusal(StatusCode::FORBIDDEN, message),
            Err(Denial::Unavailable(error)) if api::is_stale(&error) => {}
            Err(Denial::Unavailable(error)) => {
                tracing::warn!("cannot answer an installer: {error:#}");
                break;
            }
        }
    }
    StatusCode::SERVICE_UNAVAILABLE.into_response()
}

/// The caller's live operation, and the digest of its boot number.
async fn authenticate(ctx: &Context, caller: &Caller) -> Result<(MachineOperation, String), Denial> {
    let key = ctx.key()?;
    let holds_ticket = |operation: &MachineOperation| {
        key.accepts(Purpose::Ticket, &operation.uid().unwrap_or_default(), caller.ticket.expose_secret())
    };
    let unknown = || Denial::Refused("no operation has this name and ticket".to_owned());
    // The cache goes first, so that a caller with no ticket costs the API server nothing.
    ctx.cache.operations.get(&caller.operation).filter(|cached| holds_ticket(cached)).ok_or_else(unknown)?;
    let operation = ctx.api().get_opt(&caller.operation).await?.filter(holds_ticket).ok_or_else(unknown)?;
    Ok((operation, hex::encode(Sha256::digest(caller.boot.expose_secret()))))
}

async fn erasable_host(
    ctx: &Context,
    operation: &MachineOperation,
    target: &TargetStatus,
) -> anyhow::Result<Result<Host, String>> {
    Ok(safety::live_host(ctx, operation, target).await?.map_err(|failure| failure.message))
}

async fn store(
    ctx: &Context,
    operation: &MachineOperation,
    edit: impl FnOnce(&mut TargetStatus),
) -> anyhow::Result<()> {
    let mut status = operation.status.clone().unwrap_or_default();
    status.targets.first_mut().map(edit).context("the operation has not started")?;
    api::update_status(&ctx.api(), operation, status).await.map(drop)
}

async fn next_job(ctx: &Context, call: NextJob) -> Result<Response, Denial> {
    Ok(Json(standby::next_job(ctx, &call).await?.map_err(Denial::Refused)?).into_response())
}

async fn redeem(ctx: &Context, call: Redeem) -> Result<Response, Denial> {
    let (operation, boot) = authenticate(ctx, &call.caller).await?;
    let target = installer_calls::open_target(&operation).map_err(Denial::Refused)?;
    let accepted = erasable_host(ctx, &operation, target)
        .await?
        .and_then(|host| Ok((host, installer_calls::redeem(target, &boot, &call.machine, Timestamp::now())?)));
    let (host, mut install) = match accepted {
        Ok(accepted) => accepted,
        Err(why) => {
            store(ctx, &operation, |target| target.refused_boot = conditions::message(&why)).await?;
            return Err(Denial::Refused(why));
        }
    };
    let order = match api::split(order::compose(ctx, &operation, &target.input, &host, &call.survey).await) {
        Ok(order) => order,
        Err(error) => {
            // Otherwise the operation would end as if the installer had never called.
            let why = conditions::message(&format!("the installer called, but its order cannot be made: {error:#}"));
            store(ctx, &operation, |target| target.refused_boot = why).await?;
            return Err(error.into());
        }
    };
    let survey = Some(installer_calls::store_survey(&call.survey));
    let mut status = HostStatus { survey, ..host.status.clone().unwrap_or_default() };
    // It waits no more.
    status.ssh.iter_mut().for_each(|ssh| ssh.installer_seen_at = None);
    api::update_status(&ctx.api(), &host, status).await?;
    install.failure = order.as_ref().err().cloned();
    store(ctx, &operation, |target| target.install = Some(install)).await?;
    Ok(Json(order.map_err(|failure| Denial::Refused(failure.message))?).into_response())
}

async fn report(ctx: &Context, call: Report) -> Result<Response, Denial> {
    let (operation, boot) = authenticate(ctx, &call.caller).await?;
    let install = installer_calls::report(&operation, &boot, &call, Timestamp::now()).map_err(Denial::Refused)?;
    let installs = operation.spec.operation_kind.installs();
    let disk_state = match call.event {
        Event::DiskChosen(_) => Some(if installs { DiskState::Written } else { DiskState::Erasing }),
        Event::Done if !installs && install.done => Some(DiskState::Erased),
        _ => None,
    };
    // The Host's record goes first: once the installer has its answer it writes, and a release must then know.
    if let (Some(state), Some(disk), Ok(target)) = (disk_state, &install.disk, installer_calls::open_target(&operation))
    {
        let host = erasable_host(ctx, &operation, target).await?.map_err(Denial::Refused)?;
        let (policy, at) = (target.input.erase_policy(), install.last_report_at.clone());
        let record = DiskRecord { state, policy, operation: operation.name_any(), at };
        let mut used = UsedDisks::read(&host)?.unwrap_or_default();
        host.status.iter().flat_map(|status| &status.survey).for_each(|survey| used.add(survey));
        let mut wanted = api::edited(&host, |host| {
            disk.write(host);
            record.write(host);
            match state {
                DiskState::Erased => {
                    host.annotations_mut().remove(UsedDisks::KEY);
                    crate::tenant::note_erase(host, target.input.erase);
                }
                _ => used.write(host),
            }
        });
        access::pin_new_key(ctx, &operation, &mut wanted).await?;
        api::update(&ctx.api(), &host, &wanted).await?;
    }
    store(ctx, &operation, |target| target.install = Some(install)).await?;
    let is_put_off =
        call.event == Event::DoneWithKexec && timeout(LONGEST_HOLD, leave_to_start(ctx, &operation)).await.is_err();
    Ok(if is_put_off { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::NO_CONTENT }.into_response())
}

/// The answer is the installer's cue to start the new system.
async fn leave_to_start(ctx: &Context, operation: &MachineOperation) {
    let is_given = |it: &MachineOperation| it.uid() == operation.uid() && it.target().is_some_and(may_start_by_kexec);
    while !ctx.cache.operations.get(&operation.name_any()).is_some_and(|cached| is_given(&cached)) {
        sleep(Duration::from_millis(50)).await;
    }
}
