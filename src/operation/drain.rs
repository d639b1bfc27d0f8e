//! Which pods a drain moves, and how it asks.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{EvictParams, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use machineops_crds::LeavingPod;

use crate::engine::api;

const EVICTIONS_AT_ONCE: usize = 8;
const NAMED_PODS: usize = 5;

/// A DaemonSet's pod or a static one would only come back, and a finished one has nothing to lose.
pub fn must_leave(pod: &Pod) -> bool {
    let finished =
        matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"));
    let daemon = pod.owner_references().iter().any(|owner| owner.controller == Some(true) && owner.kind == "DaemonSet");
    !finished && !daemon && !pod.annotations().contains_key("kubernetes.io/config.mirror")
}

pub async fn pods_on(client: &Client, node: &str) -> Result<Vec<Pod>> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    Ok(Api::all(client.clone()).list(&on_node).await?.items)
}

fn full_name(pod: &Pod) -> String {
    format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())
}

pub fn describe(staying: &[&Pod], blocked: &[String]) -> String {
    let (count, names, what) = match blocked {
        [] => (staying.len(), staying.iter().map(|pod| full_name(pod)).collect(), "still stopping"),
        _ => (blocked.len(), blocked.to_vec(), "not evicted"),
    };
    let more = if count > NAMED_PODS { format!(", and {} more", count - NAMED_PODS) } else { String::new() };
    format!("pods {what}: {}{more}", names[..count.min(NAMED_PODS)].join(", "))
}

/// Returns why each pod that could not be evicted could not.
pub async fn evict(client: &Client, pods: Vec<Pod>) -> Result<Vec<String>> {
    let answers = ask_each(client, pods, false).await?;
    Ok(answers.into_iter().filter_map(|pod| Some(format!("{} ({})", pod.name, pod.blocked_by?))).collect())
}

/// The API server judges each eviction by itself, and carries none out.
pub async fn rehearse(client: &Client, pods: Vec<Pod>) -> Result<Vec<LeavingPod>> {
    ask_each(client, pods, true).await
}

async fn ask_each(client: &Client, pods: Vec<Pod>, dry_run: bool) -> Result<Vec<LeavingPod>> {
    let ask = |pod: Pod| {
        let client = client.clone();
        async move {
            let unowned = pod.owner_references().iter().all(|owner| owner.controller != Some(true));
            Ok(LeavingPod { name: full_name(&pod), blocked_by: evict_one(client, &pod, dry_run).await?, unowned })
        }
    };
    stream::iter(pods).map(ask).buffered(EVICTIONS_AT_ONCE).try_collect().await
}

async fn evict_one(client: Client, pod: &Pod, dry_run: bool) -> Result<Option<String>> {
    let pods = Api::<Pod>::namespaced(client, &pod.namespace().unwrap_or_default());
    // By UID: a StatefulSet's next pod has the same name, on another Node.
    let params =
        EvictParams { delete_options: Some(api::only(pod)), post_options: PostParams { dry_run, field_manager: None } };
    match pods.evict(&pod.name_any(), &params).await {
        Ok(_) => Ok(None),
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
        Err(kube::Error::Api(status)) => {
            // The cause names the budget. The message does not.
            let cause = status.details.iter().flat_map(|details| &details.causes).next();
            Ok(Some(cause.map_or(&status.message, |cause| &cause.message).clone()))
        }
        Err(error) => Err(error.into()),
    }
}

/// Returns why each pod that could not be deleted could not.
pub async fn force_delete(client: &Client, pods: Vec<Pod>) -> Result<Vec<String>> {
    let mut refusals = Vec::new();
    for pod in pods {
        let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
        match pods.delete(&pod.name_any(), &api::only(&pod).grace_period(0)).await {
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => {}
            Err(kube::Error::Api(status)) => refusals.push(format!("{} ({})", full_name(&pod), status.message)),
            other => drop(other?),
        }
    }
    Ok(refusals)
}
