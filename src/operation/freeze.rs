//! An operation's input, as it is frozen at the start.

use kube::ResourceExt;
use machineops_crds::{
    Authority, BootstrapInput, Erase, ErasePolicy, Failure, Host, Identity, Input, InstanceInput, InstanceReport,
    Isolation, Machine, MachineOperationSpec, NodeInput, OperationKind, Origin, Record, Snapshot, Step, Taint,
    TargetStatus, keys,
};

use super::admit::Facts;
use super::plan::Situation;
use super::sources::Install;
use super::{HostSetup, ledger};
use crate::bootstrap::settings;
use crate::machine::node;

fn invalid(why: String) -> Failure {
    Failure::new("InvalidSpec", why)
}

pub fn input(facts: &Facts, planned: &TargetStatus, situation: Situation) -> Result<Input, Failure> {
    let (subject, spec) = (&facts.subject, &facts.operation.spec);
    let snapshot = subject.allocation.as_ref().map(Snapshot::read).transpose()?.flatten();
    let mut input = Input {
        host_uid: subject.uid().unwrap_or_default(),
        allocation_id: subject.claim().map(str::to_owned),
        provider_ref: facts.sources.provider_object.clone()?,
        script: facts.sources.script.clone()?,
        was_joined: planned.plans(Step::Leave) && situation.origin == Some(Origin::Joined),
        ..Input::default()
    };
    if let Some(host) = &subject.host {
        input.identity = Identity::read(host)?.unwrap_or_default();
        if spec.operation_kind.changes_node() && spec.quarantine.is_none() {
            snapshot.as_ref().ok_or_else(ledger::not_allocated)?;
            freeze_setup(facts, host, planned, situation, &mut input)?;
        } else if spec.operation_kind == OperationKind::HostErase {
            freeze_setup(facts, host, planned, situation, &mut input)?;
        }
    }
    if spec.operation_kind.changes_node() || spec.operation_kind.tends_node() || planned.plans(Step::AwaitKubelet) {
        let machine = subject.machine.as_ref().ok_or_else(ledger::not_allocated)?;
        let mut node = NodeInput {
            name: machine.name_any(),
            provider_id: node::provider_id_of(machine),
            external_cloud_provider: snapshot.as_ref().is_some_and(|snapshot| snapshot.provider_sets_node_id),
            ..NodeInput::default()
        };
        if let Some(install) = facts.sources.install.clone()? {
            freeze_install(facts, planned, machine, install, &mut node, &mut input)?;
        }
        input.node = Some(node);
    }
    if let Some((instance, machine)) = subject.instance().zip(subject.machine.as_ref()) {
        let authority = facts.sources.authority.clone()?.filter(|_| snapshot.is_some());
        let first = snapshot.clone().map(|it| Authority { site_uid: it.site_uid, credential: it.credential });
        let launch = snapshot.filter(|_| spec.operation_kind.installs());
        if spec.allocation_ref.is_some()
            && launch.as_ref().is_some_and(|it| it.host_provider_id != instance.provider_id)
        {
            return Err(Failure::new(
                "RequestBuildFailed",
                "the Machine no longer has the provider ID that was planned",
            ));
        }
        input.instance = Some(InstanceInput {
            provider: instance.provider,
            site_name: machine.site().map(str::to_owned),
            provider_id: instance.provider_id,
            authority_replaced: authority != first,
            authority,
            provider_config: facts.sources.install.clone()?.and_then(|install| install.provider_config),
            offering: launch.map(|snapshot| snapshot.offering),
            // Only a hint: the provider finds them by the allocation's ID.
            owned_resources: InstanceReport::read(machine).ok().flatten().unwrap_or_default().owned_resources,
        });
    }
    Ok(input)
}

