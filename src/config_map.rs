//! The immutable ConfigMaps that hold a provider's settings, bootstrap files and user data.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::core::PartialObjectMeta;
use kube::runtime::controller::Action;
use kube::{Api, ResourceExt};
use machineops_crds::{ConfigMapRef, ContentRef, Failure, MachineOperation, Step, keys};
use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::engine::{Context, api};

pub type Data = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Content {
    pub reference: ContentRef,
    pub data: Data,
}

pub fn hash(content: &impl Serialize) -> String {
    hex::encode(Sha256::digest(json!(content).to_string()))
}

fn config_maps(ctx: &Context) -> Api<ConfigMap> {
    Api::namespaced(ctx.home.clone(), &ctx.options.provider_config_namespace)
}

/// Each [`Failure`]'s reason starts with `role`.
pub async fn read(ctx: &Context, reference: &ConfigMapRef, role: &str) -> Result<Content> {
    let (allowed, name) = (&ctx.options.provider_config_namespace, &reference.name);
    let namespace = reference.namespace.as_ref().unwrap_or(allowed);
    let fault = |kind, why: &str| Failure::new(format!("{role}{kind}"), format!("ConfigMap {namespace}/{name} {why}"));
    if namespace != allowed {
        bail!(fault("Forbidden", &format!("is outside --provider-config-namespace: move it to {allowed}")));
    }
    let Some(map) = config_maps(ctx).get_opt(name).await?.filter(|map| !api::is_deleting(map)) else {
        bail!(fault("NotFound", "does not exist: create it, or correct the name"));
    };
    if map.immutable != Some(true) {
        bail!(fault("NotImmutable", "could change under an install: give it `immutable: true`"));
    }
    if map.binary_data.as_ref().is_some_and(|binary| !binary.is_empty()) {
        bail!(fault("Invalid", "has binaryData: use only UTF-8 text"));
    }
    let (uid, data) = (map.uid().unwrap_or_default(), map.data.unwrap_or_default());
    Ok(Content {
        reference: ContentRef { namespace: allowed.clone(), name: name.clone(), uid, hash: hash(&data) },
        data,
    })
}

async fn find_again(ctx: &Context, frozen: &ContentRef) -> Result<ConfigMap> {
    let found = config_maps(ctx).get_opt(&frozen.name).await?;
    let intact = found.filter(|map| hash(&map.data.clone().unwrap_or_default()) == frozen.hash);
    Ok(intact.ok_or_else(|| gone(frozen))?)
}

fn gone(ContentRef { namespace, name, .. }: &ContentRef) -> Failure {
    let message = format!("ConfigMap {namespace}/{name} was deleted or changed after it was chosen: restore it");
    Failure::new("RequestBuildFailed", message)
}

/// The data, if it is still what was chosen.
pub async fn read_again(ctx: &Context, frozen: &ContentRef) -> Result<Data> {
    Ok(find_again(ctx, frozen).await?.data.unwrap_or_default())
}

/// Keeps a ConfigMap from vanishing between an operation's drain and its install.
pub async fn protect(ctx: &Context, frozen: &ContentRef, operation: &MachineOperation) -> Result<()> {
    let (map, finalizer) = (find_again(ctx, frozen).await?, finalizer_of(operation));
    if api::has_finalizer(&map, &finalizer) {
        return Ok(());
    }
    if api::is_deleting(&map) {
        bail!(gone(frozen));
    }
    // A strategic patch adds to the list, so operations that start together do not conflict.
    let patch = json!({"metadata": {"uid": map.uid(), "finalizers": [finalizer]}});
    config_maps(ctx).patch_metadata(&frozen.name, &PatchParams::default(), &Patch::Strategic(patch)).await?;
    Ok(())
}

fn finalizer_of(operation: &MachineOperation) -> String {
    format!("{}{}", keys::INPUT_FINALIZER_PREFIX, operation.uid().unwrap_or_default())
}

pub fn is_needed_by(operation: &MachineOperation) -> bool {
    !operation.is_finished() && operation.target().is_none_or(|target| !target.has_started(Step::JoinNode))
}

/// Takes off the finalizers of operations that need the ConfigMap no more, or are gone.
pub async fn reconcile(map: Arc<PartialObjectMeta<ConfigMap>>, ctx: Arc<Context>) -> Result<Action> {
    let mut spent: Vec<_> = map.finalizers().iter().filter(|it| it.starts_with(keys::INPUT_FINALIZER_PREFIX)).collect();
    for operation in ctx.cache.operations.filter(is_needed_by) {
        spent.retain(|finalizer| **finalizer != finalizer_of(&operation));
    }
    // Another scope's operator may have seen an operation that this cache has not.
    let is_known = |finalizer: &&String| !ctx.cache.operations.filter(|it| finalizer_of(it) == **finalizer).is_empty();
    if !spent.iter().all(is_known) {
        for operation in api::all(&ctx.api()).await?.iter().filter(|operation| is_needed_by(operation)) {
            spent.retain(|finalizer| **finalizer != finalizer_of(operation));
        }
    }
    if !spent.is_empty() {
        let patch = Patch::Strategic(json!({"metadata": {"$deleteFromPrimitiveList/finalizers": spent}}));
        api::ignore_absent(config_maps(&ctx).patch_metadata(&map.name_any(), &PatchParams::default(), &patch).await)?;
    }
    Ok(Action::await_change())
}
