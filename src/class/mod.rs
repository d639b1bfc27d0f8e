//! The MachineClass controller: says whether a class can be used, and what it offers.

mod cloud_offering;
mod inputs;
pub mod offering;
mod status;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use machineops_crds::{Failure, MachineClass, MachineClassStatus, Offering};
use machineops_provider_sdk::{Advice, ClassRequest, reason};

pub use self::cloud_offering::for_provider;
pub use self::inputs::{Resolved, installed_part, of_host, resolve, site};
pub use self::status::is_published;
use crate::configuration;
use crate::engine::calls::Call;
use crate::engine::{Context, api};

/// A pass goes through all the class's Hosts. Changes that come during the pause after it share the next one.
const PAUSE_FOR_EACH_HOST: Duration = Duration::from_micros(200);

pub type Answer = Result<Vec<Offering>, Failure>;

pub async fn reconcile(class: Arc<MachineClass>, ctx: Arc<Context>) -> Result<Action> {
    if !ctx.serves(class.site(), &class.spec.provider) {
        return Ok(Action::await_change());
    }
    let (timing, now) = (ctx.options.timing, Timestamp::now());
    let mut pause = Duration::ZERO;
    let status = match api::split(resolve(&ctx, &class, &class.spec.configuration_ref).await)? {
        Err(fault) if fault.reason == configuration::PENDING => return Ok(Action::requeue(timing.allocation_recheck)),
        Err(fault) => {
            ctx.class_schedule.forget(&class.name_any());
            status::not_ready(&class, &fault, now)
        }
        Ok(resolved) => match &resolved.hosts {
            Some(hosts) => {
                pause = PAUSE_FOR_EACH_HOST.mul_f64(hosts.len() as f64);
                status::resolved(&class, &resolved, offering::of_free_hosts(hosts), now)
            }
            None => return ask_provider(&ctx, &class, &resolved).await,
        },
    };
    store(&ctx, &class, status).await?;
    tokio::time::sleep(pause).await;
    Ok(Action::requeue(timing.class_refresh.max(timing.class_min_requeue)))
}

async fn ask_provider(ctx: &Arc<Context>, class: &MachineClass, resolved: &Resolved) -> Result<Action> {
    let (name, timing, now) = (class.name_any(), ctx.options.timing, Timestamp::now());
    let question = format!("{:?} {:?}", class.uid(), status::inputs(class, resolved));
    match ctx.class_calls.state(&name, &question) {
        Call::Running => {}
        Call::Ended(answer) => {
            let status = status::answered(class, resolved, &answer, now);
            let expiry = status::next_expiry(&status, answer.is_ok(), now);
            let longest = expiry.map_or(timing.class_refresh, |expiry| expiry.min(timing.class_refresh));
            store(ctx, class, status).await?;
            ctx.class_calls.forget(&name);
            let stands = answer.err().is_none_or(|fault| fault.reason == status::REJECTED);
            let waits = timing.class_min_requeue..=longest;
            return Ok(Action::requeue(ctx.class_schedule.record(&name, question, stands, waits)));
        }
        Call::Idle => {
            if let Some(wait) = ctx.class_schedule.wait(&name, &question).filter(|wait| !wait.is_zero()) {
                return Ok(Action::requeue(wait));
            }
            let ask = offerings(ctx.clone(), class.spec.provider.clone(), request(class, resolved));
            ctx.class_calls.start(name, question, |interrupted| interrupted.run_until_cancelled_owned(ask));
        }
    }
    Ok(Action::await_change())
}

pub fn request(class: &MachineClass, resolved: &Resolved) -> ClassRequest {
    let mut request = ClassRequest::default();
    (request.name, request.uid) = (class.name_any(), class.uid().unwrap_or_default());
    request.site = class.site().map(str::to_owned);
    request.config = resolved.provider_config.clone().map(|config| config.data).unwrap_or_default();
    request.credentials = resolved.credential.values.clone();
    request
}

async fn offerings(ctx: Arc<Context>, provider: String, request: ClassRequest) -> Answer {
    let ask = async {
        ctx.providers
            .in_time(&provider, "resolve_class", ctx.providers.capacity(&provider)?.resolve_class(&request))
            .await
    };
    let given = ask.await.map_err(|error| {
        let reason = match error.advice {
            Advice::GiveUp => status::REJECTED,
            _ if error.reason == reason::PLUGIN_UNAVAILABLE => reason::PLUGIN_UNAVAILABLE,
            _ => "ResolveFailed",
        };
        Failure::new(reason, error.message)
    })?;
    cloud_offering::from_provider(&given).map_err(|why| Failure::new("OfferingsInvalid", format!("{provider}: {why}")))
}

async fn store(ctx: &Context, class: &MachineClass, status: MachineClassStatus) -> Result<()> {
    ctx.store_status(class, status, MachineClass::conditions).await.map(drop)
}
