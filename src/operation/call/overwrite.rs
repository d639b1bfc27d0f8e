//! A provider's own installer does not report that the old system is going, so the Host's records say so beforehand.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{DiskRecord, DiskState, Host, Record, SshPins};
use machineops_provider_sdk::{Action, Advice, Progress, ProviderError, StepRequest};
use serde_json::json;

use super::{Caller, StepCall};
use crate::bootstrap::access;
use crate::engine::providers::{Turn, cluster_error};
use crate::engine::{api, conditions};

impl Caller<'_> {
    pub(super) async fn send_with_records(
        &self,
        turn: &Turn,
        request: StepRequest,
        call: &StepCall,
    ) -> Result<Progress, ProviderError> {
        if *call != StepCall::Begin || !matches!(request.action, Action::Install | Action::Erase) {
            return self.send(turn, request, call).await;
        }
        let before = self.live_host().await?;
        self.note_overwrite(&before).await?;
        let reply = self.send(turn, request, call).await;
        if !self.target.unsure && reply.as_ref().is_err_and(|error| error.advice != Advice::Verify) {
            self.take_back(&before).await;
        }
        reply
    }

    async fn note_overwrite(&self, host: &Host) -> Result<(), ProviderError> {
        let state = if self.kind().installs() { DiskState::Written } else { DiskState::Erasing };
        let at = self.target.started_at.clone().unwrap_or(conditions::seconds(Timestamp::now()));
        let record =
            DiskRecord { state, policy: self.target.input.erase_policy(), operation: self.operation.name_any(), at };
        let mut wanted = api::edited(host, |host| record.write(host));
        access::pin_new_key(self.ctx, self.operation, &mut wanted).await.map_err(cluster_error)?;
        api::update(&self.ctx.api(), host, &wanted).await.map(drop).map_err(cluster_error)
    }

    /// The old system is still there. Otherwise its key would be refused, and a release would take it for ours.
    async fn take_back(&self, before: &Host) {
        let (name, old) = (before.name_any(), |key| before.annotations().get(key));
        let annotations = json!({DiskRecord::KEY: old(DiskRecord::KEY), SshPins::KEY: old(SshPins::KEY)});
        let patch = json!({"metadata": {"annotations": annotations}});
        if let Err(error) = api::patch_same(&self.ctx.api(), before, patch).await {
            tracing::warn!(host = name, %error, "the Host stays marked as overwritten, though the provider refused");
        }
    }
}
