//! Calls to a hook's webhook, and to the provider of its job.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use machineops_crds::{FailurePolicy, Hook, HookJob, keys};
use machineops_provider_sdk::{Action, Connection, ExternalConnection, ProviderError, Target, reason};
use reqwest::StatusCode;

use super::{Caller, StepCall, step_id};
use crate::credential;
use crate::engine::api::label;
use crate::engine::providers::{Turn, cluster_error};
use crate::feedback::{self, Event, Receiver};

impl Caller<'_> {
    /// A hook that is set up wrongly is found before the Node is disturbed, even if it comes after.
    pub(super) async fn check_hooks(&self) -> Result<(), ProviderError> {
        let hooks =
            (0..self.target.steps.len()).filter_map(|position| Some((position, self.target.hook_at(position)?)));
        for (position, hook) in
            hooks.filter(|(_, hook)| hook.failure_policy != Some(FailurePolicy::Ignore)).collect::<Vec<_>>()
        {
            if let Some(webhook) = &hook.webhook {
                Receiver::new(self.ctx, &webhook.url, &webhook.secret_ref.name).await?;
            }
            if let Some(job) = &hook.job {
                let turn = self.job_turn(job).await?;
                let steps = [self.request(&turn, Action::RunJob, position, &StepCall::Begin).await?];
                self.ctx
                    .providers
                    .in_time(&turn.name, "preflight", turn.provider.preflight(&turn.target, &steps))
                    .await?;
            }
        }
        Ok(())
    }

    pub(super) fn hook_details(&self, hook: &Hook) -> BTreeMap<String, String> {
        let mut details = feedback::operation_details(self.operation, Some(self.target));
        details.extend([("hook".into(), hook.name.clone()), ("when".into(), format!("{:?}", hook.when))]);
        details
    }

    /// A hook may move a switch port, so the host must still be the operation's.
    async fn check_claim(&self) -> Result<(), ProviderError> {
        match self.target.host_ref {
            Some(_) => self.live_host().await.map(drop),
            None => Ok(()),
        }
    }

    pub(super) async fn webhook(&self) -> Result<(), ProviderError> {
        let found = self.target.current_hook().and_then(|hook| Some((hook, hook.webhook.as_ref()?)));
        let (hook, webhook) =
            found.ok_or_else(|| ProviderError::give_up("RequestBuildFailed", "the step has no hook"))?;
        self.check_claim().await?;
        let event = Event {
            id: step_id(self.operation, self.target.position().unwrap_or_default()),
            type_: format!("hook.{:?}", hook.when),
            subject: self.operation.name_any(),
            time: self.target.current().and_then(|step| step.started_at.as_ref()).map_or(Timestamp::now(), |at| at.0),
            data: self.hook_details(hook),
        };
        match Receiver::new(self.ctx, &webhook.url, &webhook.secret_ref.name).await?.send(&event).await? {
            StatusCode::ACCEPTED => {
                Err(ProviderError::retry(reason::BUSY, format!("the hook {} is at work", hook.name)))
            }
            _ => Ok(()),
        }
    }

    pub(super) async fn job_turn(&self, job: &HookJob) -> Result<Turn, ProviderError> {
        // A job that has begun must be watched to its end.
        if self.target.provider_operation.is_none() {
            self.check_claim().await?;
        }
        let host = self.target.host_ref.as_ref().and_then(|name| self.ctx.cache.hosts.get(name));
        let machine = self.target.machine_ref.as_ref().and_then(|name| self.ctx.cache.machines.get(name));
        let name = self.target.host_ref.clone().or(self.target.machine_ref.clone()).unwrap_or_default();
        let external =
            host.as_ref().and_then(|host| host.spec.external.clone()).filter(|it| it.provider == job.provider);
        let site = machine.as_deref().and_then(|it| it.site()).or(host.as_deref().and_then(|it| label(it, keys::SITE)));
        let mut connection = ExternalConnection::default();
        connection.id = job.limit.clone().or(external.map(|it| it.id)).unwrap_or(name.clone());
        connection.site = site.map(str::to_owned);
        let credential = credential::find(self.ctx, site, &job.provider).await.map_err(cluster_error)?;
        self.ctx
            .providers
            .turn(&job.provider, Target::new(name, Connection::External(connection), credential.values))
            .await
    }
}
