//! Reads and checks what a class refers to, in a fixed order. The first fault is the class's.

use std::sync::Arc;

use anyhow::{Result, bail};
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use machineops_crds::{
    ConfigurationRef, ContentRef, Failure, Host, HostState, MachineClass, MachineConfigurationVersion, OnAllocate,
    Recipe, Site, UidRef, keys,
};
use machineops_provider_sdk::{Action, ConnectionKind};
use serde_json::json;

use crate::bootstrap::{recipe, settings};
use crate::config_map::{self, Content};
use crate::credential::{self, Credential};
use crate::engine::{Context, api};
use crate::{configuration, host, quantity};

/// A class whose inputs hold.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub site: Option<UidRef>,
    pub provider_config: Option<Content>,
    pub version: MachineConfigurationVersion,
    pub recipe: Recipe,
    pub credential: Credential,
    /// For a class of Hosts: every one that it selects, free or not, in name order.
    pub hosts: Option<Vec<Arc<Host>>>,
    /// An allocation takes a Host with the system that it has.
    pub joins: bool,
    pub revision: String,
}

/// Reads live. `configuration` is the class's own, unless a Machine names another.
pub async fn resolve(ctx: &Context, class: &MachineClass, configuration: &ConfigurationRef) -> Result<Resolved> {
    let site = site(ctx, class.site()).await?;
    let selector = selector(ctx, class)?;
    if let Some(memory) = class.spec.minimum.iter().flat_map(|it| &it.memory).find(|it| quantity::parse(it).is_none()) {
        bail!(Failure::new(
            "InvalidSpec",
            format!("minimum.memory is {:.64?}: give an amount such as 256Gi", memory.0)
        ));
    }
    let can = |action| ctx.providers.describe(&class.spec.provider).is_some_and(|it| it.actions.contains(&action));
    let (can_join, has_own_images) = (can(Action::Join), can(Action::Install) && !can(Action::AttachInstaller));
    let joins = selector.is_some() && class.spec.on_allocate.map_or(can_join, |way| way == OnAllocate::Join);
    let provider_config = provider_config(ctx, class).await?;
    let bootstrap = class.spec.bootstrap.clone().unwrap_or_default();
    let mut recipe = Recipe { agent_artifact: bootstrap.agent_artifact, ..Recipe::default() };
    if let Some(reference) = &bootstrap.files_ref {
        let files = config_map::read(ctx, reference, "BootstrapFiles").await?;
        if files.data.get("run").is_none_or(|script| script.trim().is_empty()) {
            let message = format!("ConfigMap {} needs a script under the key `run`", reference.name);
            bail!(Failure::new("BootstrapFilesInvalid", message));
        }
        recipe.bootstrap_files = Some(files.reference);
    }
    let version = configuration::find(ctx, configuration).await?;
    settings::check_format(&version.spec.template)?;
    settings::check_template(&version.spec.template, selector.is_some() && !joins && !has_own_images).map_err(
        |why| Failure::new("ConfigurationInvalid", format!("MachineConfiguration {}: {why}", configuration.name)),
    )?;
    let site_layer = site.as_ref().and_then(|site| site.spec.user_data.clone());
    for layer in [&site_layer, &version.spec.template.user_data, &class.spec.user_data] {
        recipe::add_layer(ctx, &mut recipe, layer.as_ref()).await?;
    }
    let credential = match selector {
        Some(_) => Credential::default(),
        None => credential::find(ctx, class.site(), &class.spec.provider).await?,
    };
    let mut resolved = Resolved {
        site: site.as_ref().map(UidRef::to),
        hosts: selector.map(|selector| selected(ctx, class, &selector, joins)),
        joins,
        provider_config,
        version,
        recipe,
        credential,
        revision: String::new(),
    };
    resolved.revision = revision(class, &resolved);
    Ok(resolved)
}

pub async fn site(ctx: &Context, name: Option<&str>) -> Result<Option<Site>> {
    let Some(name) = name else { return Ok(None) };
    match ctx.api::<Site>().get_opt(name).await? {
        None => bail!(Failure::new("SiteNotFound", format!("Site {name} does not exist: create it"))),
        Some(site) if api::is_deleting(&site) => {
            bail!(Failure::new("SiteDeleting", format!("Site {name} is being deleted")))
        }
        site => Ok(site),
    }
}