fn freeze_setup(
    facts: &Facts,
    host: &Host,
    planned: &TargetStatus,
    situation: Situation,
    input: &mut Input,
) -> Result<(), Failure> {
    let mut setup = facts.sources.host_setup.clone()?;
    let policy = if planned.overwrites_disk() { situation.erase } else { ErasePolicy::None };
    let erase = Erase { policy: Some(policy), ..setup.erase };
    let spec = &facts.operation.spec;
    input.erase =
        Some(erase).filter(|_| !spec.operation_kind.installs() && !spec.is_set(MachineOperationSpec::ONLY_HOOKS));
    if planned.plans(Step::ProviderInstall) {
        // For its hooks, which can tell the provider's inventory.
        setup.check_lease(host)?;
        input.network = setup.network.clone();
    }
    if !planned.runs_installer() {
        return Ok(());
    }
    setup.check_lease(host)?;
    if planned.installs_without_bmc() || situation.origin.is_some() {
        setup.known_network(host)?;
        setup.root_disk = HostSetup::known_root_disk(host)?;
    }
    setup.check_root_disk().and_then(|()| setup.check_network(host)).map_err(invalid)?;
    (input.root_disk, input.network) = (setup.root_disk, setup.network);
    input.kexec = setup.kexec && planned.plans(Step::WriteImage);
    Ok(())
}

fn freeze_install(
    facts: &Facts,
    planned: &TargetStatus,
    machine: &Machine,
    install: Install,
    node: &mut NodeInput,
    input: &mut Input,
) -> Result<(), Failure> {
    let (spec, own, mut template) = (&machine.spec, &machine.spec.kubernetes, install.template);
    if spec.isolation == Some(Isolation::Container) && !facts.container_isolation {
        let message =
            "the Machine has `isolation: container`: start the operator with --experimental-container-isolation";
        return Err(Failure::new("ContainerIsolationDisabled", message));
    }
    if spec.host.image.is_some() {
        (template.host.image, template.host.image_checksum) =
            (spec.host.image.clone(), spec.host.image_checksum.clone());
    }
    template.kubernetes.node_labels.extend(own.node_labels.clone());
    template.kubernetes.node_labels.insert(keys::MACHINE.to_owned(), machine.name_any());
    template.kubernetes.register_with_taints.extend(own.register_with_taints.clone());
    settings::check_format(&template)?;
    settings::check_template(&template, planned.plans(Step::WriteImage)).map_err(invalid)?;
    settings::check_taints(&own.startup_taints).map_err(invalid)?;

    // A Node may have only one taint of each key and effect. The last one given wins.
    let is_like = |a: &Taint, b: &Taint| (&a.key, a.effect) == (&b.key, b.effect);
    for taint in settings::parse_taints(&template.kubernetes.register_with_taints).map_err(invalid)? {
        node.taints.retain(|other| !is_like(other, &taint));
        node.taints.push(taint);
    }
    for taint in &own.startup_taints {
        if !node.taints.iter().chain(&node.startup_taints).any(|other| is_like(other, taint)) {
            node.startup_taints.push(taint.clone());
        }
    }
    node.labels = template.kubernetes.node_labels;

    let mut agent = spec.agent.clone().unwrap_or_default();
    agent.image = agent.image.or(template.agent.and_then(|agent| agent.image));
    input.bootstrap = Some(BootstrapInput {
        recipe: install.recipe,
        site: install.site,
        kubernetes_version: own.version.clone().or(template.kubernetes.version),
        agent,
        isolation: spec.isolation.unwrap_or_default(),
        container_isolation: facts.container_isolation,
        as_is: planned.plans(Step::Join),
    });
    input.host_image = template.host.image.filter(|image| !image.is_empty() && !planned.plans(Step::Join));
    (input.host_image_checksum, input.provisioning_format) =
        (template.host.image_checksum, template.host.provisioning_format);
    input.image_pull_secret_ref = template.host.image_pull_secret_ref;
    (input.configuration, input.class_revision) = (install.configuration, install.class_revision);
    Ok(())
}
