//! Events. The recorder counts one that repeats instead of storing it again.

use anyhow::Result;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Client;
use kube::core::object::HasStatus;
use kube::runtime::events::{Event, EventType, Recorder};
use serde::Serialize;

use super::{Context, Kind, api, conditions};

const NOTE_BYTES: usize = 1024;

pub struct Events(Recorder);

impl Context {
    /// Stores the status, and tells of what that changes among the object's `conditions`.
    pub async fn store_status<K>(&self, object: &K, status: K::Status, conditions: fn(&K) -> &[Condition]) -> Result<K>
    where
        K: Kind + Serialize + HasStatus<Status: PartialEq>,
    {
        let stored = api::update_status(&self.api(), object, status).await?;
        self.events.tell_changes(&stored, conditions(object), conditions(&stored)).await;
        Ok(stored)
    }
}

impl Events {
    pub fn new(client: Client, reporter: &str) -> Self {
        Self(Recorder::new(client, reporter.into()))
    }

    pub async fn store(&self, object: &impl Kind, type_: EventType, reason: &str, note: &str) -> kube::Result<()> {
        let note = Some(conditions::cut(note, NOTE_BYTES).to_owned());
        let event = Event { type_, reason: reason.to_owned(), note, action: reason.to_owned(), secondary: None };
        self.0.publish(&event, &object.object_ref(&())).await
    }

    /// Logs the same words. An Event that cannot be stored is no reason to stop work on a host.
    pub async fn tell(&self, object: &impl Kind, type_: EventType, reason: &str, note: &str) {
        tracing::info!(reason, "{note}");
        if let Err(error) = self.store(object, type_, reason, note).await {
            tracing::warn!(%error, "cannot store an Event");
        }
    }

    /// Tells of each condition that has a new reason and something to say.
    async fn tell_changes(&self, object: &impl Kind, before: &[Condition], after: &[Condition]) {
        for condition in after.iter().filter(|condition| !condition.message.is_empty()) {
            if conditions::find(before, &condition.type_).is_none_or(|before| before.reason != condition.reason) {
                let type_ = if is_trouble(condition) { EventType::Warning } else { EventType::Normal };
                self.tell(object, type_, &condition.reason, &condition.message).await;
            }
        }
    }
}

fn is_trouble(condition: &Condition) -> bool {
    const USUAL_WAITS: [&str; 15] = [
        "Abandoning",
        "AwaitingAllocateOperation",
        "AwaitingSpare",
        "ClassInputsChanged",
        "DiscoveringHosts",
        "Fencing",
        "Joining",
        "Launching",
        "Pending",
        "Provisioning",
        "Rebooting",
        "Registered",
        "Releasing",
        "Scaling",
        "Updating",
    ];
    match (condition.type_.as_str(), condition.status.as_str()) {
        ("DeletionBlocked", status) => status == "True",
        ("Drifted" | "Synced", _) => false,
        (_, status) => status == "False" && !USUAL_WAITS.contains(&condition.reason.as_str()),
    }
}
