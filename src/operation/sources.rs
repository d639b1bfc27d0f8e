//! Reads what an operation's frozen input is made from, beside its subject.

use std::sync::Arc;

use anyhow::{Result, bail};
use kube::api::DynamicObject;
use kube::{Api, ResourceExt, discovery};
use machineops_crds::{
    Authority, ConfigMapRef, ContentRef, Failure, Machine, MachineClass, MachineConfigurationVersion, MachineOperation,
    MachineOperationSpec, OperationKind, ProviderObject, ProviderObjectRef, Recipe, Record, Site, SiteAccess, Snapshot,
    Template, VersionRef,
};

use super::gates::{self, Gates};
use super::subject::Subject;
use super::{HostSetup, parameters};
use crate::bootstrap::recipe;
use crate::credential::{self, Credential};
use crate::engine::{Context, api};
use crate::{class, config_map, configuration};

/// A fault in one of these counts only once the operation's turn has come.
pub struct Sources {
    pub install: Result<Option<Install>, Failure>,
    pub host_setup: Result<HostSetup, Failure>,
    pub provider_object: Result<Option<ProviderObject>, Failure>,
    pub authority: Result<Option<Authority>, Failure>,
    pub script: Result<Option<ContentRef>, Failure>,
    pub gates: Result<Gates, Failure>,
}

/// What to put on the host.
#[derive(Clone, Default)]
pub struct Install {
    pub template: Template,
    pub configuration: Option<VersionRef>,
    pub recipe: Recipe,
    pub site: SiteAccess,
    pub class_revision: Option<String>,
    pub provider_config: Option<ContentRef>,
    /// If it was read for this operation, it must be fixed before the start.
    pub version: Option<MachineConfigurationVersion>,
}

pub async fn read(ctx: &Context, operation: &MachineOperation, subject: &Subject) -> Result<Sources> {
    let is_erase = operation.spec.operation_kind == OperationKind::HostErase;
    let class = match (&subject.allocation, &subject.host) {
        (Some(allocation), _) => ctx.api::<MachineClass>().get_opt(&allocation.spec.class_ref.name).await?,
        (None, Some(host)) if is_erase => class::of_host(ctx, host).as_deref().cloned(),
        (None, _) => None,
    };
    let mut sources = Sources {
        gates: gates::choose(operation, subject, class.as_ref(), &ctx.providers),
        install: Ok(None),
        host_setup: Ok(HostSetup::default()),
        provider_object: Ok(None),
        authority: Ok(None),
        script: Ok(None),
    };
    if operation.spec.operation_kind == OperationKind::HostExec && parameters::check(&operation.spec).is_ok() {
        sources.script = api::split(script(ctx, &operation.spec).await)?.map(Some);
    }
    if let Some(host) = subject.host.as_ref().filter(|_| operation.spec.operation_kind.changes_node()) {
        sources.host_setup = api::split(HostSetup::read(&ctx.home, host, subject.allocation.as_ref()).await)?;
    }
    if let Some(host) = subject.host.as_ref().filter(|_| is_erase) {
        sources.host_setup = Ok(HostSetup::by_class(host, class.as_ref()).thorough());
    }
    let Some(machine) = &subject.machine else { return Ok(sources) };
    if operation.spec.operation_kind.installs() {
        sources.install = api::split(install(ctx, operation, subject, machine).await)?.map(Some);
    }
    if let Some(instance) = subject.instance() {
        let found = authority(ctx, machine.site(), &instance.provider).await;
        sources.authority = api::split(found)?.map(|(authority, _)| Some(authority));
        if let Some(reference) = &instance.machine_ref {
            sources.provider_object = api::split(provider_object(ctx, &instance.provider, reference).await)?.map(Some);
        }
    }
    Ok(sources)
}

async fn script(ctx: &Context, spec: &MachineOperationSpec) -> Result<ContentRef> {
    let name = spec.parameter(MachineOperationSpec::CONFIG_MAP).unwrap_or_default().to_owned();
    let content = config_map::read(ctx, &ConfigMapRef { namespace: None, name: name.clone() }, "Script").await?;
    let key = parameters::script_key(spec);
    if !content.data.contains_key(key) {
        let keys = content.data.keys().cloned().collect::<Vec<_>>().join(", ");
        bail!(Failure::new("ScriptInvalid", format!("ConfigMap {name} has no key {key:.64?}: name one of {keys}")));
    }
    Ok(content.reference)
}

