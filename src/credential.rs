//! The credential for a Site and a provider, and the controller that says whether each can be used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use anyhow::{Result, bail};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::controller::Action;
use kube::{Api, Client, ResourceExt};
use machineops_crds::{AuthMode, Failure, MachineOperationCredential, SecretRef, UidRef};
use machineops_provider_sdk::Credentials;
use machineops_provider_sdk::locks::lock;

use crate::engine::conditions::Conditions;
use crate::engine::{Context, api};
use crate::names::is_object_name;

/// Both are empty for the operator's own identity.
#[derive(Clone, Debug, Default)]
pub struct Credential {
    pub reference: Option<UidRef>,
    pub values: Credentials,
}

/// A Site needs exactly one. Without a Site, none means the operator's own identity.
pub async fn find(ctx: &Context, site: Option<&str>, provider: &str) -> Result<Credential> {
    let mut matches = api::all::<MachineOperationCredential>(&ctx.api()).await?;
    matches.retain(|it| it.spec.site_name.as_deref() == site && it.spec.provider == provider);
    let scope = format!("the provider {provider} and {}", site.map_or("no Site".into(), |site| format!("Site {site}")));
    let credential = match &matches[..] {
        [] if site.is_none() => return Ok(Credential::default()),
        [] => bail!(Failure::new("AuthNotFound", format!("no MachineOperationCredential is for {scope}: create one"))),
        [only] => only,
        several => {
            let names = several.iter().map(ResourceExt::name_any).collect::<Vec<_>>().join(", ");
            let message = format!("the MachineOperationCredentials {names} are all for {scope}: keep one");
            bail!(Failure::new("AuthAmbiguous", message));
        }
    };
    let values = match secret_name(credential, &ctx.options.credential_secret_namespace)? {
        Some(name) => secret(ctx, name).await?,
        None => Credentials::default(),
    };
    Ok(Credential { reference: Some(UidRef::to(credential)), values })
}

fn secret_name<'a>(credential: &'a MachineOperationCredential, allowed: &str) -> Result<Option<&'a str>, Failure> {
    let auth = &credential.spec.auth;
    let fault = |reason, why: &str| {
        Err(Failure::new(reason, format!("MachineOperationCredential {} {why}", credential.name_any())))
    };
    match (auth.mode, &auth.secret_ref) {
        (None, _) => fault("AuthInvalid", "needs auth.mode: WorkloadIdentity or ExternalPlugin"),
        (Some(AuthMode::WorkloadIdentity), _) => Ok(None),
        (_, Some(SecretRef { namespace: Some(namespace), name: Some(name) }))
            if is_object_name(namespace) && is_object_name(name) =>
        {
            match namespace == allowed {
                true => Ok(Some(name)),
                false => fault("AuthSecretForbidden", &format!("names a Secret outside {allowed}: move it there")),
            }
        }
        _ => fault("AuthInvalid", "needs a Secret's namespace and name in auth.secretRef"),
    }
}

/// The BMCs' Secrets, each read by name. Otherwise each poll would cost the API server a request.
#[derive(Default)]
pub struct KnownSecrets(Mutex<HashMap<String, Credentials>>);

impl KnownSecrets {
    pub fn forget(&self, name: &str) {
        lock(&self.0).remove(name);
    }
}

pub async fn secret(ctx: &Context, name: &str) -> Result<Credentials> {
    secret_in(&ctx.home, &ctx.options.credential_secret_namespace, name).await
}

/// It is read again unless the watch shows the very version that was last read.
pub async fn known_secret(ctx: &Context, name: &str) -> Result<Credentials> {
    let watched = ctx.cache.secrets.get(name).map(|secret| version_of(&*secret));
    let known = lock(&ctx.known_secrets.0).get(name).filter(|it| Some(&it.version) == watched.as_ref()).cloned();
    if let Some(known) = known {
        return Ok(known);
    }
    let read = secret(ctx, name).await?;
    lock(&ctx.known_secrets.0).insert(name.to_owned(), read.clone());
    Ok(read)
}

fn version_of(secret: &impl ResourceExt) -> String {
    format!("{}/{}", secret.uid().unwrap_or_default(), secret.resource_version().unwrap_or_default())
}

pub async fn secret_in(client: &Client, namespace: &str, name: &str) -> Result<Credentials> {
    let source = format!("Secret {namespace}/{name}");
    let Some(secret) = Api::<Secret>::namespaced(client.clone(), namespace).get_opt(name).await? else {
        bail!(Failure::new("AuthSecretNotFound", format!("{source} does not exist: create it, or correct the name")));
    };
    let text = |(key, value): (String, ByteString)| (key, String::from_utf8_lossy(&value.0).as_ref().into());
    let version = version_of(&secret);
    Ok(Credentials { source, version, values: secret.data.into_iter().flatten().map(text).collect() })
}

pub async fn reconcile(cached: Arc<MachineOperationCredential>, ctx: Arc<Context>) -> Result<Action> {
    let (site, provider) = (cached.spec.site_name.as_deref(), &cached.spec.provider);
    if ctx.serves(site, provider) {
        let found = api::split(find(&ctx, site, provider).await)?;
        let mut status = cached.status.clone().unwrap_or_default();
        status.observed_generation = cached.metadata.generation;
        let mut conditions = Conditions::new(&mut status.conditions, cached.metadata.generation, Timestamp::now());
        match found {
            Ok(_) => conditions.set("Ready", true, "Resolved", ""),
            Err(fault) => conditions.set("Ready", false, &fault.reason, &fault.message),
        }
        api::update_status(&ctx.api(), &*cached, status).await?;
    }
    Ok(Action::await_change())
}