/// `None` for a provider that makes instances.
fn selector(ctx: &Context, class: &MachineClass) -> Result<Option<Selector>, Failure> {
    let name = &class.spec.provider;
    let provider = ctx.providers.get(name).map_err(|error| Failure::new(error.reason, error.message))?.describe();
    let invalid = |why: &str| Failure::new("HostSelectorInvalid", format!("spec.hostSelector {why}"));
    match (provider.connection == ConnectionKind::Instance, class.spec.host_selector.clone()) {
        (true, Some(_)) => Err(invalid(&format!("is for Hosts, which the provider {name} does not use: remove it"))),
        (true, None) => {
            ctx.providers.capacity(name).map(|_| None).map_err(|error| Failure::new(error.reason, error.message))
        }
        (false, None) => Err(invalid("is missing: say which Hosts to use")),
        (false, Some(given)) => given.try_into().map(Some).map_err(|why| invalid(&format!("cannot be read: {why}"))),
    }
}

async fn provider_config(ctx: &Context, class: &MachineClass) -> Result<Option<Content>> {
    let Some(reference) = &class.spec.provider_config_ref else { return Ok(None) };
    let (group, kind) = (reference.api_group.as_deref(), reference.kind.as_deref());
    if (group.unwrap_or(""), kind.unwrap_or("ConfigMap")) != ("", "ConfigMap") {
        bail!(Failure::new("ProviderConfigInvalid", "providerConfigRef must have the kind ConfigMap and no apiGroup"));
    }
    config_map::read(ctx, &reference.config_map, "ProviderConfig").await.map(Some)
}

fn selected(ctx: &Context, class: &MachineClass, selector: &Selector, joins: bool) -> Vec<Arc<Host>> {
    let mut hosts = ctx.cache.hosts.filter(|host| {
        selector.matches(host.labels())
            && ctx.serves_host(host)
            && host::suits(host, joins)
            && (host.state() != HostState::Available || is_fit_for(class, host))
            && class.site().zip(host.labels().get(keys::SITE)).is_none_or(|(wanted, own)| wanted == own)
            && ctx.providers.reaching(host).iter().any(|provider| provider.name == class.spec.provider)
    });
    hosts.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
    hosts
}

fn is_fit_for(class: &MachineClass, host: &Host) -> bool {
    let minimum = class.spec.minimum.clone().unwrap_or_default();
    let inventory = host.status.as_ref().and_then(|status| status.inventory.as_ref());
    let has_memory = |least| inventory.and_then(|it| it.memory_bytes).is_some_and(|bytes| bytes as f64 >= least);
    inventory.and_then(|it| it.cpu_threads) >= minimum.cpu_threads
        && minimum.memory.as_ref().and_then(quantity::parse).is_none_or(has_memory)
        && (class.spec.tenant.is_none() || host.spec.shared || host.spec.tenant == class.spec.tenant)
}

/// The class of its allocation. For a free Host, the first that selects it.
pub fn of_host(ctx: &Context, host: &Host) -> Option<Arc<MachineClass>> {
    if let Some(claim) = &host.spec.claim_ref {
        return ctx.cache.classes.get(&ctx.cache.allocations.get(&claim.name)?.spec.class_ref.name);
    }
    let selects =
        |class: &MachineClass| selector(ctx, class).ok().flatten().is_some_and(|it| it.matches(host.labels()));
    ctx.cache.classes.filter(selects).into_iter().min_by_key(|class| class.name_any())
}

/// Stored revisions are compared with this, so a change to its form makes every allocation drift.
fn revision(class: &MachineClass, resolved: &Resolved) -> String {
    let Resolved { recipe, provider_config, credential, version, .. } = resolved;
    let content = |reference: &ContentRef| reference.hash.clone();
    let mut inputs = json!([
        class.spec.provider,
        class.site(),
        provider_config.as_ref().map(|config| content(&config.reference)),
        recipe.bootstrap_files.as_ref().map(content),
        configuration::reference_to(version).hash,
        recipe.agent_artifact,
        recipe.flavor,
        recipe.values,
        recipe.cloud_configs.iter().map(content).collect::<Vec<_>>(),
    ]);
    if let Some((list, downloads)) = inputs.as_array_mut().zip(recipe.downloads.as_ref()) {
        list.push(json!(downloads));
    }
    let installed = config_map::hash(&inputs);
    let whole = config_map::hash(&(&installed, credential.reference.as_ref().map(|credential| &credential.name)));
    [installed_part(&installed), installed_part(&whole)].concat()
}

/// The half of a revision that leaves the credential out. A new credential is no reason for a pool to reinstall.
pub fn installed_part(revision: &str) -> &str {
    crate::engine::conditions::cut(revision, 32)
}
