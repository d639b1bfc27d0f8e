//! Changes to an object that a person was shown. None reaches a later object of the same name.

use anyhow::{Context as _, Result, ensure};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::Value;

use crate::engine::{Kind, api};

pub async fn patch<K: Kind>(client: &Client, shown: &K, change: Value) -> Result<K> {
    api::patch_same(&Api::all(client.clone()), shown, change).await
}

/// Applies `change` to the object as it is now, and again if another write came first.
pub async fn edit<K: Kind + Serialize, T>(
    client: &Client,
    shown: &K,
    change: impl Fn(&mut K) -> Result<T>,
) -> Result<T> {
    let (objects, name) = (Api::<K>::all(client.clone()), shown.name_any());
    loop {
        let current = objects.get_opt(&name).await?.with_context(|| format!("{name} has just been deleted"))?;
        ensure!(current.uid() == shown.uid(), "another object has taken the name {name}");
        let mut wanted = current.clone();
        let outcome = change(&mut wanted)?;
        match api::update(&objects, &current, &wanted).await {
            Err(error) if api::is_stale(&error) => {}
            result => return result.map(|_| outcome),
        }
    }
}
