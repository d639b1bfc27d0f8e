//! Each of the SDK's types, and its message.

use std::ops::Range;

use super::proto;
use super::proto::step_response::Outcome;
use super::wire::{Received, Wire, always_there, same_fields, same_variants};
use crate::*;

same_variants!(ConnectionKind: Instance, External, Redfish, Ssh);
same_variants!(PowerState: Unknown, On, Off);
same_variants!(Health: Ok, Warning, Critical);
same_variants!(Verdict: Works, Warning, Broken);
same_variants!(
    Action: PowerOn, PowerOff, Reboot, Allocate, Replace, CleanUp, Release, AttachInstaller, DetachInstaller, MountMedia,
    UnmountMedia, Install, Erase, Join, Leave, RestartNode, SoftReboot, UpgradeKubelet, RevertKubelet, Exec,
    StageInstaller, StartInstaller, UnstageInstaller, RunJob
);

same_fields!(Target, Target: name, connection, credentials, logins; shares_reading);
same_fields!(Credentials, Credentials: source, version, values);
same_fields!(
    InstanceConnection,
    InstanceConnection: provider_id, allocation_id, machine_uid, first_provider_id, machine_generation, site, object,
    installation
);
same_fields!(ProviderObject, ProviderObject: api_group, kind, name, uid, generation);
same_fields!(ExternalConnection, ExternalConnection: id, site);
same_fields!(RedfishConnection, RedfishConnection: url, system, trust, boot_target);
same_fields!(SshConnection, SshConnection: server, bastion);
same_fields!(SshServer, SshServer: address, username, host_key, credentials, key_name);
same_fields!(LoginRecord, LoginRecord: accepted, refused);
same_fields!(RefusedLogin, RefusedLogin: at, credentials);

same_fields!(ClassRequest, ClassRequest: name, uid, site, config, credentials, installation);
same_fields!(Instance, Instance: provider_id, allocation_id);
same_fields!(
    Offering,
    Offering: name, instance_type, zone, labels, spot, available, capacity, kube_reserved, system_reserved,
    eviction_threshold, price, observed_at, valid_until
);
same_fields!(Price, Price: currency, per_hour, source, observed_at);
same_fields!(PlanRequest, PlanRequest: allocation_name, allocation_id, host_name, config, offering, image);
same_fields!(Plan, Plan: provider_id, image, sets_node_provider_id);

same_fields!(Observation, Observation: identity, power, health, native_id, peer_fingerprint, inventory, system, logins);
same_fields!(
    Inventory,
    Inventory: manufacturer, model, serial, architecture, cpu_sockets, cpu_threads, memory_bytes, gpus, macs, disks,
    firmware, incomplete
);
same_fields!(Disk, Disk: serial, size_bytes);
same_fields!(Uplink, Uplink: macs, bond_mode, vlan, mtu, addresses, gateways, dns);
same_fields!(
    SystemDisk,
    SystemDisk: name, serial, wwn, model, by_path, size_bytes, sector_bytes, rotational, is_usable, holds_root, has_seed
);

same_fields!(
    StepRequest,
    StepRequest: action, target, step_id, operation, unsure, user_data, image, offering, config, unfinished, owned,
    installer_url, boot_files, download, script, was_joined, time_limit, image_checksum, erase_policy, erases_all_disks,
    job
);
same_fields!(Operation, Operation: name, uid, kind, parameters, created_at);
same_fields!(BootFiles, BootFiles: ca, kernel, initramfs, job, job_path, command_line);
same_fields!(Range<u64>, ByteRange: start, end);
same_fields!(Download, Download: url, authorization, proxy, no_proxy, ca_bundle);
same_fields!(Report, Report: provider_id, node_provider_id, native_id, instance_type, zone, image, owned);
same_fields!(OwnedResource, OwnedResource: id, native_id);
same_fields!(Output, Output: exit_code, stdout, stderr);
same_fields!(Finding, Finding: topic, verdict, message);
same_fields!(Access, Access: cloud_config, host_key);

impl Wire<String> for Checkpoint {
    fn send(self) -> String {
        self.0
    }

    fn receive(wire: String) -> Received<Self> {
        Ok(Self(wire))
    }
}

impl Wire<Option<proto::target::Connection>> for Connection {
    fn send(self) -> Option<proto::target::Connection> {
        use proto::target::Connection::*;
        Some(match self {
            Self::Instance(it) => Instance(it.send()),
            Self::External(it) => External(it.send()),
            Self::Redfish(it) => Redfish(it.send()),
            Self::Ssh(it) => Ssh((*it).send()),
        })
    }

    fn receive(wire: Option<proto::target::Connection>) -> Received<Self> {
        use proto::target::Connection::*;
        match wire.ok_or("the target has no connection")? {
            Instance(it) => Wire::receive(it).map(Self::Instance),
            External(it) => Wire::receive(it).map(Self::External),
            Redfish(it) => Wire::receive(it).map(Self::Redfish),
            Ssh(it) => Ok(Self::Ssh(SshConnection::receive(it)?.into())),
        }
    }
}

impl Wire<Option<proto::redfish_connection::Trust>> for Trust {
    fn send(self) -> Option<proto::redfish_connection::Trust> {
        use proto::redfish_connection::Trust::*;
        match self {
            Self::SystemRoots => None,
            Self::Fingerprint(it) => Some(Fingerprint(it)),
            Self::CaBundle(it) => Some(CaBundle(it)),
            Self::Insecure => Some(Insecure(true)),
        }
    }

