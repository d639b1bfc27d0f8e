//! The objects that allocations are made for, of the kinds in `--allocation-consumer-kind`.

use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::core::{GroupVersionKind, PartialObjectMeta};
use kube::discovery::{self, Scope};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use machineops_crds::ConsumerRef;
use tokio::task::JoinSet;

use super::Context;

pub struct Consumers(Vec<ApiResource>);

pub enum Consumer {
    /// Its kind is not watched.
    Unknown,
    Absent,
    Found(Box<ObjectMeta>),
}

impl Consumers {
    pub async fn discover(client: &Client, kinds: &[GroupVersionKind]) -> Result<Self> {
        let mut found = Vec::new();
        for kind in kinds {
            let flag = format!("--allocation-consumer-kind {}/{}", kind.api_version(), kind.kind);
            let (resource, abilities) = discovery::pinned_kind(client, kind)
                .await
                .with_context(|| format!("the cluster does not serve {flag}: install its CRD first"))?;
            ensure!(abilities.scope == Scope::Cluster, "{flag} is namespaced: give a cluster-scoped kind");
            found.push(resource);
        }
        Ok(Self(found))
    }

    /// A live read.
    pub async fn find(&self, client: &Client, consumer: &ConsumerRef) -> Result<Consumer> {
        let Some(resource) = self.0.iter().find(|resource| is_of(consumer, resource)) else {
            return Ok(Consumer::Unknown);
        };
        // A list by name, since the name is the user's text and must not become a path.
        let name = consumer.name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let named = kube::api::ListParams::default().fields(&format!("metadata.name={name}"));
        let found = match Api::<DynamicObject>::all_with(client.clone(), resource).list_metadata(&named).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            listed => listed?.items.pop(),
        };
        Ok(found.map_or(Consumer::Absent, |found| Consumer::Found(found.metadata.into())))
    }
}

fn is_of(consumer: &ConsumerRef, resource: &ApiResource) -> bool {
    (&consumer.api_group, &consumer.kind) == (&resource.group, &resource.kind)
}

pub fn watch(ctx: &Arc<Context>, parts: &mut JoinSet<Result<()>>) {
    for resource in &ctx.consumers.0 {
        parts.spawn(follow(ctx.clone(), resource.clone()));
    }
}

async fn follow(ctx: Arc<Context>, resource: ApiResource) -> Result<()> {
    let api = Api::<PartialObjectMeta<DynamicObject>>::all_with(ctx.home.clone(), &resource);
    let mut events = std::pin::pin!(watcher(api, watcher::Config::default()).default_backoff());
    while let Some(event) = events.next().await {
        let name = match event {
            Ok(watcher::Event::Apply(object)) if object.metadata.deletion_timestamp.is_some() => object.metadata.name,
            Ok(watcher::Event::Delete(object)) => object.metadata.name,
            // Any of them may have gone while nothing watched.
            Ok(watcher::Event::InitDone) => None,
            Ok(_) => continue,
            Err(error) => {
                tracing::warn!(kind = resource.kind, %error, "the watch failed, and will start again");
                continue;
            }
        };
        ctx.cache.allocations.wake_each(|allocation| {
            let mut consumer = allocation.spec.consumer_ref.iter();
            consumer.any(|it| is_of(it, &resource) && name.as_ref().is_none_or(|name| *name == it.name))
        });
    }
    Ok(())
}
