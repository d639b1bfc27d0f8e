//! Plays the life of the Pods that are bound to the Node. No container runs.

use std::time::Duration;

use futures::{FutureExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;

/// Runs until an error. The next call lists all Pods again, so none is missed.
pub(super) async fn serve(client: &Client, node_name: &str) -> anyhow::Result<()> {
    let bound = watcher::Config::default().fields(&format!("spec.nodeName={node_name}"));
    let mut pods = std::pin::pin!(watcher(Api::<Pod>::all(client.clone()), bound).applied_objects());
    // Dropped with the kubelet, so a pod that is stopping when the power goes stays.
    let mut stopping = JoinSet::new();
    while let Some(pod) = pods.try_next().await? {
        let api = Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        if let Some(delay) = time_to_stop(&pod) {
            stopping.spawn(tokio::time::sleep(delay).then(async move |()| advance(&api, &pod).await));
            continue;
        }
        match advance(&api, &pod).await {
            // The Pod has changed, and the watch will bring the news.
            Err(kube::Error::Api(status)) if status.is_not_found() || status.is_conflict() => {}
            result => result?,
        }
    }
    Ok(())
}

/// The longest `preStop.sleep` of a Pod that is being deleted, within its grace period.
fn time_to_stop(pod: &Pod) -> Option<Duration> {
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let hook =
        containers.filter_map(|it| Some(it.lifecycle.as_ref()?.pre_stop.as_ref()?.sleep.as_ref()?.seconds)).max()?;
    Some(Duration::from_secs(hook.min(pod.metadata.deletion_grace_period_seconds?).try_into().ok()?))
}

async fn advance(api: &Api<Pod>, pod: &Pod) -> kube::Result<()> {
    match pod.metadata.deletion_grace_period_seconds {
        // Only finalizers keep it now.
        Some(0) => {}
        Some(_) => {
            let same_pod = Preconditions { uid: pod.uid(), resource_version: None };
            let params = DeleteParams::default().grace_period(0).preconditions(same_pod);
            api.delete(&pod.name_any(), &params).await?;
        }
        None if should_start(pod) => {
            let running = Patch::Strategic(json!({
                "metadata": {"resourceVersion": pod.resource_version()},
                "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
            }));
            api.patch_status(&pod.name_any(), &PatchParams::default(), &running).await?;
        }
        None => {}
    }
    Ok(())
}

fn should_start(pod: &Pod) -> bool {
    let Some(status) = &pod.status else { return true };
    let mut conditions = status.conditions.iter().flatten();
    !matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
        && !conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}