    fn receive(wire: Option<proto::redfish_connection::Trust>) -> Received<Self> {
        use proto::redfish_connection::Trust::*;
        Ok(match wire {
            None | Some(Insecure(false)) => Self::SystemRoots,
            Some(Fingerprint(it)) => Self::Fingerprint(it),
            Some(CaBundle(it)) => Self::CaBundle(it),
            Some(Insecure(true)) => Self::Insecure,
        })
    }
}

impl Wire<proto::Identity> for HardwareIdentity {
    fn send(self) -> proto::Identity {
        proto::Identity { uuid: self.uuid(), serials: self.serials().map(str::to_owned).collect() }
    }

    fn receive(wire: proto::Identity) -> Received<Self> {
        Ok(Self::new(wire.uuid.as_deref(), wire.serials))
    }
}

always_there!(HardwareIdentity, proto::Identity);

impl Wire<proto::RunningSystem> for RunningSystem {
    fn send(self) -> proto::RunningSystem {
        use proto::running_system::Link;
        let link = self.uplink.map(|it| it.map_or_else(Link::UplinkProblem, |uplink| Link::Uplink(uplink.send())));
        proto::RunningSystem { link, disks: self.disks.send() }
    }

    fn receive(wire: proto::RunningSystem) -> Received<Self> {
        use proto::running_system::Link;
        let uplink = match wire.link {
            Some(Link::Uplink(uplink)) => Some(Ok(Wire::receive(uplink)?)),
            Some(Link::UplinkProblem(why)) => Some(Err(why)),
            None => None,
        };
        Ok(Self { uplink, disks: Wire::receive(wire.disks)? })
    }
}

impl Wire<proto::Error> for ProviderError {
    fn send(self) -> proto::Error {
        let Self { advice, reason, message, presented_fingerprint, logins } = self;
        let (advice, after) = match advice {
            Advice::Retry { after } => (proto::Advice::Retry, after),
            Advice::Verify => (proto::Advice::Verify, None),
            Advice::GiveUp => (proto::Advice::GiveUp, None),
        };
        let (advice, retry_after, logins) = (advice.into(), after.send(), logins.map(|it| (*it).send()));
        proto::Error { advice, reason, message, retry_after, presented_fingerprint, logins }
    }

    fn receive(wire: proto::Error) -> Received<Self> {
        let advice = match wire.advice() {
            proto::Advice::Retry => Advice::Retry { after: Wire::receive(wire.retry_after)? },
            proto::Advice::GiveUp => Advice::GiveUp,
            proto::Advice::Verify => Advice::Verify,
            proto::Advice::Unspecified => return Err("an error has no advice".into()),
        };
        let proto::Error { reason, message, presented_fingerprint, logins, .. } = wire;
        let logins = logins.map(LoginRecord::receive).transpose()?.map(Box::new);
        Ok(Self { advice, reason, message, presented_fingerprint, logins })
    }
}

impl Wire<proto::StepResponse> for Result<Progress, ProviderError> {
    fn send(self) -> proto::StepResponse {
        let outcome = match self {
            Err(error) => Outcome::Error(error.send()),
            Ok(Progress::Done) => Outcome::Done(proto::Done {}),
            Ok(Progress::Made(report)) => Outcome::Made((*report).send()),
            Ok(Progress::Ran(output)) => Outcome::Ran((*output).send()),
            Ok(Progress::NeedsUserData) => Outcome::NeedsUserData(proto::NeedsUserData {}),
            Ok(Progress::Running { checkpoint, poll_after, message }) => {
                Outcome::Running(proto::Running { checkpoint: checkpoint.0, poll_after: poll_after.send(), message })
            }
        };
        proto::StepResponse { outcome: Some(outcome) }
    }

    fn receive(wire: proto::StepResponse) -> Received<Self> {
        Ok(match wire.outcome.ok_or("a step's response has no outcome")? {
            Outcome::Error(error) => Err(Wire::receive(error)?),
            Outcome::Done(_) => Ok(Progress::Done),
            Outcome::Made(report) => Ok(Progress::Made(Report::receive(report)?.into())),
            Outcome::Ran(output) => Ok(Progress::Ran(Output::receive(output)?.into())),
            Outcome::NeedsUserData(_) => Ok(Progress::NeedsUserData),
            Outcome::Running(running) if running.checkpoint.is_empty() => return Err("a checkpoint is empty".into()),
            Outcome::Running(proto::Running { checkpoint, poll_after, message }) => Ok(Progress::Running {
                checkpoint: Checkpoint(checkpoint),
                poll_after: Wire::receive(poll_after)?,
                message,
            }),
        })
    }
}

/// With whether the provider has [`Capacity`].
impl Wire<proto::Description> for (Description, bool) {
    fn send(self) -> proto::Description {
        let (Description { name, connection, actions, not_repeatable, machine_kind }, capacity) = self;
        let machine_kind = machine_kind.map(|(api_group, kind)| proto::MachineKind { api_group, kind });
        let (connection, actions, not_repeatable) = (connection.send(), actions.send(), not_repeatable.send());
        proto::Description { name, connection, actions, not_repeatable, capacity, machine_kind }
    }

    fn receive(wire: proto::Description) -> Received<Self> {
        // A newer plugin may have actions that this operator would never ask for.
        let known = |actions: Vec<i32>| actions.into_iter().filter_map(|it| Action::receive(it).ok()).collect();
        let description = Description {
            name: wire.name,
            connection: Wire::receive(wire.connection)?,
            actions: known(wire.actions),
            not_repeatable: known(wire.not_repeatable),
            machine_kind: wire.machine_kind.map(|it| (it.api_group, it.kind)),
        };
        Ok((description, wire.capacity))
    }
}
