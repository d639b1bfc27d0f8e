//! The checkpoint of every action.

use std::time::{Duration, SystemTime};

use machineops_provider_sdk::{Checkpoint, Progress, ProviderError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Result;
use crate::arm::{Arm, Operation, Outcome};

/// After an operation has failed in a way that another try may mend.
pub const PAUSE: Duration = Duration::from_secs(15);

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct State {
    /// The VM to create, without its user data.
    pub vm: Value,
    /// The network interface that an allocation creates first.
    pub nic: Option<Value>,
    /// The `vmId` of the one that a replace deletes.
    pub old_vm: Option<String>,
    pub pending: Option<(Work, Operation)>,
    pub is_created: bool,
    /// Azure deletes no interface that a VM uses, so this proves that the VM is gone.
    pub is_nic_deleted: bool,
    pub absent_since: Option<SystemTime>,
    /// The reason and message for which an allocation is being taken back.
    pub undoing: Option<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Work {
    CreateNic,
    CreateVm,
    KeepAttachments,
    DeleteVm,
    DeleteNic,
    Power,
}

impl Work {
    fn title(self) -> &'static str {
        match self {
            Self::CreateNic => "Azure is creating the network interface",
            Self::CreateVm => "Azure is creating the VM",
            Self::KeepAttachments => "Azure is marking the VM's interfaces and data disks to be kept",
            Self::DeleteVm => "Azure is deleting the VM",
            Self::DeleteNic => "Azure is deleting the network interface",
            Self::Power => "Azure is switching the VM",
        }
    }
}

pub enum Settled {
    Not(Progress),
    Succeeded(Work),
    Failed(Work, ProviderError),
    Idle,
}

impl State {
    pub fn wait(&self, message: impl Into<String>, poll_after: Option<Duration>) -> Progress {
        Progress::Running { checkpoint: Checkpoint::from_json(self), poll_after, message: Some(message.into()) }
    }

    /// To be stored, and then carried on at once.
    pub fn noted(&self) -> Progress {
        Progress::Running { checkpoint: Checkpoint::from_json(self), poll_after: Some(Duration::ZERO), message: None }
    }

    pub fn started(mut self, work: Work, operation: Option<Operation>) -> Progress {
        let poll_after = operation.as_ref().and_then(|operation| operation.poll_after);
        (self.pending, self.absent_since) = (operation.map(|operation| (work, operation)), None);
        self.wait(work.title(), poll_after)
    }

    /// Looks at the pending operation, and forgets it once it has ended.
    pub async fn settle(&mut self, arm: &Arm) -> Result<Settled> {
        let Some((work, operation)) = self.pending.clone() else { return Ok(Settled::Idle) };
        let settled = match arm.outcome(&operation).await? {
            Outcome::Running(poll_after) => return Ok(Settled::Not(self.wait(work.title(), poll_after))),
            Outcome::Succeeded => Settled::Succeeded(work),
            Outcome::Failed(error) => Settled::Failed(work, error),
            Outcome::Forgotten => Settled::Idle,
        };
        self.pending = None;
        Ok(settled)
    }
}
