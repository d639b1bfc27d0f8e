//! The MachineClass controller: says whether a class can be used, and what it has free.

mod decide;
pub mod offering;

use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use kube::runtime::controller::Action;
use machineops_crds::{
    ConfigurationRef, Failure, Host, MachineClass, MachineConfiguration, MachineConfigurationVersion, Site, Template,
    keys,
};

use crate::engine::{Context, api};

/// A class whose inputs hold.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub template: Template,
    /// Every Host that it selects, free or not, in name order.
    pub hosts: Vec<Arc<Host>>,
}

pub async fn reconcile(class: Arc<MachineClass>, ctx: Arc<Context>) -> Result<Action> {
    if !is_served(&ctx, &class) {
        return Ok(Action::await_change());
    }
    let resolved = resolve(&ctx, &class).await?;
    api::update_status(&ctx.api(), &*class, decide::status(&class, resolved.as_ref(), Timestamp::now())).await?;
    // Sites and versions are not watched, so a class that lacks one looks again sooner.
    let timing = ctx.options.timing;
    Ok(Action::requeue(if resolved.is_ok() { timing.class_refresh } else { timing.allocation_recheck }))
}

pub fn is_served(ctx: &Context, class: &MachineClass) -> bool {
    ctx.serves_provider(&class.spec.provider) && ctx.serves_site(class.spec.site_ref.as_ref().map(|site| &*site.name))
}

/// The outer error is the API server's. The inner one is the class's.
pub async fn resolve(ctx: &Context, class: &MachineClass) -> Result<Result<Resolved, Failure>> {
    let site = match &class.spec.site_ref {
        Some(site) => ctx.api::<Site>().get_opt(&site.name).await?,
        None => None,
    };
    let template = template(ctx, &class.spec.configuration_ref).await?;
    Ok(decide::check(class, site.as_ref(), &ctx.providers.names(), template)
        .map(|(template, selector)| Resolved { template, hosts: selected(ctx, class, &selector) }))
}

fn selected(ctx: &Context, class: &MachineClass, selector: &Selector) -> Vec<Arc<Host>> {
    let mut hosts = ctx.cache.hosts.filter(|host| {
        let sites = class.spec.site_ref.as_ref().zip(host.labels().get(keys::SITE));
        selector.matches(host.labels())
            && sites.is_none_or(|(wanted, own)| wanted.name == *own)
            && ctx.providers.reaching(host).iter().any(|provider| provider.name == class.spec.provider)
    });
    hosts.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    hosts
}

pub async fn template(ctx: &Context, reference: &ConfigurationRef) -> Result<Result<Template, Failure>> {
    let (what, template) = match reference.version {
        None => {
            let found = ctx.api::<MachineConfiguration>().get_opt(&reference.name).await?;
            (format!("MachineConfiguration {}", reference.name), found.map(|found| found.spec.template))
        }
        Some(version) => {
            let name = format!("{}-v{version}", reference.name);
            let found = ctx.api::<MachineConfigurationVersion>().get_opt(&name).await?;
            (format!("MachineConfigurationVersion {name}"), found.map(|found| found.spec.template))
        }
    };
    let missing = || {
        Failure::new("ConfigurationNotFound", format!("{what} does not exist: create it, or correct configurationRef"))
    };
    Ok(template.ok_or_else(missing))
}
