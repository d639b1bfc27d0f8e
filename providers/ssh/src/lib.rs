//! Joins, repairs and reimages running Linux servers over SSH.
//!
//! Each call sends the Python modules in `remote/` and one request. Nothing is installed on the host for that.

mod address;
mod cloud_config;
mod connection;
mod inventory;
mod keys;
mod remote;
mod step;
mod uplink;

use machineops_provider_sdk::locks::lock;
use machineops_provider_sdk::{
    Access, Action, Checkpoint, Connection, ConnectionKind, Depth, Description, Finding, Observation, OwnedResource,
    Progress, Provider, ProviderError, SshConnection, StepRequest, Target, Verdict, async_trait,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::inventory::Facts;
use crate::remote::Remote;
use crate::step::State;

type Result<T, E = ProviderError> = std::result::Result<T, E>;

#[derive(Default)]
pub struct Ssh {
    remote: Remote,
}

fn way(target: &Target) -> Result<&SshConnection> {
    match &target.connection {
        Connection::Ssh(way) => Ok(way),
        _ => Err(ProviderError::invalid(format!("Host {} has no spec.ssh", target.name))),
    }
}

impl Ssh {
    /// For a request that changes nothing.
    async fn read<T: DeserializeOwned>(&self, target: &Target, request: Value) -> Result<T> {
        self.remote.ask(way(target)?, request).await.map_err(ProviderError::of_a_read)
    }

    async fn can_do(&self, target: &Target, actions: impl IntoIterator<Item = Action>) -> Result<()> {
        let actions = actions.into_iter().map(step::name).collect::<Result<Vec<_>>>()?;
        self.read(target, json!({"ask": "preflight", "actions": actions})).await
    }

    async fn state(&self, request: &StepRequest) -> Result<State> {
        self.read(&request.target, json!({"ask": "state", "id": request.step_id})).await
    }
}

#[async_trait]
impl Provider for Ssh {
    fn describe(&self) -> Description {
        Description::new("SSH", ConnectionKind::Ssh, step::ACTIONS.map(|(action, _)| action))
    }

    async fn inventory(&self, target: &Target, depth: Depth) -> Result<Observation> {
        let facts: Facts = self.read(target, json!({"ask": "facts", "full": depth == Depth::Full})).await?;
        let mut seen = facts.observation();
        seen.peer_fingerprint =
            way(target)?.server.host_key.as_deref().map(keys::host_key).transpose()?.as_ref().map(keys::line);
        Ok(seen)
    }

    async fn preflight(&self, target: &Target, steps: &[StepRequest]) -> Result<()> {
        self.can_do(target, steps.iter().map(|step| step.action)).await
    }

    async fn check(&self, target: &Target) -> Result<Vec<Finding>> {
        let mut findings = vec![Finding::new("SSH", Verdict::Works, "the key is accepted, and runs python3 as root")];
        for (topic, action, fine) in [
            ("join", Action::Join, "it has systemd, and belongs to no cluster"),
            ("kexec", Action::StageInstaller, "it can start the installer without a BMC"),
        ] {
            findings.push(match self.can_do(target, [action]).await {
                Ok(()) => Finding::new(topic, Verdict::Works, fine),
                // Each is only one of several ways to use the host.
                Err(error) => Finding::new(topic, Verdict::Warning, error.message),
            });
        }
        Ok(findings)
    }

    async fn access(&self, target: &Target, seed: &[u8; 32]) -> Result<Option<Access>> {
        let server = &way(target)?.server;
        keys::access(server, &*self.remote.keys.of(server).await?, seed).map(Some)
    }

    async fn begin(&self, request: &StepRequest) -> Result<Progress> {
        let state = match step::start(request)? {
            Some(step) => {
                self.remote
                    .ask(way(&request.target)?, json!({"ask": "start", "id": request.step_id, "step": step}))
                    .await?
            }
            None => match self.state(request).await? {
                State::Absent => return Ok(Progress::NeedsUserData),
                state => state,
            },
        };
        step::progress(request.action, state)
    }

    async fn poll(&self, request: &StepRequest, _: &Checkpoint) -> Result<Progress> {
        step::progress(request.action, self.state(request).await?)
    }

    async fn cancel(&self, request: &StepRequest, _: &Checkpoint) -> Result<Progress> {
        let stop = json!({"ask": "stop", "id": request.step_id});
        step::progress(request.action, self.remote.ask(way(&request.target)?, stop).await?)
    }

    async fn list_owned(&self, _: &Target, _: &str) -> Result<Vec<OwnedResource>> {
        Ok(Vec::new())
    }

    async fn close(&self) {
        self.remote.close();
    }
}
