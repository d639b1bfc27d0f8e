//! The Machine controller: sums up a Machine's Node and operations in its status.

pub mod node;
mod status;

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::runtime::controller::Action;
use machineops_crds::{Machine, Template, keys};

use self::status::Facts;
use crate::configuration;
use crate::engine::cache::By;
use crate::engine::{Context, api};

pub async fn reconcile(machine: Arc<Machine>, ctx: Arc<Context>) -> Result<Action> {
    if !is_served(&ctx, &machine) {
        return Ok(Action::await_change());
    }
    let machine = with_rack(&ctx, machine).await?;
    let (name, provider_id) = (machine.name_any(), node::provider_id_of(&machine));
    let facts = Facts {
        machine: &machine,
        node: ctx.cache.nodes.get(&name).filter(|node| node::has_provider_id(node, provider_id.as_deref())),
        operations: ctx.cache.operations.among(&[By::Target(&name)], |operation| {
            operation.spec.machine_ref.as_ref().or(operation.target().and_then(|target| target.machine_ref.as_ref()))
                == Some(&name)
        }),
        next_template: next_template(&ctx, &machine),
        now: Timestamp::now(),
    };
    ctx.store_status(&*machine, status::status(&facts), Machine::conditions).await?;
    Ok(Action::await_change())
}

/// So that a selector can name a rack.
async fn with_rack(ctx: &Context, machine: Arc<Machine>) -> Result<Arc<Machine>> {
    let host = machine.spec.host.name.as_ref().and_then(|name| ctx.cache.hosts.get(name));
    let rack = host.as_deref().and_then(|host| api::label(host, keys::RACK));
    match rack.filter(|rack| !ctx.options.paused && Some(*rack) != api::label(&*machine, keys::RACK)) {
        None => Ok(machine),
        Some(rack) => {
            let wanted = api::edited(&*machine, |it| drop(it.labels_mut().insert(keys::RACK.into(), rack.into())));
            Ok(Arc::new(api::update(&ctx.api(), &*machine, &wanted).await?))
        }
    }
}

pub fn is_served(ctx: &Context, machine: &Machine) -> bool {
    let host = machine.spec.host.name.as_ref().and_then(|name| ctx.cache.hosts.get(name));
    match (machine.instance(), host) {
        (Some(instance), _) => ctx.serves(machine.site(), &instance.provider),
        (None, Some(host)) => ctx.serves_host(&host),
        (None, None) => ctx.serves_site(machine.site()),
    }
}

/// That of the configuration which a replace would install, as far as the caches know.
fn next_template(ctx: &Context, machine: &Machine) -> Option<Template> {
    let class = || Some(ctx.cache.classes.get(machine.labels().get(keys::CLASS)?)?.spec.configuration_ref.clone());
    let selected = || configuration::selecting(ctx.cache.configurations.all().iter().map(Arc::as_ref), machine);
    let reference = machine.spec.configuration_ref.clone().or_else(class).or_else(selected)?;
    Some(match reference.version {
        Some(number) => {
            ctx.cache.versions.get(&configuration::version_name(&reference.name, number))?.spec.template.clone()
        }
        None => ctx.cache.configurations.get(&reference.name)?.spec.template.clone(),
    })
}