pub async fn authority(ctx: &Context, site: Option<&str>, provider: &str) -> Result<(Authority, Credential)> {
    let credential = credential::find(ctx, site, provider).await?;
    let site_uid = match site {
        Some(name) => ctx.api::<Site>().get_opt(name).await?.and_then(|site| site.uid()),
        None => None,
    };
    Ok((Authority { site_uid, credential: credential.reference.clone() }, credential))
}

/// The first install is the snapshot's. A replace takes the class as it stands, with the Machine's own configuration
/// if it names one.
async fn install(ctx: &Context, operation: &MachineOperation, subject: &Subject, machine: &Machine) -> Result<Install> {
    let snapshot = subject.allocation.as_ref().map(Snapshot::read).transpose().map_err(Failure::from)?.flatten();
    let mut install = snapshot.clone().map_or_else(Install::default, |snapshot| Install {
        template: snapshot.template,
        configuration: Some(snapshot.configuration),
        recipe: snapshot.recipe,
        class_revision: Some(snapshot.class_revision),
        provider_config: snapshot.provider_config,
        ..Install::default()
    });
    let site = class::site(ctx, machine.site()).await?.map(|site| site.spec).unwrap_or_default();
    install.site = site.access;
    if let Some(snapshot) = snapshot.as_ref().filter(|_| operation.spec.operation_kind == OperationKind::HostAllocate) {
        install.template.host.image = snapshot.host_image.clone();
        return Ok(install);
    }
    let own = operation.spec.configuration_ref.clone().or(machine.spec.configuration_ref.clone());
    if let Some((allocation, snapshot)) = subject.allocation.as_ref().zip(snapshot.as_ref())
        && let Some(class) = ctx.api::<MachineClass>().get_opt(&allocation.spec.class_ref.name).await?
        && class.spec.provider == snapshot.provider
    {
        let mut resolved = class::resolve(ctx, &class, own.as_ref().unwrap_or(&class.spec.configuration_ref)).await?;
        recipe::add_layer(ctx, &mut resolved.recipe, allocation.spec.user_data.as_ref()).await?;
        (install.recipe, install.class_revision) = (resolved.recipe, Some(resolved.revision));
        install.provider_config = resolved.provider_config.map(|config| config.reference);
        install.take(resolved.version);
        return Ok(install);
    }
    let selected = || configuration::selecting(ctx.cache.configurations.all().iter().map(Arc::as_ref), machine);
    if let Some(reference) = own.or_else(selected) {
        install.take(configuration::find(ctx, &reference).await?);
    }
    if snapshot.is_none() {
        for layer in [site.user_data, install.template.user_data.clone()] {
            recipe::add_layer(ctx, &mut install.recipe, layer.as_ref()).await?;
        }
    }
    Ok(install)
}

impl Install {
    fn take(&mut self, version: MachineConfigurationVersion) {
        (self.template, self.configuration) =
            (version.spec.template.clone(), Some(configuration::reference_to(&version)));
        self.version = Some(version);
    }
}

async fn provider_object(ctx: &Context, provider: &str, reference: &ProviderObjectRef) -> Result<ProviderObject> {
    let ProviderObjectRef { api_group, kind, name } = reference.clone();
    let invalid =
        |why: &str| Failure::new("InvalidProviderRef", format!("host.external.machineRef names {kind} {name}, {why}"));
    let registered = ctx.providers.describe(provider).and_then(|description| description.machine_kind.clone());
    if registered != Some((api_group.clone(), kind.clone())) {
        bail!(invalid(&format!("but the provider {provider} does not use that kind of the group {api_group:?}")));
    }
    let resource = match discovery::group(&ctx.home, &api_group).await {
        Err(kube::Error::Discovery(_)) => None,
        group => group?.recommended_kind(&kind).filter(|(_, abilities)| abilities.scope == discovery::Scope::Cluster),
    };
    let (resource, _) = resource.ok_or_else(|| invalid("but the cluster has no such cluster-scoped kind"))?;
    let found = Api::<DynamicObject>::all_with(ctx.home.clone(), &resource).get_metadata_opt(&name).await?;
    let found = found.filter(|found| found.metadata.deletion_timestamp.is_none());
    let metadata = found.ok_or_else(|| invalid("which does not exist"))?.metadata;
    Ok(ProviderObject { uid: metadata.uid.unwrap_or_default(), generation: metadata.generation, api_group, kind, name })
}
