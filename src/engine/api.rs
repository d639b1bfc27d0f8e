//! Writes that hold only if the object is still as it was read, and that are not sent if they change nothing.

use anyhow::Result;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::object::HasStatus;
use kube::{Api, Resource, ResourceExt};
use machineops_crds::Failure;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Kind;

/// Changes metadata and spec from `current` to `wanted`.
///
/// It is a patch, so that fields which our types do not know, or which the cache dropped, stay as they are.
pub async fn update<K: Kind + Serialize>(api: &Api<K>, current: &K, wanted: &K) -> Result<K> {
    let mut patch = merge_patch(&serde_json::to_value(current)?, &serde_json::to_value(wanted)?);
    patch.remove("status");
    if patch.is_empty() {
        return Ok(current.clone());
    }
    let mut patch = Value::Object(patch);
    patch["metadata"]["resourceVersion"] = json!(current.resource_version());
    Ok(api.patch(&current.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await?)
}

/// Changes this very object, whatever else has happened to it, and never a later one of the same name.
pub async fn patch_same<K: Kind>(api: &Api<K>, object: &K, mut change: Value) -> Result<K> {
    change["metadata"]["uid"] = json!(object.uid());
    Ok(api.patch(&object.name_any(), &PatchParams::default(), &Patch::Merge(change)).await?)
}

pub async fn update_status<K>(api: &Api<K>, current: &K, status: K::Status) -> Result<K>
where
    K: Kind + Serialize + HasStatus<Status: PartialEq>,
{
    if current.status() == Some(&status) {
        return Ok(current.clone());
    }
    let mut wanted = current.clone();
    *wanted.status_mut() = Some(status);
    Ok(api.replace_status(&current.name_any(), &PostParams::default(), &wanted).await?)
}

/// Deletes this very object, never a later one of the same name.
pub async fn delete<K: Kind>(api: &Api<K>, object: &K) -> Result<()> {
    ignore_absent(api.delete(&object.name_any(), &only(object)).await)
}

/// Deletes it only if nothing has happened to it since it was read.
pub async fn delete_unchanged<K: Kind>(api: &Api<K>, object: &K) -> Result<()> {
    let as_read = Preconditions { uid: object.uid(), resource_version: object.resource_version() };
    ignore_absent(api.delete(&object.name_any(), &DeleteParams::default().preconditions(as_read)).await)
}

pub fn only(object: &impl Resource) -> DeleteParams {
    DeleteParams::default().preconditions(Preconditions { uid: object.uid(), resource_version: None })
}

pub fn ignore_absent<T>(result: kube::Result<T>) -> Result<()> {
    match result {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        other => Ok(other.map(drop)?),
    }
}

/// A live list.
pub async fn labelled<K: Kind>(api: &Api<K>, key: &str, value: &str) -> Result<Vec<K>> {
    Ok(api.list(&ListParams::default().labels(&format!("{key}={value}"))).await?.items)
}

pub async fn all<K: Kind>(api: &Api<K>) -> Result<Vec<K>> {
    Ok(api.list(&ListParams::default()).await?.items)
}

/// Parts a fault in the user's objects, which becomes the inner error, from one of the API server.
pub fn split<T>(result: Result<T>) -> Result<Result<T, Failure>> {
    result.map(Ok).or_else(|error| error.downcast().map(Err))
}

/// The facts behind a write were out of date. The pass starts over.
pub fn is_stale(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409 || is_gone(status))
}

/// One of our own objects was deleted under a write to it.
fn is_gone(status: &kube::core::Status) -> bool {
    status.is_not_found() && status.details.as_ref().is_some_and(|details| details.group == "machineops.dev")
}

/// A copy of `object` with one change.
pub fn edited<K: Clone>(object: &K, edit: impl FnOnce(&mut K)) -> K {
    let mut copy = object.clone();
    edit(&mut copy);
    copy
}

pub fn has_finalizer(object: &impl Resource, finalizer: &str) -> bool {
    object.finalizers().iter().any(|held| held == finalizer)
}

pub fn set_finalizer(object: &mut impl Resource, finalizer: &str, present: bool) {
    match (has_finalizer(object, finalizer), present) {
        // The API server refuses a new finalizer on an object that is being deleted.
        (false, true) if !is_deleting(object) => object.finalizers_mut().push(finalizer.to_owned()),
        (true, false) => object.finalizers_mut().retain(|held| held != finalizer),
        _ => {}
    }
}

pub fn label<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.labels().get(key).map(String::as_str)
}

pub fn is_deleting(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

/// The RFC 7386 patch between two objects.
fn merge_patch(old: &Value, new: &Value) -> Map<String, Value> {
    let members = |value: &Value| value.as_object().into_iter().flat_map(Map::keys).cloned().collect::<Vec<_>>();
    let changes = members(old).into_iter().chain(members(new)).filter_map(|key| {
        let change = match (&old[&key], &new[&key]) {
            (before, after) if before == after => return None,
            (before @ Value::Object(_), after @ Value::Object(_)) => Value::Object(merge_patch(before, after)),
            (_, after) => after.clone(),
        };
        Some((key, change))
    });
    changes.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let old = json!({"same": 1, "gone": 2, "map": {"same": 1, "edit": 1}, "list": [1, 2]});
        let new = json!({"same": 1, "new": {"a": 1}, "map": {"same": 1, "edit": 2}, "list": [1]});
        let want = json!({"gone": null, "new": {"a": 1}, "map": {"edit": 2}, "list": [1]});
        assert_eq!(Value::Object(merge_patch(&old, &new)), want);
        assert!(merge_patch(&old, &old).is_empty());
    }
}
