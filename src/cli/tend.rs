//! The commands for a host's running system.

use std::time::Duration;

use clap::Subcommand;
use machineops_crds::{MachineOperationSpec as Spec, OperationKind};

use super::flags::{DrainArguments, spell_duration};
use super::operate;
use crate::options;

#[derive(Subcommand)]
pub enum Command {
    /// Reboot a host from inside, over SSH, with no drain
    #[command(alias = "host-soft-reboot")]
    SoftReboot {
        #[command(flatten)]
        operation: operate::Arguments,
        /// If it is not back by then, power-cycle it through its BMC
        #[arg(long, value_name = "DURATION", value_parser = options::duration)]
        escalate_after: Option<Duration>,
    },
    /// Restart a Node's container runtime and kubelet, over SSH
    NodeReboot(operate::Arguments),
    /// Swap a Node's kubelet, over SSH. If the Node does not return, the old one is put back
    AgentUpgrade {
        #[command(flatten)]
        operation: operate::Arguments,
        /// Where the host finds the new kubelet
        #[arg(long, value_name = "URL")]
        download_url: String,
        /// Its digest
        #[arg(long, value_name = "HEX")]
        sha256: String,
    },
    /// Drain a Node and undo its join, over SSH. The Host stays allocated
    AgentReset {
        #[command(flatten)]
        operation: operate::Arguments,
        #[command(flatten)]
        drain: DrainArguments,
    },
    /// Run a script as root on a host, over SSH. The operator needs --enable-host-exec
    Exec {
        #[command(flatten)]
        operation: operate::Arguments,
        /// An immutable ConfigMap in the operator's namespace
        #[arg(long, value_name = "NAME")]
        config_map: String,
        /// The key that holds the script [default: run]
        #[arg(long)]
        key: Option<String>,
        /// Kill the script after this long [default: 10m]
        #[arg(long, value_name = "DURATION", value_parser = options::duration)]
        script_timeout: Option<Duration>,
    },
}

impl Command {
    pub fn into_operation(self) -> (operate::Arguments, Spec) {
        let with = |kind, given: &[(&str, Option<String>)]| Spec {
            parameters: given.iter().filter_map(|(name, value)| Some(((*name).to_owned(), value.clone()?))).collect(),
            ..Spec::new(kind)
        };
        match self {
            Self::SoftReboot { operation, escalate_after } => (
                operation,
                with(OperationKind::HostSoftReboot, &[(Spec::ESCALATE_AFTER, escalate_after.map(spell_duration))]),
            ),
            Self::NodeReboot(operation) => (operation, Spec::new(OperationKind::NodeReboot)),
            Self::AgentUpgrade { operation, download_url, sha256 } => {
                let given = [(Spec::DOWNLOAD_URL, Some(download_url)), (Spec::SHA256, Some(sha256))];
                (operation, with(OperationKind::AgentUpgrade, &given))
            }
            Self::AgentReset { operation, drain } => {
                (operation, Spec { drain: drain.spec(), ..Spec::new(OperationKind::AgentReset) })
            }
            Self::Exec { operation, config_map, key, script_timeout } => {
                let timeout = script_timeout.map(spell_duration);
                let given = [(Spec::CONFIG_MAP, Some(config_map)), (Spec::KEY, key), (Spec::TIMEOUT, timeout)];
                (operation, with(OperationKind::HostExec, &given))
            }
        }
    }
}
